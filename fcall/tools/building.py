"""Build Python values with pydantic, from JSON that the schema has accepted."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import Enum
from functools import partial
from typing import Annotated, Any

import pydantic
from pydantic_core import SchemaValidator, core_schema, to_json
from typing_extensions import TypedDict

from fcall.tools.annotation import adapter_for
from fcall.tools.fields import Field
from fcall.tools.signature import Parameter
from fcall.tools.unions import guarded_members


def builder(fields: list[Field], extra: Parameter | None, local_names: Mapping[str, Any]) -> Callable[[bytes], Any]:
    hints = {}
    for field in fields:
        hint: Any = field.annotation
        if field.key != field.name:
            hint = Annotated[hint, pydantic.Field(validation_alias=field.key)]
        hints[field.name] = Annotated[hint, field.fill] if field.fill else hint
    others = {"extra_items": extra.annotation} if extra else {}
    adapter = adapter_for(TypedDict("Arguments", hints, total=False, **others), local_names)  # type: ignore[operator]
    guarded = _fitted(adapter.core_schema, adapter.core_schema.get("definitions", []))
    validator = adapter.validator
    if guarded != adapter.core_schema:
        # Without the flag, which pydantic's own rebuilds pass too, a model keeps its unguarded validator.
        validator = SchemaValidator(guarded, _use_prebuilt=False)
    # The schema has judged the types by now. Lax mode lets 2.0 be an integer, as JSON Schema does.
    return partial(validator.validate_json, strict=False)


def _fitted(schema: Any, definitions: Any) -> Any:
    """A copy of pydantic's schema that reads JSON as the exported one describes it."""
    if type(schema) in (list, tuple):
        return type(schema)(_fitted(item, definitions) for item in schema)
    if type(schema) is not dict:
        return schema
    kind = schema.get("type")
    as_is = ("default", "metadata", "serialization") if type(kind) is str else ()
    copy = {key: value if key in as_is else _fitted(value, definitions) for key, value in schema.items()}
    if kind == "union":
        copy["choices"] = guarded_members(schema["choices"], copy["choices"], definitions)
    return _RULES[kind](copy) if type(kind) is str and kind in _RULES else copy


def _choose_by_json(schema: Any) -> Any:
    """pydantic exports a choice such as a date or an enum's member as JSON, but takes only the Python value."""
    choices = schema.get("expected") or [member.value for member in schema["members"]]
    if all(choice is None or isinstance(choice, (str, int, float)) for choice in choices):
        return schema
    by_json = {to_json(choice): choice for choice in reversed(choices)}
    reference = schema.pop("ref", None)
    return core_schema.no_info_before_validator_function(
        lambda value: by_json.get(to_json(value), value), schema, ref=reference
    )


def _read_at_once(schema: Any) -> Any:
    """pydantic's own iterator validates late, and cannot be copied, so an approver would use it up."""
    reference = schema.pop("ref", None)
    return core_schema.no_info_after_validator_function(iter, schema | {"type": "list"}, ref=reference)


def _tag_by_json(schema: Any) -> Any:
    members = schema["choices"]
    schema["choices"] = {tag.value: members[tag] for tag in members if isinstance(tag, Enum)} | members
    return schema


def _take_names_for_paths(schema: Any) -> Any:
    """pydantic exports a field whose alias is a path under its own name, but does not look there."""
    fields = schema["fields"]
    for name, field in fields.items() if type(fields) is dict else [(field["name"], field) for field in fields]:
        if type(alias := field.get("validation_alias")) is list:
            paths = alias if type(alias[0]) is list else [alias]
            if type(alias[0]) is not list or all(len(path) > 1 for path in paths):
                field["validation_alias"] = [*paths, [name]]
    return schema


_RULES = {
    "generator": _read_at_once,
    "tagged-union": _tag_by_json,
    **dict.fromkeys(("literal", "enum"), _choose_by_json),
    **dict.fromkeys(("model-fields", "typed-dict", "dataclass-args"), _take_names_for_paths),
}
