"""fcall alone, through each interface: the cost of one use, and how time and memory grow with ten times the work.

    python benchmarks/wide.py [WORD]

WORD picks the rows whose title has it. A time is CPU time in all threads, the least of seven rounds. Every result is
checked.
"""

from __future__ import annotations

import asyncio
import gc
import json
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from datetime import date
from pathlib import Path
from typing import Any, Literal

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

import wires
from loopback import Loopback
from pydantic import BaseModel

from fcall import FunctionCallingAgent, FunctionRegistry, Injected, LLMResponse, Tool, ToolCall

Work = Callable[[], Any]
ARGUMENTS = {"city": "Oslo", "days": 3}
TEXT = json.dumps(ARGUMENTS)
LOOP = asyncio.new_event_loop()


class Line(BaseModel):
    sku: str
    count: int
    due: date | None = None


def forecast(city: str, days: int, unit: Literal["c", "f"] = "c") -> str:
    """Forecast for a city.

    :param city: The city's name.
    """
    return f"{city}:{days}"


async def forecast_async(city: str, days: int) -> str:
    return f"{city}:{days}"


def forecast_for(city: str, days: int, user: Injected[str]) -> str:
    return f"{city}:{days}"


def order(lines: list[Line]) -> int:
    return len(lines)


def save(text: str) -> int:
    return len(text)


class TwoTurns:
    """A model that costs next to nothing: one call, then an answer."""

    def invoke_with_tools(self, messages: list[Any], tools: Any, **settings: Any) -> LLMResponse:
        done = messages[-1]["role"] == "tool"
        return LLMResponse(messages[-1]["content"]) if done else LLMResponse(None, [ToolCall("", "f", TEXT)])

    async def ainvoke_with_tools(self, messages: list[Any], tools: Any, **settings: Any) -> LLMResponse:
        await asyncio.sleep(0)
        return self.invoke_with_tools(messages, tools)


def holding(fn: Callable[..., Any], **options: Any) -> FunctionRegistry:
    return FunctionRegistry([Tool(fn, name="f", **options)])


def call(registry: FunctionRegistry, sent: Any = TEXT, **more: Any) -> Work:
    return lambda: registry.call("f", sent, **more).ok


def acalls(registry: FunctionRegistry) -> Work:
    async def hundred() -> bool:
        return all([(await registry.acall("f", TEXT)).ok for _ in range(100)])

    return lambda: LOOP.run_until_complete(hundred())


def respond(reply: Any) -> Work:
    registry = holding(forecast)
    return lambda: registry.respond(reply).results[0].ok


def records(count: int) -> list[Any]:
    return [{"id": n, "name": f"item {n}", "price": n / 4, "tags": ["a", "b"], "note": None} for n in range(count)]


def many(count: int) -> FunctionRegistry:
    return FunctionRegistry(Tool(forecast, name=f"tool_{number}") for number in range(count))


def uses() -> Iterator[tuple[str, Work, int]]:
    """A title, the work, and how many uses that is."""
    plain, record = holding(forecast), records(1)[0]
    yield "call, JSON text", call(plain), 1
    yield "call, a mapping", call(plain, ARGUMENTS), 1
    yield "call, params=", call(holding(forecast, params=Tool(forecast).parameters)), 1
    yield "call, injected value", call(holding(forecast_for), context={"user": "u"}), 1
    yield "call, a dict as result", call(holding(lambda: record), "{}"), 1
    yield "call, with a listener", call(FunctionRegistry(plain, listeners=[lambda event: None])), 1
    yield "call, with approval", call(holding(forecast, approval=True), approve=lambda call: True), 1
    yield "call, with a timeout", call(holding(forecast, timeout=5)), 1
    yield "call, async tool", call(holding(forecast_async)), 1
    yield "call, mended type", call(plain, '{"city": "Oslo", "days": "3"}'), 1
    yield "call, mended syntax", call(plain, "```json\n{city: 'Oslo', days: 3,}\n```"), 1
    yield "call, refused", lambda: plain.call("f", '{"city": "Oslo"}').error == "invalid_arguments", 1
    yield "acall, async tool", acalls(holding(forecast_async)), 100
    yield "acall, sync tool", acalls(plain), 100
    with Loopback() as server:
        for format in wires.FORMATS:
            reply = wires.whole(format, "word " * 500, ("f", ARGUMENTS))
            short, chunks = wires.whole(format, None, ("f", ARGUMENTS)), wires.chunks(format, reply, words)
            yield f"respond, {format}, a dict", respond(short), 1
            yield f"respond, {format}, a dict chunk", respond(chunks), len(chunks)
            server.replies += [short, wires.Events(chunks)]
            whole, streamed = (wires.sdk_create(server, format, [wires.prompt_in(format)], on) for on in (False, True))
            yield f"respond, {format}, an SDK object", respond(whole), 1
            yield f"respond, {format}, an SDK chunk", respond(streamed), len(chunks)
    hundred, names = many(100), [f"tool_{number}" for number in range(10)]
    yield "subset of 10, exported", lambda: len(hundred.subset(names).schemas()) == 10, 1
    yield "schemas again, a tool", lambda: len(hundred.schemas()) == 100, 100
    yield "define and export, a tool", lambda: len(many(20).schemas()) == 20, 20
    yield "define and export strict, a tool", lambda: len(many(20).schemas(strict=True)) == 20, 20
    agent = FunctionCallingAgent(TwoTurns(), plain)
    yield "agent.run, two turns", lambda: agent.run("Go").output == "Oslo:3", 1
    yield "agent.stream, two turns", lambda: list(agent.stream("Go"))[-1].run.output == "Oslo:3", 1


def words(text: str) -> list[str]:
    return [text[start : start + 5] for start in range(0, len(text), 5)]


def text_in(size: int) -> Work:
    return call(holding(save), json.dumps({"text": "a line: of text\n" * (size // 17)}))


def models_in(size: int) -> Work:
    return call(holding(order), json.dumps({"lines": [{"sku": "A-1", "count": 2, "due": "2026-05-17"}] * (size // 49)}))


def records_out(size: int) -> Work:
    rows = records(size // 75)
    return call(holding(lambda: rows, max_chars=2 * size), "{}")


def models_out(size: int) -> Work:
    rows = [Line(sku="A-1", count=2, due=date(2026, 5, 17))] * (size // 43)
    return call(holding(lambda: rows, max_chars=2 * size), "{}")


def tools_in_and_out(count: int) -> Work:
    def work() -> bool:
        registry = FunctionRegistry()
        for number in range(count):
            registry.register(forecast, name=f"tool_{number}")
        found = all(f"tool_{number}" in registry for number in range(count))
        for number in range(count):
            registry.unregister(f"tool_{number}")
        return found and not registry

    return work


def tools_exported(count: int) -> Work:
    return lambda: len(many(count).schemas()) == count


def unknown_among(count: int) -> Work:
    registry = many(count)
    return lambda: registry.call("tool_x7", TEXT).error == "unknown_tool"


def long_history(turns: int) -> Work:
    agent, history = FunctionCallingAgent(TwoTurns(), holding(forecast)), []
    for _ in range(turns // 2):
        history += agent.run("Go").messages
    return lambda: agent.run("Go", history=history).output == "Oslo:3"


def runs_at_once(count: int) -> Work:
    agent = FunctionCallingAgent(TwoTurns(), holding(forecast_async))

    async def runs() -> bool:
        return all(run.output == "Oslo:3" for run in await asyncio.gather(*(agent.arun("Go") for _ in range(count))))

    return lambda: LOOP.run_until_complete(runs())


GROWING: list[tuple[str, Callable[[int], Work], int]] = [
    ("bytes of arguments, one text", text_in, 1_000_000),
    ("bytes of arguments, models", models_in, 1_000_000),
    ("bytes of result, dicts", records_out, 1_000_000),
    ("bytes of result, models", models_out, 1_000_000),
    ("tools: register, look up, remove", tools_in_and_out, 10_000),
    ("tools: define and export", tools_exported, 10_000),
    ("tools: an unknown name", unknown_among, 10_000),
    ("turns of history, one more run", long_history, 1_000),
    ("runs at once on one agent", runs_at_once, 1_000),
]


def seconds(work: Work) -> float:
    def timed(times: int) -> float:
        start = time.process_time()
        for _ in range(times):
            assert work()
        return (time.process_time() - start) / times

    timed(1)
    return min(map(timed, [max(1, int(0.03 / timed(1)))] * 7))


def memory(work: Work) -> int:
    """The most bytes that Python held for the work."""
    tracemalloc.start()
    assert work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def held_over_calls(count: int) -> Iterator[tuple[int, int]]:
    """The bytes held after each fifth of the calls. No two are alike; one in twenty is mended, and one refused."""
    registry, texts = holding(forecast), ('{"city": "c%d", "days": 3}', '{"City": "c%d", "days": "3"}', '{"k%d": 1}')
    tracemalloc.start()
    for number in range(1, count + 1):
        assert registry.call("f", texts[max(0, number % 20 - 17)] % number).ok == (number % 20 != 19)
        if number % (count // 5) == 0:
            gc.collect()
            yield number, tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()


if __name__ == "__main__":
    word = "".join(sys.argv[1:])
    for title, work, count in uses():
        if word in title:
            print(f"{title:44}{seconds(work) / count * 1e6:9.1f} µs", flush=True)
    for title, make, size in GROWING:
        if word in title:
            (few, least), (much, most) = ((seconds(work), memory(work)) for work in (make(size // 10), make(size)))
            growth = f"{much / few:5.1f}x the time and {most / least:4.1f}x the memory of a tenth"
            print(f"{size:9,} {title:34}{much * 1e3:9.2f} ms {most / 1e6:6.1f} MB  {growth}", flush=True)
    if word in "memory":
        for number, held in held_over_calls(1_000_000):
            print(f"memory held after {number:9,} calls: {held / 1e6:.2f} MB")
