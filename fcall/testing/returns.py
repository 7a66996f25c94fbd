"""Judge what a tool returned.

An annotation is read as a type checker reads it. pydantic's strict mode would refuse a `range` for a `Sequence` and
`True` for `int | str`, and its lax mode would take "1" for an `int`. What cannot be judged is taken to fit.
"""

from __future__ import annotations

import re
import reprlib
from collections import abc
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python
from typing_extensions import get_type_hints, is_typeddict
from typing_inspection.introspection import is_union_origin
from typing_inspection.typing_objects import is_literal, is_newtype, is_typealiastype

from fcall import Tool, ToolOutput, ToolResult
from fcall.testing.space import Path
from fcall.tools.refusal import show_path

_WIDER: dict[type, Any] = {float: (int, float), complex: (int, float, complex), bytes: (bytes, bytearray, memoryview)}
_CONSTRAINT = re.compile(r"(greater|less)_than|too_(short|long)|multiple_of|pattern_mismatch")
_MOST_ITEMS, _MOST_STEPS = 200, 20


@dataclass(frozen=True)
class _Misfit:
    path: Path
    text: str


class Returns:
    def __init__(self, tool: Tool) -> None:
        self._annotation = Any if isinstance(tool.fn, type) else tool.signature.returns
        self._local_names = tool.signature.local_names
        self._adapters: dict[int, tuple[Any, TypeAdapter[Any]]] = {}

    def mismatch(self, value: Any) -> str | None:
        if not (misfit := self._misfit(self._annotation, value, ())):
            return None
        where = f" at {show_path(misfit.path)}" if misfit.path else ""
        return f"It returned {reprlib.repr(value)}, against its annotation{where}: {misfit.text}."

    def _misfit(self, hint: Any, value: Any, path: Path) -> _Misfit | None:
        with suppress(Exception):
            return next(filter(None, self._misfits(hint, value, path)), None) if len(path) < _MOST_STEPS else None
        return None

    def _misfits(self, hint: Any, value: Any, path: Path) -> Iterator[_Misfit | None]:
        kind, args = get_origin(hint) or (type(None) if hint is None else hint), get_args(hint)
        other = _Misfit(path, f"expected {_name(hint)}, got {type(value).__name__}")
        if kind is Annotated:
            yield self._misfit(args[0], value, path) or self._broken_constraint(hint, value, path)
        elif is_typealiastype(kind) or is_newtype(kind):
            yield self._misfit(kind.__supertype__ if is_newtype(kind) else kind.__value__, value, path)
        elif is_union_origin(kind):
            misfits = [misfit for member in args if (misfit := self._misfit(member, value, path))]
            yield max([other, *misfits], key=lambda misfit: len(misfit.path)) if len(misfits) == len(args) else None
        elif is_literal(kind):
            yield None if value in args else _Misfit(path, f"expected {' or '.join(map(repr, args))}")
        elif kind in (abc.Awaitable, abc.Coroutine):
            yield self._misfit(args[-1], value, path)
        elif is_typeddict(kind) and isinstance(value, dict):
            yield from self._of_typed_dict(kind, value, path)
        elif _is_judged(kind):
            kind = getattr(kind, "__pydantic_generic_metadata__", {}).get("origin") or kind  # `Page[int]` is a `Page`.
            if issubclass(kind, (abc.Iterator, abc.AsyncIterable)) and isinstance(value, list):
                kind = list  # A generator reaches the caller as one.
            yield None if isinstance(value, dict if is_typeddict(kind) else _WIDER.get(kind, kind)) else other
            yield from self._of_items(kind, args, value, path) if args else ()

    def _of_typed_dict(self, kind: Any, value: dict[Any, Any], path: Path) -> Iterator[_Misfit | None]:
        # With postponed annotations, `__required_keys__` also has those that are marked `NotRequired`.
        for key, hint in get_type_hints(kind, localns=self._local_names, include_extras=True).items():
            is_required = key in kind.__required_keys__ and "NotRequired[" not in repr(hint)
            while _name(get_origin(hint)) in ("Required", "NotRequired", "ReadOnly"):
                (hint,) = get_args(hint)
            if key in value:
                yield self._misfit(hint, value[key], (*path, key))
            elif is_required:
                yield _Misfit((*path, key), "the key is missing")

    def _of_items(self, kind: type, args: tuple[Any, ...], value: Any, path: Path) -> Iterator[_Misfit | None]:
        if not kind.__module__.startswith(("builtins", "collections")) or not isinstance(value, abc.Collection):
            return
        if kind is abc.ItemsView or re.search(r"\*|Unpack", repr(args)):
            return
        is_fixed = kind is tuple and args[-1] is not ...
        if is_fixed and len(value) != len(args):
            yield _Misfit(path, f"expected {len(args)} items, got {len(value)}")
        for index, item in zip(range(_MOST_ITEMS), value, strict=False):
            if issubclass(kind, abc.Mapping) and len(args) == 2:
                yield self._misfit(args[0], item, (*path, str(item)))
                yield self._misfit(args[1], value[item], (*path, str(item)))  # type: ignore[index]
            else:
                yield self._misfit(args[index if is_fixed else 0], item, (*path, index))

    def _broken_constraint(self, hint: Any, value: Any, path: Path) -> _Misfit | None:
        if id(hint) not in self._adapters:
            self._adapters[id(hint)] = hint, TypeAdapter(hint)  # The hint is kept, so that its id is not reused.
        try:
            self._adapters[id(hint)][1].validate_python(value)
        except ValidationError as error:
            if all(_CONSTRAINT.search(item["type"]) for item in error.errors()):
                return _Misfit(path, error.errors()[0]["msg"])
        return None


def _is_judged(kind: Any) -> bool:
    """A `ToolOutput` reaches the caller unpacked, and some classes stand for others, as `EmailStr` does."""
    if not isinstance(kind, type) or kind in (Any, ToolOutput) or kind.__module__.startswith("typing"):
        return False
    return issubclass(kind, BaseModel) or not hasattr(kind, "__get_pydantic_core_schema__")


def _name(hint: Any) -> str:
    plain = hint.__name__ if isinstance(hint, type) and not get_args(hint) else repr(hint)
    return re.sub(r"\b(\w+\.)+(?=[A-Za-z])", "", plain).replace("NoneType", "None")


def formless(result: ToolResult) -> str | None:
    """The type of an object in the result for which the model gets only that name."""
    names = re.findall(r'"<(\w+)>"', result.content)
    if not names or isinstance(result.value, str):
        return None
    unknown: list[str] = []
    try:
        to_jsonable_python(result.value, fallback=lambda value: unknown.append(type(value).__name__))
    except Exception:  # It contains itself, or has bytes that are no text.
        return str(names[0])
    return next((name for name in names if name in unknown), None)
