"""Tool calling for a model that has none: the tools go into the prompt, and the calls are read from the text."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass, replace
from typing import Any

from fcall.errors import DefinitionError
from fcall.events import Audience, TextDelta
from fcall.formats import ToolList
from fcall.formats.history import Message, is_prompt
from fcall.formats.reply import LLMResponse
from fcall.models.hosts import model_from
from fcall.models.prompted_answer import AnswerReader
from fcall.models.prompted_calls import CallReader
from fcall.models.prompted_history import as_text, inert, reasoning_of, written_calls
from fcall.models.prompted_tools import describe, reply_schema
from fcall.models.protocol import Model, Request, ask
from fcall.tools.call import ToolCall
from fcall.tools.steps import Steps, adrive, aiterate, drive, iterate
from fcall.tools.tool import Tool

Tools = Iterable[Tool | Callable[..., Any]]

_GUIDE = """You can call these tools (? marks what is optional):

{tools}

To call a tool, reply with its name and JSON arguments. For example, with a tool {example}(word: string), "Spell cat" gets:
{call}
The result comes back in <tool_response> tags. {rule}"""
_MODES = ("auto", "none", "required", "any")
_EXAMPLE = "spell_word"
"""No tool has this name, so a model that repeats the example runs nothing."""


class Prompted:
    """Wraps any model, or a `"provider:model"` string. That model gets no tools, and only plain turns of text.

    With `constrained`, the server is asked to hold each reply to a JSON Schema, through `response_format`. `settings`
    go with every request.
    """

    def __init__(self, model: Model | str, *, constrained: bool = False, **settings: Any) -> None:
        self.model = model_from(model) if isinstance(model, str) else model
        if not callable(getattr(self.model, "invoke_with_tools", None)):
            raise DefinitionError(f'Prompted takes "provider:model" or a model with invoke_with_tools, not {model!r}.')
        self.constrained, self.settings = constrained, settings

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

    def __init__(self, owner: Prompted, messages: list[Message], tools: Tools, settings: Mapping[str, Any]) -> None:
        tools, settings = ToolList.of(tools or ()), {**owner.settings, **settings}
        self._one_call = settings.pop("parallel_tool_calls", None) is False
        choice = _Choice.of(settings.pop("tool_choice", None), tools, messages)
        constrained = owner.constrained and bool(choice.tools)
        if constrained:
            schema = reply_schema(choice.tools, choice.must_call, self._one_call)
            settings["response_format"] = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
        names, example = _spellings(tools), _EXAMPLE
        while example in names:
            example += "_"
        guide = _guide(choice, example, self._one_call, constrained) if choice.tools else ""
        shown = {tool.wire_name: tool.name for tool in tools}
        self.request = Request(as_text(messages, guide, shown, constrained), (), settings)
        ruled_out = {example, *(names - _spellings(choice.tools))}
        self._reader = (AnswerReader if constrained else CallReader)(names, ruled_out) if choice.tools else None
        self._received: list[str] = []
        self._relayed: list[str] = []

    def relay(self, item: TextDelta | LLMResponse) -> Iterator[str | LLMResponse]:
        if isinstance(item, LLMResponse):
            yield from filter(None, self.read(item))
            return
        self._received.append(item.text)
        if prose := self._reader.add(item.text) if self._reader else item.text:
            self._relayed.append(prose)
            yield prose

    def read(self, reply: LLMResponse) -> tuple[str, LLMResponse]:
        """The prose that is not relayed yet, and the reply with its calls."""
        if self._reader is None:
            return "", replace(reply, tool_calls=())
        rest, found, invented = self._reader.end("" if self._received else reply.content or "")
        text = "".join(self._relayed) + rest
        if not found:
            return rest, replace(reply, content=text or (reply.content and ""))
        kept = found[:1] if self._one_call else found
        calls = [ToolCall(f"call_{os.urandom(12).hex()}", name, arguments) for name, arguments in kept]
        # If the token limit fell in what was dropped, the calls before that are whole.
        stop = "end" if reply.stop == "length" and (invented or len(kept) < len(found)) else reply.stop
        return rest, replace(
            reply, content=text or None, tool_calls=calls, stop=stop, native=reasoning_of(reply.native)
        )


def _spellings(tools: Sequence[Tool]) -> set[str]:
    return {name.casefold() for tool in tools for name in (tool.name, tool.wire_name)}


@dataclass(frozen=True)
class _Choice:
    """What a `tool_choice` comes to, in any provider's spelling."""

    tools: Sequence[Tool]
    must_call: bool = False

    @classmethod
    def of(cls, choice: Any, tools: Sequence[Tool], messages: list[Message]) -> _Choice:
        mode, wanted, lasting = choice or "auto", None, False
        if isinstance(choice, Mapping):
            details = choice.get("function") or choice.get("allowed_tools") or choice
            mode = details.get("mode") or ("required" if "name" in details else choice.get("type"))
            lasting = "tools" in details
            entries = [details] if "name" in details else details.get("tools")
            wanted = entries and [entry.get("function", entry).get("name") for entry in entries]
        elif mode not in _MODES:
            mode, wanted = "required", [choice]
        if mode not in _MODES:
            raise DefinitionError(f'tool_choice is "auto", "none", "required" or names a tool, not {choice!r}.')
        must_call = mode in ("required", "any") and _is_first_turn(messages)
        if mode == "none" or wanted == []:
            return cls(())
        if wanted is None or not tools or not (must_call or lasting):
            return cls(tools, must_call)
        if unknown := [name for name in wanted if str(name).casefold() not in _spellings(tools)]:
            raise DefinitionError(f"tool_choice names {unknown[0]!r}, which is not among the tools.")
        return cls([tool for tool in tools if _spellings([tool]) & {name.casefold() for name in wanted}], must_call)


def _is_first_turn(messages: list[Message]) -> bool:
    """A forced choice that held after the results came would never let the model answer."""
    turns = (message for message in reversed(messages) if message["role"] == "tool" or is_prompt(message))
    return next(turns, {}).get("role") != "tool"


def _guide(choice: _Choice, example: str, one_call: bool, constrained: bool) -> str:
    answer = 'reply {"answer": "your text"}' if constrained else "reply in plain text"
    rules = ["Make one call at a time."] * one_call
    rules.append("Reply with a call now." if choice.must_call else f"When you need no tool, {answer}.")
    return _GUIDE.format(
        tools=inert("\n".join(map(describe, choice.tools))),
        example=example,
        call=written_calls([(example, '{"word": "cat"}')], constrained),
        rule=" ".join(rules),
    )
