"""What a tool may return, and what a call comes to."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any

from fcall.errors import ToolError
from fcall.tools.call import RawArguments, ToolCall


class ErrorCode(str, Enum):
    UNKNOWN_TOOL = "unknown_tool"
    INVALID_ARGUMENTS = "invalid_arguments"
    FAILED = "failed"
    TIMEOUT = "timeout"
    DENIED = "denied"
    INTERRUPTED = "interrupted"
    NOT_RUN = "not_run"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True)
class Media:
    """An image, audio or a file, for a prompt or a `ToolOutput`."""

    data: bytes = field(repr=False)
    mime_type: str
    name: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.data, bytes) or not isinstance(self.mime_type, str) or "/" not in self.mime_type:
            raise TypeError('Media takes bytes and a MIME type, such as Media(data, "image/png").')

    @classmethod
    def from_path(cls, path: str | os.PathLike[str], mime_type: str | None = None) -> Media:
        """Read a file. Its name tells the MIME type, unless one is given."""
        import mimetypes

        with open(path, "rb") as file:
            kind = mime_type or mimetypes.guess_type(path)[0] or "application/octet-stream"
            return cls(file.read(), kind, os.path.basename(path))


@dataclass(frozen=True)
class ToolOutput:
    """What a tool returns when a plain value is not enough.

    `content` and `media` go to the model, and `value` to the app alone; with no `value`, the app gets `content`.
    `final` ends the run after this round, with that value as its output.
    """

    content: Any
    _: KW_ONLY
    value: Any = None
    media: Sequence[Media] = ()
    final: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "media", tuple(self.media))
        if not all(isinstance(item, Media) for item in self.media):
            raise TypeError("ToolOutput(media=...) takes a list of Media.")


@dataclass(frozen=True, init=False)
class ToolResult:
    """The one result of a call. `content` is the text for the model; all else is for the app."""

    call: ToolCall
    content: str
    value: Any = None
    error: ErrorCode | None = None
    exception: BaseException | None = None
    repairs: tuple[str, ...] = ()
    mended: str | None = None
    """The JSON of the arguments after repair, if there was any."""
    media: Sequence[Media] = ()
    final: bool = False

    def __init__(self, call: ToolCall, content: str, value: Any = None, **others: Any) -> None:
        # A frozen dataclass's own __init__ would take longer than validating a simple call.
        state = self.__dict__
        state["call"], state["content"], state["value"] = call, content, value
        if others:
            if unknown := others.keys() - self.__dataclass_fields__.keys():
                raise TypeError(f"ToolResult has no field {unknown.pop()!r}.")
            state.update(others)

    @property
    def ok(self) -> bool:
        return self.error is None

    @property
    def mended_paths(self) -> tuple[tuple[str | int, ...], ...]:
        """Where in the arguments a key or a value was mended. A saved run does not keep these."""
        return tuple(repair.path for repair in self.repairs if hasattr(repair, "path"))

    def unwrap(self) -> Any:
        """The value. If the call failed, raises its exception, or a `ToolError` where there is none."""
        if self.error is None:
            return self.value
        raise self.exception if isinstance(self.exception, Exception) else ToolError(self.content)


Sent = ToolCall | tuple[str, str, RawArguments]
"""A call, or what it is made of."""


def as_call(sent: Sent) -> ToolCall:
    return sent if isinstance(sent, ToolCall) else ToolCall(*sent)


def succeeded(sent: Sent, content: str, value: Any) -> ToolResult:
    """A result whose `.call` is made when it is first read. Making it would be a tenth of a simple call's time."""
    result = _new(ToolResult)
    state = result.__dict__
    state["_sent"], state["content"], state["value"] = sent, content, value
    return result


_new = object.__new__
ToolResult.call = _call = cached_property(lambda result: as_call(result._sent))  # type: ignore[assignment]
_call.__set_name__(ToolResult, "call")
