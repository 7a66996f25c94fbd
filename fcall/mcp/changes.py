"""Tell MCP clients that the registry has changed."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from mcp.server import ServerRequestContext
from mcp.server.subscriptions import ServerEvent, ToolsListChanged

from fcall import FunctionRegistry

QUIET_SECONDS = 0.02


class Changes:
    """The SDK's `SubscriptionBus`, fed by a registry from any thread. A burst of changes makes one notice."""

    def __init__(self, registry: FunctionRegistry) -> None:
        self._registry = registry

    def subscribe(self, listener: Callable[[ServerEvent], None]) -> Callable[[], None]:
        loop, due = asyncio.get_running_loop(), False

        def tell() -> None:
            nonlocal due
            due = False
            listener(ToolsListChanged())

        def changed() -> None:
            nonlocal due
            if not due:
                due = True
                loop.call_soon_threadsafe(loop.call_later, QUIET_SECONDS, tell)

        return self._registry.watch(changed)

    async def publish(self, event: ServerEvent) -> None:
        """The registry is the only source of events."""

    async def tell_session(self, request: ServerRequestContext[Any], _: object) -> None:
        """Clients before protocol 2026-07-28 do not subscribe. The SDK cancels this when their connection ends."""
        changed = asyncio.Event()
        stop = self.subscribe(lambda _: changed.set())
        try:
            while await changed.wait():
                changed.clear()
                await request.session.send_tool_list_changed()
        finally:
            stop()
