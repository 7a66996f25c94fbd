"""The faults that show in how a tool is written, with no input drawn."""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import ValidationError, to_jsonable_python

from fcall import Tool
from fcall.formats import objections
from fcall.testing.drawing import bounds
from fcall.testing.edges import NOTHING, Tour
from fcall.testing.findings import Finding
from fcall.testing.hints import Typed
from fcall.testing.space import Place, Space
from fcall.tools.callables import innermost, layers
from fcall.tools.refusal import nearest, show_path
from fcall.tools.signature import EMPTY

_SCALARS = (type(None), bool, int, float, str)


def definition_faults(tool: Tool, parameters: list[Typed], tour: Tour) -> Iterator[Finding]:
    for objection in objections(tool):
        yield Finding(tool.name, "provider", str(objection))
    if not tool.description.strip():
        yield Finding(tool.name, "description", "The tool has no description. Give it a docstring or description=.")
    yield from _docstring(tool, tour.space)
    yield from _impossible(tool, tour)
    if "params" in tool.options:
        yield from _params(tool, parameters, tour.space)
    faults = [*_defaults(tool, parameters, tour), *_inner_defaults(tool, tour)]
    yield from {finding.parameter: finding for finding in reversed(faults)}.values()


def _docstring(tool: Tool, space: Space) -> Iterator[Finding]:
    if tool.signature.keywords and space.schema.get("additionalProperties") is not False:
        return
    listed = list(space.schema.get("properties", ()))
    names = {"self", "cls", *tool.signature.reserved, *listed}
    for layer in layers(tool.fn):
        # The docstring of a callable object's class may tell how to make it.
        for function in (layer, type(layer).__init__):
            with suppress(TypeError, ValueError):
                names.update(inspect.signature(function).parameters)
    for name in tool.documented:
        if name not in names:
            text = f"The docstring describes {name!r}, which is none of: {nearest(name, listed) or '(no parameters)'}."
            yield Finding(tool.name, "docstring", text, name)


def _impossible(tool: Tool, tour: Tour) -> Iterator[Finding]:
    for shape in tour.space.root.shapes[:1]:
        for key, place in shape.properties.items():
            is_listed = key in tour.space.schema.get("properties", ())
            if is_listed and tour.space.schema["properties"][key] is False:
                continue
            if all(_is_contradiction(tour, inner) for inner in place.shapes):
                text = "No value meets all its constraints." if is_listed else "It is required, but not allowed."
                yield Finding(tool.name, "schema", text, key)


def _is_contradiction(tour: Tour, shape: Any) -> bool:
    if shape.kind in ("integer", "number") and not shape.own.cores:
        low, high = bounds(shape)
        return low is not None and high is not None and tour.simplest(shape.whole) is NOTHING
    least, most = shape.sizes({"string": "Length", "array": "Items"}.get(shape.kind, "Properties"))
    return most is not None and least > most


def _params(tool: Tool, parameters: list[Typed], space: Space) -> Iterator[Finding]:
    signature, shapes = tool.signature, space.root.shapes
    known = {parameter.name for parameter in (*signature.named, signature.variadic) if parameter}
    declared = {key: place for shape in shapes for key, place in shape.properties.items()}
    if signature.keywords is None:
        for key in declared:
            if key not in known:
                yield Finding(tool.name, "params", "params= has it, but the function takes no such parameter.", key)
        if space.schema.get("additionalProperties") or space.schema.get("patternProperties"):
            yield Finding(tool.name, "params", "params= allows other keys, but the function has no **kwargs.")
    for parameter in signature.named:
        if parameter.default is EMPTY and not all(parameter.name in shape.required for shape in shapes):
            how = "does not require it" if parameter.name in declared else "does not have it"
            yield Finding(tool.name, "params", f"The function needs it, but params= {how}.", parameter.name)
    for typed in parameters:
        try:
            annotated = Space(typed.adapter.json_schema(), typed=True).root
        except Exception:
            continue
        if typed.name in declared and (misfit := _misfit(declared[typed.name], annotated, typed.field.default is None)):
            text = f"params= allows {misfit}, which the function's annotation does not."
            yield Finding(tool.name, "params", text, typed.name)


def _misfit(declared: Place, annotated: Place, takes_null: bool = False, depth: int = 0) -> str | None:
    """Types and choices alone are compared: what `params=` leaves unsaid is the author's to leave."""
    for shape in declared.shapes:
        if shape.choices and shape.get("enum") and (odd := [v for v in shape.choices if not annotated.accepts(v)]):
            if odd != [None] or not takes_null:
                return json.dumps(odd[0], ensure_ascii=False)
        elif shape.get("type") and not shape.get("enum") and not (takes_null and shape.kind == "null"):
            kinds = (shape.kind, "number") if shape.kind == "integer" else (shape.kind,)
            alike = [other for other in annotated.shapes if other.kind in kinds]
            if not alike:
                return f"the type {shape.kind}"
            has_items = shape.kind == "array" and len(alike) == 1 and depth < 4
            if has_items and (misfit := _misfit(shape.item(0), alike[0].item(0), depth=depth + 1)):
                return f"items of {misfit}"
    return None


def _defaults(tool: Tool, parameters: list[Typed], tour: Tour) -> Iterator[Finding]:
    places = {key: place for shape in tour.space.root.shapes for key, place in shape.properties.items()}
    for typed in parameters:
        if typed.field.is_required() or typed.key not in places:
            continue
        try:
            default = typed.field.get_default(call_default_factory=True)
            plain = to_jsonable_python(default)
        except Exception:  # A sentinel, which stands for no value.
            continue
        place, is_typed = places[typed.key], "params" not in tool.options
        if (default is None and not is_typed) or (isinstance(plain, float) and plain - plain != 0):
            continue
        reason = _refusal(typed, default, plain) if is_typed else None
        if reason or (type(default) in _SCALARS and not place.accepts(plain) and _is_plain(place)):
            yield _default_finding(tool, typed.key, plain, place, reason, tour.simplest(tour.space.root))


def _refusal(typed: Typed, default: Any, plain: Any) -> str | None:
    """A default may be written as the function gets it or as a model would send it, so both have to fail."""
    reason = None
    for validate, value in ((typed.adapter.validate_python, default), (typed.adapter.validate_json, json.dumps(plain))):
        try:
            validate(value)
        except ValidationError as error:
            first = error.errors()[0]
            if first["type"].startswith(("path_", "json_", "base64")):  # It depends on the disk, or is already decoded.
                return None
            reason = reason or first["msg"]
        except Exception:
            continue
        else:
            return None
    return reason


def _is_plain(place: Place) -> bool:
    """Whether a value's JSON form is the value itself."""
    return not any(shape.own.cores or shape.holds_json for shape in place.shapes)


def _inner_defaults(tool: Tool, tour: Tour) -> Iterator[Finding]:
    for spot in tour.spots():
        place = spot.shape.place
        for pointer in place.pointers:
            node, hint = tour.space.node(pointer), tour.space.hints.get(pointer)
            for default in [node["default"]] if "default" in node else hint.default if hint else []:
                is_comparable = "params" in tool.options or (type(default) in _SCALARS and _is_plain(place))
                if (
                    is_comparable
                    and default == default
                    and default not in (1e999, -1e999)
                    and not place.accepts(default)
                ):
                    yield _default_finding(tool, show_path(spot.path), default, place, None, NOTHING)


def _default_finding(tool: Tool, where: str, default: Any, place: Place, reason: str | None, sent: Any) -> Finding:
    """A default that is not written in the source may be a secret, and stays out of the report."""
    shown = repr(default)
    if not isinstance(default, (bool, int, float, type(None))) and default and "params" not in tool.options:
        source = ""
        with suppress(OSError, TypeError):
            source = inspect.getsource(innermost(tool.fn))
        shown = shown if shown.replace("'", '"') in source.replace("'", '"') else "(not shown)"
    rules = {key: value for pointer in place.pointers for key, value in place.space.node(pointer).items()}
    reason = reason or json.dumps({k: v for k, v in rules.items() if k not in ("default", "description")})[:200]
    text = f"Its default {shown} breaks its own constraint: {reason}"
    return Finding(tool.name, "default", text, where, None if sent is NOTHING else sent)
