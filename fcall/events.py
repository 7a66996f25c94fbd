"""What listeners get, and how they get it."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from fcall.formats.reply import LLMResponse
from fcall.tools.call import ToolCall
from fcall.tools.result import ToolResult
from fcall.tools.steps import Steps, settled

if TYPE_CHECKING:
    from fcall.agents.runs import RunResult
    from fcall.models.protocol import Model, Request

__all__ = [
    "Event",
    "Listener",
    "ModelAsked",
    "ModelReplied",
    "RunEnded",
    "RunStarted",
    "TextDelta",
    "ToolFinished",
    "ToolStarted",
]

log = logging.getLogger("fcall")


@dataclass(frozen=True, kw_only=True)
class Event:
    run_id: str | None
    """None for a call that no agent made."""
    parent_run_id: str | None = None
    parent_call_key: str | None = None
    """The `.key` of the tool call inside which this happened."""
    time: float = field(default_factory=time.time)
    """Seconds since the epoch."""


@dataclass(frozen=True, kw_only=True)
class RunStarted(Event):
    run: RunResult[Any]
    resumed: bool = False
    model: Model | None = field(default=None, repr=False)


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
"""A sync or async function of an event. Its exceptions are logged, not raised.

One with a true attribute `nested` also hears of the runs and calls that the tools start. One with a method
`inside(call)` gives a context manager from it, which is entered around the running of that call.
"""


@dataclass(frozen=True)
class Audience:
    """Who is told of what happens: listeners, and the reader of a stream."""

    listeners: Sequence[Listener] = ()
    run_id: str | None = None
    parent_run_id: str | None = None
    parent_call: ToolCall | None = None
    streaming: bool = False
    run: Any = None
    """The agent's live run, which tools can look up, and which may `hold` a call back."""

    @classmethod
    def here(cls, listeners: Sequence[Listener], run: Any = None, streaming: bool = False) -> Audience:
        """The audience of a new `run`, or of calls that are made directly, wherever those may be nested."""
        outer, call = CURRENT.get() or (_NOBODY, None)
        if outer.listeners:
            listeners = _joined(listeners, [one for one in outer.listeners if getattr(one, "nested", False)])
        if run is None:
            return cls(listeners, outer.run_id, outer.parent_run_id, call, run=outer.run)
        return cls(listeners, run.id, outer.run_id, call, streaming, run)

    def with_listeners(self, more: Sequence[Listener]) -> Audience:
        return replace(self, listeners=_joined(self.listeners, more)) if more else self

    def __bool__(self) -> bool:
        return self.streaming or bool(self.listeners)

    def tell(self, kind: type[Event], **fields: Any) -> Steps[None]:
        if not self:
            return
        call_key = self.parent_call.key if self.parent_call else None
        event = kind(run_id=self.run_id, parent_run_id=self.parent_run_id, parent_call_key=call_key, **fields)
        for listener in self.listeners:
            try:
                if (answer := listener(event)) is not None:
                    yield from settled(answer)
            except Exception:
                log.exception("Listener %r failed", listener)
        if self.streaming:
            yield event

    def around(self, steps: Steps[Any], call: ToolCall | None = None) -> Steps[Any]:
        """Run steps that yield no event, so that what they start knows where it is nested."""
        token = CURRENT.set((self, call))
        try:
            if not (scopes := call and [one.inside for one in self.listeners if hasattr(one, "inside")]):
                return (yield from steps)
            with ExitStack() as stack:
                for scope in scopes:
                    stack.enter_context(scope(call))
                return (yield from steps)
        finally:
            CURRENT.reset(token)


def _joined(first: Sequence[Listener], second: Sequence[Listener]) -> list[Listener]:
    return [*first, *(listener for listener in second if listener not in first)]


_NOBODY = Audience()
CURRENT: ContextVar[tuple[Audience, ToolCall | None] | None] = ContextVar("fcall_audience", default=None)
