"""A run as users see it and store it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Generic

from typing_extensions import TypeVar

from fcall.formats.history import Message
from fcall.formats.reply import LLMResponse, Usage
from fcall.tools.call import PendingCall
from fcall.tools.result import ToolResult

T = TypeVar("T", default=str)


@dataclass(frozen=True)
class OpenReply:
    """A reply that is in the messages but has not been dealt with: its calls have no results yet."""

    reply: LLMResponse
    offered: tuple[str, ...] | None
    """The tools of its request, if `prepare` steps changed them."""


@dataclass(frozen=True, kw_only=True)
class RunResult(Generic[T]):
    output: T
    """The answer. It is None in a run that has not finished."""
    messages: list[Message]
    """The whole history, without the instructions."""
    results: list[ToolResult]
    usage: Usage
    id: str
    finished: bool
    pending: list[PendingCall] = field(default_factory=list)
    """The calls that wait for approval."""
    tools: tuple[str, ...] | None = None
    """The names to which the run is narrowed."""
    state: dict[str, Any] = field(default_factory=dict)
    """Plain JSON that patterns and `prepare` steps keep with the run, each under its own key."""
    open: OpenReply | None = field(default=None, repr=False)

    def to_json(self) -> str:
        """The run as text from which any process can resume. It has no context, key, exception or Python value."""
        from fcall.agents.saved import dump

        return dump(self)

    @classmethod
    def from_json(cls, text: str | bytes) -> RunResult[Any]:
        """Raises `SavedRunError` if the text is damaged or from a newer release."""
        from fcall.agents.saved import load

        return cls(**load(text))
