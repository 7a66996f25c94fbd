"""Tell the model what is wrong with its arguments and how to succeed, briefly however large they are."""

from __future__ import annotations

import json
import reprlib
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any

from fcall.errors import ArgumentError, Fault
from fcall.tools.schema import DECIMAL_PATTERN
from fcall.tools.subschema import JSON_TYPES, Subschema

Path = tuple[str | int, ...]

MOST_NAMES = 8
MOST_PROBLEMS = 8
_BOUNDS = {
    **{"minimum": ">= {}", "exclusiveMinimum": "> {}", "maximum": "<= {}", "exclusiveMaximum": "< {}"},  # noqa: PIE800
    "multipleOf": "a multiple of {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "pattern": "matching {}",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "uniqueItems": "no item twice",
    "minProperties": "at least {} keys",
    "maxProperties": "at most {} keys",
}
_FORMATS = {"date": "YYYY-MM-DD", "date-time": "YYYY-MM-DDTHH:MM:SSZ", "time": "HH:MM:SS", "duration": "like P1DT2H"}


def refuse(problems: Iterable[Fault]) -> ArgumentError:
    found = list(islice(problems, MOST_PROBLEMS + 1))
    lines = [f"- {show_path(fault.path)}: {shorten(fault.text, 400)}" for fault in found[:MOST_PROBLEMS]]
    lines += ["- and more"] * (len(found) > MOST_PROBLEMS)
    error = ArgumentError("\n".join(["The call did not run. Correct these and call again:", *lines]))
    error.faults = tuple(found[:MOST_PROBLEMS])
    return error


def problems(place: Subschema, value: Any, path: Path = ()) -> Iterator[Fault]:
    """What `place` has against a value that it does not accept. Lazy, so that the first few cost little."""
    found = False
    if place.takes_type_of(value):
        for problem in _inside(place, value, path):
            found = True
            yield problem
    if found:
        return
    if type(value) is dict and place.takes_type_of(value) and not place.branches:
        # Only a rule between keys is left (`if`, `dependentRequired`), which the library words best.
        reason = next(place.validator.iter_errors(value)).message[-200:]
        yield Fault(path, "invalid", f"expected {_expected(place, value)}; {reason}")
    else:
        yield Fault(path, "invalid", f"expected {_expected(place, value)}, got {show(value)}")


def _inside(place: Subschema, value: Any, path: Path) -> Iterator[Fault]:
    if type(value) is dict:
        for key in place.required:
            if key not in value:
                wanted = f"; expected {_expected(place.properties[key], '')}" if key in place.properties else ""
                yield Fault((*path, key), "missing", f"is required{wanted}")
        for key, item in value.items():
            if not place.allows_key(key):
                yield unknown_key(place, key, path)
            elif (member := place.member(key)) and not member.accepts(item):
                yield from problems(member, item, (*path, key))
    elif type(value) is list:
        for index, item_place in place.bad_items(value):
            yield from problems(item_place, value[index], (*path, index))
    else:
        return
    fitting = [branch for branch in place.branches if branch.takes_type_of(value)]
    if fitting and not any(branch.accepts(value) for branch in fitting):
        if type(value) is dict and len(fitting) > 1:
            yield from _wrong_tag(fitting, value, path)
        yield from problems(max(fitting, key=lambda branch: _likeness(branch, value)), value, path)


def _likeness(branch: Subschema, value: Any) -> tuple[int, int]:
    """How well a value fits one alternative of a union: by its tags first, and then by its keys."""
    given = {key: place for key, place in branch.properties.items() if type(value) is dict and key in value}
    return sum(place.accepts(value[key]) for key, place in given.items() if place.choices), len(given)


def _wrong_tag(branches: list[Subschema], value: dict[str, Any], path: Path) -> Iterator[Fault]:
    for key in branches[0].properties:
        tags = [branch.properties[key].choices if key in branch.properties else [] for branch in branches]
        choices = [choice for some in tags for choice in some]
        if all(tags) and value.get(key) not in choices:
            yield Fault((*path, key), "invalid", f"must be one of {_choices(choices, value.get(key))}")


def unknown_key(place: Subschema, key: str, path: Path = ()) -> Fault:
    if place.names and not place.names.accepts(key):
        return Fault((*path, key), "unknown", f"is not a valid key; expected {_expected(place.names, key)}")
    patterns = [f"keys matching {pattern}" for pattern in place.keywords.get("patternProperties", ())]
    valid = nearest(key, [*place.properties, *patterns]) or "none"
    return Fault((*path, key), "unknown", f"is unknown; the valid names are: {valid}")


def _expected(place: Subschema, value: Any) -> str:
    return " or ".join(dict.fromkeys(_describe(leaf, value) for leaf in place.leaves[:MOST_NAMES])) or "no value"


def _describe(place: Subschema, value: Any) -> str:
    if place.choices:
        return "one of " * (len(place.choices) > 1) + _choices(place.choices, value)
    keywords = place.keywords
    if keywords.get("pattern") == DECIMAL_PATTERN:
        return "a decimal number in a string"
    rules = [text.format(keywords[key]) for key, text in _BOUNDS.items() if keywords.get(key, False) is not False]
    if form := keywords.get("format"):
        rules.insert(0, f"{form}, {_FORMATS[form]}" if form in _FORMATS else form)
    if "not" in keywords:
        rules.append(f"not {shorten(json.dumps(keywords['not']), 80)}")
    return (" or ".join(place.types) or "a value") + (f" ({', '.join(rules)})" if rules else "")


def _choices(choices: list[Any], value: Any) -> str:
    return nearest(show(value), [json.dumps(choice, ensure_ascii=False) for choice in choices])


def nearest(wanted: str, names: Collection[str]) -> str:
    """All the names, or the nearest eight if there are more."""
    if len(names) <= MOST_NAMES:
        return ", ".join(shorten(name, 70) for name in names)
    import difflib

    matcher = difflib.SequenceMatcher(b=wanted[:70].casefold())

    def distance(name: str, rough: bool) -> float:
        matcher.set_seq1(name[:70].casefold())
        return -(matcher.quick_ratio() if rough else matcher.ratio())

    likely = sorted(names, key=lambda name: distance(name, rough=True))[:200]
    best = sorted(likely, key=lambda name: distance(name, rough=False))[:MOST_NAMES]
    return f"{nearest(wanted, best)} (and {len(names) - MOST_NAMES} more)"


def show(value: Any) -> str:
    if type(value) in (dict, list):
        return f"an {JSON_TYPES[type(value)]} of {len(value)}"
    if value is None or isinstance(value, (str, bool)):
        return json.dumps(shorten(value, 50) if isinstance(value, str) else value, ensure_ascii=False)
    return reprlib.repr(value) if isinstance(value, int) else shorten(str(value), 50)


def show_path(path: Path) -> str:
    steps = [f"[{step}]" if isinstance(step, int) else "." + shorten(step, 64) for step in path]
    if len(steps) > 8:
        steps[3:-3] = ["…"]
    return "".join(steps).removeprefix(".") or "arguments"


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
