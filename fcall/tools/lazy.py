"""A tool that is named by an import path and a stored schema, and is imported at its first call."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from fcall.errors import DefinitionError, ToolError
from fcall.tools.arguments import Parameters, Validator, compile_schema
from fcall.tools.call import RawArguments
from fcall.tools.declared import DeclaredParameters
from fcall.tools.options import ToolOptions
from fcall.tools.schema import Schema
from fcall.tools.signature import EMPTY
from fcall.tools.subschema import Document, Subschema
from fcall.tools.tool import Tool, as_tool

if TYPE_CHECKING:
    from typing_extensions import Unpack

log = logging.getLogger("fcall")

_TARGET = re.compile(r"(?!\d)\w+(\.(?!\d)\w+)*:(?!\d)\w+(\.(?!\d)\w+)*")


def _stand_in(**arguments: Any) -> NoReturn:
    raise DefinitionError("A lazy tool's function is `tool.resolved().fn`. Copy the tool with `tool.with_options()`.")


class LazyTool(Tool):
    """The tool at `"package.module:function"`. `params` is its stored schema; without one, export imports it too.

    The function's mark and type hints hold as they would for an eager tool. With `typed=False` the stored schema takes
    the place of the hints, as `params=` does for an eager tool.
    """

    def __init__(self, target: str, /, *, typed: bool = True, **options: Unpack[ToolOptions]) -> None:
        if not _TARGET.fullmatch(target):
            raise DefinitionError(f'A lazy tool is named as "package.module:function", and {target!r} is not.')
        named: Any = options | {"name": options.get("name") or re.split("[:.]", target)[-1]}
        super().__init__(_stand_in, **named)
        self.target, self.typed, self.is_plain = target, typed, False
        self.defaults: Mapping[str, Any] = {}
        """Options that hold unless the function's mark sets them."""

    def __repr__(self) -> str:
        return f"LazyTool({self.target!r})"

    def with_options(self, **options: Unpack[ToolOptions]) -> LazyTool:
        given: Any = {key: value for key, value in self.options.items() if key not in self.defaults}
        given |= {k: v for k, v in options.items() if v is not None or k not in ("name", "description", "params")}
        return LazyTool(self.target, typed=self.typed, **given).with_defaults_of(self.defaults)

    def with_defaults_of(self, defaults: Mapping[str, Any]) -> LazyTool:
        missing = {key: value for key, value in defaults.items() if key not in self.options}
        if not missing:
            return self
        copy = LazyTool(self.target, typed=self.typed, **self.options, **missing)
        copy.defaults = {**self.defaults, **missing}
        return copy

    def resolved(self) -> Tool:
        """The real tool. Raises `ToolError` if it cannot be imported or no longer fits; the next call tries again."""
        try:
            real: Tool = self.__dict__.get("_real") or self.__dict__.setdefault("_real", self._load())
        except ToolError as error:
            log.warning("%s", error, exc_info=error.__cause__)
            raise
        return real

    def validate(self, arguments: RawArguments) -> dict[str, Any]:
        return self.resolved().validate(arguments)

    @cached_property
    def description(self) -> str:
        stored = "params" in self.options or "description" in self.options
        return super().description if stored else self._for_export().description

    @cached_property
    def _parameters(self) -> Parameters:
        return super()._parameters if "params" in self.options else self._for_export()._parameters

    @cached_property
    def _document(self) -> Document:
        return compile_schema(self.name, self._parameters.schema, typed=self.typed)

    def _for_export(self) -> Tool:
        try:
            return self.resolved()
        except ToolError as error:
            raise DefinitionError(f"{error} It has no stored schema to export in its place.") from error.__cause__

    def _load(self) -> Tool:
        from pkgutil import resolve_name

        left_out = {*self.defaults, "params"} if self.typed else self.defaults
        options: Any = {key: value for key, value in self.options.items() if key not in left_out}
        try:
            found = resolve_name(self.target)
        except (Exception, SystemExit) as error:
            # The text of what a module raises may hold a secret. The name of what is missing cannot.
            missing = isinstance(error, (ModuleNotFoundError, AttributeError)) and error.name
            why = f"{missing!r} was not found" if missing else f"it raised {type(error).__name__}"
            raise self._unavailable(f"the import of {self.target!r} failed ({why})") from error
        try:
            if isinstance(found, LazyTool):
                raise DefinitionError(f"{self.target!r} is itself a lazy tool. Name its function.")
            real = as_tool(found).with_options(**options).with_defaults_of(self.defaults)
            real.validator  # noqa: B018
            if "params" in self.options:
                self._hold_to_stored_schema(real)
        except DefinitionError as error:
            raise self._unavailable(f"{self.target!r} or its stored schema is not a valid tool") from error
        return real

    def _hold_to_stored_schema(self, real: Tool) -> None:
        actual = real._document if self.typed else Document(_names_only(real), python_patterns=False)
        if self._document.schema == actual.schema:
            return
        declared = DeclaredParameters(self.name, real.signature, dict(self.options["params"] or {}))
        stored = compile_schema(self.name, declared.schema, typed=self.typed)
        gone = self._document.at("").properties.keys() - stored.at("").properties.keys()
        faults = [f"{name!r} is no longer the model's to send" for name in sorted(gone)]
        if faults := [*faults, *_misfits(stored.at(""), actual.at(""), "", set())]:
            raise self._unavailable(f"its stored schema no longer fits {self.target!r}: {'; '.join(faults[:8])}")
        if self.typed:
            real.validator = _Both(Validator((self.name, self.wire_name), declared, stored), real.validator)

    def _unavailable(self, why: str) -> ToolError:
        return ToolError(f"Tool {self.name!r} is not available and did not run: {why}.")


class _Both(Validator):
    """The stored schema is what the model was shown, so what it leaves out or forbids stays out of reach."""

    def __init__(self, stored: Validator, typed: Validator) -> None:
        self._stored, self._typed = stored, typed

    def validate(self, raw: Any) -> tuple[dict[str, Any], bytes, tuple[str, ...]]:
        _, text, repairs = self._stored.validate(raw)
        values, text, more = self._typed.validate(text if repairs else raw)
        return values, text, repairs + more


def _names_only(tool: Tool) -> Schema:
    signature = tool.signature
    return {
        "properties": {parameter.name: {} for parameter in (*signature.named, signature.variadic) if parameter},
        "required": [parameter.name for parameter in signature.named if parameter.default is EMPTY],
        "additionalProperties": signature.keywords is not None,
    }


def _misfits(stored: Subschema, actual: Subschema, path: str, seen: set[tuple[Subschema, Subschema]]) -> Iterator[str]:
    """Where the stored schema invites calls that the function cannot take. It may be looser, but not different."""
    if (stored, actual) in seen:
        return
    seen.add((stored, actual))
    inside = f"{path}." if path else ""
    for old in stored.leaves:
        alike = [new for new in actual.leaves if not old.types or not new.types or _kinds(old) & _kinds(new)]
        if not alike:
            yield f"{path!r} no longer takes the type {' or '.join(old.types)}"
        elif not all(map(actual.accepts, old.choices)):
            yield f"{path!r} no longer takes each of its choices"
        elif len(alike) == 1 and (new := alike[0]):
            if old.properties or old.keywords.get("additionalProperties") is False:
                yield from (f"{inside + name!r} is now required" for name in new.required if name not in old.properties)
            for name, member in old.properties.items():
                if not new.allows_key(name):
                    yield f"{inside + name!r} is gone"
                elif counterpart := new.member(name):
                    yield from _misfits(member, counterpart, inside + name, seen)
            if old.rest and new.rest:
                yield from _misfits(old.rest, new.rest, f"{path}[]", seen)


def _kinds(place: Subschema) -> set[str]:
    return {"number" if kind == "integer" else kind for kind in place.types}
