"""Images, audio and files in a history, for the formats to carry in their own ways."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote_to_bytes, urlsplit

from fcall.formats.history import MEDIA_OF_CALL, Message, is_prompt

IMAGES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
PDF = "application/pdf"
_SPELLINGS = {"image/jpg": "image/jpeg", "audio/mp3": "audio/mpeg"}
_TEXT_ENDINGS = ("json", "xml", "yaml", "javascript", "toml", "/sql")


class Attachment(NamedTuple):
    """It has base64 `data`, or a `url`, or neither if it is a file that one provider keeps."""

    mime_type: str
    data: str | None = None
    url: str | None = None
    name: str | None = None

    @property
    def link(self) -> str:
        return self.url or f"data:{self.mime_type};base64,{self.data}"

    def in_words(self) -> str:
        """What the model reads where the attachment cannot go: a text file's text, or else that it is missing."""
        label = f"{self.name or self.url or 'attachment'} ({self.mime_type})"
        if self.data is not None and (self.mime_type.startswith("text/") or self.mime_type.endswith(_TEXT_ENDINGS)):
            try:
                return f"[File {label}]\n{base64.b64decode(self.data).decode('utf-8-sig')}"
            except ValueError:
                return f"[The file {label} was left out: it is not UTF-8 text.]"
        return f"[The file {label} was left out: this model's API cannot take it.]"


def attachment_in(part: dict[str, Any]) -> Attachment | None:
    """None for text, and for a part in some provider's own shape, which is sent as it is."""
    match part:
        case {"type": "image_url", "image_url": {"url": str(link)} | str(link)}:
            return _linked(link, "image/jpeg", None)
        case {"type": "input_audio", "input_audio": {"data": data, "format": kind}}:
            return Attachment(_SPELLINGS.get(f"audio/{kind}", f"audio/{kind}"), data)
        case {"type": "file", "file": {"file_data": str(link)} as file}:
            return _linked(link if ":" in link[:8] else f"data:{PDF};base64,{link}", PDF, file.get("filename"))
        case {"type": "file", "file": {"file_id": id}}:
            return Attachment(PDF, name=id)
    return None


def _linked(link: str, likely_type: str, name: str | None) -> Attachment:
    if not link.startswith("data:"):
        import mimetypes

        return Attachment(mimetypes.guess_type(urlsplit(link).path)[0] or likely_type, url=link, name=name)
    head, _, data = link.partition(",")
    if not head.endswith(";base64"):
        data = base64.b64encode(unquote_to_bytes(data)).decode()
    kind = head[len("data:") :].partition(";")[0].strip().lower()
    return Attachment(_SPELLINGS.get(kind, kind), data, name=name)


def parts_of(content: Any) -> list[dict[str, Any]]:
    """A message's content as a list of parts."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return list(content or ())


def text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content or () if part.get("type") == "text")


def media_in_results(history: Sequence[Message]) -> list[Message]:
    """The history with each tool's media moved from the user message that follows into the tool's own message."""
    messages: list[Message] = []
    results: dict[str, int] = {}
    for message in history:
        if message["role"] == "tool":
            results[MEDIA_OF_CALL + message["tool_call_id"]] = len(messages)
        elif message["role"] == "user" and not is_prompt(message) and message["content"][0]["text"] in results:
            for part in message["content"]:
                if (place := results.get(part.get("text"))) is not None:
                    content = parts_of(messages[place]["content"])
                    messages[place] = messages[place] | {"content": content}
                else:
                    content.append(part)
            continue
        messages.append(message)
    return messages
