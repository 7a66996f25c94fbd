"""What tracing adds to a run, in CPU time: `python benchmarks/trace.py`.

With pydantic-ai-slim installed, its OpenTelemetry instrumentation is timed on the same script.
"""

import sys

sys.path.pop(0)  # Modules in this folder have the names of libraries.

import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

from opentelemetry.sdk.trace import TracerProvider

from fcall import FunctionCallingAgent, LLMResponse, ToolCall, Usage
from fcall.trace import OpenTelemetryListener, TraceLogger, render


def look_up(n: int) -> str:
    return "A line of a result. " * 50


class Model:
    def __init__(self, rounds):
        self.rounds = rounds

    def invoke_with_tools(self, messages, tools):
        n = len(messages) // 2
        calls = [ToolCall(f"c{n}", "look_up", f'{{"n": {n}}}')] if n < self.rounds else []
        return LLMResponse("Done.", calls, Usage(100, 10))


def fcall_run(rounds, *listeners):
    agent = FunctionCallingAgent(Model(rounds), [look_up], max_depth=rounds, listeners=listeners)
    return lambda: agent.run("Go.")


def pydantic_ai_run(rounds, traced):
    from pydantic_ai import Agent, InstrumentationSettings
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    async def reply(messages, info):
        n = len(messages) // 2
        return ModelResponse([ToolCallPart("look_up", f'{{"n": {n}}}') if n < rounds else TextPart("Done.")])

    Agent.instrument_all(traced and InstrumentationSettings(tracer_provider=TracerProvider(), include_content=False))
    agent = Agent(FunctionModel(reply), tools=[look_up])
    return lambda: agent.run_sync("Go.")


def milliseconds(work, times):
    """The best of five batches."""
    best = float("inf")
    for _ in range(5):
        start = time.process_time()
        for _ in range(times):
            work()
        best = min(best, time.process_time() - start)
    return best / times * 1000


with tempfile.TemporaryDirectory() as folder:
    for rounds in 5, 100, 1000:
        logger, times = TraceLogger(folder), max(100 // rounds, 1)
        file = Path(logger.page(fcall_run(rounds, logger)())).with_suffix(".jsonl")
        figures = {
            "no listener": fcall_run(rounds),
            "TraceLogger": fcall_run(rounds, logger),
            "OpenTelemetryListener": fcall_run(rounds, OpenTelemetryListener(TracerProvider())),
            "render": lambda file=file: render(file),
        }
        print(f"{rounds} rounds, {file.stat().st_size / 1000:.0f} kB of records")
        for name, work in figures.items():
            print(f"  {name:28}{milliseconds(work, times):9.2f} ms")
        for traced in (False, True) if rounds == 5 and find_spec("pydantic_ai") else ():
            name = "pydantic-ai" + ", instrumented" * traced
            print(f"  {name:28}{milliseconds(pydantic_ai_run(rounds, traced), times):9.2f} ms")
