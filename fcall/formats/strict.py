"""Rewrite a schema to the subset in which a provider constrains its model's output.

A constraint outside the subset is left out, which only lets more through to validation. Where the subset would keep
the model from saying something that the tool takes, there is no strict form.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from fcall.formats.portable import COMBINERS, narrowed, target_of, types_of
from fcall.tools.schema import Schema, walk
from fcall.tools.subschema import JSON_TYPES

_FORMATS = frozenset({"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"})
_SHAPE = frozenset({"type", "description", "enum", "const", "properties", "required", "additionalProperties", "items"})
_BOUNDS = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"})
_CONDITIONS = frozenset({*COMBINERS, "if", "dependentSchemas", "unevaluatedProperties"})
_DEFINITIONS = ("$defs", "definitions")
_FANCY_PATTERN = re.compile(r"\(\?[^:]|\\[1-9bBAZzkpP]")
_NULL = {"type": "null"}


class Subset(NamedTuple):
    keywords: frozenset[str]
    formats: frozenset[str]
    optional_properties: bool
    recursion: bool


OPENAI = Subset(_SHAPE | _BOUNDS | {"minItems", "maxItems"}, _FORMATS, optional_properties=False, recursion=True)
ANTHROPIC = Subset(_SHAPE | {"default"}, _FORMATS | {"uri"}, optional_properties=True, recursion=False)


class _NoStrictForm(Exception):
    pass


def strict_form(root: Schema, subset: Subset) -> Schema | None:
    """None if the tool's meaning would change."""
    rewriter = _Rewriter(root, subset)
    try:
        result = rewriter.rewrite(root)
    except _NoStrictForm:
        return None
    if "properties" not in result:
        return None
    return result | {"$defs": rewriter.definitions} if rewriter.definitions else result


def within_openai_limits(root: Schema) -> bool:
    nodes = list(walk(root))
    names = [name for node in nodes for name in node.get("properties", ())]
    enums = [node["enum"] for node in nodes if "enum" in node]
    values = [*(value for enum in enums for value in enum), *(node["const"] for node in nodes if "const" in node)]
    return (
        len(names) <= 5000
        and sum(map(len, enums)) <= 1000
        and sum(len(str(word)) for word in (*names, *values, *root.get("$defs", ()))) <= 120_000
        and all(len(enum) <= 250 or sum(len(str(value)) for value in enum) <= 15_000 for enum in enums)
        and _levels(root, root, {"#": 0}) <= 10
    )


def _levels(schema: Schema, root: Schema, known: dict[str, int]) -> int:
    if reference := schema.get("$ref"):
        if reference not in known:
            known[reference] = 0
            known[reference] = _levels(target_of(reference, root), root, known)
        return known[reference]
    below = [*schema.get("properties", {}).values(), *schema.get("anyOf", ()), *filter(None, [schema.get("items")])]
    return ("properties" in schema or "items" in schema) + max((_levels(one, root, known) for one in below), default=0)


class _Rewriter:
    def __init__(self, root: Schema, subset: Subset) -> None:
        self.root, self.subset = root, subset
        self.definitions: dict[str, Schema] = {}
        self._names: dict[str, str] = {}
        self._open = {"#"}

    def rewrite(self, given: Any) -> Schema:
        if not isinstance(given, dict):
            raise _NoStrictForm
        schema = {keyword: value for keyword, value in given.items() if keyword not in _DEFINITIONS}
        match schema:
            case {"allOf": [dict(only)], **rest} if rest.keys().isdisjoint({*only, *_SHAPE - {"description"}}):
                return self.rewrite(only | rest)
            case {"$ref": reference, **rest}:
                # Nothing may stand beside a reference.
                beside, link = self._beside(rest), {"$ref": self._defined(reference)}
                return {"anyOf": [link], **beside} if beside else link
            case {"anyOf": branches, **rest} | {"oneOf": branches, **rest} if "type" not in schema:
                return {"anyOf": [self.rewrite(branch) for branch in branches], **self._beside(rest)}
        return self._typed(schema)

    def _beside(self, rest: Schema) -> Schema:
        if "properties" in rest:
            raise _NoStrictForm
        return narrowed(rest, self.subset.keywords & {"description", "default"})

    def _defined(self, reference: str) -> str:
        if reference in self._open and not self.subset.recursion:
            raise _NoStrictForm
        if reference == "#":
            return reference
        if reference not in self._names:
            name = re.sub(r"[^\w.-]", "_", reference.rpartition("/")[2], flags=re.ASCII)
            name += f"_{len(self._names)}" * (name in self._names.values())
            self._names[reference] = name
            self._open.add(reference)
            self.definitions[name] = self.rewrite(target_of(reference, self.root))
            self._open.remove(reference)
        return f"#/$defs/{self._names[reference]}"

    def _typed(self, schema: Schema) -> Schema:
        kinds = types_of(schema)
        if choices := [schema["const"]] if "const" in schema else schema.get("enum"):
            if any(isinstance(choice, (list, dict)) for choice in choices):
                raise _NoStrictForm
            if len(kinds) != 1:
                return self._choices(
                    schema, [one for one in choices if one is not None or "null" in (kinds or ["null"])]
                )
        if not kinds:
            raise _NoStrictForm
        if "object" in kinds:
            self._close(schema)
        if "array" in kinds:
            self._give_items(schema)
        allowed = {
            "format": schema.get("format") in self.subset.formats,
            "pattern": not _FANCY_PATTERN.search(schema.get("pattern", "")),
            "minItems": schema.get("minItems") in (0, 1),
        }
        kept = {*self.subset.keywords, *(keyword for keyword in allowed if allowed[keyword])}
        kept -= set() if "object" in kinds else {"properties", "required", "additionalProperties"}
        return narrowed(schema, kept if "array" in kinds else kept - {"items"})

    def _choices(self, schema: Schema, choices: list[Any]) -> Schema:
        """Providers want each list of choices to have one type."""
        groups: dict[str, list[Any]] = {}
        for choice in choices:
            groups.setdefault("integer" if type(choice) is int else JSON_TYPES[type(choice)], []).append(choice)
        branches = [_NULL if kind == "null" else {"type": kind, "enum": group} for kind, group in groups.items()]
        beside = self._beside({key: value for key, value in schema.items() if key not in ("type", "enum", "const")})
        return {**(branches[0] if len(branches) == 1 else {"anyOf": branches}), **beside}

    def _give_items(self, schema: Schema) -> None:
        shapes = list(schema.get("prefixItems", ()))
        if not shapes or (schema.get("items") is not False and schema.get("maxItems") != len(shapes)):
            shapes.append(schema.get("items"))
        distinct: list[Schema] = []
        for shape in map(self.rewrite, shapes):
            if shape not in distinct:
                distinct.append(shape)
        schema["items"] = distinct[0] if len(distinct) == 1 else {"anyOf": distinct}

    def _close(self, schema: Schema) -> None:
        properties, required = schema.get("properties", {}), schema.get("required", [])
        # An object that lists its properties and says nothing of others is taken to mean just those.
        is_root = schema.get("properties") is self.root.get("properties") is not None
        listed = (properties or is_root) and _CONDITIONS.isdisjoint(schema)
        is_open = schema.get("additionalProperties", not listed) is not False or "patternProperties" in schema
        if is_open or not properties.keys() >= set(required):
            raise _NoStrictForm
        rewritten = {name: self.rewrite(shape) for name, shape in properties.items()}
        if not self.subset.optional_properties:
            rewritten |= {
                name: self._filled(properties[name], rewritten[name]) for name in properties.keys() - required
            }
            schema["required"] = list(properties)
        schema.update(properties=rewritten, additionalProperties=False)

    def _filled(self, given: Schema, schema: Schema) -> Schema:
        """An optional property as a required one. Null stands for the default, unless it is a value of its own."""
        if self._takes_null(given, set()):
            if "default" not in given:
                raise _NoStrictForm
            return schema
        if "anyOf" in schema:
            return schema | {"anyOf": [*schema["anyOf"], _NULL]}
        if "type" in schema and schema.keys().isdisjoint({"enum", "const", "properties"}):
            return schema | {"type": [*types_of(schema), "null"]}
        value = {keyword: part for keyword, part in schema.items() if keyword != "description"}
        return {"anyOf": [value, _NULL], **{keyword: schema[keyword] for keyword in schema.keys() - value.keys()}}

    def _takes_null(self, schema: Any, seen: set[str]) -> bool:
        if not isinstance(schema, dict):
            return bool(schema)
        if (reference := schema.get("$ref")) and reference not in seen:
            return self._takes_null(target_of(reference, self.root), seen | {reference})
        return (
            "null" in (types_of(schema) or ["null"])
            and None in schema.get("enum", [schema.get("const")])
            and all(any(self._takes_null(one, seen) for one in schema[key]) for key in COMBINERS if key in schema)
        )
