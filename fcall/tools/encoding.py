"""Turn a tool's value or failure into text for the model: bounded, valid UTF-8, never empty, and never raising."""

from __future__ import annotations

import re
from typing import Any

from pydantic_core import to_json

from fcall.tools.call import ToolCall
from fcall.tools.options import MAX_CHARS
from fcall.tools.result import ErrorCode, ToolResult
from fcall.tools.trimming import SCALARS, Trimmer, needs_no_trimming, valid_text

_ERROR = re.compile(rf"Error \((?:{'|'.join(ErrorCode)})\): ")


def encode(value: Any, limit: int) -> str:
    return encode_if_ready(value, limit) or encode_trimmed(Trimmer(limit).plain(value), limit)


def encode_if_ready(value: Any, limit: int) -> str | None:
    """The text of a value that has nothing to await, read or trim. None for any other."""
    if isinstance(value, str):
        text = value if type(value) is str and value.isascii() else valid_text(value[: limit + 1])
    elif type(value) in SCALARS:
        return encode_trimmed(value, limit)
    else:
        try:
            if not needs_no_trimming(value, limit):
                return None
            text = to_json(value).decode()
        except Exception:
            return None
    return (text or "(empty)") if len(text) <= limit else _cut(text, limit)


def encode_trimmed(plain: Any, limit: int) -> str:
    text = to_json(plain, inf_nan_mode="strings").decode()
    return text if len(text) <= limit else _cut(text, limit)


def _cut(text: str, limit: int) -> str:
    note = f"\n[cut: the result is longer than {limit} characters]"
    return text[: max(limit - len(note), limit // 2)] + note


def error_result(call: ToolCall, code: ErrorCode, text: str, limit: int = MAX_CHARS, **others: Any) -> ToolResult:
    """Not every format has a flag for errors, so the text says it too."""
    return ToolResult(call, f"Error ({code.value}): {encode(text, limit)}", error=code, **others)


def is_error_text(content: str) -> bool:
    """Whether the content of a stored tool message tells of an error."""
    return _ERROR.match(content) is not None
