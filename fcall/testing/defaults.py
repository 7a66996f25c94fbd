"""The defaults that break their own constraints. `None`, and any other mark for "not given", breaks none."""

from __future__ import annotations

import inspect
import json
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import SchemaValidator, ValidationError, core_schema, to_jsonable_python

from fcall import Tool
from fcall.testing.edges import NOTHING, Tour
from fcall.testing.findings import Finding
from fcall.testing.hints import Typed, cores
from fcall.testing.space import Place
from fcall.tools.callables import innermost
from fcall.tools.refusal import shorten, show_path

Breach = tuple[str, Any, str | None]
"""Where a default is, the default, and the rule that it breaks, if any."""


def default_faults(tool: Tool, parameters: list[Typed], tour: Tour) -> Iterator[Finding]:
    is_typed = "params" not in tool.options
    inner = _of_fields(parameters) if is_typed else _of_schema(tour)
    breaches = [*_of_parameters(parameters, tour, is_typed), *inner]
    sent = tour.simplest(tour.space.root)
    for where, (default, reason) in {where: (default, reason) for where, default, reason in breaches if reason}.items():
        text = f"Its default {_shown(tool, default)}breaks its own constraint: {reason}"
        yield Finding(tool.name, "default", text, where, None if sent is NOTHING else sent)


def _of_parameters(parameters: list[Typed], tour: Tour, is_typed: bool) -> Iterator[Breach]:
    places = {key: place for shape in tour.space.root.shapes for key, place in shape.properties.items()}
    for typed in parameters:
        if not typed.field.is_required() and typed.key in places:
            with suppress(Exception):
                default = typed.field.get_default(call_default_factory=True)
                reason = _type_refusal(typed.adapter, default) if is_typed else None
                if type(default) in (bool, int, float, str):
                    reason = reason or _schema_refusal(places[typed.key], default)
                yield typed.key, default, reason


def _of_fields(parameters: list[Typed]) -> Iterator[Breach]:
    """Those of models and dataclasses, at any depth. No factory of the author's is called."""
    for typed in parameters:
        definitions = typed.adapter.core_schema.get("definitions", [])
        for owner in cores(typed.adapter.core_schema):
            fields = owner["fields"] if owner["type"] in ("model-fields", "typed-dict", "dataclass-args") else {}
            for name, field in fields.items() if isinstance(fields, dict) else [(f["name"], f) for f in fields]:
                core = field["schema"]
                factory = core.get("default_factory")
                if core["type"] == "default" and field.get("init", True):
                    default = factory() if factory in (list, dict, set) else core.get("default")
                    validator = SchemaValidator(core_schema.definitions_schema(core["schema"], definitions))
                    yield f"{typed.key}.{name}", default, _type_refusal(validator, default)


def _of_schema(tour: Tour) -> Iterator[Breach]:
    for spot in tour.spots():
        if spot.path:
            default = spot.shape.get("default")
            yield show_path(spot.path), default, _schema_refusal(spot.shape.place, default)


def _is_mark(default: Any) -> bool:
    return default is None or (isinstance(default, float) and not math.isfinite(default))


def _type_refusal(validator: TypeAdapter[Any] | SchemaValidator, default: Any) -> str | None:
    """A default may be written as the function gets it or as a model would send it, so both have to fail."""
    reasons = []
    with suppress(Exception):  # It has no JSON form, as a sentinel has none, or a validator needs other fields.
        text = json.dumps(to_jsonable_python(default))
        for validate, value in ((validator.validate_python, default), (validator.validate_json, text)):
            try:
                validate(value)
            except ValidationError as error:
                first = error.errors()[0]
                if not first["type"].startswith(("path_", "json_", "base64")):  # Up to the disk, or already decoded.
                    reasons.append(first["msg"])
    return reasons[0] if len(reasons) == 2 and not _is_mark(default) else None


def _schema_refusal(place: Place, default: Any) -> str | None:
    has_own_json = any(shape.own.cores or shape.holds_json for shape in place.shapes)
    if _is_mark(default) or has_own_json or place.accepts(default):
        return None
    rules = {key: value for pointer in place.pointers for key, value in place.space.node(pointer).items()}
    return shorten(json.dumps({key: rule for key, rule in rules.items() if key not in ("default", "description")}), 200)


def _shown(tool: Tool, default: Any) -> str:
    """One that is not written in the function's source may be a secret, and stays out of the report."""
    source = ""
    with suppress(OSError, TypeError):
        source = inspect.getsource(innermost(tool.fn))
    is_written = repr(default).replace("'", '"') in source.replace("'", '"')
    return f"{default!r} " if is_written or not default or isinstance(default, (int, float)) else ""
