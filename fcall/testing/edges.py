"""A tour of a schema that leaves nothing to chance: at each place, the values just inside and just outside."""

from __future__ import annotations

import json
import string
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from typing import Any

from fcall.testing.drawing import Drawer, number, sample
from fcall.testing.space import Path, Place, Shape, Space
from fcall.testing.texts import ODD, is_free_text

NOTHING: Any = object()
MOST_SPOTS = 2000
_LONGEST = 100_000
_PLAIN = str.maketrans("", "", string.ascii_lowercase + string.digits)


@dataclass(frozen=True)
class Spot:
    """One shape at one path. `put` makes whole arguments, as simple as can be, that have a given value there."""

    path: Path
    shape: Shape
    put: Callable[[Any], Any]
    trail: tuple[Shape, ...] = ()


def size(value: Any) -> tuple[int, int, str]:
    """Orders values from the simplest."""
    text = json.dumps(value)
    return len(text), len(text.translate(_PLAIN)), text.swapcase()


class Tour:
    def __init__(self, space: Space, drawer: Drawer) -> None:
        self.space, self.drawer = space, drawer
        self._simplest: dict[Shape, Any] = {}
        self._open: set[Shape] = set()

    def simplest(self, place: Place) -> Any:
        """`NOTHING` if no value is found."""
        values = [value for shape in place.shapes if (value := self._simplest_of(shape)) is not NOTHING]
        return min(values, key=size, default=NOTHING)

    def _simplest_of(self, shape: Shape) -> Any:
        if shape in self._open:
            return NOTHING
        if shape not in self._simplest:
            self._open.add(shape)
            found = next(filter(shape.place.allows, [*self._first_guesses(shape), *shape.examples]), NOTHING)
            self._open.remove(shape)
            if found is NOTHING:
                found = min(sample(self.drawer.shape(shape, 6), 8), key=size, default=NOTHING)
            self._simplest[shape] = found
        return self._simplest[shape]

    def _first_guesses(self, shape: Shape) -> list[Any]:
        if shape.choices or shape.kind not in ("array", "object"):
            return self._scalars(shape)
        if shape.kind == "array":
            parts = dict(enumerate(self.simplest(shape.item(index)) for index in range(shape.sizes[0])))
            return [] if NOTHING in parts.values() else [list(parts.values())]
        members = {key: self.simplest(shape.properties[key]) for key in shape.required}
        return [] if NOTHING in members.values() else [members]

    def _scalars(self, shape: Shape, constants: Iterable[Any] = ()) -> list[Any]:
        if shape.choices:
            return shape.choices
        if shape.kind == "string":
            least, most = shape.sizes
            longest = ["a" * most] if most is not None and most < _LONGEST else []
            words = [value for value in constants if isinstance(value, str)]
            return ["a" * least, *longest, *words, *ODD] if is_free_text(shape) else []
        step = shape.step or Fraction(1, 1000)
        ends = [end // step * step + n * step for end in shape.bounds if end is not None for n in (0, 1, -1)]
        known = [value + n for value in constants if not isinstance(value, str) for n in (0, 1, -1)]
        values = [0, 1, -1, *map(number, ends), *known, 2, 0.5, 1000]
        return [value for value in values if shape.kind == "number" or type(value) is int]

    def spots(self) -> Iterator[Spot]:
        """From the outside in. Recursion is followed once."""
        found = [Spot((), shape, lambda value: value) for shape in self.space.root.shapes]
        for spot in islice(found, MOST_SPOTS):
            base = self._simplest_of(spot.shape)
            if base is NOTHING:
                continue
            yield spot
            if spot.shape.choices or not spot.shape.place.pointers or spot.trail.count(spot.shape) > 1:
                continue
            for step, place, filled in self._steps(spot.shape, base):

                def put(value: Any, spot: Spot = spot, step: Any = step, filled: Any = filled) -> Any:
                    return spot.put(replaced(filled, step, value))

                found += [Spot((*spot.path, step), inner, put, (*spot.trail, spot.shape)) for inner in place.shapes]

    def _steps(self, shape: Shape, base: Any) -> Iterator[tuple[str | int, Place, Any]]:
        if shape.kind == "object":
            others = sample(self.drawer.keys(shape), 4) if shape.is_mapping else []
            for key in [*shape.properties, *sorted(others, key=size)[:1]]:
                yield key, shape.member(key), base
        elif shape.kind == "array":
            for index in range(shape.prefix + 1)[: shape.sizes[1]]:
                filled = self._grown(shape, base, index + 1)
                if filled is not NOTHING:
                    yield index, shape.item(index), filled

    def _grown(self, shape: Shape, base: Any, length: int) -> Any:
        """An array or mapping with at least `length` entries."""
        if length > _LONGEST:
            return NOTHING
        if shape.kind == "object":
            keys = [
                *shape.properties,
                *(key for n in range(length) if shape.is_mapping and shape.may_add(key := f"k{n}")),
            ]
            grown = base | {key: self.simplest(shape.member(key)) for key in keys[:length] if key not in base}
            return {key: value for key, value in grown.items() if value is not NOTHING}
        last = self.simplest(shape.item(shape.prefix))
        more = [self.simplest(shape.item(i)) if i < shape.prefix else last for i in range(len(base), length)]
        if shape.get("uniqueItems") and length > 1:
            drawn = sample(self.drawer.values(shape.item(shape.prefix)), min(4 * length + 8, 2000))
            more = list({json.dumps(item): item for item in drawn if item not in base}.values())[: len(more)]
        return NOTHING if NOTHING in more else [*base, *more]

    def inside(self, shape: Shape, constants: Iterable[Any] = ()) -> list[Any]:
        """Allowed values at which code tends to break. `constants` are numbers and strings that it is known to use."""
        base = self._simplest_of(shape)
        values = [base, *shape.examples]
        if shape.choices or shape.kind not in ("array", "object"):
            values += self._scalars(shape, constants)
            if shape.kind == "string" and not shape.choices and (shape.get("pattern") or not is_free_text(shape)):
                values += sample(self.drawer.shape(shape), 6)
        else:
            most = shape.sizes[1]
            lengths = [value + 1 for value in constants if type(value) is int and 2 <= value <= 1000][:3]
            lengths = [1, 2, *lengths, 12 if most is None else most] if shape.kind == "array" else [most or 1]
            values += [self._grown(shape, base, length) for length in [*lengths, len(shape.properties)]]
        if shape.kind == "string" and is_free_text(shape):
            values += ["a" * (value + 1) for value in constants if type(value) is int and 300 <= value < _LONGEST]
        return distinct(value for value in values if value is not NOTHING and shape.place.allows(value))

    def outside(self, shape: Shape) -> list[Any]:
        """Values that miss by one rule, and then values of other types."""
        base = self._simplest_of(shape)
        values: list[Any] = []
        if shape.kind in ("integer", "number"):
            ends = [end + n for end in shape.bounds if end is not None for n in (0, -1, 1)]
            values = [*map(number, ends), base + 1, base + 0.5, max(shape.choices or [0]) + 1, -1]
        elif shape.kind == "string":
            least, most = shape.sizes
            longer = base + (base[-1:] or "a") * (min(most or 0, _LONGEST) + 1 - len(base))
            values = [base[: least - 1], longer, base + "x", base[:-1], "!" + base[1:], base.replace("1", "9"), "", "a"]
        elif shape.kind in ("array", "object"):
            most = shape.sizes[1]
            values = [self._grown(shape, base, (most or 0) + 1)]
            if shape.kind == "array":
                values += [base[:-1], [*base, *base[-1:]], self._twice(shape, base)]
            else:
                values += [{k: v for k, v in base.items() if k != key} for key in base] + [base | {"unknown!": 0}]
        others: list[Any] = [None, True, 7, 1.5, "text", [], {}]
        values += [other for other in others if other != {} or shape.kind != "object"]
        return distinct(value for value in values if value is not NOTHING and not shape.place.accepts(value))

    def _twice(self, shape: Shape, base: list[Any]) -> Any:
        grown = self._grown(shape, base, 1)
        return NOTHING if grown is NOTHING else [*grown[:1], *grown[:1], *grown[2:]]

    def misses(self) -> Iterator[tuple[Spot, dict[str, Any]]]:
        """Whole arguments that the schema refuses for one small reason."""
        for spot in self.spots():
            for value in self.outside(spot.shape):
                if isinstance(whole := spot.put(value), dict) and not self.space.root.accepts(whole):
                    yield spot, whole


def replaced(container: Any, step: Any, value: Any) -> Any:
    copy = container.copy()
    copy[step] = value
    return copy


def distinct(values: Iterable[Any]) -> list[Any]:
    return list({json.dumps(value): value for value in values}.values())
