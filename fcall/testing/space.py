"""The values that a schema allows, as a graph without references or combinators.

A `Place` is where a value stands, and each of its `Shape`s is one way to fill it, with one JSON type. The graph only
guides: whether a value is allowed is always asked of the validator that judges real calls.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import islice
from typing import Any
from urllib.parse import unquote

from pydantic_core import from_json

from fcall.tools.schema import Schema, walk
from fcall.tools.subschema import JSON_TYPES, Document

Path = tuple[str | int, ...]

KINDS = ("null", "boolean", "integer", "number", "string", "array", "object")
_IMPLIED = {
    "object": {"properties", "required", "additionalProperties", "patternProperties"},
    "array": {"items", "prefixItems", "minItems"},
    "string": {"pattern", "format", "minLength", "maxLength"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
}
_MOST_ALTERNATIVES = 500


@dataclass(frozen=True)
class Hint:
    """What the type at one place of a schema adds to it."""

    cores: list[dict[str, Any]] = field(default_factory=list)
    """The core schemas of one of pydantic's own types, from the outside in."""
    allows: Callable[[Any], bool] | None = None


def below(pointer: str, *steps: str | int) -> str:
    return pointer + "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)


def node_at(root: Any, pointer: str) -> Any:
    """None where there is nothing."""
    try:
        for step in pointer.split("/")[1:]:
            root = root[int(step) if isinstance(root, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        return None
    return root


class Space:
    """`reserved` are names that the arguments must not have, and `closed` says that they have none but those listed."""

    def __init__(
        self,
        schema: Schema,
        *,
        typed: bool,
        hints: Mapping[str, Hint] | None = None,
        reserved: Collection[str] = (),
        closed: bool = True,
    ) -> None:
        self.schema, self.hints, self.reserved, self.closed = schema, hints or {}, reserved, closed
        self.document = Document(schema, python_patterns=typed)
        self._places: dict[tuple[str, ...], Place] = {}
        self.root = self.place("")

    def place(self, *pointers: str) -> Place:
        """The place at which all of these subschemas hold."""
        pointers = tuple(dict.fromkeys(p for p in pointers if p in self.hints or node_at(self.schema, p) is not None))
        if pointers not in self._places:
            self._places[pointers] = Place(self, pointers)
        return self._places[pointers]

    def node(self, pointer: str) -> Schema:
        node = node_at(self.schema, pointer)
        return node if isinstance(node, dict) else {"enum": []} if node is False else {}

    def expand(self, done: tuple[str, ...], waiting: list[str]) -> Iterator[tuple[str, ...]]:
        """Each set of subschemas that comes of following references and taking one branch of every choice."""
        if not waiting:
            yield done
            return
        pointer, *rest = waiting
        if pointer in done:
            yield from self.expand(done, rest)
            return
        node = self.node(pointer)
        ways = [[*_references(node), *(below(pointer, "allOf", i) for i in range(len(node.get("allOf", ()))))]]
        for key in ("anyOf", "oneOf"):
            if key in node:
                ways = [[*way, below(pointer, key, i)] for way in ways for i in range(len(node[key]))]
        if "if" in node:
            ways = [[*way, *(below(pointer, k) for k in keys)] for way in ways for keys in (["else"], ["if", "then"])]
        for way in ways:
            yield from self.expand((*done, pointer), way + rest)

    @cached_property
    def recursive(self) -> set[str]:
        """The pointers of the definitions that lead back to themselves."""

        def targets(pointer: str) -> set[str]:
            body = {key: value for key, value in self.node(pointer).items() if key not in ("$defs", "definitions")}
            return {target for node in walk(body) for target in _references(node)}

        direct = {target: targets(target) for node in walk(self.schema) for target in _references(node)}
        found = set()
        for start in direct:
            reached = list(direct[start])
            for pointer in reached:
                reached += direct.get(pointer, set()).difference(reached)
            found |= {start} & {*reached}
        return found


def _references(node: Schema) -> list[str]:
    reference = node.get("$ref", "")
    return [unquote(reference[1:])] if reference == "#" or reference.startswith("#/") else []


class Place:
    def __init__(self, space: Space, pointers: tuple[str, ...]) -> None:
        self.space, self.pointers = space, pointers

    @cached_property
    def shapes(self) -> list[Shape]:
        found = []
        for pointers in islice(self.space.expand((), list(self.pointers)), _MOST_ALTERNATIVES):
            nodes = [self.space.node(pointer) for pointer in pointers]
            kinds: list[str] = list(KINDS)
            for node in nodes:
                stated = [node["type"]] if isinstance(node.get("type"), str) else node.get("type", KINDS)
                kinds = [kind for kind in kinds if kind in stated or (kind == "integer" and "number" in stated)]
            if len(kinds) == len(KINDS):
                kinds = [kind for kind, words in _IMPLIED.items() if any(words & {*node} for node in nodes)] or kinds
            if "number" in kinds and "integer" in kinds:
                kinds.remove("integer")
            found += [Shape(self, pointers, kind) for kind in kinds]
        return [shape for shape in found if shape.choices != []]

    @cached_property
    def _judges(self) -> list[Callable[[Any], bool]]:
        nodes = [(pointer, node_at(self.space.schema, pointer)) for pointer in self.pointers]
        document = self.space.document
        return [document.at(p).accepts if node else lambda _: False for p, node in nodes if node or node is False]

    def accepts(self, value: Any) -> bool:
        """Whether the schema allows the value."""
        return all(judge(value) for judge in self._judges)

    def allows(self, value: Any) -> bool:
        """Whether the schema allows the value, and pydantic's own types do too."""
        return self.accepts(value) and self.shape_of(value) is not None

    def shape_of(self, value: Any) -> Shape | None:
        """For a value that is accepted."""
        kind = JSON_TYPES[type(value)]
        fitting = [s for s in self.shapes if s.kind == kind or (s.kind, kind) == ("integer", "number")]
        for shape in fitting:
            if (len(fitting) == 1 or shape.whole.accepts(value)) and shape.keeps_own_rules(value):
                return shape
        return None


class Shape:
    def __init__(self, place: Place, pointers: tuple[str, ...], kind: str) -> None:
        self.place, self.space, self.kind, self._pointers = place, place.space, kind, pointers
        self.nodes = [self.space.node(pointer) for pointer in pointers]
        hints = [self.space.hints[pointer] for pointer in pointers if pointer in self.space.hints]
        self.own = next((hint for hint in hints if hint.allows and kind != "null"), Hint())
        self.whole = self.space.place(*pointers)

    @property
    def recurs(self) -> bool:
        return not self.space.recursive.isdisjoint(self._pointers)

    def get(self, keyword: str, default: Any = None) -> Any:
        """A keyword's value. Of several bounds it is the tightest."""
        values = [node[keyword] for node in self.nodes if keyword in node]
        if len(values) > 1 and (bound := re.search("min|max", keyword.lower())):
            return (max if bound[0] == "min" else min)(values)
        return values[0] if values else default

    @cached_property
    def sizes(self) -> tuple[int, int | None]:
        """The fewest and most characters, items or keys."""
        what = {"string": "Length", "array": "Items"}.get(self.kind, "Properties")
        most = self.get(f"max{what}")
        return int(self.get(f"min{what}", 0)), None if most is None else int(most)

    @cached_property
    def bounds(self) -> tuple[Fraction | None, Fraction | None]:
        """The lowest and highest number, whether or not they are themselves allowed."""
        low, high = (
            [Fraction(str(bound)) for keyword in keywords if type(bound := self.get(keyword)) in (int, float)]
            for keywords in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum"))
        )
        return max(low, default=None), min(high, default=None)

    @cached_property
    def step(self) -> Fraction | None:
        """What its numbers are multiples of."""
        step = Fraction(str(self.get("multipleOf", 0)))
        return Fraction(step.numerator or 1) if self.kind == "integer" else step or None

    @cached_property
    def choices(self) -> list[Any] | None:
        """None unless the values are listed."""
        listed = next(
            ([n["const"]] if "const" in n else n["enum"] for n in self.nodes if {"const", "enum"} & {*n}), None
        )
        if listed is None:
            return [None] if self.kind == "null" else [False, True] if self.kind == "boolean" else None
        kind = "number" if self.kind == "integer" else self.kind
        return [value for value in listed if JSON_TYPES[type(value)] == kind and self.whole.accepts(value)]

    @cached_property
    def examples(self) -> list[Any]:
        given = [one for node in self.nodes if isinstance(node.get("examples"), list) for one in node["examples"]]
        return [one for one in given if self.place.accepts(one) and self.place.shape_of(one) is self]

    @cached_property
    def required(self) -> list[str]:
        return list(dict.fromkeys(key for node in self.nodes for key in node.get("required", ())))

    @cached_property
    def properties(self) -> dict[str, Place]:
        names = [*(key for node in self.nodes for key in node.get("properties", ())), *self.required]
        return {key: self.member(key) for key in names}

    @cached_property
    def patterns(self) -> list[str]:
        return [pattern for node in self.nodes for pattern in node.get("patternProperties", ())]

    @cached_property
    def is_mapping(self) -> bool:
        """Whether it is meant to have keys that it does not list."""
        unlisted = not any("properties" in node for node in self.nodes)
        is_open = unlisted and not (self.place is self.space.root and self.space.closed)
        return bool(self.patterns) or self.get("additionalProperties", is_open) is not False

    def member(self, key: str) -> Place:
        pointers = []
        for pointer, node in zip(self._pointers, self.nodes, strict=True):
            own = [below(pointer, "properties", key)] if key in node.get("properties", ()) else []
            for pattern in node.get("patternProperties", ()):
                with suppress(re.error):
                    own += [below(pointer, "patternProperties", pattern)] if re.search(pattern, key) else []
            pointers += own or [below(pointer, "additionalProperties")]
        return self.space.place(*pointers)

    @cached_property
    def prefix(self) -> int:
        return max((len(node.get(_tuple_keyword(node), ())) for node in self.nodes), default=0)

    def item(self, index: int) -> Place:
        pointers = []
        for pointer, node in zip(self._pointers, self.nodes, strict=True):
            keyword = _tuple_keyword(node)
            rest = "items" if keyword == "prefixItems" else "additionalItems"
            pointers.append(
                below(pointer, keyword, index) if index < len(node.get(keyword, ())) else below(pointer, rest)
            )
        return self.space.place(*pointers)

    def inner(self, *keywords: str) -> Place:
        return self.space.place(*(below(pointer, keyword) for pointer in self._pointers for keyword in keywords))

    def inside(self, value: Any) -> list[tuple[Any, Place]]:
        """The key or index, and the place, of each value in a container."""
        if isinstance(value, dict):
            return [(key, self.properties.get(key) or self.member(key)) for key in value]
        return [(index, self.item(index)) for index in range(len(value))] if isinstance(value, list) else []

    def may_add(self, key: str) -> bool:
        """Whether a mapping can have this key beside those that it lists."""
        is_reserved = self.place is self.space.root and key in self.space.reserved
        return key not in self.properties and not is_reserved and self.inner("propertyNames").allows(key)

    @cached_property
    def holds_json(self) -> bool:
        return self.kind == "string" and self.get("contentMediaType") == "application/json"

    def keeps_own_rules(self, value: Any, deep: bool = True) -> bool:
        if self.own.allows and not self.own.allows(value):
            return False
        if self.holds_json:
            try:
                return self.inner("contentSchema").allows(from_json(value, allow_inf_nan=False))
            except ValueError:
                return False
        if not deep:
            return True
        if isinstance(value, dict) and not all(key in self.properties or self.may_add(key) for key in value):
            return False
        return all(not place.pointers or place.shape_of(value[key]) for key, place in self.inside(value))


def _tuple_keyword(node: Schema) -> str:
    return "items" if isinstance(node.get("items"), list) else "prefixItems"  # A list of `items` is draft 7.
