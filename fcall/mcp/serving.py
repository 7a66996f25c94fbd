"""Run a server until it is stopped: the protocol on a thread of its own, and sync tools on the caller's."""

from __future__ import annotations

import asyncio
import logging
import queue
import socket
import sys
from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import Any, Literal

from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecuritySettings

from fcall import DefinitionError, FunctionRegistry
from fcall.mcp import stdio
from fcall.mcp.handlers import Context, RegistryServer
from fcall.mcp.loop import run_aside

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
MOST_BYTES = 11_000_000
SECONDS_TO_STOP = 3


def serve(
    registry: FunctionRegistry,
    transport: Literal["stdio", "http"] = "stdio",
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    allowed_hosts: Collection[str] = (),
    context: Context = None,
    name: str = "fcall",
    instructions: str | None = None,
) -> None:
    """Serve until the stdio client leaves, or until Ctrl-C.

    Sync tools run on this thread, one at a time, unless `parallel`, `timeout` or `executor` moves them.
    """
    if transport not in ("stdio", "http"):
        raise DefinitionError(f'The transport is "stdio" or "http", not {transport!r}.')
    home = _Home()
    server = RegistryServer(registry, context, name, instructions, home.run)
    if transport == "stdio":
        main = partial(_over_stdio, server, stdio.claim())
    else:
        main = partial(_over_http, server, _listen(host, port), _security(host, allowed_hosts))
    stop: Future[None] = Future()
    ended = run_aside(partial(main, stop))
    try:
        home.work_until(ended)
    finally:
        with suppress(Exception):
            stop.set_result(None)
        wait([ended], SECONDS_TO_STOP)
    ended.result()


class _Home:
    def __init__(self) -> None:
        self._work: queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = queue.SimpleQueue()

    async def run(self, work: Callable[[], Any]) -> Any:
        future: Future[Any] = Future()
        self._work.put((future, partial(copy_context().run, work)))
        return await asyncio.wrap_future(future)

    def work_until(self, ended: Future[None]) -> None:
        ended.add_done_callback(lambda _: self._work.put(None))
        while item := self._work.get():
            future, work = item
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work())
                except Exception as error:
                    future.set_exception(error)


async def _over_stdio(server: Server[Any], wire: Any, stop: Future[None]) -> None:
    serving = asyncio.current_task()
    asyncio.wrap_future(stop).add_done_callback(lambda _: serving and serving.cancel())
    async with stdio_server(wire, wire) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


async def _over_http(
    server: RegistryServer, listening: socket.socket, security: TransportSecuritySettings, stop: Future[None]
) -> None:
    import uvicorn

    app = server.streamable_http_app(transport_security=security, max_request_body_size=MOST_BYTES)
    web = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=1))

    def end(_: object) -> None:
        server.subscriptions.close()
        web.should_exit = True

    def while_serving(_: object) -> bool:
        """Older clients keep a stream open for notices. To cut it at the end is no fault."""
        return not web.should_exit

    asyncio.wrap_future(stop).add_done_callback(end)
    logging.getLogger("uvicorn.error").addFilter(while_serving)
    try:
        await web.serve([listening])
    finally:
        logging.getLogger("uvicorn.error").removeFilter(while_serving)


def _listen(host: str, port: int) -> socket.socket:
    from ipaddress import ip_address

    listening = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address, port = listening.getsockname()[:2]
    print(f"Serving MCP at http://{_in_url(address)}:{port}/mcp", file=sys.stderr, flush=True)
    if not ip_address(address).is_loopback:
        print("There is no authentication: whoever reaches this port can call the tools.", file=sys.stderr, flush=True)
    return listening


def _security(host: str, allowed_hosts: Collection[str]) -> TransportSecuritySettings:
    """Against DNS rebinding. Left to itself, the SDK turns the check off for all but three spellings of loopback."""
    more = [allowed_hosts] if isinstance(allowed_hosts, str) else allowed_hosts
    hosts = [name + port for name in (*LOOPBACK, _in_url(host), *map(_in_url, more)) for port in ("", ":*")]
    origins = [f"{scheme}://{name}" for name in hosts for scheme in ("http", "https")]
    return TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=origins)


def _in_url(host: str) -> str:
    return f"[{host}]" if host.count(":") > 1 and "[" not in host else host
