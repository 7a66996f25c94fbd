"""Random signatures from a grammar of types, and judges of their schemas that share no code with fcall."""

import collections
import dataclasses
import enum
import inspect
import re
import uuid
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal, NamedTuple, Optional, Union

import jsonschema
from annotated_types import Interval, Len, MultipleOf
from pydantic import BaseModel, Field, create_model
from typing_extensions import NotRequired, TypedDict

from fcall import Tool


class Tree(BaseModel):
    value: int
    children: list["Tree"] = []
    twin: Optional["Tree"] = None


Colour = enum.Enum("Colour", {"RED": "red", "BLUE": "blue"})
Level = enum.IntEnum("Level", {"LOW": 1, "HIGH": 9})
KEYS = [str, int, bool, Colour, Literal["a", "b"], uuid.UUID, date, Annotated[str, Field(pattern="^k[0-9]$")]]
SCALARS = [
    *KEYS,
    *(float, Decimal, datetime, time, timedelta, Level, Literal[1, "one", None], Literal[True], bytes),
    Annotated[int, Interval(ge=-3, lt=40)],
    Annotated[int, MultipleOf(5)],
    Annotated[float, Interval(gt=0, le=1)],
    Annotated[str, Len(2, 5)],
    Annotated[Decimal, Field(ge=0, max_digits=6, decimal_places=2)],
]
NAMES = ["a", "b", "title", "type", "properties", "default", "items", "user_id"]


def random_type(random, depth):
    if depth == 0 or random.random() < 0.25:
        return random.choice([*SCALARS, Any, Tree])
    a, b, name = random_type(random, depth - 1), random_type(random, depth - 1), f"T{random.randrange(4)}"

    def tagged():
        members = [
            create_model(name + tag, kind=(Literal[tag], ...), value=(t, ...)) for tag, t in (("x", a), ("y", b))
        ]
        return Annotated[Union[tuple(members)], Field(discriminator="kind")]

    return random.choice(
        [
            lambda: list[a],
            lambda: Annotated[list[a], Len(1, 3)],
            lambda: collections.deque[a],
            lambda: tuple[a, b],
            lambda: tuple[a, ...],
            lambda: set[random.choice(SCALARS)],
            lambda: dict[random.choice(KEYS), a],
            lambda: Optional[a],
            lambda: Union[a, b],
            lambda: create_model(name, one=(a, ...), title=(Optional[b], None), count=(int, 3)),
            lambda: TypedDict(name, {"one": a, "two": NotRequired[b]}),
            lambda: dataclasses.make_dataclass(name, [("one", a), ("two", bool, True)]),
            lambda: NamedTuple(name, [("one", a), ("two", b)]),
            tagged,
        ]
    )()


def random_tool(random):
    parameters = []
    for name in random.sample(NAMES, random.randint(1, 3)):
        annotation, default = random_type(random, 3), inspect.Parameter.empty
        if random.random() < 0.3:
            annotation, default = random.choice([(Optional[annotation], None), (Union[annotation, int], 4)])
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )

    def f(**values):
        """A tool."""

    f.__signature__ = inspect.Signature(parameters)
    return Tool(f)


FORMATS = jsonschema.FormatChecker(["date", "uuid"])
_CLOCK = r"([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)?"
for _name, _pattern in {
    "time": _CLOCK,
    "date-time": rf"(?!0000)\d{{4}}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])T{_CLOCK}",
    "duration": r"-?P(?=.)(\d+Y)?(\d+D)?(T(\d+H)?(\d+M)?([\d.]+S)?)?",
}.items():
    FORMATS.checks(_name)(lambda value, pattern=_pattern: not isinstance(value, str) or re.fullmatch(pattern, value))


def judge(schema):
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema, format_checker=FORMATS).is_valid
