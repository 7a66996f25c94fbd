"""An SDK's clients: one for sync code, and one for each event loop, or just those that the user gave."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from fcall.tools.steps import Step
from fcall.tools.threads import block_on, to_thread


class Client(NamedTuple):
    sdk: Any
    is_async: bool

    def step(self, fn: Callable[..., Any], *args: Any, **keywords: Any) -> Step:
        """Wait for one of this client's calls, from sync or async code."""
        call = partial(fn, *args, **keywords)
        return Step(lambda: block_on(call()), call) if self.is_async else Step(call, partial(to_thread, call))


class Clients:
    def __init__(self, make: Callable[[bool], Any], client: Any, async_client: Any) -> None:
        self._make = make
        self._blocking = None if client is None else Client(client, False)
        self._awaited = None if async_client is None else Client(async_client, True)
        self._given = self._awaited or self._blocking
        self._of_loop: dict[asyncio.AbstractEventLoop, tuple[Client, AsyncGenerator[None, None]]] = {}
        self._lock = threading.Lock()

    def step(self) -> Step:
        """Gives the client for whichever side drives it."""
        return Step(self._for_thread, self._for_loop)

    def _for_thread(self) -> Client:
        with self._lock:
            self._blocking = self._blocking or self._awaited or Client(self._make(False), False)
            return self._blocking

    async def _for_loop(self) -> Client:
        if self._given:
            return self._given
        loop = asyncio.get_running_loop()
        if loop not in self._of_loop:
            with self._lock:
                self._of_loop = {other: held for other, held in self._of_loop.items() if not other.is_closed()}
                client = Client(self._make(True), True)
                self._of_loop[loop] = client, (closer := _closing(client.sdk))
            await anext(closer)
        return self._of_loop[loop][0]


async def _closing(sdk: Any) -> AsyncGenerator[None, None]:
    """A loop finalises its async generators before it closes, and when they are dropped."""
    try:
        yield
    finally:
        with suppress(RuntimeError):
            await (sdk.aio.aclose() if hasattr(sdk, "aio") else sdk.close())
