"""Strategies for strings: free text, patterns, formats, and the text form of pydantic's own types.

Hosts and addresses are those reserved for documentation, and paths that must exist are in a temporary folder, since a
tool that is run may use them.
"""

from __future__ import annotations

import base64
import math
import re
import string
import tempfile
import warnings
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any
from uuid import UUID

from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument
from pydantic_core import SchemaError, SchemaValidator, core_schema, to_jsonable_python

from fcall.testing.space import Shape
from fcall.tools.schema import DECIMAL_PATTERN

Texts = st.SearchStrategy[str]

ODD = ["", "a", " ", "two words", "é城市🙂", "0", "-1", "A", "a\nb", 'it\'s "{x}" 100%s\\', "a,b;c=d", "x" * 300]
WORDS = st.text(string.ascii_lowercase, min_size=1, max_size=8)
_HOSTS = st.sampled_from(["example.invalid", "a.example.invalid"])
_ZONES = st.sampled_from([timezone(timedelta(minutes=minutes)) for minutes in (0, 330, -480)])
_DAYS = [date(2000, 1, 1), date(2024, 2, 29), date(2023, 12, 31), date(2025, 1, 31)]
_TYPE_OF_FORMAT = {"date": "date", "time": "time", "date-time": "datetime", "duration": "timedelta"}
_NAMED_CLASS = r"\\[pP](?:\{[^}]+\}|[A-Z])|\[:\^?[a-z]+:\]"
# For those of pydantic's types that have no format: complex numbers, sizes, import paths, cards, colours, countries.
_GUESSES = ["1", "0", "-2.5", "1+2j", "1 MB", "math", "42" * 8, "red", "US", "USA", "USD", "en"]
_GUESSES += ["+12025550123", "true", "false"]


@cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="fcall-", ignore_cleanup_errors=True)


def _existing(name: str) -> str:
    """Made anew on each draw, as the last call may have removed it."""
    path = Path(_folder().name, name)
    path.parent.mkdir(exist_ok=True)
    path.touch() if path.suffix else path.mkdir(exist_ok=True)
    return str(path)


def _uuids(version: int) -> Texts:
    return st.integers(0, 2**128 - 1).map(lambda n: str(UUID(int=UUID(int=n, version=4).int ^ (4 ^ version) << 76)))


def _addresses(four: str, six: str, version: str) -> Texts:
    forms = {"4": [f"192.0.2.{four}"], "6": [f"2001:db8::{six}"]}
    return st.builds(str.format, st.sampled_from(forms.get(version, forms["4"] + forms["6"])), st.integers(1, 254))


def _urls(schemes: list[str]) -> Texts:
    tails = st.sampled_from(["", "/", "/a/b.html", ":8080/a?q=1#top"]) | WORDS.map("/{}".format)
    return st.builds("{}://{}{}".format, st.sampled_from(schemes), _HOSTS, tails)


_FORMATS: dict[str, Texts] = {
    "uuid": _uuids(4) | _uuids(1),
    **{f"uuid{version}": _uuids(version) for version in range(1, 9)},
    **{f"ipv{v}{kind}": _addresses(four, six, v) for v in ("4", "6", "any") for kind, four, six in [
        ("", "{}", "{}"), ("address", "{}", "{}"), ("interface", "{}/24", "{}/64"), ("network", "0/24", "/32"),
    ]},
    **dict.fromkeys(["email", "idn-email"], st.builds("{}@example.com".format, WORDS)),
    **dict.fromkeys(["hostname", "idn-hostname"], _HOSTS),
    **dict.fromkeys(["uri", "iri", "url", "uri-reference", "iri-reference", "uri-template"], _urls(["https", "http"])),
    "name-email": st.builds("{0} <{0}@example.com>".format, WORDS),
    "path": st.builds("fcall-{}{}".format, WORDS, st.sampled_from(["", ".txt", "/a b.tar.gz"])),
    "file-path": st.just("file.txt").map(_existing),
    "directory-path": st.just("folder").map(_existing),
    "json-pointer": st.just("") | WORDS.map("/{}".format) | st.just("/a~1b/0"),
    "relative-json-pointer": st.sampled_from(["0", "1/a", "2#"]),
    "regex": WORDS | st.sampled_from(["", ".*", r"^\d+$", "(a|b)+"]),
    "base64": WORDS.map(lambda word: base64.b64encode(word.encode()).decode()),
    "base64url": WORDS.map(lambda word: base64.urlsafe_b64encode(word.encode()).decode()),
    "fraction": st.builds("{}/{}".format, st.integers(-99, 99), st.integers(1, 99)),
    "zoneinfo": st.sampled_from(["UTC", "Asia/Kolkata", "America/New_York"]),
}  # fmt: skip


def texts(shape: Shape, wide: bool) -> Texts:
    """Likely values of a string; the caller filters them."""
    least, most = shape.sizes
    core = next((c for c in shape.own.cores if c["type"] in _BY_TYPE or c["type"].endswith("url")), None)
    form, pattern = shape.get("format"), shape.get("pattern")
    kind = "decimal" if pattern == DECIMAL_PATTERN else _TYPE_OF_FORMAT.get(form)
    if core and core["type"].endswith("url"):
        return _urls(core.get("allowed_schemes") or ["https", "http"]) | st.just("file:///fcall-a")
    if core or kind:
        core = core or {"type": kind}
        return _BY_TYPE[core["type"]](core, wide).map(lambda value: str(to_jsonable_python(value)))
    ways = [matching(pattern).map(lambda text: _sized(text, least, most))] if pattern else []
    if form in _FORMATS:
        return st.one_of(_FORMATS[form], *ways)
    if not is_free_text(shape):
        listed = [v for c in shape.own.cores for v in (*c.get("members", ()), *c.get("expected", ()))]
        guesses = [str(to_jsonable_python(value)) for value in listed] + _GUESSES
        if fitting := [guess for guess in guesses if shape.place.allows(guess)]:
            return st.sampled_from(fitting)
        return st.nothing()
    if ways:
        return ways[0]
    size = min(12, 12 if most is None else most)
    alphabets = [st.characters(min_codepoint=32, max_codepoint=126), st.characters(codec="utf-8")]
    free = st.one_of(WORDS, st.sampled_from(ODD), *(st.text(alphabet, max_size=size) for alphabet in alphabets))
    return free.map(lambda text: _sized(text, least, most))


def is_free_text(shape: Shape) -> bool:
    """Whether any text is worth trying. An import path is not, for one: validating it imports it."""
    if shape.own.cores:
        return shape.own.cores[0]["type"] in ("str", "bytes") or shape.get("format") == "password"
    return shape.get("format") not in _FORMATS and not shape.holds_json


def _sized(text: str, least: int, most: int | None) -> str:
    middle = len(text) // 2
    return (text[:middle] + (text[middle : middle + 1] or "a") * (least - len(text)) + text[middle:])[:most]


@cache
def matching(pattern: str) -> Texts:
    """Python's engine draws for all dialects, so the syntax that it lacks is first put in its terms."""
    python = re.sub(r"\(\?<(?=\w)", "(?P<", pattern).replace(r"\z", r"\Z")

    def classes(found: re.Match[str]) -> str:
        inner = re.sub(_NAMED_CLASS, lambda named: _members(named[0]), found[0])
        return inner if found[0].startswith("[") or inner == found[0] else f"[{inner}]"

    python = re.sub(rf"{_NAMED_CLASS}|\\.|\[(?:{_NAMED_CLASS}|\\.|[^\]\\])*\]", classes, python)
    ways = []
    for codec, whole in (("ascii", True), ("ascii", False), ("utf-8", True)):
        with suppress(re.error, InvalidArgument, ValueError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            way = st.from_regex(re.compile(python, re.ASCII), fullmatch=whole, alphabet=st.characters(codec=codec))
            way.validate()
            ways.append(way if whole else way.map(lambda text: text.removesuffix("\n")))
    return st.one_of(ways) if ways else WORDS


def _members(named_class: str) -> str:
    """Some characters of a class such as `\\p{Greek}` or `[:alpha:]`, as an engine that knows it tells them."""
    with suppress(SchemaError):
        is_member = SchemaValidator(core_schema.str_schema(pattern=f"^[{named_class}]$")).isinstance_python
        characters = map(chr, chain(range(0x20, 0xD800), range(0x1F300, 0x1F700)))
        return re.escape("".join(islice(filter(is_member, characters), 100))) or "a"
    return "a-z"


def _span(core: dict[str, Any], low: Any, high: Any, clean: Callable[[Any], Any] = lambda value: value) -> Any:
    """The type's own bounds; where it has one alone, the range is as long as the usual one."""
    given = [core.get(strict, core.get(loose)) for strict, loose in (("gt", "ge"), ("lt", "le"))]
    first, last = (None if bound is None else clean(bound) for bound in given)
    with suppress(OverflowError, TypeError):
        if first is not None and first >= high:
            high = first + (high - low)
        if last is not None and last <= low:
            low = last - (high - low)
    return sorted([low if first is None else first, high if last is None else last])


def _days(core: dict[str, Any], wide: bool) -> tuple[date, date]:
    """Fixed ranges stand for the past and the future, so that draws do not depend on the clock."""
    usual = (1000, 9000) if wide else (1971, 2099)
    first, last = {"past": (usual[0], 2020), "future": (2200, 2260)}.get(core.get("now_op", ""), usual)
    return date(first, 1, 1), date(last, 12, 31)


def _dates(core: dict[str, Any], wide: bool) -> st.SearchStrategy[Any]:
    low, high = _span(core, *_days(core, wide))
    return st.sampled_from([*(day for day in _DAYS if low <= day <= high), low, high]) | st.dates(low, high)


def _datetimes(core: dict[str, Any], wide: bool) -> st.SearchStrategy[Any]:
    first, last = (datetime.combine(day, time()) for day in _days(core, wide))
    low, high = _span(core, first, last, lambda bound: bound.replace(tzinfo=None))
    special = [datetime.combine(day, at) for day in _DAYS for at in (time(), time(23, 59, 59))]
    return _zoned(core, st.sampled_from([*(at for at in special if low <= at <= high), low]) | st.datetimes(low, high))


def _times(core: dict[str, Any], wide: bool) -> st.SearchStrategy[Any]:
    low, high = _span(core, time.min, time(23, 59, 59), lambda bound: bound.replace(tzinfo=None))
    return _zoned(core, st.sampled_from([low, high]) | st.times(low, high))


def _zoned(core: dict[str, Any], values: st.SearchStrategy[Any]) -> st.SearchStrategy[Any]:
    rule = core.get("tz_constraint")
    zones = (
        st.none() if rule == "naive" else st.just(timezone(timedelta(seconds=rule))) if type(rule) is int else _ZONES
    )
    return st.builds(lambda value, zone: value.replace(microsecond=0, tzinfo=zone), values, zones)


def _durations(core: dict[str, Any], wide: bool) -> st.SearchStrategy[Any]:
    """Written out in full, which is the one form that every reading of RFC 3339 takes."""

    def written(seconds: int) -> str:
        minutes, second = divmod(abs(seconds), 60)
        return f"{'-' * (seconds < 0)}P{minutes // 1440}DT{minutes // 60 % 24}H{minutes % 60}M{second}S"

    low, high = _span(core, timedelta(0), timedelta(days=1000))
    first, last = math.ceil(low.total_seconds()), math.floor(high.total_seconds())
    whole = (st.just(first) | st.integers(first, last)).map(written) if first <= last else st.nothing()
    return whole if last - first > 1 else whole | st.timedeltas(low, high)


def decimals(core: dict[str, Any], wide: bool) -> st.SearchStrategy[Any]:
    digits, places = core.get("max_digits"), core.get("decimal_places")
    reach = Fraction(10) ** (digits - (places or 0) if digits else 20 if wide else 6)
    low, high = _span(core, -reach, reach, lambda bound: Fraction(str(bound)))
    low, high = (max(low, -reach), min(high, reach)) if digits else (low, high)
    steps = [
        Fraction(1, 10**n)
        for n in sorted({0, min(2, 2 if places is None else places), 4 if places is None else places})
    ]
    ways = []
    for step in [Fraction(str(core["multiple_of"]))] if core.get("multiple_of") else steps:
        first, last = math.ceil(low / step), math.floor(high / step)
        if first <= last:
            near, unit = min(max(0, first), last), Decimal(step.numerator) / step.denominator
            counts = (
                st.just(near) | st.integers(max(first, near - 200), min(last, near + 200)) | st.integers(first, last)
            )
            ways.append(counts.map(lambda count, unit=unit: format(count * unit, "f")))  # type: ignore[misc]
    return st.one_of(ways)


def _whole_numbers(core: dict[str, Any], wide: bool) -> st.SearchStrategy[Any]:
    return decimals({**core, "decimal_places": 0}, False)


_BY_TYPE: dict[str, Callable[[dict[str, Any], bool], st.SearchStrategy[Any]]] = {
    "date": _dates,
    "datetime": _datetimes,
    "time": _times,
    "timedelta": _durations,
    "decimal": decimals,
    "int": _whole_numbers,  # These two are text as the keys of a mapping.
    "float": decimals,
}
