"""A model's reply, in no provider's shape."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, get_args

from fcall.errors import DefinitionError, ModelError
from fcall.tools.call import ToolCall
from fcall.tools.refusal import shorten
from fcall.tools.trimming import valid_text

Stop = Literal["end", "length", "refusal", "pause"]
_STOPS = get_args(Stop)


@dataclass(frozen=True)
class Usage:
    """Token counts. The cached ones are part of the input, and the reasoning ones part of the output."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cached_tokens + other.cached_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
        )


@dataclass(frozen=True)
class LLMResponse:
    """What a model returns. `native` is plain JSON that its provider needs back unchanged, keyed by format."""

    content: str | None
    tool_calls: Sequence[ToolCall] = ()
    usage: Usage | None = None
    _: KW_ONLY
    stop: Stop = "end"
    native: Any = None
    id: str = ""
    """The provider's id for this reply."""

    def __post_init__(self) -> None:
        if self.stop not in _STOPS:
            raise ValueError(f"stop must be one of {', '.join(_STOPS)}, not {self.stop!r}.")
        object.__setattr__(self, "tool_calls", tuple(self.tool_calls or ()))
        if isinstance(self.usage, Mapping):
            counts = {name: self.usage.get(name) or 0 for name in Usage.__dataclass_fields__}
            object.__setattr__(self, "usage", Usage(**counts))


def accept(reply: LLMResponse, origin: str, used_ids: set[str]) -> LLMResponse:
    """The reply with an id and a key of its own for each call. Raises `ModelError` for one that cannot be used."""
    text = reply.content and valid_text(reply.content)
    if reply.stop == "refusal":
        raise ModelError(f"The model refused, or its reply was blocked. {text or ''}".strip(), text=text or "")
    if reply.stop == "length" and not reply.tool_calls:
        raise ModelError("The reply was cut off by the token limit; raise the limit.", text=text or "")
    calls = []
    for position, call in enumerate(reply.tool_calls):
        id = call.id
        if not id or not isinstance(id, str) or id in used_ids or not id.isprintable():
            id = f"call_{os.urandom(12).hex()}"
        used_ids.add(id)
        calls.append(ToolCall(id, str(call.name or ""), call.raw, origin=f"{origin}/{position}"))
    return LLMResponse(text, calls, reply.usage, stop=reply.stop, native=reply.native, id=reply.id)


def as_dict(piece: Any) -> dict[str, Any]:
    """A reply or a chunk, from a mapping or an SDK's object."""
    if type(piece) is dict:
        return piece
    if isinstance(piece, Mapping):
        return dict(piece)
    if not hasattr(piece, "model_dump"):
        raise DefinitionError(f"A chunk is a dict or an SDK's object, not {type(piece).__name__}.")
    # Each event of a stream helper has a snapshot of all that came before it.
    data: dict[str, Any] = piece.model_dump(by_alias=True, exclude_unset=True, exclude={"snapshot"}, warnings=False)
    return data


def reason_in(error: Any) -> str:
    """The provider's own words in the body of an error."""
    if isinstance(error, list) and error:
        return reason_in(error[0])
    if not isinstance(error, Mapping):
        return shorten(str(error), 2000)
    if error.get("error"):
        return reason_in(error["error"])
    metadata = error.get("metadata")
    details = [
        error.get("status") or error.get("code") or error.get("type"),
        isinstance(metadata, Mapping) and metadata.get("raw"),
    ]
    words = [
        str(error.get("message") or error.get("detail") or error),
        *(f"({detail})" for detail in details if detail),
    ]
    return shorten(" ".join(words), 2000)


def raise_if_error(reply: Mapping[str, Any], text: str = "") -> None:
    """Some servers put an error in a reply or a chunk whose HTTP status is 200."""
    if reply.get("error"):
        raise ModelError(f"The provider reported an error: {reason_in(reply)}", text=text)


@contextmanager
def malformed_as_error() -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ModelError(f"The reply does not have the format's shape ({error!r}).") from error
