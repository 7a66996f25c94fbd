"""History: a list of plain JSON dicts in the OpenAI chat shape, whichever provider it goes to."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic_core import from_json

from fcall.errors import DefinitionError
from fcall.formats.reply import LLMResponse
from fcall.tools.call import ToolCall
from fcall.tools.encoding import error_result
from fcall.tools.result import ErrorCode, Media, ToolResult
from fcall.tools.tool import wire_name
from fcall.tools.trimming import valid_text

Message = dict[str, Any]
Prompt = str | Sequence[str | Media | Mapping[str, Any]]

NATIVE = "native"
"""The one extra key of an assistant message."""
MEDIA_OF_CALL = "Media returned by the call "
"""A tool message holds text alone, so media follow in a user message, each call's behind this text and its id."""

_AUDIO = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}


def plain(item: Any) -> dict[str, Any]:
    """An SDK's object as the JSON that it was read from, or a shallow copy of a mapping."""
    if type(item) is dict or isinstance(item, Mapping):
        return dict(item)
    if not hasattr(item, "model_dump"):
        raise DefinitionError(f"Expected a dict or an SDK's object, not {type(item).__name__}.")
    data: dict[str, Any] = item.model_dump(mode="json", by_alias=True, exclude_unset=True, warnings=False)
    return data


def user_message(prompt: Prompt) -> Message:
    if isinstance(prompt, str):
        return {"role": "user", "content": valid_text(prompt)}
    if not isinstance(prompt, (list, tuple)) or not all(isinstance(part, (str, Media, Mapping)) for part in prompt):
        raise DefinitionError("A prompt is text, or a list of texts and Media.")
    if any(isinstance(part, Mapping) and "role" in part for part in prompt):
        raise DefinitionError("A prompt is one message's content. Earlier messages go in history=.")
    return {"role": "user", "content": [_part(part) for part in prompt]}


def _part(part: str | Media | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": valid_text(part)}
    if not isinstance(part, Media):
        return dict(part)
    kind, data = part.mime_type.lower(), base64.b64encode(part.data).decode()
    if kind.startswith("image/"):
        return {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}}
    if kind in _AUDIO:
        return {"type": "input_audio", "input_audio": {"data": data, "format": _AUDIO[kind]}}
    return {"type": "file", "file": {"filename": part.name or "file", "file_data": f"data:{kind};base64,{data}"}}


def assistant_message(reply: LLMResponse) -> Message:
    message: Message = {"role": "assistant", "content": reply.content or ""}
    if reply.tool_calls:
        message["content"] = reply.content
        message["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": wire_name(call.name), "arguments": call.text}}
            for call in reply.tool_calls
        ]
    if reply.native is not None:
        message[NATIVE] = reply.native
    return message


def result_messages(results: Sequence[ToolResult]) -> list[Message]:
    messages: list[Message] = [{"role": "tool", "tool_call_id": r.call.id, "content": r.content} for r in results]
    media: list[Any] = [part for r in results if r.media for part in (MEDIA_OF_CALL + r.call.id, *r.media)]
    if media:
        messages.append(user_message(media))
    return messages


def native_of(message: Message, format: str) -> Any:
    native = message.get(NATIVE)
    return native.get(format) if isinstance(native, dict) else None


def is_prompt(message: Message) -> bool:
    """Whether the user wrote this message, and it does not only carry a tool's media."""
    content = message.get("content")
    carries_media = isinstance(content, list) and content and str(content[0].get("text")).startswith(MEDIA_OF_CALL)
    return message.get("role") == "user" and not carries_media


def not_run(call: ToolCall, why: str = "the run stopped first") -> ToolResult:
    return error_result(call, ErrorCode.NOT_RUN, f"This call did not run: {why}.")


def object_in(sent: Any) -> dict[str, Any] | None:
    """A stored call's arguments, if they are the text of a JSON object. A caller's own history may have others."""
    try:
        value = from_json(sent, allow_inf_nan=False)
    except (TypeError, ValueError):
        return None
    return value if type(value) is dict else None


def _sendable(given: Any, position: int) -> Message:
    call = given if type(given) is dict else plain(given)
    if not isinstance(call.get("id"), str):
        raise DefinitionError(f"A call in history[{position}] has no id, so no result can answer it.")
    if "function" not in call:
        return call
    sent = call["function"].get("arguments")
    if object_in(sent) is not None:
        return call
    return call | {"function": call["function"] | {"arguments": ToolCall("", "", sent).text}}


def closed(history: Iterable[Any]) -> list[Message]:
    """A copy of a caller's history in which every call has a result, and arguments that are a JSON object."""
    messages: list[Message] = []
    waiting: list[str] = []

    def close() -> None:
        messages.extend(result_messages([not_run(ToolCall(id, "")) for id in waiting]))

    for position, message in enumerate(map(plain, history)):
        if "role" not in message:
            raise DefinitionError("Each message in history needs a role, as in the OpenAI chat format.")
        if message["role"] != "tool":
            if waiting:
                close()
            calls = [_sendable(call, position) for call in message.pop("tool_calls", None) or ()]
            if waiting := [call["id"] for call in calls]:
                message["tool_calls"] = calls
        elif message.get("tool_call_id") in waiting:
            waiting.remove(message["tool_call_id"])
        else:
            raise DefinitionError(
                f"history[{position}] is the result of a call, {message.get('tool_call_id')!r}, that is not open "
                "there. Cut a history before a user message, and keep each call with its one result."
            )
        messages.append(message)
    close()
    return messages
