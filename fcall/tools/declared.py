"""Parameters that come from `params=`: a JSON Schema, or a bare map of properties."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from fcall.errors import DefinitionError
from fcall.tools.schema import Schema
from fcall.tools.signature import EMPTY, Signature

_COMPOSED = frozenset({"$ref", "allOf", "anyOf", "oneOf", "if", "patternProperties", "dependentSchemas"})
_OBJECT_VALUED = _COMPOSED | {
    "properties",
    "$defs",
    "definitions",
    "additionalProperties",
    "dependentRequired",
    "then",
    "else",
    "not",
    "propertyNames",
}


def copy_params(params: Mapping[str, Any], owner: str) -> Schema:
    try:
        copy: Schema = json.loads(json.dumps(dict(params), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise DefinitionError(f"{owner}: params= is not plain JSON ({error}).") from error
    return copy


class DeclaredParameters:
    """The values are the JSON itself, so there is nothing to build and no default to fill in."""

    build = None
    is_json = True
    floats = False

    def __init__(self, tool: str, signature: Signature, params: Schema) -> None:
        schema = _from_map(params, signature) if _is_map(params) else {"type": "object", **params}
        declared = schema.get("properties")
        readable = isinstance(declared, dict) if "properties" in schema else _COMPOSED & {*params} or "type" in params
        if schema["type"] != "object" or not readable or not isinstance(schema.get("required", []), list):
            raise DefinitionError(
                f"Tool {tool!r}: params= must be the JSON Schema of an object, or a map from each parameter to its "
                'schema, such as {"city": {"type": "string"}}.'
            )
        self.reserved = signature.reserved
        if declared is not None:
            schema["properties"] = {name: body for name, body in declared.items() if name not in self.reserved}
            if "required" in schema:
                schema["required"] = [name for name in schema["required"] if name not in self.reserved]
            if _COMPOSED.isdisjoint(schema) and "additionalProperties" not in schema:
                self.reserved |= {parameter.name for parameter in signature.named} - declared.keys()
                if signature.keywords is None:
                    schema["additionalProperties"] = False
        self.schema = schema
        self.defaults: dict[str, Any] = {}


def _is_map(params: Schema) -> bool:
    if not all(isinstance(value, dict) for value in params.values()):
        return False
    # {"properties": {"city": {...}}} is a schema; {"properties": {"type": "object"}} names one parameter.
    inner = params.get("properties")
    return not (inner and params.keys() <= _OBJECT_VALUED and all(isinstance(v, dict) for v in inner.values()))


def _from_map(properties: Schema, signature: Signature) -> Schema:
    defaults = {parameter.name: parameter.default is not EMPTY for parameter in signature.named}
    required = [name for name, body in properties.items() if not defaults.get(name, "default" in body)]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
