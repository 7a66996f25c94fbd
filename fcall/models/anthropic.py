"""Anthropic's Messages API, on the anthropic SDK."""

from __future__ import annotations

import re
from dataclasses import replace
from types import ModuleType
from typing import Any

from fcall.errors import DefinitionError
from fcall.extras import needs
from fcall.formats import ToolList, anthropic, objections
from fcall.formats.choice import read_choice
from fcall.formats.history import NATIVE, Message, native_of
from fcall.formats.replay import with_legal_ids
from fcall.formats.reply import LLMResponse
from fcall.models.posting import PostingModel
from fcall.models.transport import Settings, status_of
from fcall.tools.steps import Steps

MAX_TOKENS = 8192
"""The API has no default. A thinking budget comes on top."""
_CALL_ID = re.compile("[A-Za-z0-9_-]+").fullmatch
_STALE_THINKING = re.compile(r"signature.{0,12}thinking|thinking.{0,80}(bound to|prefix)", re.IGNORECASE)
_RESTART = "without_earlier_thinking"


class AnthropicMessages(PostingModel):
    """Needs the `anthropic` extra. Other keywords are settings for each request."""

    format = anthropic.NAME
    provider = "anthropic"
    path = "/v1/messages"
    client_name = "Anthropic"

    def _sdk(self) -> ModuleType:
        with needs("anthropic"):
            import anthropic

        return anthropic

    def _exchange(
        self, messages: list[Message], tools: ToolList, settings: Settings, stream: bool
    ) -> Steps[LLMResponse]:
        """A thinking block is signed for the tools and messages before it, and refused once they have changed.

        The request then goes again without the thinking so far. Its reply notes that, so later requests do the same.
        """
        start = max((i for i, message in enumerate(messages) if _native(message).get(_RESTART)), default=0)
        messages = [*map(_without_thinking, messages[:start]), *messages[start:]]
        try:
            return (yield from super()._exchange(messages, tools, settings, stream))
        except Exception as error:
            bare = [_without_thinking(message) for message in messages]
            is_users_choice = "block_binding" in (settings.get("thinking") or ())
            if status_of(error) != 400 or not _STALE_THINKING.search(str(error)) or bare == messages or is_users_choice:
                raise
        reply = yield from super()._exchange(bare, tools, settings, stream)
        return replace(reply, native={self.format: _native({NATIVE: reply.native}) | {_RESTART: True}})

    def _body(self, messages: list[Message], tools: ToolList, settings: Settings) -> tuple[Settings, ToolList]:
        given = settings.get("tool_choice")
        one_call = settings.pop("parallel_tool_calls", True) is False
        one_call = one_call or (isinstance(given, dict) and bool(given.get("disable_parallel_tool_use")))
        if choice := read_choice(given or ("auto" if one_call else None)):
            serial = {"disable_parallel_tool_use": True} if one_call and choice.mode != "none" else {}
            settings["tool_choice"] = anthropic.tool_choice(choice) | serial
            if choice.names and not choice.forced_name:
                tools = ToolList(tool for tool in tools if tool.wire_name in choice.names)
        if self._endpoint.provider.name == "anthropic":
            _check(tools)
        if system := [*anthropic.blocks_of(settings.pop("system", None)), *anthropic.system(messages)]:
            settings["system"] = (
                system[0]["text"] if len(system) == 1 and system[0].keys() == {"type", "text"} else system
            )
        if (stop := settings.pop("stop", None)) is not None:
            settings["stop_sequences"] = [stop] if isinstance(stop, str) else stop
        settings.setdefault("max_tokens", MAX_TOKENS + settings.get("thinking", {}).get("budget_tokens", 0))
        return {"messages": anthropic.write(with_legal_ids(messages, _CALL_ID)), **settings}, tools


def _check(tools: ToolList) -> None:
    """The API would refuse the whole request, and give only the tool's position."""
    for tool in tools:
        if "objections" not in tool.exports:
            tool.exports["objections"] = objections(tool)
        if found := tool.exports["objections"]:
            raise DefinitionError(f"Tool {tool.name!r}: {found[0]}")


def _native(message: Message) -> dict[str, Any]:
    return native_of(message, anthropic.NAME) or {}


def _without_thinking(message: Message) -> Message:
    if "content" not in (native := _native(message)):
        return message
    blocks = [block for block in native["content"] if block["type"] not in anthropic.THINKING]
    return message | {NATIVE: {anthropic.NAME: native | {"content": blocks}}}
