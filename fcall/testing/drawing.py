"""Strategies for the places of a schema, and seeded samples of them."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from fractions import Fraction
from functools import cache
from itertools import cycle, islice
from random import Random
from typing import Any

from hypothesis import HealthCheck, currently_in_test_context, given, reject, settings
from hypothesis import seed as seeded
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable

from fcall.testing.space import Place, Shape
from fcall.testing.texts import WORDS, decimals, matching, texts

Values = st.SearchStrategy[Any]

MODEST = 10**6
"""How large numbers get where a function is run on them: a larger count could fill the memory before it hangs."""
_MOST_DRAWN = 16


class Drawer:
    """Unless `wide`, numbers and dates that have no bounds stay in an everyday range."""

    def __init__(self, wide: bool) -> None:
        self._wide = wide
        self._made: dict[tuple[Shape, int], Values] = {}

    def values(self, place: Place) -> Values:
        """Recursion goes three levels deep, or as deep as it must."""
        found = (self._place(place, turns) for turns in (3, 6, 12))
        return next((values for values in found if not values.is_empty), st.nothing())

    def _place(self, place: Place, turns: int) -> Values:
        return st.one_of([self.shape(shape, turns) for shape in place.shapes])

    def shape(self, shape: Shape, turns: int = 3) -> Values:
        if (shape, turns) not in self._made:
            examples = st.sampled_from(shape.examples) if shape.examples else st.nothing()
            self._made[shape, turns] = _such_that(self._unfiltered(shape, turns) | examples, _judge(shape))
        return self._made[shape, turns]

    def _unfiltered(self, shape: Shape, turns: int) -> Values:
        if shape.choices:
            return st.sampled_from(shape.choices)
        if shape.kind in ("array", "object"):
            turns -= shape.recurs or not shape.place.pointers
            if turns < 0:
                return st.nothing()
            return self._arrays(shape, turns) if shape.kind == "array" else self._objects(shape, turns)
        if shape.kind != "string":
            return self._numbers(shape)
        if shape.holds_json:
            return self._place(shape.inner("contentSchema"), turns - 1).map(json.dumps)
        return texts(shape, self._wide)

    def _numbers(self, shape: Shape) -> Values:
        if core := next((core for core in shape.own.cores if core["type"] == "decimal"), None):
            return decimals(core, False).map(lambda text: short(float(text)) if "." in text else int(text))
        low, high = shape.bounds
        near = min(max(0, -math.inf if low is None else low), math.inf if high is None else high)
        step = shape.step
        ways: list[Values] = []
        for reach in (10, 1000, MODEST, 2**65) if self._wide else (3, 20, 200, MODEST):
            first, last = Fraction(near) - reach * max(step or 1, 1), Fraction(near) + reach * max(step or 1, 1)
            first, last = first if low is None else max(first, low), last if high is None else min(last, high)
            for unit in [step] if step else [Fraction(1), Fraction(1, 1000)]:
                counts = math.ceil(first / unit), math.floor(last / unit)
                if counts[0] <= counts[1] and (reach <= MODEST or shape.kind == "integer"):
                    ways.append(st.integers(*counts).map(lambda count, unit=unit: number(count * unit)))  # type: ignore[misc]
        if not step and low is not None and high is not None and high - low < MODEST:
            ways.append(st.integers(1, 99).map(lambda share: number(low + (high - low) * share / 100)))
        if not step and self._wide and (low is None or high is None or low < high):
            least, most = (None if bound is None else float(bound) for bound in (low, high))
            ways.append(st.floats(least, most, allow_nan=False, allow_infinity=False).map(short).filter(math.isfinite))
        return st.one_of(ways)

    def _arrays(self, shape: Shape, turns: int) -> Values:
        least, most = shape.sizes
        heads = [self._place(shape.item(index), turns) for index in range(shape.prefix)][:most]
        items = self._place(shape.item(shape.prefix), turns)
        if shape.get("contains") is not None:
            wanted = shape.space.place(*shape.item(shape.prefix).pointers, *shape.inner("contains").pointers)
            items = self._place(wanted, turns) | items
        fewest = max(0, least - len(heads))
        room = fewest + (5 if turns > 2 else 2) if most is None else min(most - len(heads), fewest + 5)
        if least > (math.inf if most is None else most) or (items.is_empty and fewest):
            return st.nothing()
        tails: Values = st.just([])
        if room and not items.is_empty and shape.get("uniqueItems"):
            tails = st.lists(items, min_size=fewest, max_size=room, unique_by=json.dumps)
        elif room and not items.is_empty:
            tails = st.lists(items, min_size=min(fewest, _MOST_DRAWN), max_size=min(room, _MOST_DRAWN))
            tails = tails.map(lambda drawn: list(islice(cycle(drawn), max(fewest, len(drawn)))))
        whole = st.tuples(st.tuples(*heads), tails).map(lambda parts: [*parts[0], *parts[1]])
        return whole | st.tuples(*heads[:least]).map(list) if least < len(heads) else whole

    def _objects(self, shape: Shape, turns: int) -> Values:
        members = {key: self._place(place, turns) for key, place in shape.properties.items()}
        required = {key: members.pop(key) for key in shape.required}
        optional = {key: values for key, values in members.items() if not values.is_empty}
        listed = st.fixed_dictionaries(required, optional=optional)
        listed = listed.map(lambda drawn: {key: drawn[key] for key in shape.properties if key in drawn})
        if not shape.is_mapping or listed.is_empty or (keys := self.keys(shape)).is_empty:
            return listed
        if shape.patterns:
            entries = keys.flatmap(lambda key: st.tuples(st.just(key), self._place(shape.member(key), turns)))
        else:
            entries = st.tuples(keys, self._place(shape.inner("additionalProperties"), turns))
        fewest = max(0, shape.sizes[0] - len(shape.properties))
        if entries.is_empty:
            return listed
        others = st.lists(entries, min_size=fewest, max_size=fewest + 3, unique_by=lambda entry: entry[0])
        return st.tuples(listed, others).map(lambda parts: parts[0] | dict(parts[1]))

    def keys(self, shape: Shape) -> Values:
        """The keys that a mapping can have beside those that it lists."""
        names = shape.inner("propertyNames")
        ways = [matching(pattern) for pattern in shape.patterns]
        if shape.get("additionalProperties") is not False:
            ways += [self.shape(name) for name in names.shapes if name.kind == "string"]
            ways += [] if names.pointers else [WORDS]
        return _such_that(st.one_of(ways), shape.may_add)


def _judge(shape: Shape) -> Callable[[Any], bool]:
    return lambda value: shape.place.accepts(value) and shape.keeps_own_rules(value, deep=False)


def _such_that(values: Values, test: Callable[[Any], bool]) -> Values:
    """`filter` tries three times, which is too few for a tool with many hard parameters, and has a long repr."""

    def allowed(draw: st.DrawFn) -> Any:
        for _ in range(12):
            if test(value := draw(values)):
                return value
        return reject()

    return st.nothing() if values.is_empty else drawn_by(allowed)


@st.composite
def drawn_by(draw: st.DrawFn, function: Callable[[st.DrawFn], Any]) -> Any:
    """One composite serves all, as making one takes milliseconds."""
    return function(draw)


def number(value: Fraction) -> int | float:
    return int(value) if value.denominator == 1 else short(float(value))


def short(value: float) -> float:
    """With no more digits than a float keeps, so that it means the same as a `Decimal`."""
    return float(f"{value:.15g}")


def sample(values: Values, count: int, seed: int = 0) -> list[Any]:
    """Up to `count` draws, which depend on nothing but the seed.

    hypothesis's own search also draws the constants of whatever modules are loaded, so two runs of it can differ.
    """
    if currently_in_test_context():  # hypothesis refuses a test within a test, on one thread.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(sample, values, count, seed).result()
    return [] if values.is_empty or not count else (_from_bytes if _bytes_serve() else _searched)(values, count, seed)


@cache
def _bytes_serve() -> bool:
    """From bytes, the releases of hypothesis for Python 3.10 draw no integer whose range lies far from 0."""
    return bool(_from_bytes(st.integers(8, 9), 1, 0))


def _keeper(values: Values, count: int, drawn: list[Any]) -> Any:
    @settings(database=None, deadline=None, suppress_health_check=list(HealthCheck), max_examples=count)
    @given(values)
    def keep(value: Any) -> None:
        drawn.append(value)

    return keep


def _from_bytes(values: Values, count: int, seed: int) -> list[Any]:
    drawn: list[Any] = []
    keep, random = _keeper(values, count, drawn), Random(seed)
    for tries in range(3 * count + 50):
        if len(drawn) == count or (tries == 20 and not drawn):
            break
        keep.hypothesis.fuzz_one_input(random.randbytes(8192))
    return drawn


def _searched(values: Values, count: int, seed: int) -> list[Any]:
    drawn: list[Any] = []
    with suppress(Unsatisfiable):
        seeded(seed)(_keeper(values, count, drawn))()
    return drawn
