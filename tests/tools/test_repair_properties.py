import json
import random
from typing import Any, Literal

import garbling
import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel
from support import public_cases, run_python

from fcall import FunctionRegistry, Tool


class Line(BaseModel):
    item_code: str
    count: int = 1


def order(
    user_id: int,
    note: str,
    lines: list[Line],
    unit: Literal["kg", "lb"],
    price: float,
    rush: bool = False,
    extra: Any = 0,
):
    return {**locals(), "lines": [line.model_dump() for line in lines]}


SCHEMA = Tool(order).parameters
REGISTRY = FunctionRegistry([order, Tool(lambda **values: values, name="declared", params=SCHEMA)])
TEXT = st.text() | st.text("{}[]\"'\\/#*`:, \nnulTre01")
FLOATS = st.floats(allow_nan=False, allow_infinity=False)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | FLOATS | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
ARGUMENTS = st.fixed_dictionaries(
    {
        "user_id": st.integers(),
        "note": TEXT,
        "lines": st.lists(st.fixed_dictionaries({"item_code": TEXT}, optional={"count": st.integers()}), max_size=3),
        "unit": st.sampled_from(["kg", "lb"]),
        "price": FLOATS,
    },
    optional={"rush": st.booleans(), "extra": JSON},
)


def assert_arrives(arguments, sent):
    typed, declared = REGISTRY.call("order", sent), REGISTRY.call("declared", sent)
    expected = order(**arguments | {"lines": [Line(**line) for line in arguments["lines"]]})
    assert json.dumps(typed.unwrap(), sort_keys=True) == json.dumps(expected, sort_keys=True)
    assert json.dumps(declared.unwrap(), sort_keys=True) == json.dumps(arguments, sort_keys=True)
    return typed.repairs + declared.repairs


@given(ARGUMENTS)
def test_valid_arguments_arrive_unchanged_with_no_repair(arguments):
    for sent in (arguments, json.dumps(arguments), json.dumps(arguments, ensure_ascii=False, indent=1)):
        assert assert_arrives(arguments, sent) == ()


@given(ARGUMENTS, st.integers())
def test_garbled_arguments_give_back_the_same_values(arguments, seed):
    rng = random.Random(seed)
    for _ in range(8):
        assert_arrives(arguments, garbling.garble(arguments, SCHEMA, rng))


@given(st.dictionaries(TEXT, JSON, max_size=3))
def test_no_proper_prefix_runs_but_the_empty_one(arguments):
    registry = FunctionRegistry([Tool(lambda **anything: anything, name="f")])
    for text in (json.dumps(arguments), json.dumps(json.dumps(arguments)), garbling.SYNTAXES["javascript"](arguments)):
        assert [end for end in range(len(text)) if registry.call("f", text[:end]).ok] == [0]


@given(st.text(st.characters()) | JSON, st.text(st.characters()))
def test_nothing_that_a_model_sends_makes_call_raise(sent, name):
    for result in (REGISTRY.call("order", sent), REGISTRY.call(name, sent)):
        assert result.content.encode()
        assert isinstance(json.loads(result.call.text), dict)


def test_noise_never_raises_and_never_runs_what_the_schema_refuses():
    rng, judge = random.Random(0), jsonschema.Draft202012Validator(SCHEMA)
    right = {"user_id": 1, "note": "a\\b", "lines": [{"item_code": "7"}], "unit": "kg", "price": 1.5}
    seeds = [garbling.garble(right, SCHEMA, rng) for _ in range(50)]
    results = [REGISTRY.call("declared", garbling.noise(rng, seeds)) for _ in range(5000)]
    assert {result.error for result in results} == {None, "invalid_arguments"}
    assert all(judge.is_valid(result.value) for result in results if result.ok)


def test_real_schemas_take_their_right_call_clean_and_garbled():
    rows, rng = public_cases("bfcl/calls.jsonl"), random.Random(0)
    registry = FunctionRegistry()
    for row in rows:
        name, description, schema = (row["tool"][key] for key in ("name", "description", "parameters"))
        registry.register(lambda **values: values, name, description, schema)
    assert [entry["function"]["parameters"] for entry in registry.schemas()] == [r["tool"]["parameters"] for r in rows]
    for row in rows:
        clean = registry.call(row["tool"]["name"], json.dumps(row["arguments"]))
        assert (repr(clean.value), clean.repairs) == (repr(row["arguments"]), ())
        garbled = registry.call(row["tool"]["name"], garbling.garble(row["arguments"], row["tool"]["parameters"], rng))
        assert not garbled.ok or garbled.value == row["arguments"]


@pytest.mark.parametrize("group", range(2))
def test_huge_bad_input_gets_a_short_refusal_under_a_memory_cap(group):
    code = """
        import sys
        from bad_input import BAD, REGISTRY
        for name in list(BAD)[int(sys.argv[1])::2]:
            result = REGISTRY.call("f", BAD[name]())
            assert result.error == "invalid_arguments" and len(result.content) < 2000, (name, result.content[:200])
            print(name)
    """
    assert run_python(code, group, megabytes=1000)
