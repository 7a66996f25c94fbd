"""Parameters that come from type hints."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from functools import cached_property, partial
from typing import Any

from fcall.tools.fields import read_fields
from fcall.tools.plain import plain_schema
from fcall.tools.schema import Schema, compact
from fcall.tools.signature import EMPTY, Signature, fault


class TypedParameters:
    floats = True

    def __init__(self, tool: str, signature: Signature, described: dict[str, str]) -> None:
        self._tool, self._signature = tool, signature
        self._fields, self._extra = read_fields(tool, signature)
        self._definitions: dict[str, Schema] = {}
        self.is_json = all(field.key == field.name and not field.fill for field in self._fields)
        self.defaults = {f.name: f.default for f in self._fields if f.default is not EMPTY and not f.fill}
        self.schema = self._export(described)
        self.reserved = signature.reserved
        if self._extra:  # An aliased parameter's own name must not come in through **kwargs, unchecked.
            self.reserved |= {field.name for field in self._fields} - self.schema["properties"].keys()

    @cached_property
    def build(self) -> Callable[[bytes], dict[str, Any]]:
        from fcall.tools.building import builder

        return builder(self._fields, self._extra, self._signature.local_names)

    def _export(self, described: dict[str, str]) -> Schema:
        properties: dict[str, Schema] = {}
        for field in self._fields:
            if field.key in properties or field.key in self._signature.reserved:
                raise fault(self._tool, field.name, f"the name {field.key!r} is taken twice")
            schema = properties[field.key] = self._schema_of(field.name, field.annotation)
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
            root["additionalProperties"] = self._schema_of(self._extra.name, self._extra.annotation) or True
        return compact(root, self._definitions)

    def _schema_of(self, name: str, annotation: Any) -> Schema:
        return plain_schema(annotation, partial(self._rich_schema_of, name))

    def _rich_schema_of(self, name: str, annotation: Any) -> Schema:
        from fcall.tools.annotation import adopt, schema_of  # pydantic takes longer to import than all of fcall.

        self.is_json = False
        try:
            return dict(adopt(*schema_of(annotation, self._signature.local_names), self._definitions))
        except Exception as error:
            if getattr(error, "code", None) in ("schema-for-unknown-type", "invalid-for-json-schema"):
                reason = (
                    f"JSON cannot carry {annotation!r}. If the app supplies it, annotate it with Injected[...]. "
                    "For a function that you cannot change, give inject= or params="
                )
            else:
                cause = " ".join(getattr(error, "message", str(error)).split()).rstrip(".")
                reason = f"pydantic cannot use {annotation!r}: {cause}"
            raise fault(self._tool, name, reason) from error
