"""Turn a tool's value or failure into text for the model: bounded, valid UTF-8, never empty, and never raising."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator, Mapping, Set, ValuesView
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic_core import to_json, to_jsonable_python

from fcall.tools.call import ToolCall
from fcall.tools.options import MAX_CHARS
from fcall.tools.result import ErrorCode, ToolResult

_SCALARS = frozenset({int, float, bool, type(None)})
_ERROR = re.compile(rf"Error \((?:{'|'.join(ErrorCode)})\): ")
_LEAVES = frozenset({int, bool, type(None), date, datetime, time, timedelta, Decimal})
_MAX_DEPTH = 100
_MOST_MEASURED = 2_000_000
"""Measuring a value that contains itself ends only when the room does."""


def encode(value: Any, limit: int) -> str:
    if isinstance(value, str):
        text = value if type(value) is str and value.isascii() else valid_text(value[: limit + 1])
    else:
        text = _as_json(value, limit).decode()
    if len(text) <= limit:
        return text or "(empty)"
    note = f"\n[cut: the result is longer than {limit} characters]"
    return text[: max(limit - len(note), limit // 2)] + note


def _as_json(value: Any, limit: int) -> bytes:
    if type(value) in _SCALARS:
        return to_json(value, inf_nan_mode="strings")
    try:
        if _is_small(value, limit if limit < _MOST_MEASURED else _MOST_MEASURED):
            return to_json(value)
    except Exception:
        pass  # Trimming names or replaces whatever has no JSON form.
    return to_json(Trimmer(limit).plain(value), inf_nan_mode="strings")


def _is_small(value: Any, room: int) -> bool:
    """Whether it is finite data that may fit. Raises for a key that is not text, or an object with no `__dict__`."""
    waiting = [value]
    for item in waiting:
        kind = type(item)
        if kind is str:
            room -= len(item)
            continue
        if kind in _LEAVES or (kind is float and item - item == 0):
            continue
        if kind is dict:
            room -= len("".join(item))
            item = item.values()
        elif kind is not list and kind is not tuple:
            if hasattr(kind, "__pydantic_serializer__") or hasattr(kind, "__dataclass_fields__"):
                item = vars(item).values()
            elif isinstance(item, Enum) or kind.__module__ == "uuid":
                continue
            else:
                return False
        room -= len(item)
        if room < 0:
            return False
        waiting += item
    return room >= 0


def error_result(call: ToolCall, code: ErrorCode, text: str, limit: int = MAX_CHARS, **others: Any) -> ToolResult:
    """Not every format has a flag for errors, so the text says it too."""
    return ToolResult(call, f"Error ({code.value}): {encode(text, limit)}", error=code, **others)


def is_error_text(content: str) -> bool:
    """Whether the content of a stored tool message tells of an error."""
    return _ERROR.match(content) is not None


def valid_text(text: str) -> str:
    """`text` with a question mark for each lone surrogate."""
    return text.encode(errors="replace").decode()


def _by_type(value: Any) -> str:
    return f"<{type(value).__name__}>"


class Trimmer:
    """Makes plain JSON of values, and reads no more of them than fits in `room` characters.

    It never counts more than the text will hold, so whatever it leaves out falls behind the cut.
    """

    def __init__(self, room: int) -> None:
        self.room = room
        self._open: list[int] = []

    def plain(self, value: Any) -> Any:
        kind = type(value)
        self.room -= 1
        if kind is str:
            self.room -= len(value)
            return value if value.isascii() else valid_text(value)
        if kind in _SCALARS:
            return value
        if id(value) in self._open or len(self._open) >= _MAX_DEPTH:
            return _by_type(value)
        self._open.append(id(value))
        try:
            return self._compound(value)
        except Exception:
            return _by_type(value)
        finally:
            self._open.pop()

    def _compound(self, value: Any) -> Any:
        if type(value) is dict or (type(value) is not list and isinstance(value, Mapping)):
            members = {}
            for key, item in value.items():
                if self.room < 0:
                    break
                key = self.plain(key)
                members[key if type(key) is str else to_json(key).decode()] = self.plain(item)
            return members
        if isinstance(value, (list, tuple, Set, deque, range, ValuesView, Iterator)):
            items = []
            for item in value:
                items.append(self.plain(item))
                if self.room < 0:
                    break
            return items
        if hasattr(type(value), "tolist"):  # NumPy's arrays and numbers
            return self.plain(value.tolist())
        return self.plain(to_jsonable_python(value, fallback=_by_type, inf_nan_mode="strings"))
