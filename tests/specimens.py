"""Tools with one planted fault each, and sound tools of many types. The benchmark of `check` uses them too."""

# ruff: noqa: E501, RET503

import asyncio
import collections
import dataclasses
import enum
import functools
import ipaddress
import json
import math
import re
import sqlite3
import threading
import types
import uuid
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import pydantic
from annotated_types import Len, Predicate
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema
from typing_extensions import NotRequired, TypedDict, Unpack

from fcall import Injected, Tool, ToolCall, ToolError, ToolOutput

FAULTY = []
"""Each tool, the rule that it breaks, the parameter, and the smallest input where there is just one."""
SOUND = []
CONTEXT = {"user": "ada", "db": sqlite3.connect(":memory:")}


def faulty(rule, parameter=None, smallest=None, **options):
    def add(fn):
        FAULTY.append((Tool(fn, **{"description": "A tool."} | options), rule, parameter, smallest))
        return fn

    return add


def sound(fn=None, **options):
    if fn is None:
        return functools.partial(sound, **options)
    SOUND.append(Tool(fn, description="A tool.", **options))
    return fn


def refusing(test):
    def validate(value):
        if test(value):
            raise ValueError("not this one")
        return value

    return AfterValidator(validate)


def even(value):
    assert value % 2 == 0, "must be even"
    return value


def not_reserved(name):
    if name == "admin":
        raise ValueError("that name is reserved")
    return name


class Span(BaseModel):
    start: int
    end: int

    @pydantic.model_validator(mode="after")
    def ordered(self):
        if self.start > self.end:
            raise ValueError("start is after end")
        return self


class Page(BaseModel):
    size: int = Field(0, ge=1)
    sort: Literal["up", "down"] = "up"


@dataclasses.dataclass
class Basket:
    items: Annotated[list[str], Len(1)] = dataclasses.field(default_factory=list)


class Row(TypedDict):
    id: int
    note: NotRequired[str]


class Tree(BaseModel):
    value: int
    children: list["Tree"] = []


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    born: pydantic.PastDate


class Dog(BaseModel):
    kind: Literal["dog"]
    born: pydantic.FutureDate


class Sum(BaseModel):
    left: "Sum | int"
    right: "Sum | int"


class Trimmed(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, extra="allow")
    name: str = Field(min_length=2, alias="fullName")
    price: Decimal = Field(Decimal("1.50"), gt=0, decimal_places=2)


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 9


@dataclasses.dataclass
class Point:
    x: float
    y: float = 0.0


class Pair(NamedTuple):
    left: int
    right: str = ""


# fmt: off
@faulty("schema", "n", params={"n": {"type": "int"}})
def unknown_type(n): ...
@faulty("schema", "db")
def no_json_type(db: sqlite3.Connection): ...
@faulty("schema", "n")
def empty_range(n: Annotated[int, Field(ge=5, le=1)], other: int = 0): ...
@faulty("hidden-rule", "n", {"n": 1})
def only_even(n: Annotated[int, AfterValidator(even)]): ...
@faulty("hidden-rule", "name", {"name": "admin"})
def reserved_name(name: Annotated[str, AfterValidator(not_reserved)], age: int = 1): ...
@faulty("hidden-rule", "span")
def ordered_span(span: Span): ...
@faulty("hidden-rule", "word", {"word": ""})
def predicate(word: Annotated[str, Predicate(str.islower)]): ...
@faulty("hidden-rule", "day")
def weekday(day: Annotated[date, refusing(lambda day: day.weekday() > 4)]): ...
@faulty("hidden-rule", "n", {"n": 0})
def wider_override(n: Annotated[int, Field(gt=0), WithJsonSchema({"type": "integer"})]): ...
@faulty("hidden-rule", "text", {"text": ""})
def validator_crashes(text: Annotated[str, BeforeValidator(lambda text: text[0])]): ...
@faulty("default", "limit", {})
def low_default(limit: Annotated[int, Field(ge=1)] = 0): ...
@faulty("default", "unit", {})
def unlisted_default(unit: Literal["c", "f"] = "kelvin"): ...
@faulty("default", "tags", {})
def empty_default(tags: list[str] = Field(default_factory=list, min_length=1)): ...
@faulty("default", "page.size")
def inner_default(page: Page): ...
@faulty("default", "basket.items")
def inner_factory(basket: Basket): ...
@faulty("default", "n", params={"n": {"type": "integer", "minimum": 1, "default": 0}})
def declared_default(n=1): ...
@faulty("docstring", "town")
def renamed(city: str):
    """Weather.

    Args:
        town: Where.
    """
@faulty("description", description="")
def silent(n: int): ...
@faulty("params", "colour", params={"n": {"type": "integer"}, "colour": {"type": "string"}})
def extra_property(n): ...
@faulty("params", "b", params={"a": {"type": "integer"}})
def missing_property(a, b): ...
@faulty("params", "a", params={"type": "object", "properties": {"a": {"type": "integer"}}})
def not_required(a): ...
@faulty("params", "n", params={"n": {"type": "string"}})
def other_type(n: int): ...
@faulty("context", "account")
def no_context(account: Injected[str]): ...
@faulty("exception", "b", {"a": 0, "b": 0})
def divide(a: float, b: float) -> float: return a / b
@faulty("exception", "values", {"values": []})
def mean(values: list[float]) -> float: return sum(values) / len(values)
@faulty("exception", "text", {"text": ""})
def parse(text: str) -> int: return int(text)
@faulty("exception", "unit", {"unit": "mi"})
def forgotten_choice(unit: Literal["m", "km", "mi"]) -> int: return {"m": 1, "km": 1000}[unit]
@faulty("exception", "n", {"n": 4097, "label": ""})
def above_a_limit(n: int, label: str) -> int: return [0][n > 4096]
@faulty("exception", "day")
def next_year(day: Annotated[date, Field(le=date(2100, 1, 1))]) -> date: return day.replace(year=day.year + 1)
@faulty("exception", "note", {})
async def optional_is_none(note: str | None = None) -> str: return note.upper()
@faulty("exception", "text")
def not_ascii(text: str) -> int: return len(text.encode("ascii"))
@faulty("exception", "n", {"n": 0}, retries=3, cache=True)
def retried(n: int) -> int: return 1 // n
@faulty("exception", "start, end")
def empty_span(start: Annotated[date, Field(gt=date(2001, 1, 1))], end: date) -> float: return 1 / (end - start).days
@faulty("return-type", "n", {"n": 0})
def not_positive(n: pydantic.NonNegativeInt) -> list[pydantic.PositiveInt] | None: return [n]
@faulty("return-type")
def short_tuple() -> dict[str, tuple[int, int]]: return {"a": (1,)}
@faulty("return-type", "n", {"n": -1})
def falls_through(n: int) -> str:
    if n >= 0:
        return "fine"
@faulty("return-type")
def missing_key() -> Row: return {"note": ""}
@faulty("return-type")
def wrong_items() -> Iterator[int]: yield "1"
@faulty("no-json")
def returns_a_lock() -> dict: return {"lock": threading.Lock()}
@faulty("hang", "n", {"n": -1}, timeout=0.3)
def counts_down(n: Annotated[int, Field(le=9)]) -> int:
    while n:
        n -= 1
    return n


@sound
def nothing() -> None: ...
@sound
def add(a: int, b: int = 2) -> int: return a + b
@sound
def scale(x: float, by: float = math.inf) -> float: return x * by
@sound
def power(x: float) -> float: return x**2
@sound
def repeat(text: str, times: Annotated[int, Field(ge=0, le=5)]) -> str: return text * times
@sound
def tells_the_model(a: float, b: float) -> float:
    if b == 0:
        raise ToolError("b must not be 0")
    return a / b
@sound
def raises_value_error(n: int) -> float:
    if n < 0:
        raise ValueError("n must not be negative")
    return math.sqrt(n)
@sound(expose=KeyError)
def exposed(key: str) -> int: return {"a": 1}[key]
@sound
def choices(one: Literal[1, "a", None, True], colour: Colour = Colour.RED, level: Level = Level.LOW) -> Colour:
    return colour
@sound
def tuples(pair: tuple[int, str], many: tuple[float, ...] = (), named: Pair = Pair(1), none: tuple[()] = ()) -> tuple:
    return pair
@sound
def sets(a: set[int], b: Annotated[frozenset[Decimal], Len(2, 3)], c: set[Any], d: set[Colour]) -> set[int]: return a
@sound
def mappings(a: dict[str, int], b: dict[int, bool], c: dict[Level, int], d: dict[date, str]) -> dict[str, int]: return a
@sound
def odd_keys(a: dict[Decimal, int], b: dict[pydantic.PositiveInt, int], c: dict[uuid.UUID, int]) -> int: return len(a)
@sound
def keys_by_pattern(a: Annotated[dict[Annotated[str, Field(pattern="^x-")], int], Len(1, 3)]) -> list[str]: return [*a]
@sound
def times(day: date, at: datetime, clock: time, wait: timedelta) -> datetime: return at + wait
@sound
def zones(aware: pydantic.AwareDatetime, naive: pydantic.NaiveDatetime) -> str:
    return aware.astimezone(timezone.utc).isoformat()
@sound
def in_a_week(day: Annotated[date, Field(gt=date(2031, 3, 1), le=date(2031, 3, 8))] | None) -> date | None: return day
@sound
def past_and_future(a: pydantic.PastDatetime, b: pydantic.FutureDatetime) -> bool: return a < b
@sound
def short_wait(wait: Annotated[timedelta, Field(gt=timedelta(0), le=timedelta(seconds=5))]) -> timedelta: return wait
@sound
def money(amount: Annotated[Decimal, Field(gt=0, max_digits=5, decimal_places=2)], fee: Decimal | None = None) -> Decimal:
    return amount
@sound
def quarters(amount: Annotated[Decimal, Field(ge=1000, lt=1001, multiple_of=Decimal("0.25"))]) -> str: return str(amount)
@sound
def steps(a: Annotated[float, Field(multiple_of=0.1)], b: Annotated[int, Field(multiple_of=7, gt=100)]) -> int: return b
@sound
def tiny(rate: Annotated[float, Field(gt=0, lt=1e-5)], share: Annotated[float, Field(gt=0, le=1)]) -> float: return rate
@sound
def ids(a: uuid.UUID, b: pydantic.UUID4, c: pydantic.UUID1, d: list[pydantic.UUID5]) -> uuid.UUID: return a
@sound
def urls(a: pydantic.HttpUrl, b: pydantic.AnyUrl, c: pydantic.PostgresDsn, d: pydantic.FileUrl) -> str: return str(a)
@sound
def addresses(a: ipaddress.IPv4Address, b: ipaddress.IPv6Network, c: pydantic.IPvAnyInterface) -> str: return str(a)
@sound
def paths(a: Path, b: pydantic.FilePath, c: pydantic.DirectoryPath, d: pydantic.NewPath) -> Path: return a
@sound
def other_numbers(a: complex, b: Fraction, c: pydantic.ByteSize) -> str: return str(a)
@sound
def binary(a: bytes, b: Annotated[bytes, Len(1, 3)], c: pydantic.Base64Bytes, d: pydantic.Base64Str) -> int: return len(a)
@sound
def inner_json(a: pydantic.Json[list[int]], b: pydantic.Json) -> list[int]: return a
@sound
def regex(pattern: re.Pattern, code: pydantic.ImportString) -> bool: return bool(pattern.search(""))
@sound
def secret(key: Annotated[pydantic.SecretStr, Len(8)] = pydantic.SecretStr("x" * 20)) -> int: return len(key)
@sound
def patterns(a: Annotated[str, Field(pattern=r"^\d{5}(-\d{4})?$")], b: Annotated[str, Field(pattern=r"^\p{L}+$")]) -> int:
    return int(a[:5])
@sound
def long_pattern(a: Annotated[str, Field(pattern="^[a-f0-9]+$", min_length=40, max_length=40)]) -> int: return int(a, 16)
@sound
def lookahead(a: Annotated[str, Field(pattern=re.compile(r"^(?=.*\d)[a-z\d]{4,}$", re.I))]) -> str: return a
@sound
def stripped(a: Annotated[str, pydantic.StringConstraints(strip_whitespace=True, min_length=1)], b: Trimmed) -> str:
    return a[0]
@sound
def strict(a: pydantic.StrictInt, b: pydantic.StrictFloat, c: pydantic.StrictBool) -> float: return a
@sound
def unions(a: int | str, b: date | str, c: list[int] | dict[str, int] | None, d: Decimal | float) -> int | str: return a
@sound
def tagged(pet: Annotated[Cat | Dog, Field(discriminator="kind")]) -> Cat | Dog: return pet
@sound
def tree(root: Tree) -> Tree: return root
@sound
def expression(term: Sum) -> str: return term.model_dump_json()
@sound
def records(point: Point, row: Row, rows: Sequence[Row] = ()) -> Point: return point
@sound
def anything(a, b: Any = None, c: pydantic.JsonValue = None): return json.dumps(a)
@sound
def embedding(vector: Annotated[list[float], Len(1536, 1536)]) -> float: return vector[1535]
@sound
def containers(a: collections.deque[int], b: collections.Counter[str]) -> Iterator[int]: yield from a
@sound
def variadic(first: int, /, *rest: int, **named: date) -> int:
    """Sum.

    :param rest: More.
    :param since: Any name will do.
    """
    return first + sum(rest)
@sound
def unpacked(**row: Unpack[Row]) -> Row: return row
@sound
def aliased(from_: Annotated[pydantic.PastDate, Field(alias="from")], n: int = Field(3, ge=1)) -> int: return n
@sound
def stated_rule(n: Annotated[int, AfterValidator(even), Field(json_schema_extra={"multipleOf": 2})]) -> int: return n
@sound
def rule_in_the_schema_alone(unit: Annotated[str, Field(json_schema_extra={"enum": ["m"]})]) -> int: return {"m": 1}[unit]
@sound
def none_means_not_given(n: int = None, names: list[str] = None) -> bool: return n is None
@sound
def named_classes(a: Annotated[str, Field(pattern=r"^\p{Greek}{2}[[:xdigit:]]\P{L}$")]) -> int: return int(a[2], 16)
@sound
def subtypes(a: bool, at: datetime) -> tuple[int | str, date, complex, Sequence[int], Mapping[str, Iterator[int] | None]]:
    return a, at, 1, range(3), types.MappingProxyType({"a": iter([1])})
@sound
def bound_after_a_validator(n: Annotated[int, BeforeValidator(int), Field(gt=0, multiple_of=2)]) -> int: return n
@sound
def lenient(tags: Annotated[list[str], BeforeValidator(lambda v: v.split() if isinstance(v, str) else v)]) -> list[str]:
    return tags
@sound
def sentinel(n: int = dataclasses.MISSING, when: date = "2020-01-01") -> bool: return n is dataclasses.MISSING
@sound
def injected(n: int, user: Injected[str], db: Injected[sqlite3.Connection], call: Injected[ToolCall]) -> str:
    """Who asks.

    Args:
        n: A number.
        user: From the app.
    """
    return db.execute("select ?", [user]).fetchone()[0]
@sound
async def waits(n: int) -> list[int]: return await asyncio.sleep(0, [n])
@sound
async def streams(n: Annotated[int, Field(ge=0, le=3)]) -> AsyncIterator[int]:
    for i in range(n):
        yield i
@sound
def rich_output(n: int) -> ToolOutput: return ToolOutput({"tag": "<br>"}, value=threading.Lock())
@sound(approval=True)
def guarded(n: int) -> int: return n // 0
@sound(params={"city": {"type": "string"}, "days": {"type": "integer", "minimum": 1, "default": 3}})
def declared(city: str, days: float = 3) -> str: return city
@sound(params={
    "type": "object",
    "properties": {"kind": {"enum": ["a", "b"]}, "n": {"allOf": [{"type": "integer"}, {"minimum": 3}]}, "next": {"$ref": "#"}},
    "required": ["kind"],
    "if": {"properties": {"kind": {"const": "a"}}},
    "then": {"required": ["n"]},
})
def composed(kind, n=None, next=None): return n + 1 if kind == "a" else 0
# fmt: on
