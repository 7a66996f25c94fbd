"""The faults that show in how a tool is written, with no input drawn."""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterator
from contextlib import suppress

from fcall import Tool
from fcall.formats import objections
from fcall.testing.defaults import default_faults
from fcall.testing.edges import NOTHING, Tour
from fcall.testing.findings import Finding
from fcall.testing.hints import Typed
from fcall.testing.space import Place, Shape, Space
from fcall.tools.callables import layers
from fcall.tools.refusal import nearest
from fcall.tools.signature import EMPTY


def definition_faults(tool: Tool, parameters: list[Typed], tour: Tour) -> Iterator[Finding]:
    for objection in objections(tool):
        yield Finding(tool.name, "provider", str(objection))
    if not tool.description.strip():
        yield Finding(tool.name, "description", "The tool has no description. Give it a docstring or description=.")
    yield from _docstring(tool, tour.space)
    yield from _impossible(tool, tour)
    if "params" in tool.options:
        yield from _params(tool, parameters, tour.space)
    yield from default_faults(tool, parameters, tour)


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


def _is_contradiction(tour: Tour, shape: Shape) -> bool:
    if shape.kind in ("integer", "number") and not shape.own.cores:
        low, high = shape.bounds
        return low is not None and high is not None and tour.simplest(shape.whole) is NOTHING
    least, most = shape.sizes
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
            is_whole = shape.kind in ("integer", "number") and shape.step and shape.step.denominator == 1
            kinds = ("integer", "number") if is_whole else (shape.kind,)
            alike = [other for other in annotated.shapes if other.kind in kinds]
            if not alike:
                return f"the type {shape.kind}"
            has_items = shape.kind == "array" and len(alike) == 1 and depth < 4
            if has_items and (misfit := _misfit(shape.item(0), alike[0].item(0), depth=depth + 1)):
                return f"items of {misfit}"
    return None
