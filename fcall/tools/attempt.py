"""One attempt at a function, in the right place: this thread, another, an event loop or an executor."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from fcall.errors import ToolError
from fcall.tools.outcome import Later, Raised, finish, start, to_end
from fcall.tools.result import ErrorCode
from fcall.tools.steps import Step
from fcall.tools.tool import Tool

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future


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

    work = (*work, False)  # The caller writes the text.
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
