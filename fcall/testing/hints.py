"""What a tool's types know and its schema does not say.

pydantic's own types have rules for which JSON Schema has no keyword: the bounds of a date, the digits of a `Decimal`,
the scheme of a URL. They are not the author's fault, so drawn values keep to them. To place them, each annotation's
schema is generated again with marks, and laid over the exported one.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from pydantic import AliasChoices, Field, TypeAdapter
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaValidator, core_schema, to_json
from typing_extensions import NotRequired, Required
from typing_inspection.typing_objects import is_unpack

from fcall import Tool
from fcall.testing.space import Hint, below, node_at
from fcall.tools.annotation import adapter_for
from fcall.tools.schema import Schema
from fcall.tools.signature import EMPTY

_RICH = {"date", "time", "datetime", "timedelta", "decimal", "fraction", "complex", "bytes", "uuid", "url"}
_RICH |= {"multi-host-url"}
_TWO_WAY = {"lax-or-strict", "json-or-python"}
_BUILT = _TWO_WAY | {"function-after", "function-before", "function-wrap", "function-plain", "chain", "custom-error"}
_OWN_MODULE = re.compile(r"pydantic(?!.*(known_annotated|decorators|pipeline))")  # Those three wrap users' functions.
_OWN, _KEYS = "x-own", "x-keys"


@dataclass(frozen=True)
class Typed:
    """A parameter as pydantic sees it. `key` is its name in the schema."""

    name: str
    key: str
    adapter: TypeAdapter[Any]
    field: FieldInfo


def typed_parameters(tool: Tool) -> Iterator[Typed]:
    """Those for which pydantic has a validator. The type of `**kwargs` comes under the key `**`."""
    signature = tool.signature
    given = [(parameter.name, parameter.annotation, parameter.default) for parameter in signature.named]
    if rest := signature.variadic:
        given.append((rest.name, list[rest.annotation], EMPTY))  # type: ignore[name-defined]
    if (extra := signature.keywords) and is_unpack(get_origin(extra.annotation)):
        for name, hint in get_type_hints(get_args(extra.annotation)[0], include_extras=True).items():
            given.append((name, get_args(hint)[0] if get_origin(hint) in (Required, NotRequired) else hint, EMPTY))
    elif extra:
        given.append(("**", extra.annotation, EMPTY))
    for name, annotation, default in given:
        try:
            field = (
                FieldInfo.from_annotation(annotation)
                if default is EMPTY
                else FieldInfo.from_annotated_attribute(annotation, default)
            )
            rules = Field(discriminator=field.discriminator, json_schema_extra=field.json_schema_extra)
            adapter = adapter_for(Annotated[(field.annotation, *field.metadata, rules)], signature.local_names)
        except Exception:  # Beside `params=`, an annotation can be anything.
            continue
        alias = field.validation_alias or field.alias or name
        yield Typed(name, str(alias.choices[0] if isinstance(alias, AliasChoices) else alias), adapter, field)


def hints_for(schema: Schema, parameters: list[Typed]) -> dict[str, Hint]:
    """By JSON pointer into the exported schema."""
    hints: dict[str, Hint] = {}
    for typed in parameters:
        marker = _Marker()
        try:
            marked = marker.generate(typed.adapter.core_schema)
        except Exception:
            continue
        pointer = "/additionalProperties" if typed.key == "**" else below("", "properties", typed.key)
        _Overlay(schema, marked, marker.marks, hints).lay(pointer, marked)
    return hints


def cores(schema: Any) -> Iterator[dict[str, Any]]:
    """A pydantic core schema and all those inside it."""
    if isinstance(schema, dict):
        if isinstance(schema.get("type"), str):
            yield schema
        skipped = ("serialization", "metadata", "default") if isinstance(schema.get("type"), str) else ()
        schema = [value for key, value in schema.items() if key not in skipped]
    for item in schema if isinstance(schema, (list, tuple)) else ():
        yield from cores(item)


def functions(schema: Any) -> Iterator[Any]:
    """The validator functions in a core schema."""
    for core in cores(schema):
        if callable(function := core.get("function")):
            yield function.func if isinstance(function, partial) else function


def _is_own(core: Any) -> bool:
    """Whether none of the author's code takes part. pydantic builds paths and addresses with the standard library."""
    borrowed = [function for inner in cores(core) if inner["type"] in _TWO_WAY for function in functions(inner)]
    for function in functions(core):
        module = getattr(function, "__module__", None) or ""
        if not _OWN_MODULE.match(module) and not (function in borrowed and module in sys.stdlib_module_names):
            return False
    return all(inner["type"] not in ("definition-ref", "model", "dataclass") for inner in cores(core))


class _Marker(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default", "skipped-discriminator"}  # noqa: RUF012

    def __init__(self) -> None:
        self.marks: list[Hint] = []
        self._configs: list[Any] = [None]
        super().__init__()

    def build_schema_type_to_method(self) -> Any:
        return {kind: partial(self._by_type, method) for kind, method in super().build_schema_type_to_method().items()}

    def _by_type(self, method: Any, core: Any) -> Schema:
        """A mark that is set here is lost where the author replaces the schema, who then answers for it."""
        kind, config = core["type"], self._configs[-1] or {}
        result: Schema = method(core)
        strips = kind == "str" and core.get("strip_whitespace", config.get("str_strip_whitespace"))
        if kind in _RICH or strips:
            self._mark(result, core)
        elif kind in ("set", "frozenset") and core.get("items_schema", {"type": "any"})["type"] in {"any", *_RICH}:
            result[_OWN] = self._add(core)
        elif kind == "dict" and (keys := core.get("keys_schema")):
            while keys["type"] == "function-after" and not _is_own(keys):
                keys = keys["schema"]
            if _is_own(keys) and (keys["type"] not in ("str", "any") or keys.get("strip_whitespace")):
                result[_KEYS] = self._add(keys, as_key=True)
        return result

    def generate_inner(self, schema: Any) -> Schema:
        self._configs.append(schema.get("config", self._configs[-1]))
        result = super().generate_inner(schema)
        if schema["type"] in _BUILT and _is_own(schema):
            self._mark(result, schema)
        self._configs.pop()
        return result

    def get_union_of_schemas(self, schemas: list[Schema]) -> Schema:
        """Members that differ in their marks alone are one member in the export."""
        unmarked = [{key: value for key, value in schema.items() if key != _OWN} for schema in schemas]
        return super().get_union_of_schemas([s for i, s in enumerate(schemas) if unmarked[i] not in unmarked[:i]])

    def _mark(self, result: Schema, core: Any) -> None:
        for leaf in result.get("anyOf", [result]):
            if leaf.get("type") not in ("array", "object") and "$ref" not in leaf:
                leaf[_OWN] = self._add(core)

    def _add(self, core: Any, as_key: bool = False) -> int:
        validator = SchemaValidator(core_schema.dict_schema(core) if as_key else core, self._configs[-1])

        def allows(value: Any) -> bool:
            try:
                validator.validate_json(to_json({value: 0} if as_key else value), strict=False)
            except Exception:
                return False
            return True

        self.marks.append(Hint(list(cores(core)), allows))
        return len(self.marks) - 1


class _Overlay:
    """Walks both schemas in step. They differ in what is inlined, and in how an optional value is written."""

    def __init__(self, exported: Schema, marked: Schema, marks: list[Hint], hints: dict[str, Hint]) -> None:
        self._exported, self._marked, self._marks, self._hints = exported, marked, marks, hints
        self._seen: set[str] = set()

    def lay(self, pointer: str, marked: Any) -> None:
        if pointer in self._seen or not isinstance(marked, dict):
            return
        self._seen.add(pointer)
        ours = _leaves(self._exported, pointer, node_at(self._exported, pointer), set())
        theirs = [node for _, node in _leaves(self._marked, "", marked, set())]
        for index, (place, node) in enumerate(ours):
            for other in [theirs[index]] if len(ours) == len(theirs) else theirs:
                kinds = node["type"] if isinstance(node.get("type"), list) else []
                if other.get("type") in [*kinds, node.get("type")] and other.get("format") == node.get("format"):
                    self._lay_leaf(place, node, other)
                    break

    def _lay_leaf(self, pointer: str, node: Schema, marked: Schema) -> None:
        for mark, place in ((_OWN, pointer), (_KEYS, below(pointer, "propertyNames"))):
            if mark in marked:
                self._hints[place] = self._marks[marked[mark]]
        for keyword in ("items", "additionalProperties", "contentSchema"):
            self.lay(below(pointer, keyword), marked.get(keyword))
        for keyword in ("properties", "patternProperties"):
            for key, inner in marked.get(keyword, {}).items():
                self.lay(below(pointer, keyword, key), inner)
        for index, inner in enumerate(marked.get("prefixItems", ())):
            self.lay(below(pointer, "prefixItems", index), inner)


def _leaves(root: Schema, pointer: str, node: Any, trail: set[str]) -> list[tuple[str, Schema]]:
    """The alternatives of a union, and `null` is none of them."""
    if not isinstance(node, dict) or node.get("type") == "null" or node.get("$ref") in trail:
        return []
    if reference := node.get("$ref"):
        return _leaves(root, reference[1:], node_at(root, reference[1:]), trail | {reference})
    for keyword in {"anyOf", "oneOf"} & node.keys():
        branches = enumerate(node[keyword])
        return [leaf for i, branch in branches for leaf in _leaves(root, below(pointer, keyword, i), branch, trail)]
    return [(pointer, node)]
