"""One contender on one piece of work, in a process of its own. Prints CPU seconds for one unit of the work.

A contender's module has:

- `define(functions)`, which gives its tools and their exported schemas;
- `caller(tools, name)`, which gives a function (it may be async) from JSON text to the result's text;
- `runner(functions, url, model)`, which gives a function (it may be async) that runs a conversation to its answer.
"""

import importlib
import inspect
import json
import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any

from workload import call_of


def repeat(fn: Callable[..., Any], arguments: tuple[Any, ...], right: str, times: int) -> float:
    """CPU seconds for one repetition, in all threads. Every result is checked."""

    async def repeat_async() -> None:
        for _ in range(times):
            assert await fn(*arguments) == right

    start = time.process_time()
    if inspect.iscoroutinefunction(fn):
        loop().run_until_complete(repeat_async())
    else:
        for _ in range(times):
            assert fn(*arguments) == right
    return (time.process_time() - start) / times


@cache
def loop() -> Any:
    import asyncio

    return asyncio.new_event_loop()


def steady(fn: Callable[..., Any], arguments: tuple[Any, ...], right: str) -> float:
    repeat(fn, arguments, right, 1)
    times = max(1, int(0.1 / repeat(fn, arguments, right, 1)))
    return repeat(fn, arguments, right, max(1, int(0.4 / repeat(fn, arguments, right, times))))


def main(name: str, work: str, module: str, *more: str) -> Any:
    contender = importlib.import_module(f"contenders.{name}")
    functions = importlib.import_module(module).FUNCTIONS
    if work == "loop":
        url, model = more
        _, turns, calls = map(int, model.split("-"))
        return steady(contender.runner(functions, url, model), (), str((turns - 1) * calls)) / turns
    if work == "define":
        contender.define(functions[:2])  # Lazy imports belong to the cold start.
        functions = functions[2:]
    start = time.process_time()
    tools, schemas = contender.define(functions)
    seconds = time.process_time() - start
    exported = {schema.get("function", schema)["name"]: json.dumps(schema) for schema in schemas}
    for function in functions:
        keys, schema = inspect.signature(function).parameters, exported[function.__name__]
        assert len(keys) == 1 or all(f'"{key}"' in schema for key in keys)  # pydantic-ai flattens a lone model.
    if work in ("define", "schemas"):
        return seconds / len(functions) if work == "define" else schemas
    text, right = call_of(more[0])
    call = contender.caller(tools, more[0])
    if not isinstance(right, str):  # Each spaces its JSON in its own way.
        assert json.loads(call(text)) == right
        right = call(text)
    if work == "cold":
        repeat(call, (text,), right, 1)
        return time.process_time()
    return steady(call, (text,), right)


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
