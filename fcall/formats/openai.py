"""OpenAI's chat completions, and the servers that are compatible with it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fcall.errors import ModelError
from fcall.formats.history import NATIVE, Message, native_of
from fcall.formats.reply import LLMResponse, Stop, Usage, raise_if_error
from fcall.tools.call import ToolCall
from fcall.tools.tool import Tool

NAME = "openai"
_STOPS: dict[Any, Stop] = {"length": "length", "model_length": "length", "content_filter": "refusal"}
_SENT_BACK = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")


def tools(tools: Sequence[Tool], strict: bool) -> list[Any]:
    return [{"type": "function", "function": _function(tool)} for tool in tools]


def _function(tool: Tool) -> dict[str, Any]:
    described = {"description": tool.description} if tool.description else {}
    return {"name": tool.wire_name, **described, "parameters": tool.parameters}


def matches(reply: dict[str, Any]) -> bool:
    return "choices" in reply


def read(reply: dict[str, Any]) -> LLMResponse:
    raise_if_error(reply)
    if not reply.get("choices"):
        raise ModelError("The reply has no choices.")
    choice = reply["choices"][0]
    message = choice["message"]
    text = _text(message.get("content"))
    raise_if_error(choice, text or "")
    if choice.get("finish_reason") in ("error", "insufficient_system_resource"):
        raise ModelError(f"The provider broke off its reply ({choice['finish_reason']}).", text=text or "")
    calls = [call for call in message.get("tool_calls") or () if call.get("function")]
    native = {key: message[key] for key in _SENT_BACK if message.get(key) not in (None, [])}
    if any(extras := [call.get("extra_content") for call in calls]):
        native["tool_calls"] = extras
    return LLMResponse(
        message.get("refusal") or text,
        [ToolCall(call.get("id"), call["function"].get("name"), call["function"].get("arguments")) for call in calls],
        _usage(reply["usage"]) if reply.get("usage") else None,
        stop="refusal" if message.get("refusal") else _STOPS.get(choice.get("finish_reason"), "end"),
        native={NAME: native} if native else None,
        id=reply.get("id") or "",
    )


def _text(content: Any) -> str | None:
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return None if content is None else str(content)


def _usage(usage: dict[str, Any]) -> Usage:
    return Usage(
        usage.get("prompt_tokens") or 0,
        usage.get("completion_tokens") or 0,
        (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
        (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0,
    )


def write(history: Sequence[Message]) -> list[Any]:
    return [_with_native(message) if NATIVE in message else message for message in history]


def _with_native(stored: Message) -> Message:
    native = dict(native_of(stored, NAME) or {})
    message = {key: value for key, value in stored.items() if key != NATIVE}
    if extras := native.pop("tool_calls", None):
        pairs = zip(message["tool_calls"], extras, strict=False)
        message["tool_calls"] = [call | {"extra_content": extra} if extra else call for call, extra in pairs]
    return message | native
