"""OpenAI's chat completions, and the servers that are compatible with it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from fcall.errors import ModelError
from fcall.formats.choice import Choice
from fcall.formats.history import NATIVE, Message, native_of
from fcall.formats.media import IMAGES, PDF, attachment_in, parts_of, text_of
from fcall.formats.openai_stream import Chunks
from fcall.formats.portable import described, kept_on_tool, with_items, with_plain_root
from fcall.formats.reply import LLMResponse, Stop, Usage, raise_if_error
from fcall.formats.strict import OPENAI, strict_form, within_openai_limits
from fcall.tools.call import ToolCall
from fcall.tools.tool import Tool

NAME = "openai"
_STOPS: dict[Any, Stop] = {"length": "length", "model_length": "length", "content_filter": "refusal"}
REASONING = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
"""What compatible servers add to an assistant message, and want back."""
MEDIA = IMAGES | {PDF, "audio/wav", "audio/mpeg"}


def tools(tools: Sequence[Tool], strict: bool) -> list[Any]:
    return [{"type": "function", "function": function_of(tool, strict)} for tool in tools]


@kept_on_tool
def function_of(tool: Tool, strict: bool) -> dict[str, Any]:
    schema = tool.parameters
    if strict and (rewritten := strict_form(schema, OPENAI)) and within_openai_limits(rewritten):
        return {**described(tool), "parameters": rewritten, "strict": True}
    return {**described(tool), "parameters": with_items(with_plain_root(schema))}


def tool_choice(choice: Choice) -> Any:
    named = [{"type": "function", "function": {"name": name}} for name in choice.names]
    if choice.forced_name:
        return named[0]
    return {"type": "allowed_tools", "allowed_tools": {"mode": choice.mode, "tools": named}} if named else choice.mode


def matches(reply: dict[str, Any]) -> bool:
    return "choices" in reply or "chunk" in reply


def read(reply: dict[str, Any]) -> LLMResponse:
    raise_if_error(reply)
    if not reply.get("choices"):
        raise ModelError("The reply has no choices.")
    choice = reply["choices"][0]
    message = choice["message"]
    content = message.get("content")
    text = None if content is None else text_of(content)
    raise_if_error(choice, text or "")
    if choice.get("finish_reason") in ("error", "insufficient_system_resource"):
        raise ModelError(f"The provider broke off its reply ({choice['finish_reason']}).", text=text or "")
    calls = [call for call in message.get("tool_calls") or () if call.get("function")]
    native = {key: message[key] for key in REASONING if message.get(key) not in (None, [])}
    if any(extras := [call.get("extra_content") for call in calls]):
        native["tool_calls"] = extras
    if isinstance(content, list) and (thinking := [part for part in content if part.get("type") == "thinking"]):
        native["thinking"] = thinking
    return LLMResponse(
        message.get("refusal") or text,
        [ToolCall(call.get("id"), call["function"].get("name"), call["function"].get("arguments")) for call in calls],
        _usage(reply["usage"]) if reply.get("usage") else None,
        stop="refusal" if message.get("refusal") else _STOPS.get(choice.get("finish_reason"), "end"),
        native={NAME: native} if native else None,
        id=reply.get("id") or "",
    )


def _usage(usage: dict[str, Any]) -> Usage:
    return Usage(
        usage.get("prompt_tokens") or 0,
        usage.get("completion_tokens") or 0,
        (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
        (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0,
    )


class Stream(Chunks):
    def end(self) -> LLMResponse:
        return read(self.whole())


def write(history: Sequence[Message], media: Collection[str] = MEDIA) -> list[Any]:
    """`media` has the MIME types that the server takes."""
    return [
        _with_native(message)
        if NATIVE in message
        else message | {"content": [_part(part, media) for part in message["content"]]}
        if type(message.get("content")) is list
        else message
        for message in history
    ]


def _part(part: dict[str, Any], media: Collection[str]) -> dict[str, Any]:
    attachment = attachment_in(part)
    if attachment is None:
        return part
    if attachment.mime_type not in media:
        return {"type": "text", "text": attachment.in_words()}
    if attachment.data and isinstance(image := part.get("image_url"), dict):
        return part | {"image_url": image | {"url": attachment.link}}
    return part


def _with_native(stored: Message) -> Message:
    native = native_of(stored, NAME) or {}
    message = {key: value for key, value in stored.items() if key != NATIVE}
    extras = native.get("tool_calls", ())
    if extras and len(extras) == len(message.get("tool_calls", ())):
        pairs = zip(message["tool_calls"], extras, strict=True)
        message["tool_calls"] = [call | {"extra_content": extra} if extra else call for call, extra in pairs]
    if "thinking" in native:
        message["content"] = [*native["thinking"], *parts_of(message.get("content") or None)]
    return message | {key: native[key] for key in REASONING if key in native}
