"""Schemas in each format, plain and strict."""

import datetime
import enum
import json
from decimal import Decimal
from typing import Annotated, Any, Literal

import jsonschema_rs
import pytest
from hypothesis import given, settings
from hypothesis_jsonschema import from_schema
from pydantic import BaseModel, Field
from support import public_cases, run_python
from typing_extensions import NotRequired, TypedDict
from wires import FORMATS

from fcall import DefinitionError, FunctionRegistry, Tool
from fcall.formats import objections
from fcall.tools.schema import walk

COMMON = {"type", "description", "enum", "const", "properties", "required", "additionalProperties", "items", "anyOf"}
COMMON |= {"$ref", "$defs", "format", "pattern", "minItems"}
ALLOWED = {
    "openai": COMMON | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "maxItems"},
    "anthropic": COMMON | {"default"},
}


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog"]
    colour: Colour = Colour.RED


class Node(BaseModel):
    label: str = "root"
    children: list["Node"] = []


class Patch(TypedDict):
    note: NotRequired[str | None]


def rich(
    pet: Annotated[Cat | Dog, Field(discriminator="kind")],
    colour: Annotated[Colour, Field(description="Of the lead.")] = Colour.BLUE,
    spare: Cat | None = None,
    size: Literal[1, "big", None] = 1,
    limit: int | None = 5,
    title: str = "hidden",
    point: tuple[int, int] = (0, 0),
):
    return locals()


def entries(tools, format, strict=False):
    """The schema of each tool, and whether it is strict."""
    exported = FunctionRegistry(tools).schemas(format, strict)
    listed = exported[0]["functionDeclarations"] if format == "gemini" else [e.get("function", e) for e in exported]
    keys = ("parameters", "input_schema", "parametersJsonSchema", "inputSchema")
    return [(next(entry[key] for key in keys if key in entry), entry.get("strict", False)) for entry in listed]


def typed(annotation, *default):
    def f(x): ...

    f.__annotations__, f.__defaults__ = {"x": annotation}, default
    return f


def declared(schema, name="f"):
    return Tool(lambda **sent: sent, name=name, params=schema)


def assert_in_subset(schema, format):
    assert schema["type"] == "object"
    for node in walk(schema):
        assert node.keys() <= ALLOWED[format]
        assert node.keys() == {"$ref"} or (("type" in node) != ("anyOf" in node) and "$ref" not in node)
        assert ("array" in node.get("type", ())) == ("items" in node)
        if "object" in node.get("type", ()):
            assert node["additionalProperties"] is False
            assert format != "openai" or node["required"] == list(node["properties"])


def test_each_format_has_its_own_envelope():
    def 查询(city: str):
        """Look a city up."""

    registry = FunctionRegistry([查询])
    schema, head = registry["查询"].parameters, {"name": registry["查询"].wire_name, "description": "Look a city up."}
    assert registry.schemas() == [{"type": "function", "function": {**head, "parameters": schema}}]
    assert registry.schemas("openai-responses") == [{"type": "function", **head, "parameters": schema, "strict": False}]
    assert registry.schemas("anthropic") == [{**head, "input_schema": schema}]
    assert registry.schemas("gemini") == [{"functionDeclarations": [{**head, "parametersJsonSchema": schema}]}]
    assert registry.schemas("mcp") == registry.schemas("mcp", strict=True) == [{**head, "inputSchema": schema}]
    assert all(FunctionRegistry().schemas(format) == [] for format in [*FORMATS, "mcp"])


@pytest.mark.parametrize("format", ALLOWED)
def test_whatever_a_strict_schema_lets_a_model_write_runs(format):
    def simple(limit: int | None = 5, title: str = "hidden"): ...

    tool = Tool(rich if format == "openai" else simple)
    ((schema, strict),) = entries([tool], format, strict=True)
    assert strict

    @settings(max_examples=25)
    @given(from_schema(schema))
    def check(sent):
        values = tool.validate(json.dumps(sent))
        assert values["title"] == ("hidden" if sent.get("title") is None else sent["title"])
        assert values["limit"] == sent.get("limit", 5)

    check()


@pytest.mark.parametrize("format", ALLOWED)
@pytest.mark.parametrize(
    "fn",
    [
        rich,
        lambda: None,
        typed(Annotated[str, Field(min_length=2, pattern=r"^\bx")]),
        typed(set[Annotated[float, Field(gt=0)]]),
        typed(tuple[int, str] | None, None),
        typed(Decimal | datetime.date),
    ],
)
def test_strict_schemas_keep_to_the_providers_subset(format, fn):
    ((schema, strict),) = entries([Tool(fn, name="f")], format, strict=True)
    assert strict
    assert_in_subset(schema, format)


def test_a_constraint_that_is_left_out_is_told_and_still_enforced():
    registry = FunctionRegistry([typed(Annotated[int, Field(le=9, description="Count.")])])
    assert entries(registry, "anthropic", True)[0][0]["properties"]["x"]["description"] == "Count. (maximum: 9)"
    assert registry.call("f", {"x": 10}).error == "invalid_arguments"


def nested(levels):
    return {"type": "object", "properties": {"x": nested(levels - 1)}} if levels else {"type": "string"}


@pytest.mark.parametrize(
    ("fn", "strict_for"),
    [
        (typed(dict[str, int]), []),
        (typed(Any), []),
        (typed(list), []),
        (Tool(lambda **more: None, name="f"), []),
        (declared({"x": {"type": "object"}}), []),
        (typed(Node), ["openai"]),
        (typed(str | None, "hidden"), ["anthropic"]),
        (typed(Patch), ["anthropic"]),
        (declared({"x": {"enum": list(range(1001))}}), ["anthropic"]),
        (declared(nested(10)), ["openai", "anthropic"]),
        (declared(nested(11)), ["anthropic"]),
    ],
)
def test_a_tool_whose_meaning_would_change_goes_non_strict(fn, strict_for):
    for format in ALLOWED:
        (entry,) = entries([fn], format, strict=True)
        assert entry[1] == (format in strict_for)
        assert entry[1] or [entry] == entries([fn], format)


@pytest.mark.parametrize(
    ("shape", "required", "fit"),
    [({"type": "string"}, True, 20), ({"type": "string"}, False, 8), ({"type": ["string", "null"]}, True, 5)],
)
def test_tools_past_anthropics_room_for_strict_ones_go_non_strict(shape, required, fit):
    schema = {"type": "object", "properties": dict.fromkeys("abc", shape), "required": list("abc" * required)}
    tools = [declared(schema, f"t{i}") for i in range(25)]
    assert [strict for _, strict in entries(tools, "anthropic", True)] == [True] * fit + [False] * (25 - fit)


def test_every_array_has_items_for_openai():
    ((schema, _),) = entries([typed(list[tuple[int, str]])], "openai")
    assert all("items" in node for node in walk(schema) if node.get("type") == "array")
    accepts = jsonschema_rs.validator_for(schema).is_valid
    assert (accepts({"x": [[1, "a"]]}), accepts({"x": [["a", 1]]})) == (True, False)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("strict", [False, True])
def test_branches_at_the_root_become_properties_and_are_still_enforced(format, strict):
    branches = [{"properties": {key: {"type": "string"}}, "required": [key]} for key in ("id", "email")]
    registry = FunctionRegistry([declared({"type": "object", "oneOf": branches})])
    ((schema, _),) = entries(registry, format, strict)
    assert (list(schema["properties"]), schema.keys()) == (["id", "email"], {"type", "properties", "description"})
    assert [registry.call("f", sent).ok for sent in ({"id": "1"}, {"id": "1", "email": "a"})] == [True, False]


def test_gemini_gets_no_keyword_beside_a_reference_and_no_more_than_512_tools():
    ((schema, _),) = entries([rich], "gemini")
    assert all("const" not in node and ("$ref" not in node or len(node) == 1) for node in walk(schema))
    with pytest.raises(DefinitionError, match="'t512'"):
        entries([Tool(rich, name=f"t{i}") for i in range(513)], "gemini")


def test_objections_name_what_no_rewriting_mends():
    def weather(城市: str, title: tuple[int, int]): ...

    assert objections(rich) == objections(typed(Node)) == objections(typed(Any)) == []
    (objection,) = objections(weather)
    assert "Anthropic" in objection and "城市" in objection


def test_the_bytes_are_the_same_in_every_process(monkeypatch):
    code = """
        from typing import Literal
        from fcall import FunctionRegistry
        def f(a: int = 1, b: Literal["x", 1] = 1, c: tuple[int, str] | None = None, d: set[str] = set()): ...
        print([FunctionRegistry([f]).schemas(format, True) for format in ("openai", "anthropic", "gemini")])
    """
    printed = set()
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        printed.add(run_python(code))
    assert len(printed) == 1


def test_real_schemas_export_in_every_format_and_take_their_right_call():
    rows = public_cases("bfcl/calls.jsonl")
    tools = [declared(row["tool"]["parameters"], f"t{i}") for i, row in enumerate(rows)]
    for format in [*FORMATS, "mcp"]:
        for row, (schema, _) in zip(rows, entries(tools, format), strict=True):
            assert jsonschema_rs.is_valid(schema, row["arguments"])
    for format in ALLOWED:
        strict = [schema for tool in tools for schema, is_strict in entries([tool], format, True) if is_strict]
        assert len(strict) > 0.9 * len(rows)
        for schema in strict:
            assert_in_subset(schema, format)
