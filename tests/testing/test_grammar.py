"""fcall on itself: for random signatures, the exported schema and the validator agree."""

import json
import os
from random import Random

import pytest
from grammar import judge, random_tool
from pydantic import TypeAdapter

from fcall import ArgumentError, FunctionRegistry, Tool
from fcall.testing import arguments, check, invalid_arguments
from fcall.testing.drawing import Drawer, sample
from fcall.testing.edges import Tour
from fcall.testing.strategies import space_of

SEEDS = range(int(os.environ.get("FCALL_SIGNATURES", "6")))


def repairs(tool, sent):
    """None if the arguments are refused."""
    try:
        return tool.validator.validate(json.dumps(sent))[2]
    except ArgumentError:
        return None


@pytest.mark.parametrize("seed", SEEDS)
def test_the_schema_and_the_validator_agree_in_both_directions(seed):
    tool = random_tool(Random(seed))
    allows, drawn = judge(tool.parameters), sample(arguments(tool), 15)
    types = {parameter.name: TypeAdapter(parameter.annotation) for parameter in tool.signature.named}
    assert len(drawn) == 15
    for sent in drawn:
        assert allows(sent), sent
        assert repairs(tool, sent) == (), sent
        for name, value in tool.validate(sent).items():
            types[name].validate_python(value, strict=True)
    for sent in sample(invalid_arguments(tool), 10):
        assert not allows(sent), sent
        assert repairs(tool, sent) is None
    for _, sent in Tour(space_of(tool), Drawer(wide=True)).misses():
        assert not allows(sent), sent
        assert repairs(tool, sent) != (), sent
    check(tool, examples=15)


@pytest.mark.parametrize("format", ["openai", "anthropic"])
@pytest.mark.parametrize("seed", SEEDS)
def test_a_call_that_fits_the_strict_schema_is_refused_only_for_a_constraint_that_was_left_out(seed, format):
    tool = random_tool(Random(seed))
    (entry,) = FunctionRegistry([tool]).schemas(format, strict=True)
    schema = entry["function"]["parameters"] if format == "openai" else entry["input_schema"]
    plain, strict = judge(tool.parameters), judge(schema)
    for sent in sample(arguments(tool), 10):
        filled = with_nulls(sent, schema, schema) if format == "openai" else sent
        assert strict(filled), filled
        assert tool.validate(filled) is not None
        assert repairs(tool, filled) == () or not plain(filled)
    loosened = judge(without_constraints(tool.parameters))
    for sent in sample(arguments(Tool(lambda **values: None, params=schema)), 10):
        assert strict(sent), sent
        assert loosened(sent), sent
        assert repairs(tool, sent) != () or plain(sent), sent
        if plain(sent) and space_of(tool).root.allows(sent):  # No keyword states the digits of a Decimal.
            assert repairs(tool, sent) == (), sent


def with_nulls(value, schema, root):
    """The value as a model in OpenAI's strict mode sends it: with null for each key that it leaves out."""
    if "$ref" in schema:
        return with_nulls(value, root["$defs"][schema["$ref"].split("/")[-1]], root)
    for branch in schema.get("anyOf", ()):
        if judge({**branch, "$defs": root.get("$defs", {})})(filled := with_nulls(value, branch, root)):
            return filled
    if isinstance(value, dict) and "properties" in schema:
        inner = {key: with_nulls(item, schema["properties"].get(key, {}), root) for key, item in value.items()}
        return dict.fromkeys(schema.get("required", ())) | inner
    if isinstance(value, list):
        places = [*schema.get("prefixItems", ()), *[schema.get("items", {})] * len(value)]
        return [with_nulls(item, place, root) for item, place in zip(value, places, strict=False)]
    return value


def without_constraints(schema):
    """Its types, choices and keys alone, with null for what is optional."""
    kept = {key: schema[key] for key in ("type", "enum", "const", "$ref", "required") if key in schema}
    for key in {"items", "additionalProperties"} & schema.keys():
        kept[key] = without_constraints(schema[key]) if isinstance(schema[key], dict) else schema[key]
    for key in {"properties", "$defs"} & schema.keys():
        kept[key] = {name: without_constraints(inner) for name, inner in schema[key].items()}
    for name in kept.get("properties", {}).keys() - set(schema.get("required", ())):
        kept["properties"][name] = {"anyOf": [kept["properties"][name], {"type": "null"}]}
    if "anyOf" in schema:
        kept["anyOf"] = [without_constraints(branch) for branch in schema["anyOf"]]
    if "patternProperties" in schema:
        del kept["additionalProperties"]
    return kept
