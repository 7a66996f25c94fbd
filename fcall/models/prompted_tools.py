"""Tools as a model without tool calling gets them: signatures in the prompt, and a schema for its whole reply."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from typing import Any

from fcall.tools.schema import Schema, definition_name, map_children
from fcall.tools.tool import Tool

_NOTES = frozenset({"$schema", "$id", "$comment", "title", "description", "default", "discriminator"})
_SHAPING = frozenset({"type", "enum", "const", "anyOf", "oneOf", "allOf", "$ref"})
_OF_OBJECTS = frozenset({"properties", "required", "additionalProperties"})
_OF_ARRAYS = frozenset({"items", "prefixItems"})
# Servers turn the schema into a grammar, and refuse the request over one regular expression that they cannot read.
_NOT_FOR_GRAMMARS = _NOTES | {"pattern", "examples"}


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def describe(tool: Tool) -> str:
    """The signature, in a notation like TypeScript's. A keyword that the notation lacks is written out as it is."""
    if "prompted" not in tool.exports:
        schema = tool.parameters
        definitions = schema.pop("$defs", {})
        whole = _type({"type": "object"} | schema)
        plain = whole.startswith("{") and whole.endswith("}") and not (_SHAPING - {"type"}) & schema.keys()
        lines = [f"{tool.name}({whole[1:-1] if plain else whole})"]
        lines += [f"  {line}" for line in tool.description.splitlines() if line.strip()]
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
    parts, written = [], _NOTES | _SHAPING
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
        f"{name if re.fullmatch(r'[^ :?,()]+', name) else as_json(name)}{'' if name in required else '?'}: "
        + _annotated(properties.get(name, True))
        for name in dict.fromkeys([*properties, *required])
    ]
    if (others := schema.get("additionalProperties", "properties" not in schema)) is not False:
        members.append(f"[key: string]: {_annotated(others)}")
    return f"{{{', '.join(members)}}}"


def reply_schema(tools: Sequence[Tool], must_call: bool, one_call: bool) -> Schema:
    """`{"tool_calls": [{"name": ..., "arguments": ...}]}`, or else `{"answer": "..."}`."""
    arguments = {f"tool{i}": _moved(tool.parameters, f"#/$defs/tool{i}") for i, tool in enumerate(tools)}
    calls = [
        _record(name={"const": tool.name}, arguments={"$ref": f"#/$defs/{key}"})
        for tool, key in zip(tools, arguments, strict=True)
    ]
    listed = {"type": "array", "items": {"anyOf": calls}, "minItems": 1} | ({"maxItems": 1} if one_call else {})
    calling = _record(tool_calls=listed)
    either = {"type": "object", "anyOf": [calling, _record(answer={"type": "string"})]}
    return (calling if must_call else either) | {"$defs": arguments}


def _record(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _moved(schema: Schema, root: str) -> Schema:
    """The schema for a place inside another, to which its references then have to lead."""
    schema = map_children(schema, lambda child: _moved(child, root))
    if schema.get("$ref", "").partition("/")[0] == "#":
        schema["$ref"] = root + schema["$ref"][1:]
    return {keyword: value for keyword, value in schema.items() if keyword not in _NOT_FOR_GRAMMARS}
