"""An agent with 600 tools that is shown only a few, finds more by itself, and learns from the run.

It runs with no key. Give a model's name, as in `python examples/tool_search.py openai:MODEL`, to use a real one.
"""

import sys
from itertools import product

from fcall import FunctionCallingAgent, FunctionRegistry, ToolCall
from fcall.events import ModelAsked
from fcall.search import ToolSearch
from fcall.testing import ScriptedModel

VERBS = ["get", "archive", "restore", "export", "refund", "approve"]
TEAMS = ["sales", "support", "finance", "legal", "hiring", "design", "travel", "billing", "research", "security"]
THINGS = ["invoice", "ticket", "contract", "report", "order", "message", "budget", "survey", "meeting", "account"]


def action(verb, team, thing):
    def act(id: int) -> str:
        return f"{verb}: {team} {thing} {id} done"

    return act


registry = FunctionRegistry()
for verb, team, thing in product(VERBS, TEAMS, THINGS):
    registry.register(action(verb, team, thing), f"{verb}_{team}_{thing}", f"{verb.title()} one {team} {thing}.")

scripted = ScriptedModel(
    [
        ToolCall("1", "search_tools", {"query": "refund a sales order"}),
        ToolCall("2", "refund_sales_order", {"id": "A-17"}),
        ToolCall("3", "refund_sales_order", {"id": 17}),
        "The money is on its way back.",
    ]
)


def show(event):
    if isinstance(event, ModelAsked):
        print(f"Offered {len(event.request.tools)} of {len(registry)} tools")


search = ToolSearch(registry)  # With embed=LocalEmbedder() it ranks by meaning too, and path="search.db" keeps it all.
model = sys.argv[1] if len(sys.argv) > 1 else scripted
agent = FunctionCallingAgent(model, registry, prepare=[search, search.hints], listeners=[search.listener, show])

print(agent.run("Give the customer her money back for purchase 17").output)
print("Next time:", [tool.name for tool in search.find("he wants his money back")])
print(*search.report().values(), sep="\n")
