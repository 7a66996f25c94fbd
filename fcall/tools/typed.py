"""Parameters that come from type hints: their schema, and pydantic to build their values."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from functools import cached_property, partial
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from pydantic import AliasChoices, Field
from pydantic.fields import FieldInfo
from pydantic_core import PydanticUndefined, SchemaValidator, core_schema, to_jsonable_python
from typing_extensions import NotRequired, Required, TypedDict
from typing_inspection.typing_objects import is_unpack

from fcall.tools.annotation import adapter_for, adopt, schema_of
from fcall.tools.schema import Schema, compact
from fcall.tools.signature import EMPTY, Parameter, Signature, fault


@dataclass
class _Field:
    name: str
    key: str
    annotation: Any
    default: Any
    required: bool
    notes: Schema
    fill: FieldInfo | None = None
    """A default that only `Field` knows, so Python will not supply it."""


class TypedParameters:
    def __init__(self, tool: str, signature: Signature, described: dict[str, str]) -> None:
        self._signature = signature
        self._fields = [_read_field(tool, parameter) for parameter in signature.named]
        if rest := signature.variadic:
            self._fields.append(_Field(rest.name, rest.name, list[rest.annotation], EMPTY, False, {}))  # type: ignore[name-defined]
        self._extra = signature.keywords
        if self._extra and is_unpack(get_origin(self._extra.annotation)):
            self._fields += _unpacked(tool, get_args(self._extra.annotation)[0])
            self._extra = None
        self.defaults = {f.name: f.default for f in self._fields if f.default is not EMPTY and not f.fill}
        self.schema = self._export(tool, described)
        self.reserved = signature.reserved
        if self._extra:  # An aliased parameter's own name must not come in through **kwargs, unchecked.
            self.reserved |= {field.name for field in self._fields} - self.schema["properties"].keys()

    def _export(self, tool: str, described: dict[str, str]) -> Schema:
        definitions: dict[str, Schema] = {}

        def export(name: str, annotation: Any) -> Schema:
            try:
                return adopt(*schema_of(annotation, self._signature.local_names), definitions)
            except Exception as error:
                cause = re.split(r"\.? ?(?:Set `|\n)", str(error))[0]
                advice = "If the app supplies it, annotate it with Injected[...]"
                raise fault(tool, name, f"JSON cannot carry {annotation!r} ({cause}). {advice}") from error

        properties: dict[str, Schema] = {}
        for field in self._fields:
            if field.key in properties or field.key in self._signature.reserved:
                raise fault(tool, field.name, f"the name {field.key!r} is taken twice")
            schema = properties[field.key] = dict(export(field.name, field.annotation))
            if described.get(field.name):
                schema["description"] = described[field.name]
            schema |= field.notes
            default = field.default.value if isinstance(field.default, Enum) else field.default
            if default is None or type(default) in (bool, int, float, str):
                schema["default"] = default
        root: Schema = {"type": "object", "properties": properties}
        if required := [field.key for field in self._fields if field.required]:
            root["required"] = required
        if self._extra:
            root["additionalProperties"] = export(self._extra.name, self._extra.annotation) or True
        return compact(root, definitions)

    @cached_property
    def build(self) -> Callable[[bytes], dict[str, Any]]:
        """From JSON that the schema has accepted to the values. Raises what pydantic and users' validators raise."""
        hints = {}
        for field in self._fields:
            hint: Any = field.annotation
            if field.key != field.name:
                hint = Annotated[hint, Field(validation_alias=field.key)]
            if field.fill:
                hint = Annotated[hint, field.fill]
            hints[field.name] = hint
        extra = {"extra_items": self._extra.annotation} if self._extra else {}
        adapter = adapter_for(TypedDict("Arguments", hints, total=False, **extra), self._signature.local_names)  # type: ignore[operator]
        guarded = _guard_unions(adapter.core_schema)
        validator = adapter.validator if guarded == adapter.core_schema else SchemaValidator(guarded)
        # The schema has judged the types by now. Lax mode lets 2.0 be an integer, as JSON Schema does.
        return partial(validator.validate_json, strict=False)


def _read_field(tool: str, parameter: Parameter) -> _Field:
    """Take a parameter's `Field(...)`s apart: constraints stay with the type, the rest belongs to the parameter."""
    name, annotation, default = parameter.name, parameter.annotation, parameter.default
    metadata: list[Any] = []
    if get_origin(annotation) is Annotated:
        annotation, *metadata = get_args(annotation)
    if isinstance(default, FieldInfo):
        metadata, default = [*metadata, default], EMPTY
    field = _Field(name, name, annotation, default, default is EMPTY, {})
    kept: list[Any] = []
    for item in metadata:
        if isinstance(item, str):
            field.notes["description"] = item
        elif not isinstance(item, FieldInfo):
            kept.append(item)
        else:
            kept += item.metadata
            if item.discriminator or item.json_schema_extra:
                kept.append(Field(discriminator=item.discriminator, json_schema_extra=item.json_schema_extra))
            for note in ("title", "description", "examples"):
                if (value := getattr(item, note)) is not None:
                    with suppress(ValueError):
                        field.notes[note] = to_jsonable_python(value)
            alias = item.validation_alias or item.alias or field.key
            alias = alias.choices[0] if isinstance(alias, AliasChoices) else alias
            if not isinstance(alias, str):
                raise fault(tool, name, "an alias must be a plain name, not a path")
            field.key = alias
            if default is EMPTY and not item.is_required():
                field.required = False
                field.default = EMPTY if item.default is PydanticUndefined else item.default
                field.fill = Field(item.default, default_factory=item.default_factory)  # type: ignore[call-overload]
    if kept:
        field.annotation = Annotated[(annotation, *kept)]
    return field


def _unpacked(tool: str, keywords: Any) -> list[_Field]:
    fields = []
    for name, hint in get_type_hints(keywords, include_extras=True).items():
        wrapper = get_origin(hint) if get_origin(hint) in (Required, NotRequired) else None
        field = _read_field(tool, Parameter(name, get_args(hint)[0] if wrapper else hint, EMPTY))
        field.required &= wrapper is Required or (wrapper is None and name in keywords.__required_keys__)
        fields.append(field)
    return fields


def _guard_unions(schema: Any) -> Any:
    """Keep pydantic from giving a union's value to a member that the JSON Schema would not give it to.

    Unguarded, `date | str` reads "86400" as a date, and `Literal[1] | bool` reads true as 1.
    """
    if type(schema) is list:
        return [_guard_unions(item) for item in schema]
    if type(schema) is not dict or schema.get("type") == "model":
        return schema
    copy = {key: value if key in ("default", "metadata") else _guard_unions(value) for key, value in schema.items()}
    if copy.get("type") == "union":
        copy["choices"] = [_guard_member(member) if type(member) is dict else member for member in copy["choices"]]
    return copy


def _guard_member(member: Any) -> Any:
    def fits(value: Any) -> str:
        if member["type"] == "literal":
            same = any(value == one and isinstance(value, bool) == isinstance(one, bool) for one in member["expected"])
        elif member["type"] == "bool":
            same = isinstance(value, bool)
        else:
            same = isinstance(value, str) and bool(re.match(r"\d{4}-\d\d-|\d\d:\d\d|-?P", value))
        return "yes" if same else "no"

    loose = member["type"] in ("literal", "bool", "date", "datetime", "time", "timedelta")
    return core_schema.tagged_union_schema({"yes": member}, fits) if loose else member
