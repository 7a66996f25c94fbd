"""Wire formats, one module each: plain data in and out, with no SDK and no I/O."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any, Literal, Protocol, cast, get_args

from pydantic_core import to_json

from fcall.errors import DefinitionError, ModelError
from fcall.formats.history import Message
from fcall.formats.reply import LLMResponse, as_dict, malformed_as_error, raise_if_error
from fcall.tools.tool import Tool, as_tool

__all__ = ["FormatName", "objections"]

FormatName = Literal["openai", "openai-responses", "anthropic", "gemini", "mcp"]
_WITH_REPLIES = ("openai", "openai-responses", "anthropic", "gemini")


class Assembler(Protocol):
    """Puts the chunks of one streamed reply together."""

    def add(self, chunk: dict[str, Any]) -> str:
        """Take the next chunk, and give the text that it adds."""

    def end(self) -> LLMResponse:
        """Raises `ModelError` if the stream stopped before its end."""


class Format(Protocol):
    """What a format's module has. That of MCP has `tools` alone."""

    Stream: Callable[[], Assembler]

    def tools(self, tools: Sequence[Tool], strict: bool) -> list[Any]:
        """The value of the request's `tools` field."""

    def matches(self, reply: dict[str, Any]) -> bool:
        """Whether a whole reply, or a chunk, has this format's shape."""

    def read(self, reply: dict[str, Any]) -> LLMResponse:
        """Raises `ModelError` for an error in place of a reply."""

    def write(self, history: Sequence[Message]) -> list[Any]:
        """History as this format's messages."""


@cache
def format_named(name: str) -> Format:
    if name not in get_args(FormatName):
        raise DefinitionError(f"Unknown format {name!r}. The formats are {', '.join(get_args(FormatName))}.")
    return cast(Format, import_module(f"fcall.formats.{name.replace('-', '_')}"))


class ToolList(tuple[Tool, ...]):
    """Tools that do not change, so that their export is made only once."""

    @classmethod
    def of(cls, tools: Iterable[Callable[..., Any] | Tool]) -> ToolList:
        return tools if isinstance(tools, ToolList) else cls(map(as_tool, tools))

    def export(self, format: str, strict: bool = False) -> bytes:
        """The JSON of the format's `tools` field."""
        exports: dict[tuple[str, bool], bytes] = self.__dict__.setdefault("exports", {})
        if (format, strict) not in exports:
            exports[format, strict] = to_json(format_named(format).tools(self, strict))
        return exports[format, strict]


def read_reply(reply: Any) -> tuple[Format, LLMResponse]:
    """Read a whole reply or its stream's chunks, as SDK objects or dicts. The shape tells the format."""
    if isinstance(reply, LLMResponse):
        return format_named("openai"), reply
    whole = isinstance(reply, Mapping) or hasattr(reply, "model_dump")
    if not whole and (isinstance(reply, (str, bytes)) or not isinstance(reply, Iterable)):
        raise DefinitionError(f"respond takes a provider's reply or a list of its chunks, not {type(reply).__name__}.")
    pieces = [as_dict(reply)] if whole else [as_dict(chunk) for chunk in reply]
    format = next((one for piece in pieces for one in map(format_named, _WITH_REPLIES) if one.matches(piece)), None)
    if format is None:
        raise_if_error(pieces[0] if pieces else {"error": "the stream was empty"})
        if "role" in pieces[0]:
            raise DefinitionError("respond takes the provider's whole reply, not the message inside it.")
        raise ModelError(f"The reply is in no known format. Its keys are: {', '.join(list(pieces[0])[:12]) or 'none'}.")
    with malformed_as_error():
        if whole:
            return format, format.read(pieces[0])
        stream = format.Stream()
        for chunk in pieces:
            stream.add(chunk)
        return format, stream.end()


def objections(tool: Callable[..., Any] | Tool) -> list[str]:
    """Why a provider would refuse this tool's schema, even as fcall rewrites it. Most tools have none."""
    from fcall.formats.portable import faults_in

    return faults_in(as_tool(tool).parameters)
