"""The wrapper around a model, and one exchange with it."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing, closing
from dataclasses import replace
from typing import Any

from fcall.errors import DefinitionError
from fcall.events import Audience, TextDelta
from fcall.formats import ToolList
from fcall.formats.choice import is_first_turn, read_choice, relaxed
from fcall.formats.history import Message, plain
from fcall.formats.reply import LLMResponse
from fcall.models.hosts import model_from
from fcall.models.prompted.constrained import AnswerReader, reply_schema
from fcall.models.prompted.guide import guide, is_example
from fcall.models.prompted.history import as_text
from fcall.models.prompted.markup import Call
from fcall.models.prompted.reader import CallReader
from fcall.models.protocol import Model, Request, ask
from fcall.tools.call import ToolCall
from fcall.tools.steps import Steps, adrive, aiterate, drive, iterate
from fcall.tools.tool import Tool

Tools = Iterable[Tool | Callable[..., Any]]


class Prompted:
    """Wraps any model, or a `"provider:model"` string. That model gets no tools, and only plain turns of text.

    With `constrained`, the server is asked to hold each reply to a JSON Schema, through `response_format`. `settings`
    go with every request, or to the model that a string names.
    """

    def __init__(self, model: Model | str, *, constrained: bool = False, **settings: Any) -> None:
        self.model = model_from(model, **settings) if isinstance(model, str) else model
        if not callable(getattr(self.model, "invoke_with_tools", None)):
            raise DefinitionError(f'Prompted takes "provider:model" or a model with invoke_with_tools, not {model!r}.')
        self.constrained, self.settings = constrained, {} if isinstance(model, str) else settings

    def __repr__(self) -> str:
        return f"Prompted({self.model!r})"

    def invoke_with_tools(self, messages: list[Message], tools: Tools = (), **settings: Any) -> LLMResponse:
        exchange = _Exchange(self, messages, tools, settings)
        return exchange.read(drive(ask(self.model, exchange.request, Audience())))[1]

    async def ainvoke_with_tools(self, messages: list[Message], tools: Tools = (), **settings: Any) -> LLMResponse:
        exchange = _Exchange(self, messages, tools, settings)
        return exchange.read(await adrive(ask(self.model, exchange.request, Audience())))[1]

    def stream_with_tools(
        self, messages: list[Message], tools: Tools = (), **settings: Any
    ) -> Generator[str | LLMResponse, None, None]:
        exchange = _Exchange(self, messages, tools, settings)
        with closing(iterate(self._streamed(exchange.request))) as items:
            for item in items:
                yield from exchange.relay(item)

    async def astream_with_tools(
        self, messages: list[Message], tools: Tools = (), **settings: Any
    ) -> AsyncGenerator[str | LLMResponse, None]:
        exchange = _Exchange(self, messages, tools, settings)
        async with aclosing(aiterate(self._streamed(exchange.request))) as items:
            async for item in items:
                for relayed in exchange.relay(item):
                    yield relayed

    def _streamed(self, request: Request) -> Steps[None]:
        yield (yield from ask(self.model, request, Audience(streaming=True)))


class _Exchange:
    """One request in words, and the reading of its reply."""

    def __init__(self, owner: Prompted, messages: list[Message], tools: Tools, given: Mapping[str, Any]) -> None:
        if isinstance(messages, str):
            raise DefinitionError('messages is a list, such as [{"role": "user", "content": "..."}].')
        history, tools = list(map(plain, messages)), ToolList.of(tools or ())
        settings = _settings(owner, history) | dict(given)
        self._one_call = settings.pop("parallel_tool_calls", None) is False
        offered, must_call = _chosen(tools, settings.pop("tool_choice", None))
        constrained = owner.constrained and bool(offered)
        if constrained:
            schema = reply_schema(offered, must_call, self._one_call)
            settings["response_format"] = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
        self._names = names = _spellings(tools)
        self._ruled_out = names - _spellings(offered)
        self._reader, instructions = None, ""
        if offered:
            self._reader = (AnswerReader if constrained else CallReader)(names, self._may_run)
            instructions = guide(offered, names, must_call=must_call, one_call=self._one_call, constrained=constrained)
        shown = {tool.wire_name: tool.name for tool in tools}
        self.request = Request(as_text(history, instructions, shown, constrained), (), settings)
        self._streamed = False
        self._relayed: list[str] = []

    def relay(self, item: TextDelta | LLMResponse) -> Iterator[str | LLMResponse]:
        if isinstance(item, LLMResponse):
            yield from filter(None, self.read(item))
            return
        self._streamed = True
        if prose := self._reader.add(item.text) if self._reader else item.text:
            self._relayed.append(prose)
            yield prose

    def read(self, reply: LLMResponse) -> tuple[str, LLMResponse]:
        """The prose that is not relayed yet, and the reply with its calls."""
        if self._reader is None:
            return "", reply
        rest, found, invented = self._reader.end("" if self._streamed else reply.content or "")
        text = "".join(self._relayed) + rest
        if not found:
            return rest, replace(reply, content=text or (reply.content and ""))
        kept = found[:1] if self._one_call else found
        calls = [ToolCall(f"call_{os.urandom(12).hex()}", name, arguments) for name, arguments in kept]
        # If the token limit fell in what was dropped, the calls before that are whole.
        stop = "end" if reply.stop == "length" and (invented or len(kept) < len(found)) else reply.stop
        return rest, replace(reply, content=text or None, tool_calls=calls, stop=stop)

    def _may_run(self, call: Call) -> bool:
        return not is_example(call, self._names) and call[0].strip().casefold() not in self._ruled_out


def _settings(owner: Prompted, history: list[Message]) -> dict[str, Any]:
    """The wrapped model gets no tools, so what it was told about them has to take effect here."""
    inner = getattr(owner.model, "settings", None)
    about_tools = inner.keys() & {"tool_choice", "parallel_tool_calls"} if isinstance(inner, Mapping) else ()
    settings = {key: inner[key] for key in about_tools if inner} | owner.settings
    return settings if is_first_turn(history) else settings | {"tool_choice": relaxed(settings.get("tool_choice"))}


def _chosen(tools: Sequence[Tool], tool_choice: Any) -> tuple[Sequence[Tool], bool]:
    """The tools that may be called, and whether one must be."""
    if not (choice := read_choice(tool_choice or "auto")):
        raise DefinitionError(f'tool_choice is "auto", "none", "required" or names tools, not {tool_choice!r}.')
    named = [tool for tool in tools if tool.wire_name in choice.names]
    if tools and choice.mode == "required" and choice.names and not named:
        raise DefinitionError(f"tool_choice asks for {choice.names[0]!r}, which is not among the tools.")
    return () if choice.mode == "none" else named if choice.names else tools, choice.mode == "required"


def _spellings(tools: Sequence[Tool]) -> set[str]:
    return {name.casefold() for tool in tools for name in (tool.name, tool.wire_name)}
