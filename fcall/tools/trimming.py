"""Make plain JSON of any value, and read no more of it than a result has room for."""

from __future__ import annotations

import copy
import dataclasses
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Iterator, Mapping, Set, ValuesView
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic_core import to_json, to_jsonable_python

from fcall.tools.result import Media, ToolOutput

SCALARS = frozenset({int, float, bool, type(None)})
_LEAVES = frozenset({int, bool, type(None), date, datetime, time, timedelta, Decimal})
_OURS = (ToolOutput, Media)
_UNREADY = (*_OURS, Iterator, AsyncIterator, Awaitable)
_MAX_DEPTH = 100
_MOST_MEASURED = 2_000_000
"""Measuring a value that contains itself ends only when the room does."""


def valid_text(text: str) -> str:
    """`text` with a question mark for each lone surrogate."""
    return text.encode(errors="replace").decode()


def needs_no_trimming(value: Any, room: int) -> bool:
    """Whether it is finite data that may fit. Raises for a key that is not text."""
    waiting, room = [value], room if room < _MOST_MEASURED else _MOST_MEASURED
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
            if _has_fields(kind) and not isinstance(item, _UNREADY if item is value else _OURS):
                item = _fields(item).values()
            elif isinstance(item, Enum) or kind.__module__ == "uuid":
                continue
            else:
                return False
        room -= len(item)
        if room < 0:
            return False
        waiting += item
    return room >= 0


class Trimmer:
    """It never counts more than the text will hold, so whatever it leaves out falls behind the cut."""

    def __init__(self, room: int) -> None:
        self.room = room
        self.failure: BaseException | None = None
        """What an iterator raised. That is the tool's own code, and so its failure."""
        self._open: list[int] = []

    def plain(self, value: Any) -> Any:
        """Never raises. What has no JSON form is named by its type."""
        kind = type(value)
        self.room -= 1
        if kind is str:
            self.room -= len(value)
            return value if value.isascii() else valid_text(value)
        if kind in SCALARS:
            return value
        if id(value) in self._open or len(self._open) >= _MAX_DEPTH:
            return _by_type(value)
        self._open.append(id(value))
        try:
            return self._compound(value)
        except (Exception, SystemExit) as error:
            if issubclass(kind, Iterator):
                self.failure = self.failure or error
            return _by_type(value)
        finally:
            self._open.pop()

    def _compound(self, value: Any) -> Any:
        if type(value) is dict or (type(value) is not list and isinstance(value, Mapping)):
            return self._object(value)
        if isinstance(value, (list, tuple, Set, deque, range, ValuesView, Iterator)):
            items = []
            for item in value:
                items.append(self.plain(item))
                if self.room < 0:
                    break
            return items
        self.room += 1  # What stands for it is counted in its place.
        if isinstance(value, _OURS):
            return self.plain(value.content if isinstance(value, ToolOutput) else _by_type(value))
        if hasattr(type(value), "__pydantic_serializer__"):
            try:
                return self.plain(self._dumped(value, (Iterator, *_OURS)))
            except ValueError:
                return self.plain(self._dumped(value, (Iterator, *_OURS, bytes)))
        if _has_fields(type(value)):
            return self.plain({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
        if hasattr(type(value), "tolist"):  # NumPy's arrays and numbers
            return self.plain(value.tolist())
        return self.plain(to_jsonable_python(value, fallback=_by_type, inf_nan_mode="strings"))

    def _object(self, value: Mapping[Any, Any]) -> dict[str, Any]:
        members: dict[str, Any] = {}
        for key, item in value.items():
            if self.room < 0:
                break
            name = self.plain(key)
            name = name if type(name) is str else to_json(name).decode()
            members[f"{name} ({len(members) + 1})" if name in members else name] = self.plain(item)
        return members

    def _dumped(self, model: Any, unfit: tuple[type, ...]) -> Any:
        """A model by its own rules, once the fields that hold what pydantic must not be given are trimmed."""
        if names := [name for name, value in _fields(model).items() if _holds(value, unfit)]:
            model, apart = copy.copy(model), Trimmer(self.room)
            for name in names:
                apart.room, apart._open = self.room, self._open
                extras = getattr(model, "__pydantic_extra__", None) or {}
                home = extras if name in extras else vars(model)
                home[name] = apart.plain(home[name])
            self.failure = self.failure or apart.failure
        dump = type(model).__pydantic_serializer__.to_python
        return dump(model, mode="json", by_alias=True, warnings=False, fallback=_by_type)


def _has_fields(kind: type) -> bool:
    return hasattr(kind, "__pydantic_serializer__") or hasattr(kind, "__dataclass_fields__")


def _fields(value: Any) -> dict[str, Any]:
    fields = getattr(value, "__dict__", None)
    if fields is None:
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    return fields | extras if (extras := getattr(value, "__pydantic_extra__", None)) else fields  # type: ignore[no-any-return]


def _holds(value: Any, kinds: tuple[type, ...]) -> bool:
    waiting, seen = [value], set()
    for item in waiting:
        if type(item) is str or type(item) in SCALARS or id(item) in seen:
            continue
        if isinstance(item, kinds):
            return True
        seen.add(id(item))
        if isinstance(item, (list, tuple, deque)):
            waiting += item
        elif isinstance(item, dict) or _has_fields(type(item)):
            waiting += (item if isinstance(item, dict) else _fields(item)).values()
    return False


def _by_type(value: Any) -> str:
    return f"<{type(value).__name__}>"
