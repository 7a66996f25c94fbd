"""Find the tools in an object, a module or a collection."""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType
from typing import Any

from fcall.errors import DefinitionError
from fcall.tools.mark import mark_of
from fcall.tools.tool import Tool


def members(source: object) -> list[Callable[..., Any] | Tool]:
    """The marked members in the order defined. No property is evaluated."""
    if isinstance(source, (list, tuple)):
        return list(source)
    owner = source if isinstance(source, type) else type(source)
    attributes: dict[str, Any] = {}
    for scope in [source] if isinstance(source, ModuleType) else [*reversed(owner.__mro__), source]:
        attributes |= getattr(scope, "__dict__", {})
    found = {id(value): getattr(source, name) for name, value in attributes.items() if _is_tool(value)}
    if not found:
        name = getattr(source, "__name__", owner.__name__)
        raise DefinitionError(f"{name!r} has no @tool member. Mark some, or register its functions one by one.")
    return list(found.values())


def _is_tool(value: Any) -> bool:
    try:
        value = value.__func__ if isinstance(value, (classmethod, staticmethod)) else value
        return isinstance(value, Tool) or (callable(value) and mark_of(value) is not None)
    except Exception:  # a proxy, such as a web framework's `request`, that works only in its own context
        return False
