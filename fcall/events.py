"""What listeners get, and how they get it."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fcall.formats.reply import LLMResponse
from fcall.tools.call import ToolCall
from fcall.tools.result import ToolResult
from fcall.tools.steps import Steps, settled

if TYPE_CHECKING:
    from fcall.agents.runs import RunResult
    from fcall.models.protocol import Request

log = logging.getLogger("fcall")


@dataclass(frozen=True, kw_only=True)
class Event:
    run_id: str | None
    """None for a call that no agent made."""
    parent_run_id: str | None = None
    time: float = field(default_factory=time.time)
    """Seconds since the epoch."""


@dataclass(frozen=True, kw_only=True)
class RunStarted(Event):
    run: RunResult[Any]
    resumed: bool = False


@dataclass(frozen=True, kw_only=True)
class RunEnded(Event):
    """The last event of a run, however it ends. `error` is what is about to be raised."""

    run: RunResult[Any]
    error: BaseException | None = None


@dataclass(frozen=True, kw_only=True)
class ModelAsked(Event):
    request: Request


@dataclass(frozen=True, kw_only=True)
class TextDelta(Event):
    """A piece of the model's text. Only streamed runs have these."""

    text: str


@dataclass(frozen=True, kw_only=True)
class ModelReplied(Event):
    response: LLMResponse


@dataclass(frozen=True, kw_only=True)
class ToolStarted(Event):
    """A call's turn has come. Refused calls have this event too."""

    call: ToolCall
    name: str
    """The tool's own name, or the name as sent if there is no such tool."""


@dataclass(frozen=True, kw_only=True)
class ToolFinished(Event):
    result: ToolResult
    name: str
    seconds: float


Listener = Callable[[Event], object]
"""A sync or async function of an event. Its exceptions are logged, not raised."""


@dataclass(frozen=True)
class Audience:
    """Who is told of what happens: listeners, and the reader of a stream."""

    listeners: Sequence[Listener] = ()
    run_id: str | None = None
    parent_run_id: str | None = None
    streaming: bool = False
    run: Any = None
    """The agent's live run, which the tools that it calls can look up."""

    def __bool__(self) -> bool:
        return self.streaming or bool(self.listeners)

    def tell(self, kind: type[Event], **fields: Any) -> Steps[None]:
        if not self:
            return
        event = kind(run_id=self.run_id, parent_run_id=self.parent_run_id, **fields)
        for listener in self.listeners:
            try:
                if (answer := listener(event)) is not None:
                    yield from settled(answer)
            except Exception:
                log.exception("Listener %r failed", listener)
        if self.streaming:
            yield event

    def around(self, steps: Steps[Any]) -> Steps[Any]:
        """Run steps that yield no event, with this as the current audience."""
        token = CURRENT.set(self)
        try:
            return (yield from steps)
        finally:
            CURRENT.reset(token)


CURRENT: ContextVar[Audience | None] = ContextVar("fcall_audience", default=None)
