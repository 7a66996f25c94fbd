"""A signature's parameters as the fields of one JSON object, with what `Field(...)` and `Annotated` say of them."""

from __future__ import annotations

import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin, get_type_hints

from pydantic_core import PydanticUndefined, to_jsonable_python
from typing_extensions import NotRequired, Required

from fcall.tools.schema import Schema
from fcall.tools.signature import EMPTY, Parameter, Signature, fault

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo


@dataclass
class Field:
    name: str
    key: str
    annotation: Any
    default: Any
    required: bool
    notes: Schema
    fill: FieldInfo | None = None
    """A default that only pydantic's `Field` knows, so Python will not supply it."""


def read_fields(tool: str, signature: Signature) -> tuple[list[Field], Parameter | None]:
    """The fields, and the `**kwargs` that takes any other key."""
    fields = [_read_field(tool, parameter) for parameter in signature.named]
    if rest := signature.variadic:
        fields.append(Field(rest.name, rest.name, list[rest.annotation], EMPTY, False, {}))  # type: ignore[name-defined]
    if signature.keywords and getattr(get_origin(signature.keywords.annotation), "__name__", "") == "Unpack":
        return fields + _unpacked(tool, get_args(signature.keywords.annotation)[0]), None
    return fields, signature.keywords


def _is_field_info(item: Any) -> bool:
    module = sys.modules.get("pydantic.fields")  # If nobody has imported it, this is not one.
    return isinstance(item, getattr(module, "FieldInfo", ()))


def _read_field(tool: str, parameter: Parameter) -> Field:
    name, annotation, default = parameter.name, parameter.annotation, parameter.default
    metadata: list[Any] = []
    if type(annotation) is not type and get_origin(annotation) is Annotated:
        annotation, *metadata = get_args(annotation)
    if default is not EMPTY and _is_field_info(default):
        metadata, default = [*metadata, default], EMPTY
    field = Field(name, name, annotation, default, default is EMPTY, {})
    kept: list[Any] = []
    for item in metadata:
        if isinstance(item, str):
            field.notes["description"] = item
        else:
            kept += _take_apart(tool, item, field) if _is_field_info(item) else [item]
    if kept:
        field.annotation = Annotated[(annotation, *kept)]
    return field


def _take_apart(tool: str, info: FieldInfo, field: Field) -> list[Any]:
    """Move what belongs to the parameter into `field`, and give what belongs to its type."""
    import pydantic

    for note in ("title", "description", "examples"):
        if (value := getattr(info, note)) is not None:
            with suppress(ValueError):
                field.notes[note] = to_jsonable_python(value)
    alias = info.validation_alias or info.alias or field.key
    alias = alias if isinstance(alias, str) else getattr(alias, "choices", [None])[0]
    if not isinstance(alias, str):
        raise fault(tool, field.name, "an alias must be a plain name, not a path")
    field.key = alias
    if (field.required or field.fill) and not info.is_required():
        field.required = False
        field.default = EMPTY if info.default is PydanticUndefined else info.default
        field.fill = pydantic.Field(info.default, default_factory=info.default_factory)  # type: ignore[call-overload]
    if info.discriminator or info.json_schema_extra:
        return [
            *info.metadata,
            pydantic.Field(discriminator=info.discriminator, json_schema_extra=info.json_schema_extra),
        ]
    return info.metadata


def _unpacked(tool: str, keywords: Any) -> list[Field]:
    fields = []
    for name, hint in get_type_hints(keywords, include_extras=True).items():
        wrapper = get_origin(hint) if get_origin(hint) in (Required, NotRequired) else None
        field = _read_field(tool, Parameter(name, get_args(hint)[0] if wrapper else hint, EMPTY))
        field.required &= wrapper is Required or (wrapper is None and name in keywords.__required_keys__)
        fields.append(field)
    return fields
