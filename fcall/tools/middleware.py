"""Wrap a call in middleware. Sync and async middleware both work from sync and async callers."""

from __future__ import annotations

import queue
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fcall.errors import ToolError
from fcall.tools.call import PendingCall
from fcall.tools.callables import is_async
from fcall.tools.encoding import encode
from fcall.tools.outcome import Raised
from fcall.tools.result import ErrorCode, ToolResult
from fcall.tools.running import Job, run
from fcall.tools.steps import Step, Steps, adrive, drive

if TYPE_CHECKING:
    from concurrent.futures import Future

Middleware = Callable[[PendingCall, Callable[[], Any]], Any]
"""`middleware(call, proceed)`. `proceed()` runs the call and gives its `ToolResult`; async middleware awaits it.

Return that result, a changed copy, or any value that a tool could return. Raise `ToolError` to refuse the call.
"""


def run_through(middleware: Sequence[Middleware], job: Job, context: Mapping[str, Any]) -> Steps[ToolResult]:
    if not middleware:
        return (yield from run(job))
    outer, call, started = middleware[0], job.pending(context), []

    def inner() -> Steps[ToolResult]:
        started.append(True)
        return run_through(middleware[1:], job, context)

    try:
        result = yield (_async_step if is_async(outer) else _sync_step)(lambda proceed: outer(call, proceed), inner)
    except (Exception, SystemExit) as error:
        refused = isinstance(error, ToolError) and not started
        return job.conclude(Raised(error, code=ErrorCode.DENIED if refused else ErrorCode.FAILED))
    if not isinstance(result, ToolResult):
        return job.conclude(result)
    if result.ok:
        result = replace(result, content=encode(result.content, max(job.tool.max_chars, 200)))
    return replace(result, call=job.call)


def under_name(layer: Middleware, name: str) -> Middleware:
    """For a tool that was renamed: middleware that goes by names still sees the one that it knows."""

    async def awaited(call: PendingCall, proceed: Callable[[], Any]) -> Any:
        return await layer(replace(call, name=name), proceed)

    return awaited if is_async(layer) else lambda call, proceed: layer(replace(call, name=name), proceed)


def _sync_step(wrapper: Callable[[Any], Any], inner: Callable[[], Steps[ToolResult]]) -> Step:
    async def wait() -> Any:
        import asyncio

        from fcall.tools.threads import to_thread

        loop = asyncio.get_running_loop()
        running: list[Future[ToolResult]] = []

        def proceed() -> ToolResult:
            if left:
                raise asyncio.CancelledError
            running.append(asyncio.run_coroutine_threadsafe(adrive(inner()), loop))
            return running[-1].result()

        left = False
        try:
            return await to_thread(wrapper, proceed)
        finally:
            left = True
            for future in running:
                future.cancel()

    return Step(lambda: wrapper(lambda: drive(inner())), wait)


def _async_step(wrapper: Callable[[Any], Any], inner: Callable[[], Steps[ToolResult]]) -> Step:
    def block() -> Any:
        import asyncio
        from concurrent.futures import Future

        from fcall.tools.threads import on_loop

        # The middleware runs on the background loop, and hands the call back to the caller's thread.
        asked: queue.SimpleQueue[Future[ToolResult] | None] = queue.SimpleQueue()

        async def proceed() -> ToolResult:
            answer: Future[ToolResult] = Future()
            asked.put(answer)
            return await asyncio.wrap_future(answer)

        whole = on_loop(wrapper(proceed))
        whole.add_done_callback(lambda _: asked.put(None))
        try:
            while answer := asked.get():
                if answer.set_running_or_notify_cancel():
                    answer.set_result(drive(inner()))
            return whole.result()
        finally:
            whole.cancel()

    return Step(block, lambda: wrapper(lambda: adrive(inner())))
