import functools
import gc
import inspect
import math
import os
import re
import runpy
import sqlite3
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import Annotated, Any, Literal, Optional

import jsonschema
import pytest
from annotated_types import Ge, Gt, Le, Lt, MaxLen, MinLen
from hypothesis import given
from hypothesis import strategies as st
from pydantic import AfterValidator, AliasPath, BaseModel, Field, create_model
from support import call_once, run_python
from typing_extensions import NotRequired, TypedDict, Unpack

from fcall import DefinitionError, FunctionRegistry, Injected, Tool, ToolCall, tool


def properties(fn, **options):
    schema = Tool(fn, **options).parameters
    jsonschema.Draft202012Validator.check_schema(schema)
    return schema["properties"]


def test_the_mark_returns_the_very_function():
    def add(a: int, b: int = 2) -> int:
        """Add."""
        return a + b

    assert tool(add) is add
    assert tool(name="plus")(add) is add
    assert add(1) == 3
    assert (Tool(add).name, Tool(add).description) == ("plus", "Add.")
    assert Tool(add).parameters == {
        "type": "object",
        "properties": {"a": {"type": "integer"}, "b": {"type": "integer", "default": 2}},
        "required": ["a"],
        "additionalProperties": False,
    }


def add(a: int, b: int) -> int:
    """Add."""
    return a + b


async def add_later(a: int, b: int) -> int:
    """Add."""
    return a + b


class Adder:
    """Add."""

    def __call__(self, a: int, b: int):
        return a + b

    def method(self, a: int, b: int):
        """Add."""
        return a + b

    @classmethod
    def of_class(cls, a: int, b: int):
        """Add."""
        return a + b

    @staticmethod
    def static(a: int, b: int):
        """Add."""
        return a + b


def add_three(first: int, a: int, b: int, token: str):
    """Add."""
    return a + b


def wrapped(fn):
    return functools.wraps(fn)(lambda *args, **kwargs: fn(*args, **kwargs))


@pytest.mark.parametrize(
    "fn",
    [
        *(add, add_later, Adder(), Adder().method, Adder.of_class, Adder.static, wrapped(add), wrapped(add_later)),
        *(functools.partial(add_three, 0, token="hunter2"), functools.partial(add_later), functools.cache(add)),
    ],
)
def test_any_callable_is_a_tool(fn, side):
    registry = FunctionRegistry([fn])
    (made,) = registry
    assert (made.description, list(made.parameters["properties"])) == ("Add.", ["a", "b"])
    assert side.call(registry, made.name, '{"a": 1, "b": 2}').value == 3


def test_builtins_and_classes_are_tools():
    @dataclass
    class Point:
        x: int

    assert call_once(math.sqrt, {"x": 9}).value == 3
    assert call_once(os.path.join, {"a": "x", "p": ["y", "z"]}).value == os.path.join("x", "y", "z")
    assert call_once(Point, {"x": "1"}).value == Point(1)
    with pytest.raises(DefinitionError, match="cannot carry a mark"):
        tool(math.sqrt)


def test_a_partial_keeps_the_mark_and_its_bound_values_cannot_be_set():
    @tool(approval=True)
    def send(to: str, body: str, **headers: str):
        return to

    bound = functools.partial(send, "boss", sender="me")
    assert Tool(bound).options["approval"] is True
    for name in ("to", "sender"):
        assert call_once(bound, {"body": "", name: "x"}, approval=False).error == "invalid_arguments"


def test_positional_only_parameters_and_keywords_work():
    def f(a: int, b: int = 2, c: int = 3, /, *args, d: int = 4, **more: int):
        return a, b, c, d, more

    assert call_once(f, {"a": 1, "c": 5, "e": "6"}).value == (1, 2, 5, 4, {"e": 6})
    assert call_once(f, {"a": 1, "e": "x"}).error == "invalid_arguments"


def test_unpacked_keywords_are_parameters():
    class Options(TypedDict):
        a: int
        b: NotRequired[str]

    def f(**options: Unpack[Options]):
        return options

    assert Tool(f).parameters["required"] == ["a"]
    assert call_once(f, {"a": 1}).value == {"a": 1}


def test_any_parameter_name_works():
    def f(model_config: int, _rev: int, title: int, properties: int, 城市: int, default: int, self: int, type: int):
        return locals()

    sent = dict.fromkeys(inspect.signature(f).parameters, 1)
    assert list(properties(f)) == list(sent)
    assert call_once(f, sent | {"城市": "1"}).value == sent


def test_field_gives_constraints_aliases_and_defaults():
    def f(
        from_: Annotated[int, Field(alias="from", ge=1, description="Start.")],
        size: int = Field(10, le=50),
        tags: list[str] = Field(default_factory=list),
        note: Annotated[str, "Free text."] = "",
    ):
        return from_, size, tags

    assert properties(f)["from"] == {"type": "integer", "minimum": 1, "description": "Start."}
    assert properties(f)["note"] == {"type": "string", "description": "Free text."}
    assert Tool(f).parameters["required"] == ["from"]
    assert call_once(f, {"from": 2}).value == (2, 10, [])
    assert call_once(f, {"from": 2, "size": 51}).error == "invalid_arguments"


def test_postponed_annotations_find_local_types():
    def make():
        Level = Literal["low", "high"]

        class Leaf(BaseModel):
            n: int

        @dataclass
        class Branch:
            leaf: "Leaf"

        @tool
        def f(branch: "Branch", level: Optional["Level"], db: "Injected[Missing] | None" = None) -> "Missing":  # noqa: F821
            return branch.leaf.n, level

        return f

    assert call_once(make(), {"branch": {"leaf": {"n": 1}}, "level": "low"}).value == (1, "low")


def test_definitions_are_inlined_unless_recursive_or_used_twice():
    class Once(BaseModel):
        title: str

    class Twice(BaseModel):
        n: int

    class Node(BaseModel):
        next: "Node | None" = None

    def f(a: Once, b: Twice, c: list[Twice], d: Node): ...

    schema = Tool(f).parameters
    assert sorted(schema["$defs"]) == ["Node", "Twice"]
    assert schema["properties"]["a"]["properties"] == {"title": {"type": "string"}}
    assert len(re.findall("'title': ", str(schema))) == 1


def test_two_types_with_one_name_stay_two():
    first, second = create_model("Item", a=int), create_model("Item", b=str)

    def f(x: first, y: second):
        return x.a, y.b

    assert call_once(f, {"x": {"a": 1}, "y": {"b": "2"}}).value == (1, "2")


def test_only_harmless_defaults_are_shown():
    class Mode(Enum):
        FAST = "fast"

    class Config(BaseModel):
        key: str = "hunter2"
        mode: Mode = Mode.FAST

    def f(
        config: Config = Config(),
        token: str = "hunter2",
        headers: dict = {"a": "hunter2"},
        top: float = math.inf,
        mode: Mode | None = Mode.FAST,
        unit: Literal["c", "f"] = "c",
        on: bool = False,
        none: int | None = None,
    ): ...

    assert "hunter2" not in str(Tool(f).parameters)
    shown = {name: body["default"] for name, body in properties(f).items() if "default" in body}
    assert shown == {"mode": "fast", "unit": "c", "on": False, "none": None}


def test_equal_annotations_that_differ_get_their_own_schemas():
    def f(a: Literal["a", "b"], b: Literal["b", "a"], c: Literal[1], d: Literal[True]): ...

    assert repr([body.get("enum") or body["const"] for body in properties(f).values()]) == repr(
        [["a", "b"], ["b", "a"], 1, True]
    )


def test_a_tool_that_is_gone_keeps_no_class_alive():
    def make():
        class Item(BaseModel):
            n: int

        def f(item: Item): ...

        assert call_once(f, {"item": {"n": 1}}).ok
        return weakref.ref(Item)

    item = make()
    gc.collect()
    assert item() is None


def test_the_bytes_are_the_same_in_every_process(monkeypatch):
    code = """
        from typing import Literal
        from pydantic import BaseModel
        from fcall import FunctionRegistry
        class A(BaseModel):
            tags: set[Literal["x", "y", "z"]] = {"x", "y"}
        def f(a: A, b: list[A] | None, c: tuple[int, str], **more: int): ...
        registry = FunctionRegistry([f])
        registry.register(f, name="查询")
        print(registry.subset({"f", "查询"}).schemas())
    """
    outputs = set()
    for seed in "123":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        outputs.add(run_python(code))
    assert len(outputs) == 1


def test_changing_an_exported_schema_changes_nothing():
    registry = FunctionRegistry([add])
    before = repr(registry.schemas())
    registry.schemas()[0]["function"]["parameters"]["properties"]["a"].clear()
    registry["add"].parameters["required"].clear()
    assert repr(registry.schemas()) == before


@pytest.mark.parametrize("annotation", [sqlite3.Connection, Callable[[], int], "Missing", list[Injected[int]]])
def test_a_type_that_json_cannot_carry_names_the_tool_and_the_parameter(annotation):
    def lookup(db: annotation): ...

    with pytest.raises(DefinitionError, match="'lookup', parameter 'db'"):
        FunctionRegistry([lookup]).schemas()
    with pytest.raises(DefinitionError, match="'db'"):
        call_once(lookup)


@pytest.mark.parametrize("options", [{"timout": 1}, {"timeout": "1"}, {"retries": -1}, {"approval": "yes"}])
def test_a_wrong_option_raises(options):
    with pytest.raises(DefinitionError, match=next(iter(options))):
        tool(**options)


DOCSTRINGS = [
    "Look up.\n\nArgs:\n    city (str): The\n        city.\n    days: Days: ahead.\n\nUse it sparingly.",
    "Look up.\nArgs:\n    city: The city.\n    days: Days: ahead.\nUse it sparingly.",
    "Look up.\n\nArgs:\n\n    city: The city.\n\n    days: Days: ahead.\n\nUse it sparingly.",
    "Look up.\r\n\r\nargs:\r\n  - city: The city.\r\n  - days: Days: ahead.\r\n\r\nUse it sparingly.",
    "Look up.\n\nArgs:\ncity: The city.\ndays: Days: ahead.\n\nUse it sparingly.",
    "Look up.\n\nParameters\n----------\ncity : str\n    The city.\ndays\n    Days: ahead.\n\nUse it sparingly.",
    "Look up.\nParameters\n----------\n\ncity: str\n    The city.\ndays : int\n    Days: ahead.\nUse it sparingly.",
    "Look up.\n\n:param city: The\n    city.\n:type city: str\n:param int days: Days: ahead.\n\nUse it sparingly.",
    "Look up.\n:param city: The city.\n:param dict[str, int] days: Days: ahead.\nUse it sparingly.",
]


@pytest.mark.parametrize("docstring", DOCSTRINGS)
def test_parameter_text_goes_to_the_parameter_and_the_rest_to_the_description(docstring):
    def f(city: str, days: int): ...

    f.__doc__ = docstring.replace("\n", "\n    ")
    assert Tool(f).description.split() == ["Look", "up.", "Use", "it", "sparingly."]
    assert [body["description"] for body in properties(f).values()] == ["The city.", "Days: ahead."]


def test_a_docstring_may_start_with_its_heading_and_keeps_other_sections():
    def f(a: int):
        """Args:
            a: One.

        Returns:
            Two.
        """

    assert (properties(f)["a"]["description"], Tool(f).description) == ("One.", "Returns:\n    Two.")


def test_params_takes_a_bare_map_and_fills_in_no_default():
    def f(symbol, limit=5, admin=False):
        return symbol, limit

    params = {"symbol": {"type": "string"}, "limit": {"type": "integer", "default": 9}}
    assert Tool(f, params=params).parameters["required"] == ["symbol"]
    assert Tool(f, params=params).validate({"Symbol": 600519}) == {"symbol": "600519"}
    assert call_once(f, {"symbol": "A"}, params=params).value == ("A", 5)
    for sent in (params, {"type": "object", "properties": params}):
        assert call_once(f, {"symbol": "A", "admin": True}, params=sent).error == "invalid_arguments"


def test_params_takes_any_schema_keyword():
    schema = {
        "properties": {"a b/c": {"$ref": "#/definitions/n"}, "type": {"allOf": [{"enum": ["x"]}]}, "y": {}},
        "definitions": {"n": {"type": "integer"}},
        "patternProperties": {"^x-": {"type": "boolean"}},
        "dependentRequired": {"y": ["type"]},
    }
    result = call_once(lambda **values: values, {"a b/c": "1", "type": "X", "x-1": "true"}, params=schema)
    assert result.value == {"a b/c": 1, "type": "x", "x-1": True}
    assert '"type" is a required' in call_once(lambda **values: values, {"y": 1}, params=schema).content


@pytest.mark.parametrize("body", [{"type": "strng"}, {"$ref": "file:///nowhere/schema.json"}, "string"])
def test_a_params_schema_that_is_not_valid_or_not_local_raises(body):
    with pytest.raises(DefinitionError, match="'f'"):
        call_once(lambda a: a, {"a": 1}, params={"a": body})


def test_injected_values_come_from_the_context_alone():
    @tool(inject="db")
    def f(db, user: Injected[str], call: Injected[ToolCall], role: Optional[Injected[str]] = "guest", **more):
        return db, user, call.name, role

    registry, context = FunctionRegistry([f]), {"db": 1, "user": "ann"}
    assert not re.search("db|user|call|role", str(registry["f"].parameters))
    assert registry.call("f", {}, context).value == (1, "ann", "f", "guest")
    for sent in ({"user": "root"}, {"role": "admin"}, '{"db": 2,}'):
        assert registry.call("f", sent, context).error == "invalid_arguments"
    with pytest.raises(DefinitionError, match="'f', parameter 'user'"):
        registry.call("f", {}, {"db": 1})


PLAIN = st.recursive(
    st.sampled_from([str, int, float, bool, Any, Literal["b", "a"], Literal[2], Literal[1, "a"], Literal[True, False]])
    | st.sampled_from(
        [Annotated[int, Ge(1), Lt(9)], Annotated[float, Gt(0), Le(1)], Annotated[str, MinLen(1), MaxLen(2)]]
    ),
    lambda inner: st.one_of(
        inner.map(make)
        for make in (
            lambda t: list[t],
            lambda t: dict[str, t],
            lambda t: Optional[t],
            lambda t: Annotated[list[t], MaxLen(3)],
        )
    ),
    max_leaves=3,
)


@given(PLAIN, st.sampled_from(["1", "2.0", "0.5", '"a"', "true", "null", "[1, 2.0]", "[1]", '["b"]', '{"k": 1}']))
def test_plain_types_get_the_schema_and_values_that_pydantic_gives(annotation, sent):
    def short_cut(x: annotation):
        return x

    def through_pydantic(x: Annotated[annotation, AfterValidator(lambda value: value)]):
        return x

    assert Tool(short_cut).parameters == Tool(through_pydantic).parameters
    assert len({repr(call_once(f, f'{{"x": {sent}}}').value) for f in (short_cut, through_pydantic)}) == 1


def test_importing_fcall_and_calling_a_plain_tool_loads_nothing_heavy():
    code = """
        import sys
        from fcall import FunctionRegistry
        def f(city: str, days: list[int] | None = None): ...
        registry = FunctionRegistry([f])
        assert registry.schemas() and registry.call("f", '{"city": "Oslo", "days": [1]}').ok
        print(*sys.modules)
    """
    heavy = {"pydantic", "openai", "anthropic", "asyncio", "hypothesis", "fcall.testing", "fcall.toolkits", "fcall.cli"}
    assert not heavy.intersection(run_python(code).split())


class Quarter(Enum):
    FIRST = date(2026, 1, 1)


class Size(Enum):
    SMALL = (640, 480)


class Mood(Enum):
    GLAD = "glad"
    SAD = "sad"


class Glad(BaseModel):
    mood: Literal[Mood.GLAD]


class Sad(BaseModel):
    mood: Literal[Mood.SAD]


class Deep(BaseModel):
    first: int = Field(validation_alias=AliasPath("numbers", 0))


@pytest.mark.parametrize(
    ("annotation", "sent", "value"),
    [
        (Quarter, "2026-01-01", Quarter.FIRST),
        (tuple[Size, Size], [[640, 480], [640, 480]], (Size.SMALL, Size.SMALL)),
        (Literal[Mood.GLAD, "other"], "glad", Mood.GLAD),
        (Literal[b"x"], "x", b"x"),
        (Annotated[Glad | Sad, Field(discriminator="mood")], {"mood": "sad"}, Sad(mood=Mood.SAD)),
        (Deep, {"first": 1}, Deep(numbers=[1])),
    ],
)
def test_what_the_schema_asks_for_is_taken_where_pydantic_alone_would_refuse_it(annotation, sent, value):
    def f(x): ...

    f.__annotations__["x"] = annotation
    assert Tool(f).validate({"x": sent}) == {"x": value}


FOR_TYPE_CHECKERS = """
from __future__ import annotations
import typing
from fcall import Injected

if typing.TYPE_CHECKING:
    import datetime as dt, no_such_module
    from collections.abc import Sequence
    from typing import TypeAlias
    from _typeshed import StrPath

    Day = dt.date
    Days: TypeAlias = Sequence[Day]
    Quoted: TypeAlias = "dt.time | None"
    Loop = list[Loop]

def first(days: Days, at: Quoted = None, db: Injected[no_such_module.Db] = None) -> StrPath: return days[0].year
def stubbed(x: StrPath): ...
def looped(x: Loop): ...
def misspelt(x: Dya): ...
"""


@pytest.fixture
def checked_module(tmp_path):
    (tmp_path / "checked.py").write_text(FOR_TYPE_CHECKERS)
    return runpy.run_path(str(tmp_path / "checked.py"))


def test_types_that_are_there_for_type_checkers_alone_are_resolved(checked_module):
    first = checked_module["first"]
    assert properties(first)["days"] == {"type": "array", "items": {"type": "string", "format": "date"}}
    assert FunctionRegistry([first]).call("first", {"days": ["2026-01-02"], "at": "12:00"}).unwrap() == 2026
    assert not {"dt", "Days"} & first.__globals__.keys()


@pytest.mark.parametrize(("name", "cause"), [("stubbed", "_typeshed"), ("looped", "Loop"), ("misspelt", "Dya")])
def test_a_type_that_cannot_be_had_is_named_with_the_way_out(checked_module, name, cause):
    with pytest.raises(DefinitionError, match=rf"parameter 'x'.*{cause}.*params="):
        properties(checked_module[name])


def test_a_method_of_a_json_scalar_takes_its_object_as_a_parameter():
    registry = FunctionRegistry([str.split, int.bit_length])
    assert properties(str.split)["self"] == {"type": "string"}
    assert registry.call("split", {"self": "a-b", "sep": "-"}).value == ["a", "b"]
    assert registry.call("bit_length", {"self": "8"}).value == 4
    with pytest.raises(DefinitionError, match="needs its object"):
        properties(list.append)
