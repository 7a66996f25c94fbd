"""Six tool calls in one model turn, made by code in a sandbox. It needs the `sandbox` extra.

It runs with no key. To use a real model, name one: python examples/chain_in_python.py openai:MODEL
"""

import sys

from fcall import FunctionCallingAgent, FunctionRegistry, ToolCall, tool
from fcall.testing import ScriptedModel
from fcall.toolkits import Python

STOCK = {"bolt": 120, "nut": 4, "washer": 75, "screw": 31}


def list_parts() -> list[str]:
    """The names of all parts."""
    return list(STOCK)


def in_stock(part: str) -> int:
    """How many of a part are in stock."""
    return STOCK[part]


@tool(approval=True)
def order(part: str, count: int) -> str:
    """Order more of a part."""
    return f"ordered {count} of {part}"


def approve(call):
    print("Approved:", call.name, call.arguments)
    return True


CODE = """
counts = {part: in_stock(part) for part in list_parts()}
scarcest = min(counts, key=lambda part: counts[part])
order(scarcest, count=50 - counts[scarcest])
"""
scripted = ScriptedModel(
    [ToolCall("1", "run_python", {"code": CODE}), lambda request: f"I {request.messages[-1]['content']}."]
)

registry = FunctionRegistry()
registry.include(Python([list_parts, in_stock, order]))
agent = FunctionCallingAgent(sys.argv[1] if len(sys.argv) > 1 else scripted, registry)
print(agent.run("Top up the scarcest part to 50.", approve=approve).output)
