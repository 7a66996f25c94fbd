"""Make a failing input as small as it can be while it stays valid and fails the same way.

Inputs come from the tour of a schema as well as from hypothesis, whose shrinker takes only its own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from fcall.testing.edges import NOTHING, Tour, replaced, size
from fcall.testing.space import Place
from fcall.testing.texts import is_free_text

MOST_TRIES = 400


def shrink(tour: Tour, arguments: dict[str, Any], fails: Callable[[dict[str, Any]], bool]) -> dict[str, Any]:
    root, best, tried = tour.space.root, size(arguments), set()
    while True:
        for candidate in _smaller(tour, root, arguments):
            if (own := size(candidate)) < best and own not in tried and root.allows(candidate):
                tried.add(own)
                if len(tried) > MOST_TRIES:
                    return arguments
                if fails(candidate):
                    arguments, best = candidate, own
                    break
        else:
            return arguments


def _smaller(tour: Tour, place: Place, value: Any) -> Iterator[Any]:
    if (simplest := tour.simplest(place)) is not NOTHING:
        yield simplest
    shape = place.shape_of(value)
    if shape is None:
        return
    if isinstance(value, str) and (shape.choices or not is_free_text(shape) or shape.get("format")):
        yield from tour.inside(shape)  # A host or path that was made up here could be a real one.
        return
    if isinstance(value, dict):
        yield from ({key: item for key, item in value.items() if key != dropped} for dropped in value)
    elif isinstance(value, (list, str)):
        yield from _shorter(value)
    elif type(value) in (int, float):
        yield from (1, -1, abs(value), int(value), *(round(value, places) for places in (1, 2)))
        whole = int(value)
        yield from (whole - (abs(whole) >> n) * (1 if whole > 0 else -1) for n in range(1, abs(whole).bit_length()))
    if isinstance(value, str):
        yield "a" * len(value)
        yield from (value[:i] + plain + value[i + 1 :] for i in range(min(len(value), 40)) for plain in "0aé")
    for step, inner in shape.inside(value):
        yield from (replaced(value, step, item) for item in _smaller(tour, inner, value[step]))


def _shorter(value: Any) -> Iterator[Any]:
    width = len(value)
    while width:
        yield from (value[:start] + value[start + width :] for start in range(0, len(value), width)[:8])
        width //= 2
