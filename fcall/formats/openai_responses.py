"""OpenAI's Responses API."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fcall.errors import ModelError
from fcall.formats.choice import Choice
from fcall.formats.history import Message, native_of
from fcall.formats.media import IMAGES, PDF, attachment_in, media_in_results, text_of
from fcall.formats.openai import function_of
from fcall.formats.replay import Item, without, woven
from fcall.formats.reply import LLMResponse, Stop, Usage, raise_if_error
from fcall.tools.call import ToolCall
from fcall.tools.tool import Tool

NAME = "openai-responses"
_INCOMPLETE: dict[Any, Stop] = {"max_output_tokens": "length", "content_filter": "refusal", None: "length"}
_ENDS = ("response.completed", "response.incomplete", "response.failed")


def tools(tools: Sequence[Tool], strict: bool) -> list[Any]:
    # Without the flag, this API would try strict mode.
    return [{"type": "function", "strict": False, **function_of(tool, strict)} for tool in tools]


def tool_choice(choice: Choice) -> Any:
    named = [{"type": "function", "name": name} for name in choice.names]
    if choice.forced_name:
        return named[0]
    return {"type": "allowed_tools", "mode": choice.mode, "tools": named} if named else choice.mode


def matches(reply: dict[str, Any]) -> bool:
    return "output" in reply or str(reply.get("type")).startswith("response.")


def read(reply: dict[str, Any]) -> LLMResponse:
    items = reply.get("output") or []
    text = "".join(map(_text_in, items))
    raise_if_error(reply, text)
    status, stop = reply.get("status") or "completed", _stop(reply, items)
    if status not in ("completed", "incomplete") or "output" not in reply:
        raise ModelError(f"The response has no result; its status is {reply.get('status')!r}.", text=text)
    calls = [ToolCall(item.get("call_id"), item.get("name"), item.get("arguments")) for item in items if _is_call(item)]
    if stop is None:
        reason = reply["incomplete_details"]["reason"]
        raise ModelError(f"The provider broke off its reply ({reason}).", text=text)
    refusal = "".join(part.get("refusal") or "" for item in items for part in _parts(item))
    kept = [_kept(item) for item in items]
    while kept and kept[-1].get("type") == "reasoning":
        kept.pop()  # The API refuses reasoning that nothing follows.
    return LLMResponse(
        refusal or text or None,
        calls,
        _usage(reply["usage"]) if reply.get("usage") else None,
        stop="refusal" if refusal else stop,
        native={NAME: {"output": kept}} if kept else None,
        id=reply.get("id") or "",
    )


def _stop(reply: dict[str, Any], items: list[Item]) -> Stop | None:
    if reply.get("status") == "incomplete":
        return _INCOMPLETE.get((reply.get("incomplete_details") or {}).get("reason"))
    return "length" if any(_is_call(item) and item.get("status") == "incomplete" for item in items) else "end"


def _is_call(item: Item) -> bool:
    return item.get("type") == "function_call"


def _parts(item: Item) -> list[Item]:
    return (item.get("content") or []) if item.get("type") == "message" else []


def _text_in(item: Item) -> str:
    return "".join(part["text"] for part in _parts(item) if part.get("type") == "output_text")


def _kept(item: Item) -> Item:
    if _is_call(item):
        return without(item, "call_id", "name", "arguments", "status", "parsed_arguments")
    return without(item) | ({"content": [without(part, "parsed") for part in _parts(item)]} if _parts(item) else {})


def _usage(usage: dict[str, Any]) -> Usage:
    return Usage(
        usage.get("input_tokens") or 0,
        usage.get("output_tokens") or 0,
        (usage.get("input_tokens_details") or {}).get("cached_tokens") or 0,
        (usage.get("output_tokens_details") or {}).get("reasoning_tokens") or 0,
    )


class Stream:
    def __init__(self) -> None:
        self._text: list[str] = []
        self._done: list[tuple[int, Item]] = []
        self._response: dict[str, Any] | None = None

    def add(self, chunk: dict[str, Any]) -> str:
        kind = chunk.get("type")
        if kind == "response.output_text.delta":
            self._text.append(chunk["delta"])
            return self._text[-1]
        if kind == "response.output_item.done":
            self._done.append((chunk.get("output_index") or 0, chunk["item"]))
        elif kind in _ENDS:
            self._response = {"status": kind.partition(".")[2]} | without(chunk["response"])
        elif kind == "error" or chunk.get("error"):
            raise_if_error({"error": chunk}, "".join(self._text))
        return ""

    def end(self) -> LLMResponse:
        if self._response is None:
            raise ModelError("The stream stopped before its end.", text="".join(self._text))
        # Only an item's own last event is sure to have its encrypted reasoning.
        done = [item for _, item in sorted(self._done, key=lambda pair: pair[0])]
        output, by_id = self._response.get("output") or [], {item["id"]: item for item in done if item.get("id")}
        items = done if len(done) >= len(output) else [by_id.get(item.get("id"), item) for item in output]
        return read(self._response | {"output": items})


def write(history: Sequence[Message]) -> list[Any]:
    items: list[Item] = []
    for message in media_in_results(history):
        role, content = message["role"], message.get("content") or ""
        if role == "assistant":
            items += _assistant(message)
            continue
        content = content if isinstance(content, str) else [_part(part) for part in content]
        if role == "tool":
            items.append({"type": "function_call_output", "call_id": message["tool_call_id"], "output": content})
        else:
            items.append({"role": role, "content": content})
    return items


def _assistant(message: Message) -> list[Item]:
    text = text_of(message.get("content"))
    calls = [
        {"type": "function_call", "call_id": call["id"], "name": function["name"], "arguments": function["arguments"]}
        for call in message.get("tool_calls") or ()
        for function in [call["function"]]
    ]
    native = (native_of(message, NAME) or {}).get("output", ())
    return (
        woven(native, text, calls, _text_in, _is_call) or [{"role": "assistant", "content": text}] * bool(text) + calls
    )


def _part(part: Item) -> Item:
    attachment = attachment_in(part)
    if attachment is None:
        return {"type": "input_text", "text": part["text"]} if part.get("type") == "text" else part
    if attachment.mime_type in IMAGES:
        detail = isinstance(image := part.get("image_url"), dict) and image.get("detail")
        return {"type": "input_image", "image_url": attachment.link, "detail": detail or "auto"}
    if attachment.mime_type != PDF:
        return {"type": "input_text", "text": attachment.in_words()}
    if attachment.data is not None:
        return {"type": "input_file", "filename": attachment.name or "file.pdf", "file_data": attachment.link}
    return {"type": "input_file", **({"file_url": attachment.url} if attachment.url else {"file_id": attachment.name})}
