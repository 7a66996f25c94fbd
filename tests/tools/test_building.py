"""Values are built as the exported schema reads them, and a validator's refusal says where and why."""

from collections.abc import Iterable
from datetime import date
from enum import Enum, IntEnum
from functools import partial
from typing import Annotated, Any

import pytest
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field
from support import call_once

from fcall import ArgumentError, FunctionRegistry, Tool


def taking(annotation):
    def f(x):
        return x

    f.__annotations__["x"] = annotation
    return f


class Filter(BaseModel):
    limit: int = 10
    either: "Filter | dict[str, int] | None" = None


class Level(IntEnum):
    LOW = 1


@pytest.mark.parametrize(
    ("annotation", "sent", "value"),
    [
        (Filter | dict[str, Any], {"owner": "bob"}, {"owner": "bob"}),
        (Filter, {"either": {"either": {"n": 1}}}, Filter(either=Filter(either={"n": 1}))),
        (list[date] | list[str], ["86400"], ["86400"]),
        (list[date] | list[str], ["2026-01-02"], [date(2026, 1, 2)]),
        (bool | Level, 1, Level.LOW),
        (set[int] | tuple[int, ...], [1, 1], (1, 1)),
        (Annotated[date | int, BeforeValidator(lambda text: date(2026, 1, 2))], 5, date(2026, 1, 2)),
        (Annotated[date | bool, BeforeValidator(lambda text: "yes")], True, True),
    ],
)
def test_a_union_gives_a_value_to_a_member_whose_schema_takes_it(annotation, sent, value):
    result = call_once(taking(annotation), {"x": sent})
    assert (repr(result.value), result.repairs) == (repr(value), ())


def test_an_iterable_is_whole_after_an_approver_has_read_it():
    def total(numbers: Iterable[int]):
        return sum(numbers)

    registry = FunctionRegistry([Tool(total, approval=lambda values: sum(values["numbers"]) > 1, cache=True)])
    for numbers in ([1, 2], [3, 4]):
        result = registry.call("total", {"numbers": numbers}, approve=lambda call: any(call.arguments["numbers"]))
        assert result.value == sum(numbers)


def test_an_enum_may_have_any_name():
    status = Enum("Order status [v2]", {"OPEN": "open"})
    assert call_once(taking(tuple[status, status] | list[status]), {"x": ["open"]}).value == [status.OPEN]

    def twice(first: status, second: status): ...

    assert call_once(twice, {"first": "open", "second": "open"}).ok


def test_an_open_mapping_does_not_let_a_model_set_a_bound_value():
    send = partial(lambda token, **others: token, token="the app's")
    result = call_once(
        send, {"text": "hi", "token": "mine"}, params={"type": "object", "additionalProperties": {"type": "string"}}
    )
    assert [(fault.path, fault.kind) for fault in result.exception.faults] == [(("token",), "unknown")]


def even(number):
    if number % 2:
        raise ValueError("must be even")
    return number


@pytest.mark.parametrize(
    ("annotation", "sent", "fault"),
    [
        (dict[str, list[Annotated[int, AfterValidator(even)]]], {"k": [2, 3]}, (("x", "k", 1), "must be even")),
        (date | list[Annotated[int, AfterValidator(even)]], [3], (("x", 0), "must be even")),
        (Annotated[str, AfterValidator(int)], "secret", (("x",), "refused (ValueError)")),
        (
            Annotated[date, Field(gt=date(2026, 1, 1))],
            "2020-01-01",
            (("x",), "Input should be greater than 2026-01-01"),
        ),
    ],
)
def test_a_validators_refusal_has_the_path_and_only_its_own_words(annotation, sent, fault):
    with pytest.raises(ArgumentError) as caught:
        Tool(taking(annotation)).validate({"x": sent})
    assert [(each.path, each.text) for each in caught.value.faults] == [fault]
    assert caught.value.faults[0].kind == "invalid"
