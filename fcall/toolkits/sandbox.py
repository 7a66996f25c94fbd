"""Run one piece of code in a Monty worker process, and answer the calls that it makes.

Monty's blocking interface serves async callers too: its async one can abort the interpreter at exit. A thread does each
wait on the worker, so that the caller is free to kill it when time is up, or on cancellation.
"""

from __future__ import annotations

import asyncio
import os
import signal
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent import futures
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from inspect import isawaitable
from typing import Any

from fcall import Caller, DefinitionError, FunctionRegistry, PendingCall, Tool, ToolError
from fcall.extras import needs
from fcall.toolkits.bridge import arguments_of, plain, value_of
from fcall.tools.encoding import encode
from fcall.tools.steps import Step, Steps
from fcall.tools.threads import in_thread

with needs("sandbox"):
    import pydantic_monty as monty

MOST_WORKERS = 64
MOST_OUTPUT = 20_000
_NOBODY_TO_ASK = "it needs approval, which cannot be asked for from inside code; call the tool by itself"
_SLEEPS = "time.sleep", "asyncio.sleep"
_pools: dict[int, monty.Monty] = {}


@dataclass(frozen=True)
class Bounds:
    seconds: float
    megabytes: int
    calls: int


class _Stop(Exception):
    """A bound was passed. The code is never resumed, so it cannot catch this."""


def _pool() -> monty.Monty:
    """Workers are shared by the process, and end with it. Each session starts from nothing."""
    if not _pools:
        _pools.setdefault(os.getpid(), monty.Monty(max_processes=MOST_WORKERS).__enter__())
    if os.getpid() not in _pools:  # Monty's threads do not survive a fork, and it would wait for them for ever.
        raise DefinitionError("run_python cannot run in a fork of a process that has used it. Fork first, or spawn.")
    return _pools[os.getpid()]


class Execution:
    def __init__(self, registry: FunctionRegistry, functions: Mapping[str, Tool], caller: Caller, bounds: Bounds):
        self._registry, self._functions, self._caller, self._bounds = registry, functions, caller, bounds
        self._deadline = time.monotonic() + bounds.seconds
        self._start, self._end, self._printed_chars = "", "", 0
        self._held = ExitStack()
        self._worker: int | None = None
        self._busy: futures.Future[Any] | None = None
        self._calls = 0
        self._done: Counter[str] = Counter()

    def run(self, code: str) -> Steps[Any]:
        """What the code printed, and the value of its last expression. Raises `ToolError`."""
        try:
            value = yield from self._to_the_end(code)
        except _Stop as stop:
            raise self._failure(f"Stopped: {stop}.") from None
        except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
            raise self._failure(_both_ends(error.display())) from None
        except monty.MontyCrashedError as error:
            raise self._failure("Stopped: the sandbox crashed, or ran out of time or memory.") from error
        finally:
            self._release()
        if not self._printed_chars:
            return "(no output: print the result, or end with an expression)" if value is None else value
        printed = self._printed()
        return printed if value is None else f"{printed}\n{encode(value, MOST_OUTPUT)}"

    def _to_the_end(self, code: str) -> Steps[Any]:
        session = yield from self._on_time(self._check_out)
        state = yield from self._on_time(partial(session.feed_start, code, print_callback=self._print))
        awaited: dict[int, Any] = {}
        source = code.encode()
        while not isinstance(state, monty.MontyComplete):
            go_on: Callable[[], Any] = state.resume_auto
            if isinstance(state, monty.NameLookupSnapshot) and state.variable_name in self._functions:
                go_on = partial(state.resume, value=_stand_in(state.variable_name))
            elif isinstance(state, monty.FunctionSnapshot) and (
                state.function_name in _SLEEPS or not state.is_os_function
            ):
                answer = yield from self._answer(state.function_name, state.args, state.kwargs)
                # Models also write `await tool()`, out of habit.
                if source.endswith(b"await ", 0, state.position.start) or state.function_name == "asyncio.sleep":
                    awaited[state.call_id], answer = answer, {"future": ...}
                go_on = partial(state.resume, answer)
            elif isinstance(state, monty.FutureSnapshot) and awaited:
                go_on, awaited = partial(state.resume, awaited), {}
            state = yield from self._on_time(go_on)
        try:
            return plain(state.output, repr)
        except TypeError as error:
            raise _Stop(error) from None

    def _check_out(self) -> monty.MontySession:
        limits: monty.ResourceLimits = {
            "max_memory": self._bounds.megabytes << 20,
            "max_suspensions": 10 * self._bounds.calls + 1000,
            # This one also ends a worker whose host has gone.
            "max_feed_duration_secs": self._bounds.seconds + 1,
        }
        session = self._held.enter_context(_pool().checkout(limits=limits, os_policy={"sleep": "call_host"}))
        self._worker = session.worker_pid
        return session

    def _on_time(self, work: Callable[[], Any]) -> Steps[Any]:
        if (left := self._deadline - time.monotonic()) > 0:
            busy = self._busy = in_thread(work)
            yield Step(partial(futures.wait, [busy], left), partial(_wait, busy, left))
            if busy.done() and not busy.cancelled():
                return busy.result()
        raise _Stop(f"the time limit of {self._bounds.seconds:g} s was reached")

    def _release(self) -> None:
        if self._busy is None:
            return
        if self._worker and not self._busy.done():
            with suppress(OSError):
                os.kill(self._worker, getattr(signal, "SIGKILL", signal.SIGTERM))
            futures.wait([self._busy], 1)
        self._busy.add_done_callback(lambda _: self._held.close())

    def _answer(self, name: str, by_position: Any, by_name: Any) -> Steps[Any]:
        if name in _SLEEPS:
            if time.monotonic() + by_position[0] > self._deadline:
                raise _Stop(f"this sleep would pass the time limit of {self._bounds.seconds:g} s")
            yield Step(partial(time.sleep, by_position[0]), partial(asyncio.sleep, by_position[0]))
            return {"return_value": None}
        tool = self._functions.get(name)
        if tool is None:
            return {"exception": NameError(f"name {name!r} is not defined")}
        self._calls += 1
        if self._calls > self._bounds.calls:
            raise _Stop(f"the limit of {self._bounds.calls} tool calls was reached")
        try:
            call = tool.name, arguments_of(tool, by_position, by_name), self._caller.context, self._approve
        except TypeError as error:
            return {"exception": error}
        id = os.urandom(8).hex()  # Equal calls are still two calls, each with its own key.
        result = yield Step(partial(self._registry.call, *call, id=id), partial(self._registry.acall, *call, id=id))
        self._done[name] += result.ok
        try:
            return {"return_value": value_of(result)}
        except RuntimeError as error:
            return {"exception": error}

    def _approve(self, call: PendingCall) -> Any:
        """A person's time to think is not the code's. Answers by key were given for other calls than these."""
        if not callable(self._caller.approve):
            return _NOBODY_TO_ASK
        left = self._deadline - time.monotonic()
        answer = self._caller.approve(call)
        self._deadline = time.monotonic() + left

        async def later() -> Any:
            settled = await answer  # type: ignore[misc]
            self._deadline = time.monotonic() + left
            return settled

        return later() if isawaitable(answer) else answer

    def _print(self, _stream: str, text: str) -> None:
        room = MOST_OUTPUT // 2 - len(self._start)
        self._start += text[:room]
        self._end = (self._end + text[room:])[-MOST_OUTPUT // 2 :]
        self._printed_chars += len(text)

    def _printed(self) -> str:
        left_out = self._printed_chars - MOST_OUTPUT
        gap = f"\n[{left_out} characters of output left out]\n" if left_out > 0 else ""
        return (self._start + gap + self._end).removesuffix("\n")

    def _failure(self, reason: str) -> ToolError:
        lines = [reason]
        if "NameError" in reason and self._functions:
            lines.append(f"The functions are: {', '.join(self._functions)[:2000]}.")
        if done := ", ".join(f"{name} ({count})" for name, count in self._done.items() if count):
            lines.append(f"These calls had already run, and are not undone: {done}.")
        if self._printed_chars:
            lines.append(f"Printed before that:\n{self._printed()}")
        return ToolError("\n".join(lines))


async def _wait(future: futures.Future[Any], seconds: float) -> None:
    waiting = asyncio.wrap_future(future)
    try:
        await asyncio.wait([waiting], timeout=seconds)
    finally:
        if not waiting.cancel():
            waiting.exception()  # Or asyncio would log that nobody looked at it.


def _stand_in(name: str) -> Callable[[], None]:
    """For `f = tool`. Monty keeps only the name, and reports calls under it."""

    def function() -> None: ...

    function.__name__ = name
    return function


def _both_ends(text: str, half: int = 2000) -> str:
    return text if len(text) <= 2 * half else f"{text[:half]}\n…\n{text[-half:]}"
