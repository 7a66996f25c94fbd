"""An SDK's clients: one for sync code, and one for each event loop, or just those that the user gave."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable
from functools import partial
from typing import Any, NamedTuple

from fcall.tools.steps import Step
from fcall.tools.threads import block_on, to_thread

Make = Callable[[bool], Any]
"""Makes an SDK's sync or async client."""


class Client(NamedTuple):
    sdk: Any
    is_async: bool

    def step(self, fn: Callable[..., Any], *args: Any, **keywords: Any) -> Step:
        """Wait for one of this client's calls, from sync or async code."""
        call = partial(fn, *args, **keywords)
        return Step(lambda: block_on(call()), call) if self.is_async else Step(call, partial(to_thread, call))


class Clients:
    def __init__(self, client: Any, async_client: Any) -> None:
        self._blocking = None if client is None else Client(client, False)
        self._awaited = None if async_client is None else Client(async_client, True)
        self._given = self._awaited or self._blocking
        self._of_loop: dict[asyncio.AbstractEventLoop, tuple[asyncio.Future[Client], object]] = {}
        self._lock = threading.Lock()

    def step(self, make: Make) -> Step:
        """Gives the client for whichever side drives it."""
        return Step(partial(self._for_thread, make), partial(self._for_loop, make))

    def _for_thread(self, make: Make) -> Client:
        with self._lock:
            self._blocking = self._blocking or self._awaited or Client(make(False), False)
            return self._blocking

    async def _for_loop(self, make: Make) -> Client:
        if self._given:
            return self._given
        loop = asyncio.get_running_loop()
        opening = self._of_loop[loop][0] if loop in self._of_loop else None
        if opening is None or opening.cancelled() or (opening.done() and opening.exception()):
            for other in list(self._of_loop):
                if other.is_closed():
                    self._of_loop.pop(other, None)
            holder = _held(make)
            opening = asyncio.ensure_future(anext(holder))
            self._of_loop[loop] = opening, holder
        return await asyncio.shield(opening)


async def _held(make: Make) -> AsyncGenerator[Client, None]:
    """A loop finalises its async generators before it closes, and when they are dropped, so this closes the client."""
    sdk = await to_thread(make, True)  # Importing an SDK would hold the loop up for a second.
    del make  # It would keep a dropped model, and so its connections, until the garbage collector comes.
    try:
        yield Client(sdk, True)
    finally:
        await (sdk.aio.aclose() if hasattr(sdk, "aio") else sdk.close())
