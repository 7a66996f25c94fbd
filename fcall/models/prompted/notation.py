"""A tool as one line of a prompt."""

from __future__ import annotations

import json
from typing import Any

from fcall.tools.schema import Schema, definition_name
from fcall.tools.tool import Tool

NOTES = frozenset({"$schema", "$id", "$comment", "title", "description", "default", "discriminator"})
_SHAPING = frozenset({"type", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"})
_OF_OBJECTS = frozenset({"properties", "required", "additionalProperties"})
_OF_ARRAYS = frozenset({"items", "prefixItems"})


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def describe(tool: Tool) -> str:
    """The shape of a call, with types like TypeScript's in place of values. Other keywords are written as they are."""
    if "prompted" not in tool.exports:
        schema = tool.parameters
        definitions = schema.pop("$defs", {})
        # Even an empty description keeps the line from being a call, should the model repeat it.
        head = f'"name": {as_json(tool.name)}, "description": {as_json(tool.description or "")}'
        lines = [f'{{{head}, "arguments": {_type({"type": "object"} | schema)}}}']
        lines += [f"  type {name} = {_annotated(definition)}" for name, definition in definitions.items()]
        tool.exports["prompted"] = "\n".join(lines)
    return str(tool.exports["prompted"])


def _annotated(schema: Schema | bool) -> str:
    text = _type(schema)
    if isinstance(schema, dict) and "default" in schema:
        text += f" = {as_json(schema['default'])}"
    if isinstance(schema, dict) and schema.get("description"):
        text += f" /* {' '.join(schema['description'].split())} */"
    return text


def _type(schema: Schema | bool) -> str:
    if isinstance(schema, bool):
        return "any" if schema else "never"
    parts, written = [], NOTES | _SHAPING
    if "enum" in schema or "const" in schema:
        parts.append(" | ".join(map(as_json, [schema["const"]] if "const" in schema else schema["enum"])))
    else:
        implied = "object" if "properties" in schema else "array" if _OF_ARRAYS & schema.keys() else []
        kinds = [kind] if isinstance(kind := schema.get("type", implied), str) else kind
        parts.append(" | ".join(_of_kind(kind, schema) for kind in kinds))
        written = written.union(_OF_OBJECTS if "object" in kinds else (), _OF_ARRAYS if "array" in kinds else ())
    parts.append(definition_name(schema) or schema.get("$ref", ""))
    parts += [" | ".join(map(_annotated, schema.get(keyword, ()))) for keyword in ("anyOf", "oneOf")]
    parts += map(_annotated, schema.get("allOf", ()))
    parts = list(filter(None, parts)) or ["any"]
    text = parts[0] if len(parts) == 1 else " & ".join(f"({part})" for part in parts)
    rules = ", ".join(f"{keyword} {as_json(value)}" for keyword, value in schema.items() if keyword not in written)
    return f"{text} ({rules})" if rules else text


def _of_kind(kind: str, schema: Schema) -> str:
    if kind == "array":
        item = _annotated(schema.get("items", True))
        rest = f"{item}[]" if item.isidentifier() else f"array<{item}>"
        if "prefixItems" not in schema:
            return rest
        closed = item == "never" or schema.get("maxItems") == len(schema["prefixItems"])
        return f"[{', '.join([*map(_annotated, schema['prefixItems']), *([] if closed else [f'...{rest}'])])}]"
    if kind != "object":
        return kind
    properties, required = schema.get("properties", {}), schema.get("required", ())
    members = [
        f"{as_json(name)}{'' if name in required else '?'}: {_annotated(properties.get(name, True))}"
        for name in dict.fromkeys([*properties, *required])
    ]
    if (others := schema.get("additionalProperties", "properties" not in schema)) is not False:
        members.append(f"[key: string]: {_annotated(others)}")
    return f"{{{', '.join(members)}}}"
