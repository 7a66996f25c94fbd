"""A run that reaches its limit of calls and is resumed, a rate limit, and figures by tool."""

from fcall import FunctionCallingAgent, FunctionRegistry, LimitExceeded, ToolCall
from fcall.limits import Limits, RateLimit
from fcall.testing import ScriptedModel
from fcall.usage import ToolUsage


def fetch(page: int) -> str:
    """One page of the catalogue."""
    return f"Page {page}"


def pages(*numbers):
    return [ToolCall(f"page{number}", "fetch", {"page": number}) for number in numbers]


usage = ToolUsage()
registry = FunctionRegistry([fetch], middleware=[RateLimit({"fetch": 4}, per=60)], listeners=[usage])
model = ScriptedModel([pages(1, 2, 3, 4, 5), pages(4, 5), "I have read four pages."])
agent = FunctionCallingAgent(model, registry, prepare=[Limits(tokens=50_000, tool_calls=3, seconds=120)])

try:
    run = agent.run("Read the catalogue.")
except LimitExceeded as stop:
    print("Stopped:", stop)
    run = agent.resume(stop.run)

print(*(result.content for result in run.results), run.output, sep="\n")
print(usage)
