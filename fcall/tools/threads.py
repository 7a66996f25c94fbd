"""Move work between threads and event loops. Context variables follow it.

The threads are daemons and the pool has no upper size, unlike the standard one: a tool that timed out can neither keep
the process from exiting nor starve later calls.
"""

from __future__ import annotations

import asyncio
import os
import queue
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")
IDLE_SECONDS = 10

_level = ContextVar("fcall_loop_level", default=0)


class _Background:
    def __init__(self) -> None:
        self.work: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.idle: list[None] = []
        self.loops: dict[int, asyncio.AbstractEventLoop] = {}
        self.lock = threading.Lock()

    def claim_idle_thread(self) -> bool:
        try:
            self.idle.pop()
        except IndexError:
            return False
        return True

    def start(self, work: Callable[[], None]) -> None:
        if not self.claim_idle_thread():
            threading.Thread(target=self.serve, name="fcall-worker", daemon=True).start()
        self.work.put(work)

    def serve(self) -> None:
        while True:
            try:
                self.work.get(timeout=IDLE_SECONDS)()
            except queue.Empty:
                if self.claim_idle_thread():
                    return
            else:
                self.idle.append(None)

    def loop(self, level: int) -> asyncio.AbstractEventLoop:
        with self.lock:
            if level not in self.loops:
                self.loops[level] = asyncio.new_event_loop()
                threading.Thread(target=self.loops[level].run_forever, name="fcall-loop", daemon=True).start()
            return self.loops[level]


_background = _Background()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_background.__init__)  # type: ignore[misc]


def _fulfil(future: Future[T], fn: Callable[[], T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(fn())
        except BaseException as error:
            future.set_exception(error)


def in_thread(fn: Callable[..., T], *args: Any) -> Future[T]:
    future: Future[T] = Future()
    _background.start(partial(_fulfil, future, partial(copy_context().run, fn, *args)))
    return future


async def to_thread(fn: Callable[..., T], *args: Any) -> T:
    """Awaiting `in_thread` would do, but two chained futures are slower than this one."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def work() -> None:
        try:
            outcome: Any = None if future.cancelled() else (fn(*args), None)
        except BaseException as error:
            outcome = None, error
        with suppress(RuntimeError):  # The loop may have closed.
            loop.call_soon_threadsafe(_deliver, future, outcome)

    _background.start(partial(copy_context().run, work))
    value, error = await future
    if error is not None:
        raise error
    return value  # type: ignore[no-any-return]


def _deliver(future: asyncio.Future[T], outcome: T) -> None:
    if not future.done():
        future.set_result(outcome)


def on_loop(awaitable: Awaitable[T]) -> Future[T]:
    """Start `awaitable` on a loop that outlives it, so that a client which it opens still works in the next call.

    Cancelling the future cancels it. Code on that loop that calls the sync API blocks the loop, so whatever it awaits
    goes to another loop, one level down.
    """
    level = _level.get()
    future: Future[T] = Future()

    async def run() -> None:
        _level.set(level + 1)
        try:
            deliver = partial(future.set_result, await awaitable)
        except BaseException as error:  # SystemExit and KeyboardInterrupt would stop the loop.
            deliver = partial(future.set_exception, error)
        with suppress(Exception):  # The caller may have cancelled.
            deliver()

    task = asyncio.run_coroutine_threadsafe(run(), _background.loop(level))
    future.add_done_callback(lambda done: done.cancelled() and task.cancel())
    return future


def block_on(awaitable: Awaitable[T]) -> T:
    future = on_loop(awaitable)
    try:
        return future.result()
    finally:
        future.cancel()
