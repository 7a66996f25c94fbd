"""The changes to a schema that break calls which were valid before."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from fcall.errors import Fault
from fcall.testing.drawing import Drawer, sample
from fcall.testing.edges import NOTHING, Tour, size
from fcall.testing.shrinking import shrink
from fcall.testing.space import Path, Space
from fcall.testing.strategies import Arguments
from fcall.tools.refusal import problems, show_path
from fcall.tools.schema import Schema, walk


@dataclass(frozen=True)
class Break:
    text: str
    example: Arguments


def tour_of(schema: Schema, typed: bool) -> Tour:
    """`typed` tells which dialect the patterns are likely to have. Raises if the schema is not valid."""
    try:
        space = Space(schema, typed=typed)
    except Exception:
        space = Space(schema, typed=not typed)
    return Tour(space, Drawer(wide=True))


def breaks(old: Tour, new: Tour, loose: Tour | None = None) -> list[Break]:
    """Each is shown by a call that `old` allows and `new` refuses.

    A strict export requires every key, so for one of those, `loose` is the plain schema that says which are needed.
    """
    names = {name for tour in (old, new) for node in walk(tour.space.schema) for name in node.get("properties", ())}

    def faults(sent: Arguments) -> dict[tuple[Path, str], Fault]:
        found = _faults(new, sent, names)
        needed = _faults(loose, sent, names) if loose and found else found
        return {key: fault for key, fault in found.items() if fault.kind != "missing" or key in needed}

    examples: dict[tuple[Path, str], Arguments] = {}
    for sent in _valid_calls(old, new) if old.space.schema != new.space.schema else ():
        for key in faults(sent):
            examples[key] = min(examples.get(key, sent), sent, key=size)
    named: dict[str, Break] = {}
    for key, sent in examples.items():
        smallest = shrink(old, sent, partial(lambda key, sent: key in faults(sent), key))
        text = _worded(faults(smallest)[key])
        named.setdefault(text, Break(text, smallest))
    return list(named.values())


def simplest_call(tour: Tour) -> Arguments:
    return {} if (sent := tour.simplest(tour.space.root)) is NOTHING else dict(sent)


def _valid_calls(old: Tour, new: Tour) -> Iterator[Arguments]:
    """At each place: the old schema's edges, what just misses the new one, and keys that the new one has claimed."""
    misses: dict[Path, list[Any]] = {}
    listed: dict[Path, list[str]] = {}
    for spot in new.spots():
        misses.setdefault(spot.path, []).extend(new.outside(spot.shape))
        listed.setdefault(spot.path, []).extend(spot.shape.properties)
    for spot in old.spots():
        values = [*old.inside(spot.shape), *misses.get(spot.path, ()), *sample(old.drawer.shape(spot.shape), 20)]
        for key in listed.get(spot.path, ()) if spot.shape.kind == "object" and spot.shape.is_mapping else ():
            values += [values[0] | {key: value} for value in sample(old.drawer.values(spot.shape.member(key)), 20)]
        yield from filter(old.space.root.allows, map(spot.put, values))


def _faults(tour: Tour, sent: Arguments, names: set[str]) -> dict[tuple[Path, str], Fault]:
    """One change has one key, whichever item, entry of a mapping or level of recursion shows it."""
    root = tour.space.document.at("")
    found = [] if root.accepts(sent) else problems(root, sent)
    return {(tuple(dict.fromkeys(step for step in f.path if step in names)), f.kind): f for f in found}


def _worded(fault: Fault) -> str:
    if fault.kind == "missing":
        return f"{show_path(fault.path)} is now required"
    if fault.kind == "unknown":
        return f"{show_path(fault.path)} is no longer accepted"
    return f"{show_path(fault.path)} is narrower: {fault.text}"
