"""Append to a trace and to its page. No file stays open, so any number of runs can be under way."""

from __future__ import annotations

import os
import threading
from io import FileIO

from fcall.trace import page
from fcall.trace.stored import AFTER_CUT

# Reentrant, because the garbage collector may end an abandoned stream's run at any moment.
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def private(path: str, flags: int) -> int:
    """An `opener` for files that only their owner can read."""
    try:
        return os.open(path, flags, 0o600)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(os.path.abspath(path)), 0o700, exist_ok=True)
        return os.open(path, flags, 0o600)


def append(stem: str, line: bytes) -> None:
    with _lock:
        with FileIO(stem + ".jsonl", "a+", opener=private) as file:
            before = _last_byte(file)
            _write(file, line if before in b"\n" else b"\n" + AFTER_CUT + line)
        with FileIO(stem + ".html", "a+", opener=private) as file:
            if before == _last_byte(file) == b"\n" and file.tell() > len(page.head()):
                _write(file, page.element(line))
                return
            # The trace is new, or a crash or a deletion has put the page out of step with it.
            whole = page.render(stem + ".jsonl").encode() if before else page.head() + page.element(line)
            if file.tell():
                file.truncate(0)
            _write(file, whole)


def _last_byte(file: FileIO) -> bytes:
    if not file.tell():
        return b""
    file.seek(-1, os.SEEK_END)
    return file.read(1)


def _write(file: FileIO, data: bytes) -> None:
    while data:
        data = data[file.write(data) :]
