"""Choose the valid inputs on which a tool is tried."""

from __future__ import annotations

import dis
import math
from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest
from random import Random
from types import CodeType, FunctionType
from typing import Any

from fcall import Tool
from fcall.testing.drawing import MODEST, sample
from fcall.testing.edges import NOTHING, Tour, distinct
from fcall.testing.hints import Typed, functions
from fcall.testing.strategies import Arguments, mix
from fcall.tools.callables import innermost

MOST_CONSTANTS = 30


def valid_inputs(tool: Tool, parameters: list[Typed], tour: Tour, count: int) -> list[Arguments]:
    """The simplest, then each edge in turn among random neighbours, then random ones that carry the edges left over."""
    root, random = tour.space.root, Random(0)
    simplest = [] if tour.simplest(root) is NOTHING else [tour.simplest(root)]
    drawn = sample(tour.drawer.values(root), count) or simplest
    if not drawn:
        return []
    code = [innermost(tool.fn), *(f for typed in parameters for f in functions(typed.adapter.core_schema))]
    constants = distinct(value for function in code for value in _constants(function))[:MOST_CONSTANTS]
    by_spot = [[(spot, spot.put(value)) for value in tour.inside(spot.shape, constants)] for spot in tour.spots()]
    edges = [edge for edge in chain.from_iterable(zip_longest(*by_spot)) if edge]
    alone, left = edges[: count * 3 // 5], edges[count * 3 // 5 :]
    chosen = [*simplest, *(mix(random.choice(drawn), *edge) for edge in alone)]
    for index, others in enumerate(drawn):
        mixed, taken = others, set()
        for edge in list(left[:50]) if index % 4 else ():
            if edge[0].path and edge[0].path[0] not in taken:
                taken.add(edge[0].path[0])
                mixed = mix(mixed, *edge)
                left.remove(edge)
        mixed = _with_twins(mixed, random) if index % 8 == 4 else mixed
        chosen.append(mixed if root.allows(mixed) else others)
    return [sent for sent in distinct(chosen) if root.allows(sent)][:count]


def _with_twins(sent: Arguments, random: Random) -> Arguments:
    """One value in all parameters of its type, as in a range from a day to that day. Chance rarely brings it about."""
    model = random.choice([*sent.values()] or [None])
    return {key: model if type(value) is type(model) else value for key, value in sent.items()}


def _constants(function: Any) -> Iterator[Any]:
    """The numbers and short strings that a function uses. A large number counts only if it is compared with."""
    function = getattr(function, "__func__", function)
    if not isinstance(function, FunctionType):
        return
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    codes, compared, others = [function.__code__], list[Any](), list[Any]()
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        steps = list(dis.get_instructions(code))
        for index, step in enumerate(steps):
            if step.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
                value = step.argval
            elif step.opname == "LOAD_GLOBAL":
                value = _without_secrets(function.__globals__.get(step.argval))
            elif step.opname == "LOAD_DEREF" and step.argval in cells:
                try:
                    value = _without_secrets(cells[step.argval].cell_contents)
                except ValueError:
                    continue
            else:
                continue
            is_compared = any(later.opname in ("COMPARE_OP", "CONTAINS_OP") for later in steps[index + 1 : index + 4])
            (compared if is_compared else others).extend(_scalars(value))
    yield from compared
    yield from (value for value in others if (len(value) <= 12 if isinstance(value, str) else abs(value) <= MODEST))


def _without_secrets(value: Any) -> Any:
    """A variable's text may be a key, which a report must not show. Its numbers, and its sets of names, are none."""
    return value if type(value) in (int, float, set, frozenset) else None


def _scalars(value: Any) -> Iterable[Any]:
    if type(value) in (tuple, set, frozenset):
        return sorted((scalar for item in list(value)[:1000] for scalar in _scalars(item)), key=repr)[:8]
    if type(value) is str:
        return [value] if len(value) <= 60 and value.isprintable() else []
    return (
        [value]
        if (type(value) is int and abs(value) < 10**30) or (type(value) is float and math.isfinite(value))
        else []
    )
