"""A connection to an MCP server, whose tools are in a registry for as long as it is open."""

from __future__ import annotations

import asyncio
import atexit
import logging
import os
import re
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from fcall import DefinitionError, FcallError, FunctionRegistry, ToolError, ToolOutput
from fcall.mcp.content import from_mcp
from fcall.mcp.loop import run_aside
from fcall.mcp.mirror import Mirror
from fcall.mcp.transports import command, transport

if TYPE_CHECKING:
    from mcp.client.session import ElicitationFnT
    from typing_extensions import Self, Unpack

    from fcall.tools.options import SharedOptions

log = logging.getLogger("fcall")

MOST_PAGES = 10_000
FIRST_BACKOFF, LONGEST_BACKOFF = 0.1, 10.0
_LOST = "The connection to the MCP server was lost. The outcome is unknown: the call may have taken effect."


class MCPConnectionError(FcallError, ConnectionError):
    """An MCP server could not be started, reached or listed."""


class MCPConnection:
    """Open it with `with`, `async with`, `open` or `aopen`. Its tools then work from any thread and any event loop.

    `server` is a URL, a command, or anything else that the SDK's `Client` takes. `options` hold for each of its tools.
    """

    def __init__(
        self,
        server: Any,
        registry: FunctionRegistry | None = None,
        *,
        prefix: str = "",
        only: Collection[str] | None = None,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        headers: Mapping[str, str] | None = None,
        elicit: ElicitationFnT | None = None,
        connect_timeout: float = 30,
        **options: Unpack[SharedOptions],
    ) -> None:
        FunctionRegistry(**options)  # It refuses what is not an option for many tools.
        is_url = isinstance(server, str) and bool(re.match("https?://", server, re.I))
        if not is_url and isinstance(server, (str, os.PathLike, list, tuple)):
            server = command(server, env, cwd)
        elif env is not None or cwd is not None:
            raise DefinitionError("env= and cwd= are for a server that is given as a command.")
        if headers is not None and not is_url:
            raise DefinitionError("headers= is for a server that is given as a URL.")
        self.registry = FunctionRegistry() if registry is None else registry
        self._server, self._headers, self._elicit, self._connect_timeout = server, headers, elicit, connect_timeout
        self._mirror = Mirror(self.registry, self._call, prefix, only, options)
        self._live: tuple[Client, asyncio.AbstractEventLoop] | None = None
        self._ended: Future[None] | None = None

    @property
    def skipped(self) -> dict[str, str]:
        """The server's tools that were left out, each with the reason."""
        return dict(self._mirror.skipped)

    def open(self) -> Self:
        """Connect, and add the tools. Raises `MCPConnectionError`, or `DefinitionError` for a name that is taken."""
        ready = self._start()
        try:
            ready.result()
        except BaseException:
            self.close()
            raise
        return self

    async def aopen(self) -> Self:
        ready = self._start()
        try:
            await asyncio.wrap_future(ready)
        except BaseException:
            await self.aclose()
            raise
        return self

    def close(self) -> None:
        """Remove the tools, and end a server that was started here. It also happens when the process exits."""
        self._end().result()

    async def aclose(self) -> None:
        await asyncio.wrap_future(self._end())

    __enter__, __aenter__ = open, aopen

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _start(self) -> Future[None]:
        if self._ended and not self._ended.done():
            raise DefinitionError("This MCP connection is open already.")
        ready: Future[None] = Future()
        ready.set_running_or_notify_cancel()
        self._stop: Future[None] = Future()
        self._ended = run_aside(partial(self._hold, ready))
        atexit.register(self.close)
        return ready

    def _end(self) -> Future[None]:
        atexit.unregister(self.close)
        if self._ended is None:
            self._ended = Future()
            self._ended.set_result(None)
        elif not self._ended.done():
            self._stop.cancel()
        return self._ended

    async def _hold(self, ready: Future[None]) -> None:
        stop = asyncio.wrap_future(self._stop)
        try:
            with anyio.CancelScope(deadline=anyio.current_time() + self._connect_timeout) as scope:
                stop.add_done_callback(lambda _: scope.cancel())
                async with AsyncExitStack() as stack:
                    await self._run(stack, scope, ready)
            raise TimeoutError(f"no list of tools after {self._connect_timeout:g} s")
        except Exception as error:
            if not ready.done():
                ready.set_exception(_explained(error))
            elif not self._stop.done():
                log.warning("The connection to an MCP server was lost", exc_info=error)
        finally:
            self._live = None
        await asyncio.wait([stop])
        self._mirror.clear()

    async def _run(self, stack: AsyncExitStack, scope: anyio.CancelScope, ready: Future[None]) -> None:
        changed = asyncio.Event()

        async def on_message(message: object) -> None:
            if isinstance(message, types.ToolListChangedNotification):
                changed.set()

        # The SDK's check of results would follow references in a server's output schema, and fail a call that ran.
        settings: Any = {"cache": None, "validate_tool_results": False, "elicitation_callback": self._elicit}
        client = Client(
            transport(self._server, self._headers, self._mirror.usable), message_handler=on_message, **settings
        )
        await stack.enter_async_context(client)
        tasks = await stack.enter_async_context(anyio.create_task_group())
        notices = client.server_capabilities.tools
        if client.protocol_version in MODERN_PROTOCOL_VERSIONS and notices and notices.list_changed:
            await tasks.start(_subscribe, client, changed)
        changed.clear()
        self._live = client, asyncio.get_running_loop()
        self._mirror.update(await _names(client, self._mirror), first=True)
        scope.deadline = float("inf")
        ready.set_result(None)
        while await changed.wait():
            changed.clear()
            try:
                with anyio.fail_after(self._connect_timeout):
                    self._mirror.update(await _names(client, self._mirror))
            except Exception:
                log.warning("An MCP server's new list of tools could not be read; the old one stays", exc_info=True)

    async def _call(self, name: str, arguments: dict[str, Any]) -> ToolOutput:
        if (live := self._live) is None:
            raise ToolError("The call did not run: the connection to its MCP server has ended.")
        client, loop = live
        answer = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(client.call_tool(name, arguments), loop))
        try:
            await asyncio.wait([answer])
        finally:
            answer.cancel()
        if answer.cancelled():  # By the closing of the connection, which is no reason to cancel the caller.
            raise ToolError(_LOST)
        try:
            return from_mcp(answer.result())
        except ConnectionClosedError as error:
            if isinstance(self._server, StdioServerParameters) and self._live is live:
                self._live = None
            raise ToolError(_LOST) from error
        except MCPError as error:
            raise ToolError(f"The MCP server answered with an error: {error.message}") from error
        except ValueError as error:
            raise ToolError("The MCP server's answer is malformed. The call may have taken effect.") from error


async def _names(client: Client, mirror: Mirror) -> dict[str, None]:
    names: dict[str, None] = {}
    cursors: set[str | None] = set()
    cursor = None
    while cursor not in cursors and len(cursors) < MOST_PAGES:
        cursors.add(cursor)
        page = await client.list_tools(cursor=cursor)
        names |= dict.fromkeys(
            tool["name"] for tool in mirror.usable([t.model_dump(by_alias=True) for t in page.tools])
        )
        if not (cursor := page.next_cursor):
            return names
    raise ValueError("its list of tools does not end")


async def _subscribe(client: Client, changed: asyncio.Event, *, task_status: Any) -> None:
    """From protocol 2026-07-28, notices come only to a subscriber, and those missed between two streams are lost."""
    backoff = FIRST_BACKOFF
    while True:
        with suppress(Exception):
            async with client.listen(tools_list_changed=True) as events:
                changed.set()
                task_status = task_status and task_status.started()
                async for _ in events:
                    backoff = FIRST_BACKOFF
                    changed.set()
        task_status = task_status and task_status.started()
        await asyncio.sleep(backoff)
        backoff = min(backoff * 2, LONGEST_BACKOFF)


def _explained(error: BaseException) -> BaseException:
    while group := getattr(error, "exceptions", None):
        error = group[0]
    if isinstance(error, DefinitionError):
        return error
    cause = error.__cause__ or error
    explained = MCPConnectionError(f"The MCP server could not be used: {type(cause).__name__}: {cause}")
    explained.__cause__ = error
    return explained
