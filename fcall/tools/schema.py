"""Walk a JSON Schema, and make one compact."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

Schema = dict[str, Any]

DECIMAL_PATTERN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?$"
"""The text form of a `Decimal`. It also tells repair where a number's digits must be kept as written."""

_MAPS = frozenset({"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"})
_NESTED = _MAPS | {
    *("anyOf", "oneOf", "allOf", "not", "if", "then", "else", "contentSchema"),
    *("items", "prefixItems", "contains", "unevaluatedItems"),
    *("additionalProperties", "propertyNames", "unevaluatedProperties"),
}


def map_children(schema: Schema, change: Callable[[Schema], Any]) -> Schema:
    """A shallow copy in which `change` has replaced each schema directly below this one.

    Only keywords are followed, so a property called `title` or a default that looks like a schema is safe.
    """
    copy = schema.copy()
    for keyword in schema:
        if keyword in _NESTED:
            copy[keyword] = _changed(schema[keyword], change, keyword in _MAPS)
    return copy


def _changed(value: Any, change: Callable[[Schema], Any], is_map: bool) -> Any:
    if is_map:
        return {name: change(child) if isinstance(child, dict) else child for name, child in value.items()}
    if isinstance(value, list):
        return [change(child) if isinstance(child, dict) else child for child in value]
    return change(value) if isinstance(value, dict) else value


def walk(schema: Schema) -> Iterator[Schema]:
    """The schema and every schema inside it, in no set order."""
    found = [schema]
    for node in found:
        yield node
        if not _NESTED.isdisjoint(node):
            map_children(node, found.append)


def definition_name(schema: Schema) -> str:
    """The name under `$defs` to which this schema refers, or an empty string."""
    reference: str = schema.get("$ref", "")
    return reference[len("#/$defs/") :] if reference.startswith("#/$defs/") else ""


def compact(root: Schema, definitions: dict[str, Schema]) -> Schema:
    """Inline each definition that has one use, close objects, and drop titles and defaults that may be secret."""
    uses: dict[str, int] = {}
    waiting = [root] if definitions else []
    for schema in waiting:
        for name in filter(None, map(definition_name, walk(schema))):
            uses[name] = uses.get(name, 0) + 1
            if uses[name] == 1:
                waiting.append(definitions[name])

    def body(name: str) -> Schema:
        return {keyword: value for keyword, value in definitions[name].items() if keyword != "title"}

    def tidy(schema: Schema) -> Schema:
        if uses and uses.get(name := definition_name(schema)) == 1:
            return tidy(body(name) | {keyword: value for keyword, value in schema.items() if keyword != "$ref"})
        schema = map_children(schema, tidy)
        if "properties" in schema:
            schema.setdefault("additionalProperties", False)
        if "default" in schema and not _may_show(schema["default"], schema, definitions):
            del schema["default"]
        return _merge_null(schema) if "anyOf" in schema else schema

    result = tidy(root)
    if shared := {name: tidy(body(name)) for name in sorted(uses) if uses[name] > 1}:
        result["$defs"] = shared
    return result


def _may_show(default: Any, schema: Schema, definitions: dict[str, Schema], depth: int = 0) -> bool:
    if default is None or isinstance(default, int) or (isinstance(default, float) and math.isfinite(default)):
        return True
    if default in schema.get("enum", ()) or default == schema.get("const"):
        return True
    options = [definitions[name]] if (name := definition_name(schema)) else schema.get("anyOf", ())
    return depth < 8 and any(_may_show(default, option, definitions, depth + 1) for option in options)


def _merge_null(schema: Schema) -> Schema:
    """Write an optional value as `"type": [T, "null"]`, which takes fewer tokens than `anyOf`."""
    match schema.get("anyOf"):
        case [
            {"type": "string" | "integer" | "number" | "boolean" | "array" | "object" as kind} as value,
            {"type": "null"},
        ]:
            if "enum" not in value and "const" not in value:
                del schema["anyOf"]
                return {**value, "type": [kind, "null"], **schema}
    return schema
