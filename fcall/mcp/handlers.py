"""A registry as a server of the official SDK."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from inspect import isawaitable
from typing import Any
from weakref import WeakKeyDictionary

from mcp import MCPError, types
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.subscriptions import ListenHandler
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from fcall import DefinitionError, ErrorCode, FunctionRegistry, PendingCall, Tool, ToolError, ToolResult
from fcall.mcp.approval import NOBODY_TO_ASK, OpenQuestions, ask_now, can_ask
from fcall.mcp.changes import Changes
from fcall.mcp.content import to_mcp

log = logging.getLogger("fcall")

Values = Mapping[str, Any] | None
Context = Values | Callable[[ServerRequestContext[Any]], Values | Awaitable[Values]]
"""The values of injected parameters, or a function that gives them for each request."""
AtHome = Callable[[Callable[[], Any]], Awaitable[Any]]
"""Runs a function on the thread to which sync tools belong."""


def make_server(
    registry: FunctionRegistry, *, context: Context = None, name: str = "fcall", instructions: str | None = None
) -> Server[Any]:
    """An SDK server to run or mount yourself. As everywhere in the async API, sync tools run on worker threads."""
    return RegistryServer(registry, context, name, instructions)


class _Unanswered(Exception):
    """Leaves a call before it runs, so that no thread is held while a person decides."""

    def __init__(self, call: PendingCall) -> None:
        self.call = call


class RegistryServer(Server[Any]):
    def __init__(
        self,
        registry: FunctionRegistry,
        context: Context,
        name: str,
        instructions: str | None,
        at_home: AtHome | None = None,
    ) -> None:
        if not isinstance(registry, FunctionRegistry):
            raise DefinitionError(f"MCP serves a FunctionRegistry, not {registry!r}.")
        if not (context is None or callable(context) or isinstance(context, Mapping)):
            raise DefinitionError(f"context takes a mapping or a function, not {type(context).__name__}.")
        registry.schemas("mcp")  # A faulty tool stops the start, not the first client.
        self._registry, self._context, self._at_home = registry, context, at_home
        self._questions = OpenQuestions()
        self._stays_home: WeakKeyDictionary[Tool, bool] = WeakKeyDictionary()
        changes = Changes(registry)
        self.subscriptions = ListenHandler(changes)
        super().__init__(
            name,
            instructions=instructions,
            get_tool_input_schema=lambda name: registry[name].parameters if name in registry else None,
            on_list_tools=self._list,
            on_call_tool=self._call,
            on_subscriptions_listen=self.subscriptions,
        )
        self.add_notification_handler("notifications/initialized", types.NotificationParams, changes.tell_session)

    def create_initialization_options(self, notification_options: Any = None, *args: Any, **kwargs: Any) -> Any:
        notices = notification_options or NotificationOptions(tools_changed=True)
        return super().create_initialization_options(notices, *args, **kwargs)

    async def _list(self, request: ServerRequestContext[Any], params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=self._registry.schemas("mcp"))

    async def _call(
        self, request: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        id, answers = self._questions.answers(params)
        loop = asyncio.get_running_loop()

        def approve(call: PendingCall) -> Any:
            if call.call.id != id:  # A call that the running tool makes; this tool cannot be left and entered again.
                return _on(loop, partial(ask_now, request, call))
            if call.key not in answers and can_ask(request):
                raise _Unanswered(call)
            return answers.get(call.key, NOBODY_TO_ASK)

        context = self._context(request) if callable(self._context) else self._context
        run = partial(self._run, params, await context if isawaitable(context) else context, approve, id)
        try:
            result = await run()
        except _Unanswered as question:
            if request.protocol_version in MODERN_PROTOCOL_VERSIONS:
                return self._questions.ask(question.call)
            answers[question.call.key] = await ask_now(request, question.call)
            result = await run()
        if result.error is ErrorCode.UNKNOWN_TOOL:
            raise MCPError(types.INVALID_PARAMS, result.content)
        return to_mcp(result)

    async def _run(self, params: types.CallToolRequestParams, context: Values, approve: Any, id: str) -> ToolResult:
        call = params.name, params.arguments or {}, context, approve
        try:
            if self._at_home and await self._belongs_at_home(params.name, self._at_home):
                result: ToolResult = await self._at_home(partial(self._registry.call, *call, id=id))
                return result
            return await self._registry.acall(*call, id=id)
        except DefinitionError as error:
            log.error("%s", error)
            raise MCPError(types.INTERNAL_ERROR, "The server is not set up to run this tool. See its log.") from None

    async def _belongs_at_home(self, name: str, at_home: AtHome) -> bool:
        entry = self._registry.catalog.resolve(name)
        if entry is None:
            return False
        tool = entry.tool
        if tool not in self._stays_home:
            try:  # What a lazy tool's module opens at import belongs to that thread too.
                real = tool if type(tool).resolved is Tool.resolved else await at_home(tool.resolved)
            except ToolError:
                return True
            moves = any(map(real.options.get, ("parallel", "timeout", "executor")))
            self._stays_home[tool] = not real.is_async and (real.options.get("executor") == "inline" or not moves)
        return self._stays_home[tool]


async def _on(loop: asyncio.AbstractEventLoop, work: Callable[[], Any]) -> Any:
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work(), loop))
