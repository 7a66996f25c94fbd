"""The `@tool` decorator, which marks a function and changes nothing else about it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar, overload

from fcall.errors import DefinitionError
from fcall.tools.callables import layers, local_names, name_of
from fcall.tools.options import ToolOptions, checked

if TYPE_CHECKING:
    from typing_extensions import Unpack

F = TypeVar("F", bound="Callable[..., Any] | classmethod[Any, ..., Any]")
_ATTRIBUTE = "__fcall__"


@dataclass(frozen=True)
class Mark:
    options: dict[str, Any]
    local_names: dict[str, Any]


@overload
def tool(fn: F, /, **options: Unpack[ToolOptions]) -> F: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
def tool(fn: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Mark a function as a tool, and return that very function. Use it as `@tool` or `@tool(**options)`."""
    if fn is None:
        checked(options, "@tool")
        return lambda fn: tool(fn, **options)
    target: Any = fn.__func__ if isinstance(fn, (classmethod, staticmethod)) else fn
    if not callable(target):
        raise DefinitionError(f"@tool takes a function, not {fn!r}. Options go by keyword: @tool(name=...).")
    owner = f"Tool {name_of(target)!r}"
    earlier = mark_of(target) or Mark({}, {})
    mark = Mark(earlier.options | checked(options, owner), earlier.local_names | local_names(target))
    try:
        setattr(target, _ATTRIBUTE, mark)
    except (AttributeError, TypeError):
        raise DefinitionError(f"{owner} cannot carry a mark. Use Tool(fn, ...) or registry.register(fn).") from None
    return fn


def mark_of(fn: Callable[..., Any]) -> Mark | None:
    """The mark on a callable, or on what it wraps."""
    for layer in layers(fn):
        if isinstance(mark := getattr(layer, _ATTRIBUTE, None), Mark):
            return mark
    return None
