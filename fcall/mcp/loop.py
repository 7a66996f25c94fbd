"""An event loop on a thread of its own, which no tool or caller can block."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any


def run_aside(main: Callable[[], Coroutine[Any, Any, None]]) -> Future[None]:
    """The future is done once the loop has closed."""
    ended: Future[None] = Future()
    ended.set_running_or_notify_cancel()

    def run() -> None:
        try:
            ended.set_result(asyncio.run(main()))
        except BaseException as error:
            ended.set_exception(error)

    threading.Thread(target=copy_context().run, args=[run], name="fcall-mcp", daemon=True).start()
    return ended
