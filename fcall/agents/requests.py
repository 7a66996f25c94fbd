"""Build each request of a run, and settle which tools its reply may call."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from fcall.agents.active import ActiveRun
from fcall.agents.runs import OpenReply
from fcall.errors import DefinitionError
from fcall.formats import ToolList
from fcall.formats.history import Message
from fcall.models.protocol import Request
from fcall.registry.functions import FunctionRegistry
from fcall.tools.steps import Steps, settled
from fcall.tools.tool import wire_name

Prepare = Callable[[Request], Request | Awaitable[Request]]
"""Gets each request and returns the one to send, or raises `LimitExceeded`. It may be async."""


class Offer(NamedTuple):
    registry: FunctionRegistry
    names: tuple[str, ...] | None
    """The tools' names, if `prepare` steps changed them."""
    request: Request


@dataclass(frozen=True)
class Requests:
    registry: FunctionRegistry
    instructions: str | None
    prepare: Sequence[Prepare]

    def next(self, run: ActiveRun) -> Steps[Offer]:
        return self._offer(run, run.messages)

    def offer_again(self, run: ActiveRun, open: OpenReply) -> Steps[FunctionRegistry]:
        """The tools for the calls of a paused run. One that a `prepare` step added has to come from it again."""
        added = [name for name in open.offered or () if name not in self.registry]
        spellings = {spelling.casefold() for name in added for spelling in (name, wire_name(name))}
        if any(call.name.casefold() in spellings for call in open.reply.tool_calls):
            registry = (yield from self._offer(run, run.messages[:-1])).registry
        else:
            registry = _narrowed(self.registry, run.tools)
        return _narrowed(registry, open.offered)

    def _offer(self, run: ActiveRun, history: list[Message]) -> Steps[Offer]:
        registry = _narrowed(self.registry, run.tools)
        tools = registry.tools
        messages = [{"role": "system", "content": self.instructions}] * bool(self.instructions) + history
        if not self.prepare:
            return Offer(registry, None, Request(messages, tools, run=run.result() if run.audience else None))
        request = Request([dict(message) for message in messages], tools, run=run.result())
        request = yield from run.audience.around(self._prepared(request))
        if request.tools is tools:
            return Offer(registry, None, request)
        before, tools = tools, ToolList.of(request.tools)
        if registry.tools is not before:  # It changed while the steps ran.
            removed = {tool.name for tool in before if tool.name not in registry}
            tools = ToolList(tool for tool in tools if tool.name not in removed)
        return Offer(self.registry.offering(tools), tuple(tool.name for tool in tools), replace(request, tools=tools))

    def _prepared(self, request: Request) -> Steps[Request]:
        for step in self.prepare:
            request = yield from settled(step(request))
            if not isinstance(request, Request):
                raise DefinitionError(f"The prepare step {step!r} must return a Request, not {request!r}.")
        return request


def _narrowed(registry: FunctionRegistry, names: tuple[str, ...] | None) -> FunctionRegistry:
    return registry if names is None else registry.subset([name for name in names if name in registry])
