"""CPU time that the patterns, limits and summaries add to each request, with a model that answers at once."""

import asyncio
import time
from itertools import cycle

from fcall import FunctionCallingAgent, FunctionRegistry, LLMResponse, ToolCall
from fcall.agents import PlanSolveAgent, ReActAgent, ReflectionAgent, SimpleAgent
from fcall.limits import Limits, RateLimit
from fcall.summaries import Summaries
from fcall.usage import ToolUsage


class Instant:
    requests = 0

    def __init__(self, *replies):
        self.replies = cycle(LLMResponse(r) if isinstance(r, str) else LLMResponse(None, [r]) for r in replies)

    def invoke_with_tools(self, messages, tools):
        Instant.requests += 1
        return next(self.replies)

    async def ainvoke_with_tools(self, messages, tools):
        return self.invoke_with_tools(messages, tools)


def add(a: int, b: int) -> int:
    return a + b


ADD = ToolCall("", "add", '{"a":1,"b":2}')
PASS = ToolCall("", "submit_verdict", '{"passed":true}')
PLAN = ToolCall("", "submit_plan", '{"steps":["Add","Add"]}')
LONG = [{"role": ("user", "assistant")[n % 2], "content": f"{n} " + "word " * 100} for n in range(1000)]


def plain(tools=(add,), **options):
    return FunctionCallingAgent(Instant(*[ADD] * 5, "3"), tools, **options)


def cases():
    yield "plain agent", plain(), None
    yield "SimpleAgent", SimpleAgent(Instant(ADD), [add]), None
    yield "ReActAgent", ReActAgent(Instant(*[ADD] * 5, "Thought: Done.\nFinal Answer: 3"), [add]), None
    yield "ReflectionAgent", ReflectionAgent(Instant(*[ADD] * 4, "3", PASS), [add]), None
    yield "PlanSolveAgent", PlanSolveAgent(Instant(PLAN, ADD, "3", ADD, "3", "3", PASS), [add]), None
    outer = Instant(ToolCall("", "inner", '{"prompt":"Add"}'), "3")
    yield "as_tool", FunctionCallingAgent(outer, [plain().as_tool("inner", "Adds.")]), None
    yield "Limits", plain(prepare=[Limits(tokens=10**6, tool_calls=100, seconds=60)]), None
    yield "RateLimit", plain(FunctionRegistry([add], middleware=[RateLimit({"add": 10**6})])), None
    yield "ToolUsage", plain(listeners=[ToolUsage()]), None
    yield "Summaries, short", plain(prepare=[Summaries(Instant("So far"), 8000)]), None
    yield "plain agent, 1,000 messages", plain(), LONG
    yield "Summaries, 1,000 messages", plain(prepare=[Summaries(Instant("So far"), 8000)]), LONG


def microseconds(work):
    work()
    best = float("inf")
    for _ in range(5):
        Instant.requests, start = 0, time.process_time()
        work()
        best = min(best, (time.process_time() - start) / Instant.requests)
    return best * 1e6


def measure(agent, history):
    runs = range(3 if history else 40)

    async def awaited():
        for _ in runs:
            await agent.arun("Go", history=history)

    yield microseconds(lambda: [agent.run("Go", history=history) for _ in runs])
    yield microseconds(lambda: asyncio.run(awaited()))
    yield microseconds(lambda: [list(agent.stream("Go", history=history)) for _ in runs])


if __name__ == "__main__":
    print(f"{'µs a request':<30}{'run':>8}{'arun':>8}{'stream':>8}")
    for name, agent, history in cases():
        print(f"{name:<30}" + "".join(f"{figure:8.0f}" for figure in measure(agent, history)))
