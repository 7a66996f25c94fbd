"""Mend a JSON value where its schema leaves a single reading. What the schema accepts is never touched."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from decimal import Decimal
from typing import Any

from fcall.errors import ArgumentError
from fcall.tools.refusal import Path, show_path
from fcall.tools.subschema import Subschema
from fcall.tools.syntax import MAX_DEPTH, TOO_DEEP, Reader, TooMuchToMend, same

_NO: Any = object()
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,300})(\.[0-9]+)?([eE][+-]?[0-9]+)?")
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}


def _choice_by_case(place: Subschema, value: Any, reader: Reader) -> Any:
    if not isinstance(value, (str, bool)):
        return _NO
    wanted = str(value).casefold()
    found = {c for leaf in place.leaves for c in leaf.choices if isinstance(c, str) and c.casefold() == wanted}
    return found.pop() if len(found) == 1 else _NO


def _number_from_text(place: Subschema, value: Any, reader: Reader) -> Any:
    if not isinstance(value, str) or not (number := _NUMBER.fullmatch(value.strip())):
        return _NO
    return reader.parse(number[0]) if number.lastindex != 1 else int(number[0])


def _constant_from_text(place: Subschema, value: Any, reader: Reader) -> Any:
    return _CONSTANTS.get(value.strip().lower(), _NO) if isinstance(value, str) else _NO


def _text_from_number(place: Subschema, value: Any, reader: Reader) -> Any:
    # A float has lost its spelling (3.10 is 3.1). A number that breaks a bound must not get by as text.
    if type(value) not in (int, Decimal) or any(leaf.types and leaf.takes_type_of(value) for leaf in place.leaves):
        return _NO
    return str(value) if type(value) is int else format(value, "f") if "E+" not in str(value) else _NO


def _structure_from_text(place: Subschema, value: Any, reader: Reader) -> Any:
    if not isinstance(value, str) or not value.lstrip().startswith(("{", "[", "(", "```", '"{', '"[')):
        return _NO
    if not any(leaf.takes_type_of([]) or leaf.takes_type_of({}) for leaf in place.leaves):
        return _NO
    return reader.value(value)


RULES: list[tuple[str, Callable[[Subschema, Any, Reader], Any]]] = [
    ("matched the letter case of a choice", _choice_by_case),
    ("read text as a number", _number_from_text),
    ("read text as true, false or null", _constant_from_text),
    ("read a number as text", _text_from_number),
    ("read JSON text as a value", _structure_from_text),
]
"""Each proposes another reading of a value. The first proposal that the schema accepts is kept."""


def _plain_key(key: str) -> str:
    return key.casefold().replace("_", "").replace("-", "").replace(" ", "")


class _AtPath(str):
    """The text of a repair, which also knows where it was made."""

    path: Path


class Mender:
    """Mends the arguments of one call, as far as they can be. The result still has to be validated."""

    def __init__(self, reader: Reader, tool_names: Collection[str], reserved: Collection[str]) -> None:
        self._reader, self._tool_names, self._reserved = reader, tool_names, reserved
        self._tried: dict[tuple[Subschema, int], tuple[Any, Any, list[str]]] = {}
        self._unions = 0

    def arguments(self, root: Subschema, value: dict[str, Any]) -> Any:
        for _ in range(3):
            keys = [key for key in value if key != "name" or value[key] not in self._tool_names]
            if keys not in (["arguments"], ["parameters"]) or keys[0] in root.properties or root.accepts(value):
                break
            inner = value[keys[0]]
            inner = self._reader.arguments(inner or "") if inner is None or isinstance(inner, str) else inner
            if not isinstance(inner, dict):
                break
            self._reader.note(f"removed the {keys[0]!r} envelope")
            value = inner
        return value if root.accepts(value) else self._mend(root, value, ())

    def _mend(self, place: Subschema, value: Any, path: Path) -> Any:
        """Takes a value that `place` does not accept."""
        self._reader.spend(2)
        if len(path) > MAX_DEPTH:
            raise ArgumentError(TOO_DEEP)
        if type(value) is dict:
            value = self._object(place, value, path)
        elif type(value) is list:
            self._reader.spend(len(value) // 4)
            given, value = value, list(value)
            for index, item in place.bad_items(given):
                value[index] = self._member(item, given[index], (*path, index))
        else:
            return self._scalar(place, value, path)
        return self._union(place, value, path) if place.branches and not place.accepts(value) else value

    def _member(self, place: Subschema, value: Any, path: Path) -> Any:
        """`_mend`, but only once for each place: nested unions would try the same member exponentially often."""
        if not self._unions or type(value) not in (dict, list):
            return self._mend(place, value, path)
        if (place, id(value)) not in self._tried:
            earlier = len(self._reader.repairs)
            self._tried[place, id(value)] = value, self._mend(place, value, path), self._reader.repairs[earlier:]
        _, mended, repairs = self._tried[place, id(value)]
        for repair in repairs:
            self._reader.note(repair)
        return mended

    def _scalar(self, place: Subschema, value: Any, path: Path) -> Any:
        self._reader.spend(1)
        for repair, rule in RULES:
            try:
                proposal = rule(place, value, self._reader)
            except TooMuchToMend:
                raise
            except ArgumentError:
                continue
            if proposal is _NO:
                continue
            if place.accepts(proposal):
                self._note(repair, path)
                return proposal
            if rule is _structure_from_text:
                self._note(repair, path)
                return self._mend(place, proposal, path)
        return value

    def _object(self, place: Subschema, given: dict[str, Any], path: Path) -> dict[str, Any]:
        self._reader.spend(len(given))
        value: dict[str, Any] = {}
        for key, item in given.items():
            if key not in place.properties and (known := self._known_key(place, key, path)) and known not in given:
                if known in value:
                    return given
                self._note(f"read the key {key[:60]!r} as this one", (*path, known))
                key = known
            value[key] = item
        for key, item in list(value.items()):
            member = place.member(key)
            if member is None or member.accepts(item):
                continue
            if item is None and key in place.properties and key not in place.required:
                self._note("read null as the default", (*path, key))
                del value[key]
            else:
                value[key] = self._member(member, item, (*path, key))
        return value

    def _known_key(self, place: Subschema, key: str, path: Path) -> str | None:
        names = [*place.properties, *(place.names.choices if place.names else ())]
        if not names or (not path and key in self._reserved):
            return None
        self._reader.spend(len(names))
        wanted = _plain_key(key)
        found = [name for name in names if _plain_key(str(name)) == wanted]
        return found[0] if len(found) == 1 and isinstance(found[0], str) else None

    def _union(self, place: Subschema, value: Any, path: Path) -> Any:
        """Try each alternative, and keep the result only if all that work agree on it."""
        before, readings = self._reader.repairs, []
        self._unions += 1
        for branch in place.branches:
            if branch.takes_type_of(value) and not branch.accepts(value):
                self._reader.repairs = list(before)
                if place.accepts(mended := self._mend(branch, value, path)):
                    readings.append((mended, self._reader.repairs))
        self._unions -= 1
        agreed = readings and all(same(readings[0][0], other) for other, _ in readings[1:])
        value, self._reader.repairs = readings[0] if agreed else (value, before)
        return value

    def _note(self, repair: str, path: Path) -> None:
        if len(self._reader.repairs) < 100:
            note = _AtPath(f"{show_path(path)}: {repair}")
            note.path = path
            self._reader.note(note)
