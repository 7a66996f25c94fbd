"""What lies behind a callable: partials, methods, wrappers and callable objects."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import FrameType, FunctionType, MethodType
from typing import Any, get_origin


def layers(fn: Callable[..., Any]) -> Iterator[Any]:
    """The callable and all that it stands for, from the outside in."""
    layer: Any = fn
    for _ in range(sys.getrecursionlimit()):
        yield layer
        if isinstance(layer, partial):
            layer = layer.func
        elif isinstance(layer, MethodType):
            layer = layer.__func__
        elif isinstance(layer, type):
            return
        elif callable(inner := getattr(layer, "__wrapped__", None)):
            layer = inner
        elif isinstance(type(layer).__call__, FunctionType):
            layer = type(layer).__call__
        else:
            return


def innermost(fn: Callable[..., Any]) -> Any:
    """The function whose author wrote the annotations and the `raise` statements."""
    *_, last = layers(fn)
    return last.__init__ if isinstance(last, type) and isinstance(last.__init__, FunctionType) else last  # type: ignore[misc]


def name_of(fn: Callable[..., Any]) -> str:
    for layer in layers(fn):
        if isinstance(name := getattr(layer, "__name__", None), str):
            return name
        if not isinstance(layer, partial):
            break
    return type(layer).__name__


def docstring_of(fn: Callable[..., Any]) -> str:
    """The outermost docstring. A callable object has that of its class and that of its `__call__`."""
    found = []
    for layer in layers(fn):
        if isinstance(layer, partial) and "__doc__" not in vars(layer):
            continue
        text = inspect.getdoc(layer)
        if text and text != type.__call__.__doc__ and text not in found:
            found.append(text)
            if hasattr(layer, "__name__"):
                break
    return "\n\n".join(found)


def is_async(fn: Callable[..., Any]) -> bool:
    """Whether calling it does no work until the result is awaited. A sync wrapper may block, so it is not."""
    outer = next((layer for layer in layers(fn) if isinstance(layer, FunctionType)), fn)
    return inspect.iscoroutinefunction(outer) or inspect.isasyncgenfunction(outer)


def local_names(fn: Callable[..., Any]) -> dict[str, Any]:
    """What postponed annotations may name in the running functions and class bodies that enclose `fn`.

    Only types and the names in the annotations are kept, so that a tool does not keep other locals alive.
    """
    function = innermost(fn)
    scopes = getattr(function, "__qualname__", "").split(".")[:-1]
    if not scopes or not isinstance(function, FunctionType):
        return {}
    try:
        written = " ".join(a if isinstance(a, str) else repr(a) for a in function.__annotations__.values())
    except NameError:
        return {}  # Lazy annotations (Python 3.14) close over their own names.
    words = set(re.findall(r"\w+", written))
    names: dict[str, Any] = {}
    frame: FrameType | None = inspect.currentframe()
    while frame is not None:
        if frame.f_globals is function.__globals__ and frame.f_code.co_name in scopes:
            for name, value in frame.f_locals.items():
                if name in words or isinstance(value, type) or get_origin(value):
                    names.setdefault(name, value)
        frame = frame.f_back
    return names
