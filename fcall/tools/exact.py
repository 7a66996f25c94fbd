"""Read and judge in one pass, for the schemas on which strict pydantic is exact.

Such a reader accepts nothing that the schema refuses. It may refuse more, since what it refuses is judged again.
"""

from __future__ import annotations

from typing import Any

from pydantic_core import SchemaValidator, core_schema

from fcall.tools.schema import Schema

_NOTES = frozenset({"type", "description", "default", "title", "examples"})
_NUMERIC = {"minimum": "ge", "exclusiveMinimum": "gt", "maximum": "le", "exclusiveMaximum": "lt"}
_SCALARS: dict[Any, tuple[str, dict[str, str]]] = {
    "string": ("str", {"minLength": "min_length", "maxLength": "max_length"}),
    "integer": ("int", _NUMERIC),
    "number": ("float", _NUMERIC),
    "boolean": ("bool", {}),
}
_LENGTHS = {"minItems": "min_length", "maxItems": "max_length"}
_WHOLE_FLOATS = 2**53
_CONFIG = core_schema.CoreConfig(strict=True, allow_inf_nan=False, cache_strings="keys")


class _NotExact(Exception):
    pass


def exact_reader(schema: Schema, *, floats: bool) -> SchemaValidator | None:
    """None if there is none for this schema. With `floats`, 2 for a number is read as 2.0."""
    try:
        return SchemaValidator(_translated(schema, floats), _CONFIG)
    except _NotExact:
        return None


def _translated(schema: Any, floats: bool) -> Any:
    if type(schema) is not dict:
        raise _NotExact
    rules = {keyword: value for keyword, value in schema.items() if keyword not in _NOTES}
    match schema.get("type"), rules:
        case None, {"anyOf": [value, {"type": "null"} as null]} if len(rules) == len(null) == 1:
            return core_schema.nullable_schema(_translated(value, floats))
        case [str(kind), "null"], _ if "enum" not in rules:
            return core_schema.nullable_schema(_translated(schema | {"type": kind}, floats))
        case "string", {"enum": [_, *_] as choices} if len(rules) == 1 and all(type(one) is str for one in choices):
            return core_schema.literal_schema(choices)
        case "array", {"items": items, **others}:
            return core_schema.list_schema(_translated(items, floats), fail_fast=True) | _bounds(others, _LENGTHS)
        case "object", {"properties": properties, **others} if others.keys() <= {"required", "additionalProperties"}:
            if others.get("additionalProperties", False) is not False:
                raise _NotExact
            return _object(properties, set(others.get("required", ())), floats)
        case "object", {"additionalProperties": values} if len(rules) == 1:
            return core_schema.dict_schema(values_schema=_translated(values, floats), fail_fast=True)
        case str(kind), _ if kind in _SCALARS:
            name, keywords = _SCALARS[kind]
            scalar: Any = {"type": name, **_bounds(rules, keywords)}
            if kind != "number" or floats:
                return scalar
            whole: Any = {"ge": -_WHOLE_FLOATS, "le": _WHOLE_FLOATS} | scalar | {"type": "int"}
            return _as_written(whole, scalar)
    raise _NotExact


def _as_written(whole: Any, fraction: Any) -> Any:
    """A number that stays what it was. A float must not take an integer too long for it, as that would round it."""
    short: Any = {"type": "float", "gt": -_WHOLE_FLOATS, "lt": _WHOLE_FLOATS}
    return core_schema.union_schema([whole, core_schema.chain_schema([short, fraction])], mode="left_to_right")


def _object(properties: dict[str, Any], required: set[str], floats: bool) -> Any:
    if not required <= properties.keys():
        raise _NotExact
    fields = {
        key: core_schema.typed_dict_field(_translated(schema, floats), required=key in required)
        for key, schema in properties.items()
    }
    return core_schema.typed_dict_schema(fields, extra_behavior="forbid", config=_CONFIG)


def _bounds(rules: dict[str, Any], names: dict[str, str]) -> Any:
    if not all(key in names and type(bound) is int and abs(bound) < _WHOLE_FLOATS for key, bound in rules.items()):
        raise _NotExact
    return {names[keyword]: bound for keyword, bound in rules.items()}
