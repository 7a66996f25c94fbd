"""`.repairs` says just what was done, and a refusal just what is wrong."""

import json
from decimal import Decimal
from typing import Any, Literal

import pytest
from pydantic import BaseModel
from support import call_once

from fcall import DefinitionError, FunctionRegistry, Tool

PYTHON, KEYS, FENCE = "read Python literals", "quoted bare keys", "removed a code fence"


class Cost(BaseModel):
    amount: Decimal


class Count(BaseModel):
    number: int
    user: str = ""


def f(
    x: Any = 0,
    n: int = 0,
    text: str = "",
    ns: list[int] = [],
    part: Cost | Count | None = None,
    unit: Literal["c"] = "c",
):
    return {name: value for name, value in locals().items() if value not in (0, "", [], None, "c")}


@pytest.mark.parametrize(
    ("sent", "value", "repairs"),
    [
        ('```json\n{"n": 1}\n```', {"n": 1}, [FENCE]),
        ('Here: {"n": 1}', {"n": 1}, ["removed text around the object"]),
        ('{"n": 1} {"n": 1}', {"n": 1}, ["dropped a repeat of the object"]),
        ('{"x": [1000], "x": [1000]}', {"x": [1000]}, ["dropped a repeated key"]),
        ('{"n": 1 /* one */}', {"n": 1}, ["removed comments"]),
        ('{"n": 1,}', {"n": 1}, ["removed trailing commas"]),
        ('{n: 1, "text": "é\u200b"}', {"n": 1, "text": "é\u200b"}, [KEYS]),
        ('{"x": True}', {"x": True}, [PYTHON]),
        ("{'n': 1}", {"n": 1}, [PYTHON]),
        ('{"x": ((), ([1], [2]))}', {"x": [[], [[1], [2]]]}, [PYTHON]),
        ('{"text": "it\\\'s"}', {"text": "it's"}, [PYTHON]),
        ('{"text": "a\nb"}', {"text": "a\nb"}, ["escaped control characters"]),
        ('{"text": "C:\\dir"}', {"text": "C:\\dir"}, ["kept backslashes that escape nothing"]),
        ('{"N": "1"}', {"n": 1}, ["n: read the key 'N' as this one", "n: read text as a number"]),
        ('{"n": 1, "unit": null}', {"n": 1}, ["unit: read null as the default"]),
        ('{"text": 0.00000010}', {"text": "0.00000010"}, ["text: read a number as text"]),
        ('{"ns": " ```json\\n[1]\\n```"}', {"ns": [1]}, [FENCE, "ns: read JSON text as a value"]),
        ('{"ns": "[\\"1\\"]"}', {"ns": [1]}, ["ns: read JSON text as a value", "ns[0]: read text as a number"]),
        ('{"part": {"number": "1"}}', {"part": Count(number=1)}, ["part.number: read text as a number"]),
        ('{"part": {"amount": 0.10000000000000000001}}', {"part": Cost(amount="0.10000000000000000001")}, []),
        ('{"part": {"number": 9007199254740993.0}}', {"part": Count(number=9007199254740993)}, []),
    ],
)
def test_the_repairs_are_those_that_were_made(sent, value, repairs):
    result = call_once(f, sent)
    assert (result.unwrap(), list(result.repairs)) == (value, repairs)


@pytest.mark.parametrize(
    ("sent", "words"),
    [
        ('{"x": ([1, 2])}', "a value stands in parentheses"),
        ('{"n": 1, "x": ([[1], 2])}', "a value stands in parentheses"),
        ("{x: [1}", "} closes nothing"),
        ("{x: 1 2}", "Expecting ',' delimiter near '{ \"x\" : 1 2 }'"),
        ('"{}" and more', "text follows the value"),
        ('{"x": [true], "x": [1]}', "given twice"),
        ('{"x": [], "x": {}}', "given twice"),
        ('{"x": {}, "x": []}', "given twice"),
        ('{"x": ["a"], "x": "a"}', "given twice"),
        ({"ns": [1, 9007199254740993e6]}, "ns[1]: this number would lose digits"),
        ({"part": {"number": 9007199254740993e6}}, "part.number: this number would lose digits"),
    ],
)
def test_a_refusal_names_its_cause(sent, words):
    result = call_once(f, sent)
    assert result.error == "invalid_arguments"
    assert words in result.content


@pytest.mark.parametrize("key", ['"x"', "x"])
def test_a_hundred_levels_pass_and_one_more_does_not(key):
    def nested(levels):
        return f"{{{key}: {'[' * (levels - 1)}1{']' * (levels - 1)}}}"

    assert json.dumps(call_once(f, nested(100)).unwrap()).count("[") == 99
    assert "more than 100 levels" in call_once(f, nested(101)).content


def test_an_injected_name_is_not_mended_at_the_top_and_means_nothing_below():
    def g(part: Count, user: str, User_: str = ""):
        return part.user

    registry = FunctionRegistry([Tool(g, inject="user")])
    assert registry.call("g", {"part": {"number": 1}, "user": "x"}, {"user": "app"}).error == "invalid_arguments"
    assert registry.call("g", {"part": {"number": 1, "USER": "x"}}, {"user": "app"}).value == "x"


def test_valid_rich_arguments_list_no_repair():
    assert Tool(f).validate('{"part": {"number": 1}}')["part"] == Count(number=1)
    assert call_once(lambda anything: 1, '{"anything": []}').repairs == ()


def test_a_mending_that_spoils_valid_arguments_is_taken_back():
    schema = {"type": "object", "properties": {"user_id": {"type": "integer"}}}
    result = call_once(lambda **values: values, '{userId: "someone"}', params=schema)
    assert (result.value, result.repairs) == ({"userId": "someone"}, (KEYS,))


def test_only_invalid_arguments_can_be_too_large_to_mend():
    def total(ns: list[int]):
        return sum(ns)

    assert call_once(total, json.dumps({"ns": [1e16] * 820_000})).ok
    assert 'ns[0]: expected integer, got "1"' in call_once(total, json.dumps({"ns": ["1"] * 400_000})).content


@pytest.mark.parametrize(
    ("schema", "start"),
    [
        ({"properties": {"n": {"type": "whole"}}}, "Tool 'f', parameter 'n': not a valid JSON Schema: \"whole\""),
        ({"properties": {}, "minProperties": "one"}, "Tool 'f': not a valid JSON Schema: \"one\""),
    ],
)
def test_a_faulty_schema_is_named_with_its_parameter(schema, start):
    with pytest.raises(DefinitionError) as caught:
        call_once(lambda **values: 1, params={"type": "object", **schema})
    assert str(caught.value).startswith(start)
