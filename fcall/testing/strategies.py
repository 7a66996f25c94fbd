"""Strategies of a tool's arguments, for `hypothesis.given`."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable
from typing import Any

from hypothesis import strategies as st

from fcall import ArgumentError, Tool
from fcall.testing.drawing import Drawer, drawn_by
from fcall.testing.edges import Spot, Tour
from fcall.testing.hints import Typed, hints_for, typed_parameters
from fcall.testing.space import Space
from fcall.tools.tool import as_tool

Arguments = dict[str, Any]


def arguments(tool: Callable[..., Any] | Tool) -> st.SearchStrategy[Arguments]:
    """JSON arguments that the tool's exported schema allows. The function is not called."""
    valid = Drawer(wide=True).values(space_of(as_tool(tool)).root)

    def valid_arguments(draw: st.DrawFn) -> Arguments:
        sent: Arguments = copy.deepcopy(draw(valid))
        return sent

    return st.nothing() if valid.is_empty else drawn_by(valid_arguments)


def invalid_arguments(tool: Callable[..., Any] | Tool) -> st.SearchStrategy[Arguments]:
    """Near misses: arguments with one fault, which the schema refuses and repair does not mend.

    The strategy is empty for a tool that takes anything.
    """
    checked = as_tool(tool)
    tour = Tour(space_of(checked), Drawer(wide=True))

    def is_refused(sent: Arguments) -> bool:
        try:
            checked.validate(json.dumps(sent))  # Text keeps a number's spelling, so repair can do more with it.
        except Exception as error:
            return isinstance(error, ArgumentError) and not tour.space.root.accepts(sent)
        return False

    misses = [miss for miss in tour.misses() if is_refused(miss[1])]
    valid = tour.drawer.values(tour.space.root)

    def near_misses(draw: st.DrawFn) -> Arguments:
        spot, simple = misses[draw(st.integers(0, len(misses) - 1))]
        mixed = mix(draw(valid), spot, simple)
        return copy.deepcopy(mixed if is_refused(mixed) else simple)

    return drawn_by(near_misses) if misses else st.nothing()


def mix(others: Arguments, spot: Spot, special: Arguments) -> Arguments:
    """`special`, with the parameters that are not at the spot taken from `others`."""
    return others | {str(spot.path[0]): special[str(spot.path[0])]} if spot.path else special


def space_of(tool: Tool, parameters: list[Typed] | None = None) -> Space:
    schema, real = tool.parameters, tool.resolved()
    signature, typed = real.signature, "params" not in real.options
    hints = hints_for(schema, parameters or list(typed_parameters(real))) if typed else {}
    reserved = signature.reserved | {parameter.name for parameter in signature.named}
    return Space(schema, typed=typed, hints=hints, reserved=reserved, closed=signature.keywords is None)
