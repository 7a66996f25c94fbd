"""The ways to reach an MCP server."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from anyio.abc import ObjectReceiveStream
from mcp import StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from fcall import DefinitionError

MOST_EVENT_BYTES = 100_000_000
Sift = Callable[[list[Any]], list[Any]]


def command(server: Any, env: Mapping[str, str] | None, cwd: Any) -> StdioServerParameters:
    """No shell reads it. The SDK adds only harmless variables, such as PATH, to `env`."""
    words = shlex.split(server) if isinstance(server, str) else [server] if isinstance(server, os.PathLike) else server
    if not words:
        raise DefinitionError("The command of an MCP server is empty.")
    program, *args = map(str, words)
    return StdioServerParameters(command=program, args=args, env=dict(env or {}), cwd=cwd)


def transport(server: Any, headers: Mapping[str, str] | None, sift: Sift) -> Any:
    """What to give the SDK's `Client`. Each page of tools passes through `sift` before the SDK judges it."""
    if isinstance(server, StdioServerParameters):
        server = stdio_client(server, sys.__stderr__ or sys.stderr)
    elif isinstance(server, str):
        server = _http(server, headers)
    return _sifted(server, sift) if hasattr(server, "__aenter__") else server


@asynccontextmanager
async def _http(url: str, headers: Mapping[str, str] | None) -> AsyncIterator[Any]:
    # Each tool's own timeout bounds the wait for its result.
    async with (
        httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(30, read=None)) as http,
        streamable_http_client(
            url, http_client=http, keep_open_on_network_error=True, max_sse_event_size=MOST_EVENT_BYTES
        ) as streams,
    ):
        yield streams


@asynccontextmanager
async def _sifted(inner: Any, sift: Sift) -> AsyncIterator[Any]:
    async with inner as (incoming, outgoing):
        yield _Sifting(incoming, sift), outgoing


class _Sifting(ObjectReceiveStream[Any]):
    """The SDK's client middleware could do this too, but it makes every call much slower."""

    def __init__(self, incoming: Any, sift: Sift) -> None:
        self._incoming, self._sift = incoming, sift

    async def receive(self) -> Any:
        item = await self._incoming.receive()
        message = getattr(item, "message", None)
        if isinstance(message, types.JSONRPCResponse) and isinstance(message.result.get("tools"), list):
            message.result["tools"] = self._sift(message.result["tools"])
        return item

    async def aclose(self) -> None:
        await self._incoming.aclose()
