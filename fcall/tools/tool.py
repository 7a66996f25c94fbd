"""A callable with its name, schema and options."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, cast

from pydantic_core import from_json, to_json

from fcall.errors import DefinitionError
from fcall.tools.arguments import Parameters, Validator, compile_schema
from fcall.tools.cache import ResultCache
from fcall.tools.call import RawArguments
from fcall.tools.callables import docstring_of, is_async, local_names, name_of
from fcall.tools.declared import DeclaredParameters, copy_params
from fcall.tools.docstring import read_docstring
from fcall.tools.mark import Mark, mark_of
from fcall.tools.options import MAX_CHARS, ToolOptions, checked
from fcall.tools.schema import Schema
from fcall.tools.signature import Signature, read_signature
from fcall.tools.subschema import Document
from fcall.tools.trimming import valid_text
from fcall.tools.typed import TypedParameters

if TYPE_CHECKING:
    from typing_extensions import Unpack

_LEGAL = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


def wire_name(name: str) -> str:
    """A name that every provider takes. It depends on `name` alone, so other tools never change it."""
    if _LEGAL.fullmatch(name):
        return name
    stem = re.sub(r"[^A-Za-z0-9]+", "_", name[:200]).strip("_")[:50]
    stem = stem if stem[:1].isalpha() else f"tool_{stem}".rstrip("_")
    return f"{stem}_{zlib.crc32(name.encode(errors='surrogatepass')):08x}"


class Tool:
    """Any callable, ready for a model to call. It reads the `@tool` mark if there is one; `options` win over it.

    Given a `Tool`, it makes a copy with more options. The signature is read on first export or call, which is when a
    fault in it raises `DefinitionError`.
    """

    options: ToolOptions
    """The options that were set, by the mark or by keyword. Read-only."""
    _local_names: dict[str, Any]

    def __init__(self, fn: Callable[..., Any] | Tool, /, **options: Unpack[ToolOptions]) -> None:
        if isinstance(fn, Tool):
            mark, fn = Mark(dict(fn.options), fn._local_names), fn.fn
        elif callable(fn):
            mark = mark_of(fn) or Mark({}, local_names(fn))
        else:
            raise DefinitionError(f"A tool must be callable, and {fn!r} is not.")
        self.fn: Callable[..., Any] = fn
        self.name: str = options.get("name") or mark.options.get("name") or name_of(fn)
        given = mark.options | checked(options, f"Tool {self.name!r}")
        if "params" in given:
            given["params"] = copy_params(given["params"], f"Tool {self.name!r}")
        self.options = cast("ToolOptions", MappingProxyType(given))
        self.wire_name = wire_name(self.name)
        self.max_chars: int = given.get("max_chars", MAX_CHARS)
        self.is_plain = not any(map(given.get, ("approval", "timeout", "executor", "retries", "cache")))
        self.cache = ResultCache(given["cache"]) if given.get("cache") else None
        self.exports: dict[Any, Any] = {}
        """Where formats keep what they have derived from this tool."""
        self._local_names = mark.local_names

    def with_options(self, **options: Unpack[ToolOptions]) -> Tool:
        """A copy in which these options win."""
        return Tool(self, **options)

    def with_defaults_of(self, defaults: Mapping[str, Any]) -> Tool:
        """The tool with those of a registry's `defaults` that it does not set itself."""
        missing = {key: value for key, value in defaults.items() if key not in self.options}
        return self.with_options(**missing) if missing else self

    def shown_without(self, hides: Callable[[str], bool]) -> Tool:
        """The tool as a subset lists it. One whose description names other tools leaves the hidden ones out."""
        return self

    def resolved(self) -> Tool:
        """The tool to call. A lazy tool imports it here, or raises `ToolError`."""
        return self

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"

    @cached_property
    def description(self) -> str:
        given = self.options.get("description")
        return valid_text(self._docstring[0] if given is None else given)

    @property
    def parameters(self) -> Schema:
        """The JSON Schema (2020-12) of the arguments. Each access gives a new copy."""
        schema: Schema = from_json(self._schema_text)
        return schema

    @property
    def documented(self) -> Mapping[str, str]:
        """The docstring's text for each parameter that it names."""
        return MappingProxyType(self._docstring[1])

    def validate(self, arguments: RawArguments) -> dict[str, Any]:
        """The keyword values for JSON text or a mapping, with defaults and after repair. Raises `ArgumentError`."""
        return self.with_defaults(self.validator.validate(arguments)[0])

    def with_defaults(self, values: dict[str, Any]) -> dict[str, Any]:
        return values | {name: value for name, value in self._parameters.defaults.items() if name not in values}

    @cached_property
    def is_async(self) -> bool:
        return is_async(self.fn)

    @cached_property
    def async_twin(self) -> Tool | None:
        """What async callers run in place of a callable object whose class has an `__acall__` method."""
        # Looked up on the type, so that a `functools.wraps` wrapper, which copies attributes, is never bypassed.
        return Tool(self.fn.__acall__, **self.options) if hasattr(type(self.fn), "__acall__") else None  # type: ignore[attr-defined]

    @cached_property
    def signature(self) -> Signature:
        inject = self.options.get("inject", ())
        names = [inject] if isinstance(inject, str) else inject
        return read_signature(self.fn, self.name, names, self._local_names, typed="params" not in self.options)

    @cached_property
    def validator(self) -> Validator:
        return Validator((self.name, self.wire_name), self._parameters, self._document)

    @cached_property
    def _schema_text(self) -> bytes:
        """Only a schema that users wrote can be invalid, so one made from hints is not compiled before a call."""
        return to_json(self._document.schema if "params" in self.options else self._parameters.schema)

    @cached_property
    def _document(self) -> Document:
        return compile_schema(self.name, self._parameters.schema, typed="params" not in self.options)

    @cached_property
    def _parameters(self) -> Parameters:
        if (params := self.options.get("params")) is not None:
            return DeclaredParameters(self.name, self.signature, dict(params))
        return TypedParameters(self.name, self.signature, self._docstring[1])

    @cached_property
    def _docstring(self) -> tuple[str, dict[str, str]]:
        return read_docstring(valid_text(docstring_of(self.fn)))


def as_tool(fn: Callable[..., Any] | Tool) -> Tool:
    return fn if isinstance(fn, Tool) else Tool(fn)
