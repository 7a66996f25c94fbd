import json
from datetime import date
from typing import Annotated, Literal

import pytest
from grammar import judge
from hypothesis import HealthCheck, find, given, settings
from hypothesis import strategies as st
from pydantic import Field
from specimens import SOUND, Tree
from support import public_cases, run_python

from fcall import ArgumentError, Tool
from fcall.testing import arguments, invalid_arguments
from fcall.testing.drawing import sample


def book(day: date, seats: Annotated[int, Field(ge=1, le=8)], area: Literal["in", "out"] = "in", note: str = ""):
    raise AssertionError("never called")


@pytest.mark.parametrize("tool", SOUND, ids=lambda tool: tool.name)
def test_arguments_are_json_that_needs_no_repair(tool):
    seen = []

    @settings(max_examples=5)
    @given(arguments(tool))
    def holds(sent):
        seen.append(sent)
        assert json.loads(json.dumps(sent, allow_nan=False, ensure_ascii=False).encode()) == sent
        assert tool.validator.validate(sent)[2] == ()

    holds()
    assert seen


def test_arguments_reach_optional_parameters_bounds_and_recursion():
    def grow(root: Tree): ...

    assert find(arguments(book), lambda sent: sent.get("area") == "out" and sent["seats"] == 8)
    roots = [sent["root"] for sent in sample(arguments(grow), 30)]
    assert any(child.get("children") for root in roots for child in root.get("children", ()))


def test_hypothesis_shrinks_what_is_drawn():
    def count(n: int, note: str = ""): ...

    assert find(arguments(count), lambda sent: sent["n"] > 2) == {"n": 3}


@settings(max_examples=40)
@given(invalid_arguments(book))
def test_invalid_arguments_are_refused_for_one_fault(sent):
    assert not judge(Tool(book).parameters)(sent)
    with pytest.raises(ArgumentError) as caught:
        Tool(book).validate(sent)
    assert len(caught.value.faults) == 1


def test_near_misses_lie_just_outside_and_are_of_every_kind():
    drawn = sample(invalid_arguments(book), 500)
    assert {0, 9} <= {sent.get("seats") for sent in drawn if isinstance(sent.get("seats"), int)}
    assert any("day" not in sent for sent in drawn)
    assert any(sent.keys() - {"day", "seats", "area", "note"} for sent in drawn)
    assert any(sent.get("area") == "inx" for sent in drawn)


@settings(max_examples=2, suppress_health_check=[HealthCheck.too_slow])
@given(st.data())
def test_near_misses_can_be_made_inside_a_hypothesis_test(data):
    assert not judge(Tool(book).parameters)(data.draw(invalid_arguments(book)))


def test_a_tool_that_takes_anything_has_no_invalid_arguments():
    assert invalid_arguments(lambda **anything: None).is_empty


@settings(max_examples=10)
@given(st.data())
def test_changing_what_was_drawn_does_not_change_later_draws(data):
    data.draw(CHOICES)["shape"].append(2)
    assert data.draw(CHOICES) == {"shape": [1]}


CHOICES = arguments(Tool(lambda shape: None, params={"shape": {"const": [1]}}))


@pytest.mark.parametrize(
    "schema",
    [
        {"oneOf": [{"type": "integer"}, {"type": "number", "minimum": 0}]},
        {"type": "string", "not": {"enum": ["", "a"]}, "maxLength": 1},
        {"type": "array", "contains": {"const": 5}, "items": {"type": "integer"}, "uniqueItems": True},
        {"type": "object", "minProperties": 2, "propertyNames": {"enum": ["a", "b", "c"]}},
        {"properties": {"a": {}, "b": {}}, "dependentRequired": {"a": ["b"]}, "type": "object"},
        {"type": "string", "format": "json-pointer"},
        {"type": "string", "format": "email", "pattern": r"@corp\.example$"},
        {"type": ["number", "null"], "minimum": 1e20},
        {"type": "array", "prefixItems": [{"type": "string"}, True], "items": False},
        {"type": "array", "items": {"type": "integer"}, "minItems": 40, "uniqueItems": True},
    ],
    ids=str,
)
def test_arguments_keep_to_a_schema_given_in_params(schema):
    tool = Tool(lambda x: None, params={"x": schema})
    drawn = sample(arguments(tool), 10)
    assert len(drawn) == 10
    assert all(map(judge(tool.parameters), drawn))


def test_arguments_work_on_every_schema_of_the_berkeley_leaderboard():
    for row in public_cases("bfcl/calls.jsonl"):
        tool = Tool(lambda **values: None, params=row["tool"]["parameters"])
        (sent,) = sample(arguments(tool), 1)
        assert tool.validate(sent) == sent, row["id"]


def test_the_scripted_model_needs_no_extra_and_the_rest_names_it():
    printed = run_python("""
        import sys
        sys.modules["hypothesis"] = None
        from fcall.testing import ScriptedModel
        try:
            from fcall.testing import check
        except ImportError as error:
            print(error)
    """)
    assert "[testing]" in printed
