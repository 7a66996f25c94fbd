"""Rewrite the parts of a schema that providers refuse, and list those that cannot be rewritten."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import wraps
from typing import Any
from urllib.parse import unquote

import jsonschema_rs
from pydantic_core import to_json

from fcall.errors import DefinitionError
from fcall.tools.schema import Schema, map_children
from fcall.tools.tool import Tool

COMBINERS = ("allOf", "anyOf", "oneOf")
_NOT_AT_ROOT = (*COMBINERS, "not", "enum", "const")
_UNSAID = frozenset({"title", "discriminator", "deprecated", "readOnly", "writeOnly", "$schema", "$id", "$comment"})
Export = Callable[[Tool, bool], Any]


def kept_on_tool(export: Export) -> Export:
    """Export each tool once, however many lists it is in. What this gives must not be changed."""

    @wraps(export)
    def cached(tool: Tool, strict: bool) -> Any:
        if (export, strict) not in tool.exports:
            tool.exports[export, strict] = export(tool, strict)
        return tool.exports[export, strict]

    return cached


def described(tool: Tool) -> dict[str, Any]:
    return {"name": tool.wire_name, "description": tool.description} if tool.description else {"name": tool.wire_name}


def check_count(tools: Sequence[Tool], limit: int, provider: str) -> None:
    if len(tools) > limit:
        raise DefinitionError(
            f"{provider} takes at most {limit} tools in a request. This one has {len(tools)}, and tool "
            f"{tools[limit].name!r} is the first past the limit. Offer fewer, with registry.subset or tool search."
        )


def types_of(schema: Schema) -> list[str]:
    kind = schema.get("type", [])
    return [kind] if isinstance(kind, str) else kind


def target_of(reference: str, root: Schema) -> Any:
    """What a JSON pointer refers to, or None."""
    found: Any = root if reference == "#" or reference.startswith("#/") else None
    for step in unquote(reference).split("/")[1:]:
        found = found.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
    return found


def narrowed(schema: Schema, kept: Collection[str]) -> Schema:
    """The schema with only these keywords. Its description tells the model of the rest, which are still enforced."""
    result = {keyword: value for keyword, value in schema.items() if keyword in kept}
    notes = [
        f"{keyword}: {to_json(value).decode()}"
        for keyword, value in schema.items()
        if keyword not in kept and keyword not in _UNSAID and value is not None
    ]
    if notes:
        result["description"] = f"{schema.get('description', '')} ({', '.join(notes)})".lstrip()
    return result


def with_plain_root(root: Schema) -> Schema:
    """OpenAI and Anthropic want a root that is just an object with properties, so those of its branches move up."""
    if "$ref" not in root and not any(keyword in root for keyword in _NOT_AT_ROOT):
        return root if "properties" in root else root | {"properties": {}}
    shapes: dict[str, list[Any]] = {}
    required: dict[str, None] = {}
    for branch, always in _branches(root, root, True, set()):
        required |= dict.fromkeys(branch.get("required", ()) if always else ())
        for name, shape in branch.get("properties", {}).items():
            if name not in root.get("properties", ()) and shape not in shapes.setdefault(name, []):
                shapes[name].append(shape)
    moved = {name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in shapes.items()}
    rest = {keyword: value for keyword, value in root.items() if keyword != "$ref"}
    rest["properties"] = root.get("properties", {}) | moved
    if required:
        rest["required"] = list(required)
    return narrowed(rest, rest.keys() - _NOT_AT_ROOT)


def _branches(schema: Any, root: Schema, always: bool, seen: set[int]) -> Iterator[tuple[Schema, bool]]:
    if isinstance(schema, dict) and id(schema) not in seen:
        seen.add(id(schema))
        yield schema, always
        yield from _branches(target_of(schema.get("$ref", ""), root), root, always, seen)
        for keyword in COMBINERS:
            for branch in schema.get(keyword, ()):
                yield from _branches(branch, root, always and keyword == "allOf", seen)


def with_items(schema: Schema) -> Schema:
    """OpenAI refuses an array that has no schema under `items`, also a tuple."""
    schema = map_children(schema, with_items)
    if "array" in schema.get("type", "") and isinstance(schema.get("items", True), bool):
        if schema.get("items") is False:
            length = len(schema.get("prefixItems", ()))
            schema["maxItems"] = min(length, schema.get("maxItems", length))
        schema["items"] = {}
    return schema


def faults_in(root: Schema) -> list[str]:
    schema = with_plain_root(root)
    found = [
        f"Anthropic refuses the parameter name {name!r}: it takes 1 to 64 ASCII letters, digits, '_', '.' and '-'."
        for name in schema["properties"]
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name)
    ]
    try:
        jsonschema_rs.meta.validate({keyword: value for keyword, value in schema.items() if keyword != "$schema"})
    except jsonschema_rs.ValidationError as error:
        place = "/".join(map(str, error.instance_path))
        found.append(f"Anthropic refuses a schema that is not JSON Schema 2020-12. At {place}: {error.message}")
    return found
