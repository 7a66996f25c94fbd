"""`tool_choice`, read from any provider's spelling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from fcall.formats.history import Message, is_prompt
from fcall.tools.tool import wire_name

_MODES = {"auto": "auto", "none": "none", "required": "required", "any": "required"}


class Choice(NamedTuple):
    mode: str
    """One of auto, none and required."""
    names: tuple[str, ...] = ()
    """The wire names of the only tools that may be called."""

    @property
    def forced_name(self) -> str | None:
        return self.names[0] if self.mode == "required" and len(self.names) == 1 else None


def read_choice(given: Any) -> Choice | None:
    """None for a spelling that only its own provider knows, such as the choice of a hosted tool."""
    match given:
        case str(mode) | {"type": str(mode)} if mode.lower() in _MODES:
            return Choice(_MODES[mode.lower()])
        case str(name) | {"type": "function", "function": {"name": name}} | {"type": "function" | "tool", "name": name}:
            return Choice("required", (wire_name(name),))
        case {"type": "allowed_tools"}:
            allowed = given.get("allowed_tools", given)
            named = [read_choice(tool) for tool in allowed["tools"]]
            if all(named):
                return Choice(allowed["mode"], tuple(name for one in named if one for name in one.names))
    return None


def relaxed(given: Any) -> Any:
    """The choice for the turns after the first: one that forced a call would never let the model answer."""
    match given:
        case {"type": "allowed_tools", "allowed_tools": allowed}:
            return {**given, "allowed_tools": {**allowed, "mode": "auto"}}
        case {"type": "allowed_tools"}:
            return {**given, "mode": "auto"}
        case {"type": "any" | "tool", "disable_parallel_tool_use": True}:
            return {"type": "auto", "disable_parallel_tool_use": True}
    choice = read_choice(given)
    return given if choice and choice.mode != "required" else None


def is_first_turn(history: Sequence[Message]) -> bool:
    """Whether the model has yet to reply to the last prompt."""
    for message in reversed(history):
        if message.get("role") == "assistant":
            return False
        if is_prompt(message):
            break
    return True
