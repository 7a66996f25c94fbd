"""Gemini's generateContent."""

from __future__ import annotations

import base64
import re
from collections.abc import Collection, Sequence
from enum import Enum
from functools import lru_cache
from typing import Any

from fcall.errors import ModelError
from fcall.formats.choice import Choice
from fcall.formats.history import MEDIA_OF_CALL, Message, native_of
from fcall.formats.media import PDF, attachment_in, media_in_results, parts_of, text_of
from fcall.formats.portable import check_count, described, kept_on_tool, narrowed, with_plain_root
from fcall.formats.replay import NO_SIGNATURE, SYSTEM_ROLES, Item, arguments_of, woven
from fcall.formats.reply import LLMResponse, Stop, Usage, raise_if_error
from fcall.tools.call import ToolCall
from fcall.tools.encoding import is_error_text
from fcall.tools.schema import Schema, map_children
from fcall.tools.tool import Tool

NAME = "gemini"
MAX_TOOLS = 512

_BLOCKED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY")
_STOPS: dict[Any, Stop] = {None: "end", "STOP": "end", "MAX_TOKENS": "length", "CONTINUATION": "pause"}
_DOCUMENTED = frozenset(
    {"$id", "$defs", "$ref", "$anchor", "type", "format", "title", "description", "enum", "anyOf", "oneOf"}
    | {"items", "prefixItems", "minItems", "maxItems", "minimum", "maximum"}
    | {"properties", "additionalProperties", "required"}
)
IN_RESULTS = frozenset({"image/png", "image/jpeg", "image/webp", PDF})
_IN_PROMPTS = (*IN_RESULTS, "image/heic", "image/heif", "audio/", "video/")
_TOP_KEYS = ("candidates", "promptFeedback", "prompt_feedback", "usageMetadata", "usage_metadata")
_FREE_FORM = ("args", "response", "partMetadata")


def tools(tools: Sequence[Tool], strict: bool) -> list[Any]:
    check_count(tools, MAX_TOOLS, NAME)
    return [{"functionDeclarations": [_declaration(tool, strict) for tool in tools]}] if tools else []


@kept_on_tool
def _declaration(tool: Tool, strict: bool) -> Item:
    def rewrite(schema: Schema) -> Schema:
        schema = map_children(schema, rewrite)
        schema.pop("$schema", None)
        if "const" in schema:
            schema["enum"] = [schema.pop("const")]
        if strict:
            schema = narrowed(schema, _DOCUMENTED | {"definitions"})
        if "$ref" in schema and "anyOf" not in schema and not all(keyword.startswith("$") for keyword in schema):
            schema["anyOf"] = [{"$ref": schema.pop("$ref")}]
        return schema

    return {**described(tool), "parametersJsonSchema": rewrite(with_plain_root(tool.parameters))}


def tool_choice(choice: Choice) -> Any:
    """The value of `toolConfig`."""
    mode = {"required": "ANY", "none": "NONE"}.get(choice.mode, "VALIDATED" if choice.names else "AUTO")
    return {
        "functionCallingConfig": {"mode": mode, **({"allowedFunctionNames": [*choice.names]} if choice.names else {})}
    }


def matches(reply: dict[str, Any]) -> bool:
    return any(key in reply for key in _TOP_KEYS)


def as_on_wire(value: Any) -> Any:
    """Undo what the SDK's dumps do: names in snake case, bytes, enums, and a null for each field that never came."""
    if isinstance(value, dict):
        pairs = ((_camel(key), item) for key, item in value.items() if item is not None)
        return {key: item if key in _FREE_FORM else as_on_wire(item) for key, item in pairs}
    if isinstance(value, list):
        return [as_on_wire(item) for item in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.value if isinstance(value, Enum) else value


@lru_cache(maxsize=512)
def _camel(name: str) -> str:
    return re.sub(r"_([a-z])", lambda match: match[1].upper(), name)


def read(reply: dict[str, Any]) -> LLMResponse:
    stream = Stream()
    stream.add(reply)
    return stream.reply()


class Stream:
    """Each chunk has the shape of a whole reply."""

    def __init__(self) -> None:
        self._parts: list[Item] = []
        self._texts: dict[int, list[str]] = {}
        self._reply: dict[str, Any] = {}
        self._candidate: dict[str, Any] = {}

    def add(self, chunk: dict[str, Any]) -> str:
        if chunk.get("error"):
            raise_if_error(chunk, "".join(map(_text_in, self._whole_parts())))
        chunk = as_on_wire(chunk)
        self._reply |= chunk
        candidate: Item = next((one for one in chunk.get("candidates", ()) if not one.get("index")), {})
        self._candidate |= candidate
        parts = candidate.get("content", {}).get("parts", ())
        for part in parts:
            last = self._parts[-1] if self._parts else {}
            # A signature belongs to its own part, which must not be merged with another.
            if "text" in part and "thoughtSignature" not in part and part.keys() == last.keys():
                self._texts.setdefault(len(self._parts) - 1, [last["text"]]).append(part["text"])
            elif part.get("text") != "" or "thoughtSignature" in part:
                self._parts.append(part)
        return "".join(map(_text_in, parts))

    def _whole_parts(self) -> list[Item]:
        texts = self._texts
        return [part | {"text": "".join(texts[i])} if i in texts else part for i, part in enumerate(self._parts)]

    def end(self) -> LLMResponse:
        if "finishReason" not in self._candidate and "blockReason" not in self._reply.get("promptFeedback", ()):
            raise ModelError("The stream stopped before its end.", text="".join(map(_text_in, self._whole_parts())))
        return self.reply()

    def reply(self) -> LLMResponse:
        parts, reason = self._whole_parts(), self._candidate.get("finishReason")
        text = "".join(map(_text_in, parts))
        if blocked := self._reply.get("promptFeedback", {}).get("blockReason"):
            raise ModelError(f"The model refused: the prompt was blocked ({blocked}).")
        if not self._candidate:
            raise ModelError("The reply has no candidates.")
        if reason not in _STOPS:
            what = "The model refused, or its reply was blocked" if reason in _BLOCKED else "The reply cannot be used"
            raise ModelError(f"{what} ({reason}). {self._candidate.get('finishMessage', '')[:2000]}".strip(), text=text)
        calls = [part["functionCall"] for part in parts if _is_call(part)]
        if any("partialArgs" in call or call.get("willContinue") for call in calls):
            raise ModelError("Arguments that come in parts cannot be read; turn stream_function_call_arguments off.")
        kept = [part | {"functionCall": {}} if _is_call(part) else part for part in parts]
        is_plain = all(part.keys() == {"text"} for part in parts)
        return LLMResponse(
            text or None,
            [ToolCall(call.get("id", ""), call.get("name"), call.get("args", {})) for call in calls],
            _usage(self._reply["usageMetadata"]) if "usageMetadata" in self._reply else None,
            stop=_STOPS[reason],
            native=None if is_plain else {NAME: {"parts": kept}},
            id=self._reply.get("responseId", ""),
        )


def _is_call(part: Item) -> bool:
    return "functionCall" in part


def _text_in(part: Item) -> str:
    return "" if part.get("thought") else part.get("text", "")


def _usage(usage: dict[str, Any]) -> Usage:
    thoughts = usage.get("thoughtsTokenCount", 0)
    return Usage(
        usage.get("promptTokenCount", 0) + usage.get("toolUsePromptTokenCount", 0),
        usage.get("candidatesTokenCount", 0) + thoughts,
        usage.get("cachedContentTokenCount", 0),
        thoughts,
    )


def system(history: Sequence[Message]) -> list[Item]:
    """The parts of the request's `systemInstruction`. `write` leaves these messages out."""
    return [part for message in history if message["role"] in SYSTEM_ROLES for part in _parts(message["content"])]


def write(history: Sequence[Message], in_results: Collection[str] = IN_RESULTS) -> list[Any]:
    """`in_results` has the MIME types that a function's response can hold. Before Gemini 3 there are none."""
    contents: list[Item] = []
    names: dict[str, str] = {}
    results: list[Item] | None = None
    for message in media_in_results(history):
        role = message["role"]
        if role == "tool":
            if results is None:
                contents.append({"role": "user", "parts": (results := [])})
            result, others = _result(message, names.get(message["tool_call_id"], "unknown"), in_results)
            results.append(result)
            if others:
                contents.append({"role": "user", "parts": others})
        elif role == "assistant":
            names, results = {call["id"]: call["function"]["name"] for call in message.get("tool_calls") or ()}, None
            if (parts := _model_parts(message)) and contents and contents[-1]["role"] == "model":
                contents[-1]["parts"] += parts
            elif parts:
                contents.append({"role": "model", "parts": parts})
        elif role not in SYSTEM_ROLES:
            contents.append({"role": "user", "parts": _parts(message.get("content")) or [{"text": "(empty)"}]})
    return contents


def _model_parts(message: Message) -> list[Item]:
    calls: list[Item] = [
        {"functionCall": {"id": call["id"], "name": call["function"]["name"], "args": arguments_of(call)}}
        for call in message.get("tool_calls") or ()
    ]
    native = (native_of(message, NAME) or {}).get("parts", ())
    if parts := woven(native, text_of(message.get("content")), calls, _text_in, _is_call):
        return parts
    if calls:
        calls[0]["thoughtSignature"] = NO_SIGNATURE
    return [*_parts(message.get("content")), *calls]


def _result(message: Message, name: str, in_results: Collection[str]) -> tuple[Item, list[Item]]:
    """The function's response, and the media that one cannot hold, such as audio, which follow it."""
    texts, inside, after = [], [], []
    for part in parts_of(message.get("content")):
        attachment, converted = attachment_in(part), _part(part)
        if "text" in converted:
            texts.append(converted["text"])
        elif attachment and attachment.data and attachment.mime_type in in_results:
            inside.append(converted)
        else:
            after.append(converted)
    text = "\n".join(texts)
    response = {
        "id": message["tool_call_id"],
        "name": name,
        "response": {"error" if is_error_text(text) else "output": text},
    }
    label = [{"text": MEDIA_OF_CALL + message["tool_call_id"]}] if after else []
    return {"functionResponse": response | {"parts": inside} if inside else response}, [*label, *after]


def _parts(content: Any) -> list[Item]:
    return [_part(part) for part in parts_of(content) if part.get("text") != ""]


def _part(part: Item) -> Item:
    attachment = attachment_in(part)
    if attachment is None:
        return {"text": part["text"]} if part.get("type") == "text" else part
    if attachment.mime_type.startswith(_IN_PROMPTS):
        if attachment.url:
            return {"fileData": {"mimeType": attachment.mime_type, "fileUri": attachment.url}}
        if attachment.data:
            return {"inlineData": {"mimeType": attachment.mime_type, "data": attachment.data}}
    return {"text": attachment.in_words()}
