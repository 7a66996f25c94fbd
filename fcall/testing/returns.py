"""Judge what a tool returned."""

from __future__ import annotations

import re
import reprlib
from collections import abc
from functools import cached_property
from types import GenericAlias
from typing import Any, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter
from pydantic_core import ValidationError, to_jsonable_python

from fcall import Tool, ToolOutput, ToolResult
from fcall.tools.refusal import show_path

_READ_INTO_A_LIST = (abc.Iterator, abc.Generator, abc.AsyncIterator, abc.AsyncGenerator, abc.AsyncIterable)


class Returns:
    def __init__(self, tool: Tool) -> None:
        self._tool = tool

    @cached_property
    def _adapter(self) -> TypeAdapter[Any] | None:
        """None where there is nothing to compare with."""
        annotation = self._tool.signature.returns
        while get_origin(annotation) in (abc.Awaitable, abc.Coroutine):
            annotation = (get_args(annotation) or (Any,))[-1]
        if isinstance(self._tool.fn, type) or ToolOutput in (annotation, *get_args(annotation)):
            return None
        try:
            config = ConfigDict(arbitrary_types_allowed=True)
            wrapped: Any = GenericAlias(tuple, _as_read(annotation))  # A model takes no config of ours.
            adapter = TypeAdapter[Any](wrapped, config=config)
            adapter.rebuild(_types_namespace=self._tool.signature.local_names)
        except Exception:
            return None
        return adapter

    def mismatch(self, value: Any) -> str | None:
        try:
            if self._adapter:
                self._adapter.validate_python((value,), strict=True)
        except ValidationError as error:
            for item in error.errors():
                if not (item["type"] in ("int_type", "float_type") and isinstance(item["input"], bool)):
                    where = (
                        f" at {show_path(item['loc'][1:])}"
                        if item["loc"][1:] and isinstance(value, (dict, list))
                        else ""
                    )
                    wanted = self._tool.signature.returns
                    wanted = wanted.__name__ if isinstance(wanted, type) and not get_args(wanted) else wanted
                    return f"It returned {reprlib.repr(value)}, but is annotated {wanted}{where}: {item['msg']}."
        except Exception:
            return None
        return None


def _as_read(annotation: Any) -> Any:
    """A generator reaches the caller as a list."""
    if (get_origin(annotation) or annotation) in _READ_INTO_A_LIST:
        return list[(get_args(annotation) or (Any,))[0]]  # type: ignore[misc]
    return annotation


def formless(result: ToolResult) -> str | None:
    """The type of an object in the result for which the model gets only that name."""
    names = re.findall(r'"<(\w+)>"', result.content)
    if not names or isinstance(result.value, str):
        return None
    unknown: list[str] = []
    try:
        to_jsonable_python(result.value, fallback=lambda value: unknown.append(type(value).__name__))
    except Exception:  # It contains itself, or has bytes that are no text.
        return str(names[0])
    return next((name for name in names if name in unknown), None)
