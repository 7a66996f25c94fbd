"""Stop a call that hangs, on the thread that it would have in an app."""

from __future__ import annotations

import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Hung(BaseException):
    """No `except Exception` in the tool can catch it."""


def can_interrupt() -> bool:
    return sys.platform != "win32" and threading.current_thread() is threading.main_thread()


@contextmanager
def watchdog(seconds: float) -> Iterator[None]:
    """Raises `Hung` inside the block, where `can_interrupt()`. A timer that a test runner has set is put back."""
    if not can_interrupt():
        yield
        return

    def interrupt(*_: Any) -> None:
        raise Hung

    started, handler = time.monotonic(), signal.signal(signal.SIGALRM, interrupt)
    delay, interval = signal.setitimer(signal.ITIMER_REAL, seconds, 0.25)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, signal.SIG_DFL if handler is None else handler)
        if delay:
            signal.setitimer(signal.ITIMER_REAL, max(delay - (time.monotonic() - started), 0.001), interval)
