"""Remember the results of one tool."""

from __future__ import annotations

import copy
import dataclasses
import threading
from collections.abc import Hashable, Iterator, MutableMapping
from contextlib import suppress
from typing import Any

MOST_RESULTS = 1024
MISS: Any = object()


class ResultCache:
    """Values are copied in and out, so no caller can change what the next one gets."""

    def __init__(self, seconds: bool | float) -> None:
        from cachetools import LRUCache, TTLCache

        self._values: MutableMapping[Hashable, Any]
        self._values = LRUCache(MOST_RESULTS) if seconds is True else TTLCache(MOST_RESULTS, seconds)
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            value = self._values.get(key, MISS)
        return value if value is MISS else copy.deepcopy(value)

    def put(self, key: Hashable, value: Any) -> None:
        with suppress(Exception):  # What cannot be copied is not kept.
            value = copy.deepcopy(value)
            with self._lock:
                self._values[key] = value


def cache_key(values: dict[str, Any], injected: dict[str, Any]) -> Any:
    """None if an injected value is unhashable, which skips the cache."""
    try:
        key = _frozen(dict(sorted(values.items()))), tuple((type(value), value) for value in injected.values())
        hash(key)
    except (TypeError, RecursionError):
        return None
    return key


def _frozen(value: Any) -> Any:
    """Equal only for values that a function cannot tell apart: not 1 and True, nor two key orders or time zones."""
    if isinstance(value, dict):
        return type(value), tuple((_frozen(key), _frozen(item)) for key, item in value.items())
    if isinstance(value, (list, tuple)):
        return type(value), tuple(map(_frozen, value))
    if isinstance(value, (set, frozenset)):
        return type(value), frozenset(map(_frozen, value))
    if isinstance(value, Iterator):
        raise TypeError
    if hasattr(value, "model_fields_set"):
        return type(value), _frozen(dict(value)), frozenset(value.model_fields_set)
    if dataclasses.is_dataclass(value):
        return type(value), tuple(_frozen(getattr(value, field.name)) for field in dataclasses.fields(value))
    return value if type(value) is str else (type(value), value, repr(value))
