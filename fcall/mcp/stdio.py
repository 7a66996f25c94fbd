"""Keep standard input and output for the protocol alone.

The SDK does that only while it serves, which leaves out what is printed at import and what is flushed at exit.
"""

from __future__ import annotations

import asyncio
import os
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import cache


class Wire:
    """The pipes to the client, as the SDK's stdio transport reads and writes them."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming, self._outgoing = incoming, outgoing

    async def __aiter__(self) -> AsyncIterator[str]:
        loop = asyncio.get_running_loop()
        lines: asyncio.Queue[str] = asyncio.Queue()

        def read() -> None:
            with suppress(RuntimeError), open(self._incoming, encoding="utf-8-sig", errors="replace") as pipe:
                try:
                    for line in pipe:
                        loop.call_soon_threadsafe(lines.put_nowait, line)
                finally:
                    loop.call_soon_threadsafe(lines.put_nowait, "")

        threading.Thread(target=read, name="fcall-stdin", daemon=True).start()
        while line := await lines.get():
            yield line

    async def write(self, text: str) -> None:
        """It may block, but not for good: input is read all the while, so the client is free to read too."""
        rest = memoryview(text.encode())
        with suppress(BrokenPipeError):  # The client has left, and the end of input will say so.
            while rest:
                rest = rest[os.write(self._outgoing, rest) :]

    async def flush(self) -> None:
        """Nothing is buffered."""


@cache
def claim() -> Wire:
    """From now on, all else in the process and its children writes to standard error, and reads an empty input."""
    wire = Wire(os.dup(0), os.dup(1))
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    sys.stdout.flush()
    sys.stdout = sys.stderr
    return wire
