"""Between a tool's result and MCP's content blocks."""

from __future__ import annotations

from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any
from urllib.parse import quote, unquote

from mcp import types
from pydantic_core import from_json

from fcall import Media, ToolError, ToolOutput, ToolResult


def to_mcp(result: ToolResult) -> types.CallToolResult:
    """Made of what the model may read. The value is for the app alone, so structured content comes from the text."""
    structured = None
    if result.content.startswith("{") and not isinstance(result.value, str):
        with suppress(ValueError):  # It may have been cut.
            structured = from_json(result.content, allow_inf_nan=False)
    blocks = [types.TextContent(text=result.content), *map(_block, result.media)]
    return types.CallToolResult(content=blocks, structured_content=structured, is_error=not result.ok)


def _block(media: Media) -> types.ContentBlock:
    data, kind = b64encode(media.data).decode(), media.mime_type.lower().partition("/")[0]
    if kind in ("image", "audio"):
        return (types.ImageContent if kind == "image" else types.AudioContent)(data=data, mime_type=media.mime_type)
    uri = f"attachment:///{quote(media.name or 'file', safe='')}"
    return types.EmbeddedResource(resource=types.BlobResourceContents(uri=uri, blob=data, mime_type=media.mime_type))


def from_mcp(result: types.CallToolResult) -> ToolOutput:
    """Raises `ToolError` for a result that tells of an error."""
    parts = [_part(block) for block in result.content]
    text = "\n".join(part for part in parts if isinstance(part, str))
    if result.is_error:
        raise ToolError(text or "The server reported an error, and no reason.")
    value = result.structured_content
    media = [part for part in parts if isinstance(part, Media)]
    return ToolOutput(text if text or value is None else value, value=value, media=media)


def _part(block: Any) -> str | Media:
    if isinstance(block, types.ResourceLink):  # The address is the server's word, so it is passed on and not fetched.
        return " ".join(filter(None, [f"[{block.name}]({block.uri})", block.description]))
    if isinstance(block, types.EmbeddedResource):
        block = block.resource
    if isinstance(block, (types.TextContent, types.TextResourceContents)):
        return block.text
    kind = block.mime_type if "/" in (block.mime_type or "") else "application/octet-stream"
    try:
        if isinstance(block, types.BlobResourceContents):
            return Media(b64decode(block.blob), kind, unquote(block.uri).replace("\\", "/").rpartition("/")[2] or None)
        return Media(b64decode(block.data), kind)
    except ValueError:
        return "[an attachment was left out: it is not valid base64]"
