"""A place in a tool's schema: what it accepts, and what lies below it. Repair and refusals find their way by it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cached_property
from itertools import compress, count, islice, repeat
from operator import not_
from typing import Any
from urllib.parse import unquote

import jsonschema_rs
from pydantic_core import SchemaValidator, core_schema

from fcall.tools.schema import Schema, map_children

_URI = "urn:fcall:parameters"
JSON_TYPES: dict[type, str] = {
    **{type(None): "null", bool: "boolean", str: "string", list: "array", dict: "object"},  # noqa: PIE800
    **dict.fromkeys((int, float, Decimal), "number"),
}


def _temporal(start: str, schema: core_schema.CoreSchema) -> Callable[[str], bool]:
    begins, parses = re.compile(start).match, SchemaValidator(schema).isinstance_python
    return lambda text: begins(text) is not None and parses(text)


# The RFCs refuse what functions take gladly: a time with no offset, half a second, a URL or address in Chinese.
_FORMATS: dict[str, Callable[[str], bool]] = {
    "date-time": _temporal(r"\d{4}-\d\d-\d\d[Tt ]\d", core_schema.datetime_schema()),
    "time": _temporal(r"\d\d:\d\d", core_schema.time_schema()),
    "duration": _temporal(r"[+-]?P", core_schema.timedelta_schema()),
    "uri": lambda text: re.match(r"[A-Za-z][A-Za-z0-9+.-]*:", text) is not None,
    "email": lambda text: "@" in text[1:-1],
    "regex": lambda text: True,
}


def _closed(schema: Schema) -> Schema:
    if not {"allOf", "if", "not", "unevaluatedProperties"}.isdisjoint(schema):
        return schema  # These describe one object in several parts, none of which lists all its properties.
    if "properties" in schema and not {"anyOf", "oneOf", "$ref", "dependentSchemas"}.isdisjoint(schema):
        return schema
    schema = map_children(schema, _closed)
    return {"additionalProperties": False, **schema} if "properties" in schema else schema


class Document:
    """A whole schema. No reference outside it is ever fetched."""

    def __init__(self, schema: Schema, *, python_patterns: bool) -> None:
        self.schema, self._python_patterns = schema, python_patterns
        self.places: dict[str, Subschema] = {}
        self.options: dict[str, Any] = {
            "formats": _FORMATS,
            "validate_formats": True,
            "offline": True,
            "pattern_options": jsonschema_rs.FancyRegexOptions(syntax="engine" if python_patterns else "ecma262"),
        }
        self.accepts = jsonschema_rs.validator_for(schema, **self.options).is_valid

    @cached_property
    def registry(self) -> jsonschema_rs.Registry:
        return jsonschema_rs.Registry([(_URI, self.schema)])

    @cached_property
    def closed(self) -> Document:
        """The schema as a model should read it: an object that lists its properties, and says no more, has no others.

        Repair goes by this, so that `userId` is read as `user_id` even where the schema would let it pass as an extra.
        """
        schema = _closed(self.schema)
        return self if schema == self.schema else Document(schema, python_patterns=self._python_patterns)

    def at(self, pointer: str) -> Subschema:
        if pointer not in self.places:
            schema: Any = self.schema
            for step in pointer.split("/")[1:]:
                schema = schema[int(step) if isinstance(schema, list) else step.replace("~1", "/").replace("~0", "~")]
            self.places[pointer] = Subschema(self, pointer, schema if isinstance(schema, dict) else {})
        return self.places[pointer]


class Subschema:
    def __init__(self, document: Document, pointer: str, schema: Schema) -> None:
        self._document, self._pointer, self.schema = document, pointer, schema

    @cached_property
    def validator(self) -> jsonschema_rs.Validator:
        document = self._document
        return jsonschema_rs.validator_at(_URI, self._pointer, registry=document.registry, **document.options)

    @cached_property
    def accepts(self) -> Callable[[Any], bool]:
        return self.validator.is_valid

    @cached_property
    def keywords(self) -> Schema:
        """Its own keywords, and those that it takes on through `$ref` and `allOf`."""
        return {keyword: value for part in reversed(self._parts) for keyword, value in part.schema.items()}

    @cached_property
    def properties(self) -> dict[str, Subschema]:
        return {name: p._below("properties", name) for p in self._parts for name in p.schema.get("properties", ())}

    @cached_property
    def required(self) -> list[str]:
        return [name for part in self._parts for name in part.schema.get("required", ())]

    @cached_property
    def branches(self) -> list[Subschema]:
        return [branch for part in self._parts for key in ("anyOf", "oneOf") for branch in part._each(key)]

    @cached_property
    def leaves(self) -> list[Subschema]:
        """The alternatives, with nested unions flattened; itself, if it is no union."""
        found = [self]
        for place in found:
            found += [branch for branch in place.branches if branch not in found]
        return [place for place in found if not place.branches or place.types]

    @cached_property
    def types(self) -> list[str]:
        kinds = self.keywords.get("type", [])
        return [kinds] if isinstance(kinds, str) else list(kinds)

    @cached_property
    def choices(self) -> list[Any]:
        return [self.keywords["const"]] if "const" in self.keywords else list(self.keywords.get("enum", ()))

    @cached_property
    def names(self) -> Subschema | None:
        """The rule for an object's keys."""
        return self._child("propertyNames")

    def takes_type_of(self, value: Any) -> bool:
        kind = JSON_TYPES[type(value)]
        return not self.types or kind in self.types or (kind == "number" and "integer" in self.types)

    def allows_key(self, key: str) -> bool:
        if self.names and not self.names.accepts(key):
            return False
        return self.member(key) is not None or self.keywords.get("additionalProperties") is not False

    def member(self, key: str) -> Subschema | None:
        if key in self.properties:
            return self.properties[key]
        return next((place for matches, place in self._patterns if matches(key)), self._others)

    def items(self, values: list[Any]) -> Iterator[tuple[int, Subschema]]:
        """The index and the place of each item that has a rule."""
        yield from zip(range(len(values)), self._prefix, strict=False)
        if self.rest:
            yield from ((index, self.rest) for index in range(len(self._prefix), len(values)))

    def bad_items(self, values: list[Any]) -> Iterator[tuple[int, Subschema]]:
        """Those of `items` that are not accepted. Long runs of good items are passed over at the library's speed."""
        start = len(self._prefix)
        yield from ((i, place) for i, place in self.items(values[:start]) if not place.accepts(values[i]))
        if self.rest:
            refused = map(not_, map(self.rest.accepts, islice(values, start, None)))
            yield from zip(compress(count(start), refused), repeat(self.rest))

    @cached_property
    def rest(self) -> Subschema | None:
        """The rule for the items of an array, after any that have their own."""
        return self._child("items")

    @cached_property
    def _prefix(self) -> list[Subschema]:
        return [place for part in self._parts for place in part._each("prefixItems")]

    @cached_property
    def _others(self) -> Subschema | None:
        return self._child("additionalProperties")

    @cached_property
    def _patterns(self) -> list[tuple[Callable[[str], bool], Subschema]]:
        compile_, options = jsonschema_rs.validator_for, self._document.options
        return [
            (compile_({"pattern": pattern}, **options).is_valid, part._below("patternProperties", pattern))
            for part in self._parts
            for pattern in part.schema.get("patternProperties", ())
        ]

    @cached_property
    def _parts(self) -> list[Subschema]:
        parts = [self]
        for part in parts:
            more, reference = part._each("allOf"), part.schema.get("$ref", "")
            if reference == "#" or reference.startswith("#/"):
                more.append(self._document.at(unquote(reference[1:])))
            parts += [place for place in more if place not in parts]
        return parts

    def _child(self, keyword: str) -> Subschema | None:
        return next((p._below(keyword) for p in self._parts if isinstance(p.schema.get(keyword), dict)), None)

    def _each(self, keyword: str) -> list[Subschema]:
        return [self._below(keyword, str(index)) for index in range(len(self.schema.get(keyword, ())))]

    def _below(self, *steps: str) -> Subschema:
        return self._document.at(self._pointer + "".join("/" + s.replace("~", "~0").replace("/", "~1") for s in steps))
