"""The schema to which a server can hold a reply, and the reading of such a reply."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from fcall.models.prompted.markup import GAP, Call
from fcall.models.prompted.notation import NOTES
from fcall.models.prompted.reader import CallReader
from fcall.tools.schema import Schema, map_children
from fcall.tools.tool import Tool

# Servers turn the schema into a grammar, and refuse the request over one regular expression that they cannot read.
_NOT_FOR_GRAMMARS = NOTES | {"pattern", "examples"}
_OPENING = re.compile(rf'{GAP}\{{{GAP}"answer"{GAP}:{GAP}"')
_CLOSING = re.compile(r'"\s*(?:\}\s*)?')
# Whole characters and escapes, so that a piece which ends inside one is not decoded too early.
_DECODABLE = re.compile(
    r'(?:[^"\\]+|\\["\\/bfnrt]|\\u(?i:d[89ab][0-9a-f]{2}\\u[0-9a-f]{4}|(?!d[89ab])[0-9a-f]{4})){1,1000}'
)


def reply_schema(tools: Sequence[Tool], must_call: bool, one_call: bool) -> Schema:
    """`{"tool_calls": [{"name": ..., "arguments": ...}]}`, or else `{"answer": "..."}`."""
    arguments = {f"tool{i}": _moved(tool.parameters, f"#/$defs/tool{i}") for i, tool in enumerate(tools)}
    calls = [
        _record(name={"const": tool.name}, arguments={"$ref": f"#/$defs/{key}"})
        for tool, key in zip(tools, arguments, strict=True)
    ]
    listed = {"type": "array", "items": {"anyOf": calls}, "minItems": 1} | ({"maxItems": 1} if one_call else {})
    calling = _record(tool_calls=listed)
    either = {"type": "object", "anyOf": [calling, _record(answer={"type": "string"})]}
    return (calling if must_call else either) | {"$defs": arguments}


def _record(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _moved(schema: Schema, root: str) -> Schema:
    """The schema for a place inside another, to which its references then have to lead."""
    schema = map_children(schema, lambda child: _moved(child, root))
    if schema.get("$ref", "").partition("/")[0] == "#":
        schema["$ref"] = root + schema["$ref"][1:]
    return {keyword: value for keyword, value in schema.items() if keyword not in _NOT_FOR_GRAMMARS}


@dataclass
class AnswerReader(CallReader):
    """An answer is prose, whatever it holds. Other text is read for calls, in case the server ignores the schema."""

    _answering: bool | None = None
    _held: str = ""
    _after: list[str] = field(default_factory=list)

    def add(self, piece: str) -> str:
        text, self._held = self._held + piece, ""
        if self._answering is None:
            if opening := _OPENING.match(text):
                self._answering, text = True, text[opening.end() :]
            elif len(text) < 200 and '{"answer":'.startswith("".join(text.split())):
                self._held = text
                return ""
            else:
                self._answering = False
        return self._decoded(text) if self._answering else super().add(text)

    def end(self, last: str = "") -> tuple[str, list[Call], bool]:
        prose = self.add(last)
        if self._answering:
            left = "".join([*self._after, self._held])
            return prose + ("" if _CLOSING.fullmatch(left) else left), [], False
        rest, calls, invented = super().end(self._held)
        return prose + rest, calls, invented

    def _decoded(self, text: str) -> str:
        decoded, position = [], 0
        while not self._after and (part := _DECODABLE.match(text, position)):
            decoded.append(json.loads(f'"{part[0]}"', strict=False))
            position = part.end()
        if self._after or len(text) - position > 12:
            self._after.append(text[position:])
        else:
            self._held = text[position:]
        return "".join(decoded)
