"""Give each number the form that keeps its digits, once the schema has said what it is for."""

from __future__ import annotations

import re
import sys
from decimal import Decimal
from typing import Any

from fcall.errors import Fault
from fcall.tools.refusal import Path, refuse
from fcall.tools.schema import DECIMAL_PATTERN
from fcall.tools.subschema import Subschema

SHAPE = bytes.maketrans(b"123456789.E{", b"0000000000e[")
"""Turns JSON into a text in which long numbers, exponents and brackets can be found without a pattern."""

HUGE = b"0" * 309
"""The shape of an integer that may be beyond any float."""
_LONG_RUN = b"0" * 17
_RISKY = re.compile(rb"[:,\[]\s*-?(?:[\d.]+[eE]|(?=[\d.]{17})\d+\.|\d{309})")


def may_lose_digits(text: bytes, shape: bytes) -> bool:
    """Whether the JSON may hold a number that a float cannot."""
    return (shape.find(b"0e") >= 0 or shape.find(_LONG_RUN) >= 0) and _RISKY.search(text) is not None


def settle(place: Subschema | None, value: Any, path: Path = ()) -> Any:
    """The accepted `value` as plain JSON, with no `Decimal` left. Raises `ArgumentError` where digits would be lost."""
    kind = type(value)
    if kind is dict or kind is list:
        if place and place.branches and not place.properties and not place.rest:
            return settle(next((b for b in place.branches if b.accepts(value)), None), value, path)
        if kind is dict:
            return {key: settle(place and place.member(key), item, (*path, key)) for key, item in value.items()}
        places = dict(place.items(value)) if place else {}
        return [settle(places.get(index), item, (*path, index)) for index, item in enumerate(value)]
    if kind is Decimal or kind is float or (kind is int and abs(value) > sys.float_info.max):
        return _number(place.leaves if place else [], value, path)
    return value


def _number(leaves: list[Subschema], value: Decimal | float, path: Path) -> Any:
    types = {kind for leaf in leaves for kind in leaf.types}
    if any(leaf.keywords.get("pattern") == DECIMAL_PATTERN for leaf in leaves):
        if type(value) is not float or len(Decimal(repr(value)).as_tuple().digits) <= sys.float_info.dig:
            return str(value)
    elif "integer" in types and "number" not in types:
        if type(value) is not float or int(value) == Decimal(repr(value)):
            return int(value)
    elif type(value) is not int:
        return float(value)
    elif types != {"number"} and types != {"number", "null"}:
        return value
    raise refuse([Fault(path, "invalid", "this number would lose digits; write it out in full, as a string")])
