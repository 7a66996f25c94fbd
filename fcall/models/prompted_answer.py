"""Read a reply that was held to a schema: `{"answer": "..."}` is prose, whatever it holds."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field

from fcall.models.prompted_calls import CallReader
from fcall.models.prompted_markup import GAP, Call

_OPENING = re.compile(rf'{GAP}\{{{GAP}"answer"{GAP}:{GAP}"')
_CLOSING = re.compile(r'"\s*(?:\}\s*)?')
# Whole characters and escapes, so that a piece which ends inside one is not decoded too early.
_DECODABLE = re.compile(
    r'(?:[^"\\]+|\\["\\/bfnrt]|\\u(?i:d[89ab][0-9a-f]{2}\\u[0-9a-f]{4}|(?!d[89ab])[0-9a-f]{4})){1,1000}'
)


@dataclass
class AnswerReader(CallReader):
    """Any other text is read for calls as usual, so a server that ignores the schema does no harm."""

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
