"""The JSON Schema of one annotation, made by pydantic and remembered."""

from __future__ import annotations

import re
import threading
import weakref
from collections.abc import Hashable, Mapping
from dataclasses import asdict
from enum import Enum, EnumMeta
from typing import Any, Literal, get_args, get_origin

from annotated_types import BaseMetadata
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from fcall.tools.schema import DECIMAL_PATTERN, Schema, definition_name, map_children, walk

_KEY_PATTERNS = {"int": r"^(0|-?[1-9]\d*)$", "float": r"^-?\d+(\.\d+)?$", "bool": "^(true|false)$"}
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_BOUNDS["multiple_of"] = "multipleOf"
_MOST_REMEMBERED = 2048
_remembered: dict[Hashable, tuple[Schema, dict[str, Schema]]] = {}
_lock = threading.Lock()


class _Methods(dict[str, Any]):
    def __init__(self, generator: GenerateJsonSchema) -> None:
        self._generator = weakref.proxy(generator)

    def __missing__(self, kind: str) -> Any:
        return getattr(self._generator, f"{kind.replace('-', '_')}_schema")


class _Truthful(GenerateJsonSchema):
    """pydantic's schemas, less the titles, and with the rules that it enforces but leaves unsaid."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}  # noqa: RUF012

    def build_schema_type_to_method(self) -> dict[Any, Any]:
        """pydantic's own takes longer than most schemas, as it lists a hundred methods to use two."""
        return _Methods(self)

    @property
    def mode(self) -> Literal["validation"]:
        """A model's config can ask for the schema of its output, which is not what a tool takes."""
        return "validation"

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value

    def encode_default(self, dft: Any) -> Any:
        return dft if dft is None or type(dft) in (str, int, bool) else super().encode_default(dft)

    def dataclass_args_schema(self, schema: core_schema.DataclassArgsSchema) -> JsonSchemaValue:
        settable = [field for field in schema["fields"] if field.get("init", True)]
        return super().dataclass_args_schema({**schema, "fields": settable})

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        result = super().decimal_schema(schema)
        result["anyOf"][1]["pattern"] = DECIMAL_PATTERN
        return result

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        result = super().str_schema(schema)
        if isinstance(pattern := schema.get("pattern"), re.Pattern):
            flags = "".join(letter for letter in "imsx" if pattern.flags & getattr(re, letter.upper()))
            result["pattern"] = f"(?{flags}){pattern.pattern}" if flags else pattern.pattern
        return result

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        result = super().dict_schema(schema)
        if pattern := _KEY_PATTERNS.get(schema.get("keys_schema", {}).get("type", "")):
            result["propertyNames"] = {"pattern": pattern}
        if "patternProperties" in result:
            result["additionalProperties"] = False
        return result


def adapter_for(annotation: Any, local_names: Mapping[str, Any]) -> TypeAdapter[Any]:
    adapter = TypeAdapter(annotation)
    if not adapter.pydantic_complete:
        adapter.rebuild(_types_namespace=local_names)
    return adapter


def schema_of(annotation: Any, local_names: Mapping[str, Any]) -> tuple[Schema, dict[str, Schema]]:
    """The schema and the definitions that it refers to. Both are shared, so they must not be changed."""
    try:
        key = _identity(annotation)
    except TypeError:
        return _generate(annotation, local_names)
    found = _remembered.get(key)
    if found is None:
        found = _generate(annotation, local_names)
        with _lock:
            if len(_remembered) >= _MOST_REMEMBERED:
                del _remembered[next(iter(_remembered))]
            _remembered[key] = found
    return found


def _generate(annotation: Any, local_names: Mapping[str, Any]) -> tuple[Schema, dict[str, Schema]]:
    if _is_ordinary_enum(annotation):  # Its schema needs none of the work around it, which takes ten times as long.
        body = _Truthful().enum_schema(core_schema.enum_schema(annotation, list(annotation.__members__.values())))
        return {"$ref": f"#/$defs/{annotation.__name__}"}, {annotation.__name__: body}
    return exported(adapter_for(annotation, local_names).core_schema)


def exported(core: core_schema.CoreSchema) -> tuple[Schema, dict[str, Schema]]:
    """The JSON Schema of one of pydantic's, and the definitions that it refers to."""
    # In a list, a model or enum is a definition like any other, so that its uses can be counted.
    whole = _Truthful().generate(core_schema.list_schema(core))
    definitions = whole.get("$defs", {})
    for node in walk(whole):
        for name in [name for name in _BOUNDS if type(node.get(name)) in (int, float)]:
            node[_BOUNDS[name]] = node.pop(name)  # pydantic keeps its own name for a bound that follows a validator.
        tag = node.pop("discriminator", {}).get("propertyName")
        if "oneOf" in node:
            node["anyOf"] = node.pop("oneOf")
        for option in node["anyOf"] if tag else ():
            member = definitions.get(definition_name(option), option)
            if tag in member.get("properties", ()) and tag not in member.setdefault("required", []):
                member["required"].append(tag)
    return whole["items"], definitions


def _is_ordinary_enum(annotation: Any) -> bool:
    if not isinstance(annotation, EnumMeta) or not re.fullmatch(r"\w+", annotation.__name__, re.ASCII):
        return False
    hooks = ("__get_pydantic_core_schema__", "__get_pydantic_json_schema__")
    return len(annotation) > 0 and not any(hasattr(annotation, hook) for hook in hooks)


def _identity(item: Any) -> Any:
    """A key that tells `Literal["a", "b"]` from `Literal["b", "a"]` and 1 from True, and keeps no class alive.

    Raises `TypeError` for what has no such key.
    """
    if (origin := get_origin(item)) is not None:
        return weakref.ref(origin), *map(_identity, get_args(item))
    if isinstance(item, type) or item is Any:
        return weakref.ref(item)
    if item is None or item is Ellipsis or type(item) in (str, int, float, bool):
        return type(item), item
    if isinstance(item, Enum):
        return weakref.ref(type(item)), item.name
    if isinstance(item, BaseMetadata):
        state = getattr(item, "__dict__", None) or asdict(item)  # type: ignore[call-overload]
        return weakref.ref(type(item)), *((name, _identity(value)) for name, value in state.items())
    raise TypeError


def adopt(schema: Schema, own: dict[str, Schema], definitions: dict[str, Schema]) -> Schema:
    """Add a schema's own definitions to those of the tool, under new names if two types share a name."""
    if all(definitions.get(name, body) == body for name, body in own.items()):
        definitions |= own
        return schema
    suffix = f"_{len(definitions)}"

    def rename(node: Schema) -> Schema:
        node = map_children(node, rename)
        if definition_name(node):
            node["$ref"] += suffix
        return node

    definitions |= {name + suffix: rename(body) for name, body in own.items()}
    return rename(schema)
