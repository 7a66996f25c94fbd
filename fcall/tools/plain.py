"""Schemas of the annotations whose values are JSON as it stands. Tools that use no others never load pydantic."""

from __future__ import annotations

from collections.abc import Callable
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from fcall.tools.schema import Schema

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_NULL = {"type": "null"}
_NUMERIC = {
    "Ge": ("ge", "minimum"),
    "Gt": ("gt", "exclusiveMinimum"),
    "Le": ("le", "maximum"),
    "Lt": ("lt", "exclusiveMaximum"),
}
_BOUNDS = {
    "integer": _NUMERIC,
    "number": _NUMERIC,
    "string": {"MinLen": ("min_length", "minLength"), "MaxLen": ("max_length", "maxLength")},
    "array": {"MinLen": ("min_length", "minItems"), "MaxLen": ("max_length", "maxItems")},
}


def plain_schema(annotation: Any, rich: Callable[[Any], Schema]) -> Schema:
    """What pydantic would export. `rich` gives the schema of each part that takes pydantic."""
    if type(annotation) is type:
        return {"type": _TYPES[annotation]} if annotation in _TYPES else rich(annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal and len(kinds := set(map(type, arguments))) == 1 and kinds < {str, int}:
        choices = {"enum": list(arguments)} if len(arguments) > 1 else {"const": arguments[0]}
        return {**choices, "type": _TYPES[kinds.pop()]}
    if origin is list and len(arguments) == 1:
        return {"type": "array", "items": plain_schema(arguments[0], rich)}
    if origin is dict and arguments[:-1] == (str,):
        return {"type": "object", "additionalProperties": plain_schema(arguments[1], rich) or True}
    if (origin is Union or origin is UnionType) and arguments[1:] == (type(None),):
        value = plain_schema(arguments[0], rich)
        options = value["anyOf"] if value.keys() == {"anyOf"} else [value]
        return {"anyOf": [*(option for option in options if option != _NULL), dict(_NULL)]}
    if origin is Annotated and (get_origin(arguments[0]) or arguments[0]) in (*_TYPES, list):
        return _bounded(plain_schema(arguments[0], rich), arguments[1:]) or rich(annotation)
    return {} if annotation is Any else rich(annotation)


def _bounded(schema: Schema, constraints: tuple[Any, ...]) -> Schema | None:
    for constraint in constraints:
        kind = type(constraint)
        attribute, keyword = _BOUNDS.get(schema.get("type", ""), {}).get(kind.__name__, ("", ""))
        if kind.__module__ != "annotated_types" or type(bound := getattr(constraint, attribute, None)) is not int:
            return None
        schema[keyword] = bound
    return schema
