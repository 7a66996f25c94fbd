"""Calls with nothing special about them take shorter ways, which must end where the long ones do."""

import copy
import dataclasses
import json
import pickle
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import Annotated, Literal
from uuid import UUID

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field
from support import call_once

from fcall import FunctionRegistry, Tool, ToolCall


def flat(
    n: Annotated[int, Field(ge=0, lt=9)] = 0,
    x: Annotated[float, Field(gt=-1)] = 0.0,
    s: Annotated[str, Field(max_length=2)] | None = None,
    b: bool = False,
    c: Literal["a", ":"] | None = None,
    xs: Annotated[list[float], Field(max_length=2)] = [],
    m: dict[str, int] = {},
):
    return locals()


SCHEMA = Tool(flat).parameters
TOOLS = [flat, Tool(lambda **values: values, name="declared", params=SCHEMA)]
# A rule that says nothing, and that the one-pass reader does not know.
LONG_WAY = Tool(lambda **values: values, name="declared", params=SCHEMA | {"minProperties": 0})
SCALARS = ["0", "8", "9", "-1", "2.0", "0.5", "1e2", "1e999", "NaN", "true", "null", '"a"', '":"', '"abc"', '"1"']
SCALARS += [str(2**53 + 1), "9" * 400, '"\\ud800"', '"😀😀"']
VALUES = st.sampled_from(SCALARS)
VALUES |= st.lists(VALUES, max_size=3).map(lambda items: f"[{','.join(items)}]")
VALUES |= st.tuples(VALUES, st.sampled_from(["}", ', "k": 1}'])).map(lambda pair: '{"k": ' + "".join(pair))
MEMBERS = st.lists(st.tuples(st.sampled_from([*SCHEMA["properties"], "other"]), VALUES), max_size=2)


@settings(max_examples=1000)
@given(MEMBERS, st.sampled_from([0, 400]))
def test_flat_arguments_are_judged_as_any_others(members, spaces):
    text = "{" + ", ".join(f'"{key}": {value}' for key, value in members) + " " * spaces + "}"
    typed, short = (FunctionRegistry(TOOLS).call(name, text) for name in ("flat", "declared"))
    long = FunctionRegistry([LONG_WAY]).call("declared", text)
    assert (short.error, short.repairs) == (long.error, long.repairs)
    assert json.dumps(short.value, sort_keys=True) == json.dumps(long.value, sort_keys=True)
    assert typed.ok == long.ok
    if typed.ok:
        jsonschema.validate(typed.value, SCHEMA)
        assert {type(number) for number in [typed.value["x"], *typed.value["xs"]]} == {float}


@pytest.mark.parametrize("listeners", [[], [lambda event: None]])
def test_a_result_has_its_call_and_can_be_copied(side, listeners):
    async def later(n: int):
        return n

    registry = FunctionRegistry([later, Tool(lambda n: n, name="now")], listeners=listeners)
    for name in ("later", "now"):
        for use in (copy.copy, copy.deepcopy, dataclasses.replace, lambda r: pickle.loads(pickle.dumps(r))):
            result = use(side.call(registry, name, '{"n": 1}', id="c"))
            assert (result.call, result.value, result.content) == (ToolCall("c", name, '{"n": 1}'), 1, "1")
        with pytest.raises(dataclasses.FrozenInstanceError):
            result.call = None


class Colour(Enum):
    RED = "red"


class Reading(BaseModel):
    value: float
    day: date | None = None


@dataclasses.dataclass
class Pair:
    left: object
    right: object


LEAVES = st.sampled_from([Colour.RED, date(2026, 1, 2), Decimal("1.10"), UUID(int=1), b"x", object(), None, True])
LEAVES |= st.integers() | st.text(st.characters(), max_size=3) | st.sampled_from([0.5, float("nan"), float("inf")])
LEAVES |= st.builds(Reading, value=st.sampled_from([0.5, float("nan")]))
RESULTS = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.tuples(inner)
        | st.builds(Pair, inner, inner)
        | st.dictionaries(st.sampled_from(["a", "é", None, 1]), inner, max_size=2)
    ),
    max_leaves=4,
)


@given(RESULTS)
def test_a_value_is_written_the_same_beside_one_that_must_be_trimmed(value):
    assert call_once(lambda: [value, []]).content == call_once(lambda: [value, iter([])]).content
