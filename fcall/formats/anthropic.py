"""Anthropic's Messages API."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fcall.errors import ModelError
from fcall.formats.choice import Choice
from fcall.formats.history import Message, native_of
from fcall.formats.media import IMAGES, PDF, attachment_in, media_in_results, parts_of, text_of
from fcall.formats.portable import described, kept_on_tool, types_of, with_plain_root
from fcall.formats.replay import SYSTEM_ROLES, Item, arguments_of, without, woven
from fcall.formats.reply import LLMResponse, Stop, Usage, raise_if_error
from fcall.formats.strict import ANTHROPIC, strict_form
from fcall.tools.call import ToolCall
from fcall.tools.encoding import is_error_text
from fcall.tools.schema import walk
from fcall.tools.tool import Tool

NAME = "anthropic"
THINKING = ("thinking", "redacted_thinking")
_STOPS: dict[Any, Stop] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
    "pause_turn": "pause",
}
_STRICT_ROOM = (20, 24, 16)
"""The strict tools, and their optional parameters and unions, that one request may have."""
_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("signature", "signature"),
    "input_json_delta": ("partial_json", "input"),
}


def tools(tools: Sequence[Tool], strict: bool) -> list[Any]:
    """Tools are strict in their order, as long as the request has room."""
    exported, room = [], list(_STRICT_ROOM)
    for tool in tools:
        entry, needs = _tool(tool, strict)
        left = [free - needed for free, needed in zip(room, needs, strict=True)]
        if min(left) < 0:
            entry = _tool(tool, False)[0]
        else:
            room = left
        exported.append(entry)
    return exported


@kept_on_tool
def _tool(tool: Tool, strict: bool) -> tuple[Item, tuple[int, int, int]]:
    schema = tool.parameters
    if not strict or (rewritten := strict_form(schema, ANTHROPIC)) is None:
        return {**described(tool), "input_schema": with_plain_root(schema)}, (0, 0, 0)
    nodes = list(walk(rewritten))
    optional = sum(len(node.get("properties", {}).keys() - node.get("required", ())) for node in nodes)
    unions = sum("anyOf" in node or len(types_of(node)) > 1 for node in nodes)
    return {**described(tool), "input_schema": rewritten, "strict": True}, (1, optional, unions)


def tool_choice(choice: Choice) -> Any:
    if choice.forced_name:
        return {"type": "tool", "name": choice.forced_name}
    return {"type": "any" if choice.mode == "required" else choice.mode}


def matches(reply: dict[str, Any]) -> bool:
    return "stop_reason" in reply or str(reply.get("type")).startswith(("message", "content_block"))


def read(reply: dict[str, Any]) -> LLMResponse:
    raise_if_error(reply)
    blocks, reason = reply["content"], reply.get("stop_reason")
    text = "".join(map(_text_in, blocks))
    if reason == "schema_enforcement_failed":
        raise ModelError(f"The provider discarded its reply ({reason}).", text=text)
    if reason == "refusal":
        text = text or (reply.get("stop_details") or {}).get("explanation") or ""
    kept = [
        without(block, "id", "name", "input") if _is_call(block) else without(block, "parsed_output")
        for block in blocks
    ]
    is_plain = all(block == {"type": "tool_use"} for block in kept[bool(kept and kept[0].keys() == {"type", "text"}) :])
    return LLMResponse(
        text or None,
        [ToolCall(block.get("id"), block.get("name"), block.get("input")) for block in blocks if _is_call(block)],
        _usage(reply["usage"]) if reply.get("usage") else None,
        stop=_STOPS.get(reason, "end"),
        native=None if is_plain else {NAME: {"content": kept}},
        id=reply.get("id") or "",
    )


def _is_call(block: Item) -> bool:
    return block.get("type") == "tool_use"


def _text_in(block: Item) -> str:
    return block["text"] if block.get("type") == "text" else ""


def _usage(usage: dict[str, Any]) -> Usage:
    cached = usage.get("cache_read_input_tokens") or 0
    return Usage(
        (usage.get("input_tokens") or 0) + (usage.get("cache_creation_input_tokens") or 0) + cached,
        usage.get("output_tokens") or 0,
        cached,
        (usage.get("output_tokens_details") or {}).get("thinking_tokens") or 0,
    )


class Stream:
    def __init__(self) -> None:
        self._message: dict[str, Any] = {}
        self._blocks: dict[int, Item] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}
        self._ended = False

    def add(self, chunk: dict[str, Any]) -> str:
        kind = chunk.get("type")
        if kind == "content_block_delta":
            return self._take(chunk["index"], chunk["delta"])
        if kind == "content_block_start":
            self._blocks[chunk["index"]] = dict(chunk["content_block"])
            return _text_in(chunk["content_block"])
        if kind == "message_start":
            self._message = dict(chunk["message"])
            self._blocks = dict(enumerate(map(dict, self._message.get("content") or ())))
        elif kind == "message_delta":
            usage = (self._message.get("usage") or {}) | without(chunk.get("usage") or {})
            self._message |= without(chunk["delta"]) | {"usage": usage}
        elif kind == "message_stop":
            self._ended = True
        elif chunk.get("error"):
            raise_if_error(chunk, "".join(map(_text_in, self._content())))
        return ""

    def _take(self, index: int, delta: dict[str, Any]) -> str:
        if delta["type"] in _DELTAS:
            source, field = _DELTAS[delta["type"]]
            self._pieces.setdefault((index, field), []).append(delta[source])
            return delta[source] if field == "text" else ""
        block = self._blocks[index]
        if delta["type"] == "citations_delta":
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        else:
            block.update(without(delta, "type"))
        return ""

    def _content(self) -> list[Item]:
        blocks = {index: dict(block) for index, block in self._blocks.items()}
        for (index, field), pieces in self._pieces.items():
            block, text = blocks[index], "".join(pieces)
            if field != "input":
                block[field] = (block.get(field) or "") + text
            elif text:
                # A call's text goes to validation as it came, with any key that came twice and every digit.
                block[field] = text if _is_call(block) else ToolCall("", "", text).arguments or {}
        return list(blocks.values())

    def end(self) -> LLMResponse:
        content = self._content()
        if not self._ended or not self._message.get("stop_reason"):
            raise ModelError("The stream stopped before its end.", text="".join(map(_text_in, content)))
        return read(self._message | {"content": content})


def system(history: Sequence[Message]) -> list[Item]:
    """The request's `system` field. `write` leaves these messages out."""
    return [block for message in history if message["role"] in SYSTEM_ROLES for block in blocks_of(message["content"])]


def write(history: Sequence[Message]) -> list[Any]:
    messages: list[Message] = []
    for message in media_in_results(history):
        role = message["role"]
        if role == "assistant":
            blocks = _assistant(message)
        elif role == "tool":
            role, blocks = "user", [_result(message)]
        elif role in SYSTEM_ROLES:
            continue
        else:
            blocks = blocks_of(message.get("content")) or [{"type": "text", "text": "(empty)"}]
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": role, "content": blocks})
    return messages


def _assistant(message: Message) -> list[Item]:
    calls = [
        {"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": arguments_of(call)}
        for call in message.get("tool_calls") or ()
    ]
    content = message.get("content")
    native = (native_of(message, NAME) or {}).get("content", ())
    if native and (blocks := woven(native, text_of(content), calls, _text_in, _is_call)):
        return [block for block in blocks if not _is_blank(block)]
    return [*(block for block in native if block["type"] in THINKING), *blocks_of(content), *calls]


def _result(message: Message) -> Item:
    content = message.get("content") or ""
    block = {"type": "tool_result", "tool_use_id": message["tool_call_id"]}
    block["content"] = content if isinstance(content, str) else blocks_of(content)
    return block | {"is_error": True} if is_error_text(text_of(content)) else block


def _is_blank(block: Item) -> bool:
    return block.get("type") == "text" and not block["text"].strip()


def blocks_of(content: Any) -> list[Item]:
    """The API refuses a text block with nothing in it."""
    return [_block(part) for part in parts_of(content) if not _is_blank(part)] if content else []


def _block(part: Item) -> Item:
    attachment = attachment_in(part)
    if attachment is None:
        return part
    kind = "image" if attachment.mime_type in IMAGES else "document" if attachment.mime_type == PDF else None
    if kind and attachment.url:
        return {"type": kind, "source": {"type": "url", "url": attachment.url}}
    if kind and attachment.data:
        return {"type": kind, "source": {"type": "base64", "media_type": attachment.mime_type, "data": attachment.data}}
    return {"type": "text", "text": attachment.in_words()}
