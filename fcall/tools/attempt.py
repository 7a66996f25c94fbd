"""One attempt at a function: call it in the right place, await it, read its generator, and catch what it raises."""

from __future__ import annotations

import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from types import CoroutineType
from typing import TYPE_CHECKING, Any

from fcall.errors import ToolError
from fcall.tools.callables import innermost
from fcall.tools.encoding import Trimmer
from fcall.tools.failure import raised_in
from fcall.tools.result import ErrorCode
from fcall.tools.steps import Step
from fcall.tools.tool import Tool

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

READY = frozenset({str, int, float, bool, type(None), dict, list})
"""Types of values that need no awaiting, reading or unpacking."""


@dataclass(frozen=True)
class Raised:
    error: BaseException
    for_caller: bool = False
    """Whether the tool's author wrote its text. Settled here, as a traceback does not leave a worker process."""
    code: ErrorCode = ErrorCode.FAILED


@dataclass(slots=True)
class Later:
    value: Awaitable[Any] | AsyncIterator[Any]


def start(fn: Callable[..., Any], args: Any, keywords: dict[str, Any], limit: int) -> Any:
    """The value, `Raised`, or what is left to await."""
    try:
        value = fn(*args, **keywords)
        return value if type(value) in READY else _read(value, limit)
    except (Exception, SystemExit) as error:
        return raised(error, fn)


def to_end(fn: Callable[..., Any], args: Any, keywords: dict[str, Any], limit: int) -> Any:
    """The value or `Raised`. This is what an executor is given, so it stays picklable."""
    outcome = start(fn, args, keywords, limit)
    if type(outcome) is not Later:
        return outcome
    from fcall.tools.threads import block_on

    return block_on(finish(outcome, fn, limit))


def raised(error: BaseException, fn: Callable[..., Any]) -> Raised:
    module = getattr(innermost(fn), "__globals__", None)
    return Raised(error, isinstance(error, ValueError) and raised_in(error, module))


def _read(value: Any, limit: int) -> Any:
    if type(value) is CoroutineType or isinstance(value, (Awaitable, AsyncIterator)):
        return Later(value)
    if not isinstance(value, Iterator):
        return value
    items, trimmer = [], Trimmer(limit)
    for item in value:
        items.append(_measured(item, trimmer))
        if trimmer.room < 0:
            break
    if hasattr(value, "gi_frame"):
        value.close()  # type: ignore[attr-defined]
    return items


def _measured(item: Any, trimmer: Trimmer) -> Any:
    plain = trimmer.plain(item)
    return plain if isinstance(item, Iterator) else item


async def finish(outcome: Any, fn: Callable[..., Any], limit: int) -> Any:
    """Await what `start` left."""
    try:
        while type(outcome) is Later and (type(outcome.value) is CoroutineType or isinstance(outcome.value, Awaitable)):
            if type(value := await outcome.value) in READY:
                return value
            outcome = _read(value, limit)
        if type(outcome) is not Later:
            return outcome
        items, trimmer, source = [], Trimmer(limit), outcome.value
        async for item in source:  # type: ignore[union-attr]
            items.append(_measured(item, trimmer))
            if trimmer.room < 0:
                break
        if hasattr(source, "aclose"):
            await source.aclose()
        return items
    except (Exception, SystemExit) as error:
        return raised(error, fn)


class Attempt:
    """Decides where a tool's function runs, and how long to wait for it."""

    def __init__(self, tool: Tool, args: Any, keywords: dict[str, Any]) -> None:
        self._tool, self._work = tool, (tool.fn, args, keywords, tool.max_chars)
        executor = tool.options.get("executor")
        self._stays = tool.is_async or executor == "inline"
        self._timeout = None if executor == "inline" and not tool.is_async else tool.options.get("timeout")
        self._executor = None if isinstance(executor, str) else executor
        if self._executor and tool.is_async and _has_threads(self._executor):
            self._executor = None

    def step(self) -> Step:
        return Step(self._block, self._wait)

    def _block(self) -> Any:
        if self._timeout is None and self._executor is None:
            return to_end(*self._work)
        from concurrent.futures import wait

        from fcall.tools.threads import in_thread, on_loop

        if self._executor:
            future = self._submit()
        else:
            future = on_loop(self._here()) if self._tool.is_async else in_thread(to_end, *self._work)
        try:
            wait([future], self._timeout)
            return self._outcome(future)
        finally:
            future.cancel()

    async def _wait(self) -> Any:
        if self._timeout is None and self._executor is None:
            return await self._here()
        import asyncio

        future = asyncio.wrap_future(self._submit()) if self._executor else asyncio.ensure_future(self._here())
        try:
            await asyncio.wait([future], timeout=self._timeout)
            return self._outcome(future)
        finally:
            future.cancel()

    async def _here(self) -> Any:
        from fcall.tools.threads import to_thread

        outcome = start(*self._work) if self._stays else await to_thread(start, *self._work)
        return await finish(outcome, self._tool.fn, self._tool.max_chars) if type(outcome) is Later else outcome

    def _submit(self) -> Future[Any]:
        from concurrent.futures import Future

        assert self._executor
        try:
            return _hand_over(self._executor, self._work)
        except Exception as error:
            refused: Future[Any] = Future()
            why = RuntimeError(f"The call did not run: its executor takes no work ({type(error).__name__}).")
            why.__cause__ = error
            refused.set_result(Raised(error if isinstance(error, ToolError) else why, True))
            return refused

    def _outcome(self, future: Any) -> Any:
        if not future.done():
            text = f"No result after {self._timeout:g} s. The outcome is unknown: the call may still take effect."
            return Raised(TimeoutError(text), True, ErrorCode.TIMEOUT)
        return _from_worker(future) if self._executor else future.result()


def _hand_over(executor: Executor, work: tuple[Any, ...]) -> Future[Any]:
    if _has_threads(executor):
        return executor.submit(copy_context().run, to_end, *work)
    import pickle
    from concurrent.futures import ProcessPoolExecutor

    from fcall.tools.parcel import pack

    if isinstance(executor, ProcessPoolExecutor):
        return executor.submit(pack(partial(_in_worker, pickle.dumps, *work), pickle.dumps))
    if "distributed" in sys.modules:
        import cloudpickle  # type: ignore[import-untyped]

        from fcall.tools.cluster import is_dask, submit_once

        if is_dask(executor):
            return submit_once(executor, pack(partial(_in_worker, cloudpickle.dumps, *work), cloudpickle.dumps))
    return executor.submit(to_end, *work)


def _in_worker(dumps: Callable[[Any], bytes], *work: Any) -> Any:
    from fcall.tools.parcel import PortableError

    outcome = to_end(*work)
    return replace(outcome, error=PortableError(outcome.error, dumps)) if type(outcome) is Raised else outcome  # type: ignore[arg-type]


def _from_worker(future: Future[Any]) -> Any:
    from fcall.tools.parcel import Parcel, Undelivered

    lost = RuntimeError("The worker gave no result. The outcome is unknown: the call may have taken effect.")
    try:
        if not future.cancelled():
            outcome = future.result()
            return outcome.open() if type(outcome) is Parcel else outcome
    except Undelivered as error:
        return Raised(error)
    except Exception as error:
        lost.__cause__ = error
    return Raised(lost, True, ErrorCode.INTERRUPTED)


def _has_threads(executor: object) -> bool:
    from concurrent.futures import ThreadPoolExecutor

    return isinstance(executor, ThreadPoolExecutor)
