import json
import re
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID

import pytest
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, HttpUrl
from support import call_once
from typing_extensions import NotRequired, TypedDict

from fcall import ArgumentError, Tool


class Box(BaseModel):
    w: int
    h: int = 1


class Loose(BaseModel):
    model_config = ConfigDict(extra="allow")
    w: int


class Strict(BaseModel):
    model_config = ConfigDict(strict=True)
    day: date


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"]
    tricks: list[str]


class Tree(BaseModel):
    n: int
    kids: list["Tree"] = []


class Price(BaseModel):
    amount: Decimal


class Due(BaseModel):
    default: date | str


class Options(TypedDict):
    deep_copy: NotRequired[bool]


@dataclass
class Point:
    x: float
    y: int = field(default=0, init=False)


class Color(Enum):
    RED = "red"


Pet = Annotated[Cat | Dog, Field(discriminator="kind")]
TYPES = (Any, Literal, date, datetime, time, timedelta, Decimal, UUID, HttpUrl, re)
ROWS = [json.loads(line) for line in (Path(__file__).parent.parent / "data/arguments.jsonl").read_text().splitlines()]


def echo(params):
    scope = {}
    exec(f"def f({params}): return locals()", globals(), scope)
    return scope["f"]


@pytest.mark.parametrize("row", ROWS, ids=[row["kind"] for row in ROWS])
def test_each_listed_kind_of_fault_is_mended_or_refused(row):
    result = call_once(echo(row["params"]), row["arguments"])
    if "gets" in row:
        assert repr(result.value) == repr(eval(row["gets"])), result.content
        assert not result.repairs or row["kind"] not in ("valid input is untouched", "already an object")
    else:
        assert result.error == "invalid_arguments"
        assert all(word in result.content for word in row["error_mentions"])


VALID = [
    ("x: int", '{"x": 2.0}', 2),
    ("x: int", '{"x": 1e20}', 10**20),
    ("x: int", '{"x": 12345678901234567890.0}', 12345678901234567890),
    ("x: int", '{"x": 123456789012345678901234567890}', 123456789012345678901234567890),
    ("x: float", '{"x": 0.12345678901234567890}', 0.12345678901234568),
    ("x: float", '{"x": 3}', 3.0),
    ("x: Decimal", '{"x": 0.12345678901234567890123}', Decimal("0.12345678901234567890123")),
    ("x: Decimal", '{"x": 19.10}', Decimal("19.10")),
    ("x: list[Price | None]", '{"x": [{"amount": 1.50}]}', [Price(amount=Decimal("1.50"))]),
    ("x: date | str", '{"x": "86400"}', "86400"),
    ("x: date | str", '{"x": "2026-01-02"}', date(2026, 1, 2)),
    ("x: Literal[1] | bool", '{"x": true}', True),
    ("x: Due", '{"x": {"default": "86400"}}', Due(default="86400")),
    ("x: Due", '{"x": {"default": "2026-01-02"}}', Due(default=date(2026, 1, 2))),
    ("x: int", '{"x": 1e23}', 10**23),
    ("x: bool | int", '{"x": 1.0}', 1),
    ("x: int | str", '{"x": "1"}', "1"),
    ("x: datetime", '{"x": "2026-01-02T03:04:05"}', datetime(2026, 1, 2, 3, 4, 5)),
    ("x: time", '{"x": "09:30"}', time(9, 30)),
    ("x: timedelta", '{"x": "PT1.5S"}', timedelta(seconds=1.5)),
    ("x: HttpUrl", '{"x": "https://example.com/北京"}', HttpUrl("https://example.com/北京")),
    ("x: Strict", '{"x": {"day": "2026-01-02"}}', Strict(day=date(2026, 1, 2))),
    ("x: Loose", '{"x": {"w": 1, "W": 2}}', Loose(w=1, W=2)),
    ("x: dict[int, str]", '{"x": {"1": "a"}}', {1: "a"}),
    ("x: tuple[int, str]", '{"x": [1, "a"]}', (1, "a")),
    ("x: Annotated[str, Field(pattern=r'^\\w+$')]", '{"x": "北京"}', "北京"),
    ("x: Annotated[str, Field(pattern=re.compile('^a$', re.I))]", '{"x": "A"}', "A"),
    ("x: str", '{"x": "```json\\n{}\\n``` // 1e999"}', "```json\n{}\n``` // 1e999"),
    ("x", '{"x": {"arguments": "[1]"}}', {"arguments": "[1]"}),
]


@pytest.mark.parametrize(("params", "text", "value"), VALID)
def test_valid_arguments_arrive_exactly(params, text, value):
    result = call_once(echo(params), text)
    assert (repr(result.value), result.repairs) == (repr({"x": value}), ()), result.content


MENDED = [
    ("x: int", '\ufeff{"x": 1}\r\n', 1),
    ("x: int", '```JSON\r\n{"x": 1}\r\n```', 1),
    ("x: int", "Here's the call: {\"x\": 1}. It's done, see [docs].", 1),
    ("x: int", 'With x=1 (see [2]), I call "f": {"x": 1}', 1),
    ("x: int", '<tool_call>{"x": 1}</tool_call>', 1),
    ("x: int", '{"x": 1}\n{ "x":1 }, {x: 1}', 1),
    ("x: int", '{"x": 1, "x": 1}', 1),
    ("x: int", '{ // the "x" {\n "x": /* } */ 1, # it\'s one\n}', 1),
    ("x: int", '{"x": 1} // done', 1),
    ("x: int", json.dumps(json.dumps('{"x": 1}')), 1),
    ("x: int", json.dumps("```json\n{'X': '1',}\n```"), 1),
    ("x: int", '{"name": "f", "parameters": "{\\"x\\": 1}"}', 1),
    ("x: int", '{"x": "12345678901234567890"}', 12345678901234567890),
    ("x: int", '{"x": "7.0"}', 7),
    ("x: float", '{"x": "-2.50"}', -2.5),
    ("x: bool", '{"x": "False"}', False),
    ("x: str", '{"x": 3.10}', "3.10"),
    ("x: str", r"{'x': 'C:\dir'}", r"C:\dir"),
    ("x: str", r'{"x": "\d+\.\w"}', r"\d+\.\w"),
    ("x: str", r"""{'x': 'a\'b "c" \x41\n\U0001f600 True,]'}""", 'a\'b "c" A\n😀 True,]'),
    ("x: str", "{'x': '''a\n'b'\n'''}", "a\n'b'\n"),
    ("x: str", "{x: 'http://a/#b'}", "http://a/#b"),
    ("x: tuple[int, list[str]]", "{'x': (1, ['a',],)}", (1, ["a"])),
    ("x: int | None", "{'x': None}", None),
    ("x: int | None", '{"x": "null"}', None),
    ("x: Color", '{"x": "RED"}', Color.RED),
    ("x: Literal['auto'] | int", '{"x": "5"}', 5),
    ("x: Literal['1', '2']", '{"x": 2}', "2"),
    ("x: Options", '{"x": {"deep-copy": "true"}}', {"deep_copy": True}),
    ("x: Options", '{"x": {"DeepCopy": null}}', {}),
    ("x: dict[Literal['a'], int]", '{"x": {"A": "1"}}', {"a": 1}),
    ("x: list[Box] | None", """{"X": "[{'W': '2', 'h': null}, \\"{w: 3}\\"]"}""", [Box(w=2), Box(w=3)]),
    ("x: Pet", '{"x": {"kind": "Dog", "tricks": "[1]"}}', Dog(kind="dog", tricks=["1"])),
    ("x: Tree", '{"x": {"n": "1", "kids": [{"N": 2, "kids": null}]}}', Tree(n=1, kids=[Tree(n=2)])),
    ("x: Price", "{x: {amount: 0.10000000000000000001}}", Price(amount=Decimal("0.10000000000000000001"))),
    ("x: Point", {"x": '{"x": "1"}'}, Point(1.0)),
]


@pytest.mark.parametrize(("params", "text", "value"), MENDED)
def test_arguments_with_one_reading_are_mended_and_say_so(params, text, value):
    result = call_once(echo(params), text)
    assert repr(result.value) == repr({"x": value}), result.content
    assert result.repairs
    assert not call_once(echo(params), result.mended).repairs


REFUSED = [
    ("x: int = 0", "just words", "object"),
    ("x: int = 0", '{"x": 1', "cut off"),
    ("x: int = 0", '{"x": 1}{"x":', "cut off"),
    ("x: int = 0", '{}{"x": 1}', "two different"),
    ("x: Any = 0", '{"x": 1}{"x": true}', "two different"),
    ("x: int = 0", '{"x": 1, "x": 2}', "twice"),
    ("x: int = 0", '[{"x": 1}]', "object"),
    ("x: int = 0", '[{"x": 1}', "cut off"),
    ("x: int = 0", '"{}', "cut off"),
    ("x: int = 0, y: int = 0", '{"x": 1}, "y": 2}', "whole object"),
    ("x: int = 0, y: int = 0", '{"x": 1}, y: 2', "whole object"),
    ("x: int = 0, y: int = 0", '"y": 2, "z": {"x": 1}', "JSON"),
    ("x: int = 0, y: int = 0", 'f(y=2, more={"x": 1})', "whole object"),
    ("x: int = 0", '{"name": "other", "arguments": {"x": 1}}', "name"),
    ("x: int = 0", "{,}", "JSON"),
    ("x: list[int]", '{"x": [1 2]}', "JSON"),
    ("x: list[int]", '{"x": [1/**/2]}', "JSON"),
    ("x: list[int]", '{"x": [1,,]}', "JSON"),
    ("x: list[int]", '{"x": (1)}', "parentheses"),
    ("x: list[int]", '{"x": "[1, 2"}', "array"),
    ("x: list[int]", '{"x": 1}', "array"),
    ("x: str", "{x: hello}", "JSON"),
    ("x: str", r'{"x": "C:\dir\new"}', "backslash"),
    ("x: str", r"{'x': 'C:\apps'}", "backslash"),
    ("x: str", r'{"x": "\ud83d"}', "Unicode"),
    ("x: str", '{"x": "\ud83d"}', "Unicode"),
    ("x: str", '{"x": true}', "string"),
    ("x: str", '{"x": 1e3}', "string"),
    ("x: str", '{"x": 1e30}', "string"),
    ("x: str", {"x": 3.10}, "string"),
    ("x: str", '{"x": null}', "string"),
    ("x: int", '{"x": "007"}', "integer"),
    ("x: int", '{"x": "1,000"}', "integer"),
    ("x: int", '{"x": 1.0000000000000000001}', "integer"),
    ("x: int", '{"x": 1e-999}', "number"),
    ("x: int", {"x": 1.2345678901234567e25}, "digits"),
    ("x: Decimal", {"x": 0.12345678901234567890}, "digits"),
    ("x: Decimal", '{"x": "NaN"}', "decimal"),
    ("x: float", '{"x": 1e999}', "large"),
    ("x: float", '{"x": 1%s}' % ("0" * 400), "digits"),
    ("x: float", '{"x": "inf"}', "number"),
    ("x: float | None", {"x": float("inf")}, "finite"),
    ("x: Any", '{"x": [NaN]}', "finite"),
    ("x: Any", '{"x": [-1e999]}', "large"),
    ("x: Any", {"x": object()}, "JSON form"),
    ("x: bool", '{"x": "yes"}', "boolean"),
    ("x: Literal[1]", '{"x": true}', "1"),
    ("x: Literal['ab', 'AB']", '{"x": "Ab"}', '"AB"'),
    ("x: date", '{"x": "86400"}', "YYYY-MM-DD"),
    ("x: date", '{"x": 20260102}', "YYYY-MM-DD"),
    ("x: datetime", '{"x": "1700000000"}', "date-time"),
    ("x: timedelta", '{"x": 5}', "duration"),
    ("x: UUID", '{"x": "abc"}', "uuid"),
    ("x: set[int]", '{"x": [1, 1]}', "twice"),
    ("x: dict[int, int]", '{"x": {"01": 1}}', "x.01"),
    ("x: list[Box]", '{"x": [{"w": 1}, {"w": 1, "depth": 2}]}', "x[1].depth: is unknown; the valid names are: w, h"),
    ("x: Point", '{"x": {"x": 1, "y": 2}}', "x.y"),
    ("x: Options", '{"x": {"deep_copy": true, "deepCopy": false}}', "deepCopy"),
    ("x: Options", '{"x": {"DEEP_COPY": true, "deepCopy": false}}', "deepCopy"),
    ("x: Pet", '{"x": {"kind": "fox"}}', '"cat", "dog"'),
    ("x: Pet", '{"x": {"lives": 1}}', "x.kind"),
    ("x: Pet", '{"x": {"kind": "dog", "tricks": [[]]}}', "x.tricks[0]"),
    ("x: list[int] | list[bool]", '{"x": ["1", "true"]}', "x[0]"),
    ("x: tuple[int, str] | tuple[str, int]", '{"x": [1, 1]}', "x[1]"),
    ("x: Annotated[int, Field(le=5)] | str", '{"x": 50}', "<= 5"),
    ("x: Annotated[Decimal, Field(ge=0)]", '{"x": "-1"}', "0"),
    ("x: Any", '{"x": %s}' % ("[" * 100 + "]" * 100), "100 levels"),
    ("x: list[Any]", '{"x": "%s"}' % ("[" * 100 + "]" * 100), "100 levels"),
]


@pytest.mark.parametrize(("params", "text", "words"), REFUSED, ids=[f"{row[0]}: {row[2]}" for row in REFUSED])
def test_the_rest_is_refused_with_its_cause(params, text, words):
    result = call_once(echo(params), text)
    assert result.error == "invalid_arguments", result
    assert words in result.content
    assert "http" not in result.content


def test_a_hundred_levels_are_allowed():
    assert call_once(echo("x"), '{"x": %s}' % ("[" * 99 + "]" * 99)).ok


def test_a_refusal_names_every_bad_path():
    content = call_once(echo("a: int, b: Box, c: str"), '{"a": "x", "b": {"w": []}}').content
    assert all(path in content for path in ("- a: expected integer", "- b.w: expected", "- c: is required"))


def test_of_many_names_the_nearest_eight_are_listed():
    params = ", ".join(f"option_{i}: int = 0" for i in range(50)) + ", timeout: int = 0"
    content = call_once(echo(params), '{"timeuot": 1}').content
    assert "are: timeout, " in content
    assert content.count("option_") == 7


def test_validate_gives_keyword_values_or_raises():
    tool = Tool(echo("box: Box, n: int = 3"))
    assert tool.validate('{"box": {"w": "1"}}') == {"box": Box(w=1), "n": 3}
    with pytest.raises(ArgumentError, match="box"):
        tool.validate({})


def test_the_callers_mapping_is_neither_changed_nor_shared():
    sent = {"ids": ["1"], "more": []}
    schema = {"ids": {"type": "array", "items": {"type": "integer"}}, "more": {"type": "array"}}
    assert call_once(lambda ids, more: more.append(1) or ids, sent, params=schema).value == [1]
    assert sent == {"ids": ["1"], "more": []}


def test_a_validator_speaks_to_the_model_only_through_its_own_raise():
    def even(n):
        if n == 1:
            raise ValueError("must be even")
        return int("hunter2") if n == 3 else {}["hunter2"]

    def f(n: Annotated[int, AfterValidator(even)]): ...

    assert "n: must be even" in call_once(f, {"n": 1}).content
    assert [call_once(f, {"n": n}).error for n in (3, 5)] == ["invalid_arguments", "failed"]
    assert not any("hunter2" in call_once(f, {"n": n}).content for n in (3, 5))


def test_faults_and_repairs_say_where_they_are():
    refused = call_once(echo("a: int, b: Box"), {"b": {"w": [], "z": 1}}).exception
    assert [(f.path, f.kind) for f in refused.faults] == [
        (("a",), "missing"),
        (("b", "w"), "invalid"),
        (("b", "z"), "unknown"),
    ]
    assert call_once(echo("b: list[Box]"), "{b: [{w: '1'}]}").mended_paths == (("b", 0, "w"),)


def test_a_schema_that_is_silent_on_extras_takes_them_but_not_in_place_of_its_own_names():
    schema = {"type": "object", "properties": {"user_id": {"type": "integer"}}}

    def got(sent, **more):
        return call_once(lambda **values: values, sent, params=schema | more).value

    assert got({"userId": 1, "other": "2"}) == {"user_id": 1, "other": "2"}
    assert got({"arguments": {"user_id": 1}}) == {"user_id": 1}
    assert got({"userId": 1}, additionalProperties=True) == {"userId": 1}


class Sum(BaseModel):
    left: "Sum | Product | int"
    op: Literal["+"]


class Product(BaseModel):
    left: "Sum | Product | int"
    op: Literal["*"]


def test_a_deep_tree_of_unions_is_mended():
    tree, right = "1", 1
    for _ in range(40):
        tree, right = {"left": tree, "op": "*"}, {"left": right, "op": "*"}
    assert call_once(lambda x: x, {"x": tree}, params=Tool(echo("x: Sum | Product")).parameters).value == right
