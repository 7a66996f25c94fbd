"""Read the text that a model sent as JSON, where it has a single reading.

A short tokenizer rewrites other spellings to JSON, and a real JSON parser does the rest. Nothing is ever completed or
guessed: no bracket or quote is added, and no backslash is dropped.
"""

from __future__ import annotations

import json
import math
import re
from decimal import Decimal
from itertools import chain, compress
from typing import Any

from fcall.errors import ArgumentError

MAX_BYTES = 10_000_000
MAX_DEPTH = 100
ALWAYS_MENDED_BYTES = 1_500_000

CUT_OFF = "The arguments were cut off before their end. Send the whole call again, shorter if need be."
TOO_DEEP = f"The arguments are nested more than {MAX_DEPTH} levels deep. Send a flatter object."
NOT_JSON = "The arguments are not valid JSON ({}). Send one JSON object."

_TOKEN = re.compile(
    r"""(?P<quote>'''|\"\"\"|["'])
      | (?P<comment>(?://|\#)[^\r\n]*|/\*.*?(?:\*/|\Z))
      | (?P<key>(?<![\w$.+-])[\w$-]{1,200}(?=\s{0,20}:))
      | (?P<word>(?<![\w.])[^\W\d]\w*)
      | (?P<open>[\[{(])
      | (?P<close>[\]})])""",
    re.X | re.S,
)
_STRING_END = {quote: re.compile(rf"\\.|{quote}", re.S) for quote in ('"', "'", '"""', "'''")}
_ESCAPE = re.compile(
    r""""|\\(?:(?P<json>["\\/bfnrt]|u[0-9a-fA-F]{4})|(?P<python>'|x[0-9a-fA-F]{2}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}))?"""
)
_CONTROL = re.compile(r"[\x00-\x1f]")
_CONTROL_ESCAPES = {code: f"\\u{code:04x}" for code in range(32)}
_WORDS = {"True": "true", "False": "false", "None": "null"}
_NESTING = frozenset({dict, list})
_CLOSERS = {"{": "}", "[": "]", "(": ")"}
_FENCE = re.compile(r"```\w*\s(.*)```", re.S)
# Beside an object, these are pieces of arguments and not prose: the object found may be only a part of the call.
_NOT_PROSE = re.compile(r"""[{}\[\]]|["'] ?: ?["'\d-]|\A\s*(?:,\s*["']|,\s*\w+ ?[:=]|:)|, ?\w+ ?= ?\Z""")
_LABEL = re.compile(r"\[[^\[\]{}\"']{1,80}\]")


def effort_for(size: int) -> int:
    """The steps that mending a text of this size may take. The bound keeps the refusal of huge, bad input quick."""
    return 100_000 + 3 * size if size <= ALWAYS_MENDED_BYTES else 800_000


class TooMuchToMend(ArgumentError):
    pass


class Reader:
    """Reads the texts of one call, and notes what it mended.

    A number with a fraction becomes a `Decimal`, so that its digits are kept until the schema says what it is for.
    """

    def __init__(self, *, exact: bool = True, effort: float = 1_000_000) -> None:
        self.repairs: list[str] = []
        self.saw_fraction = False
        self._exact = exact
        self._effort = effort

    def spend(self, steps: int = 1) -> None:
        self._effort -= steps
        if self._effort < 0:
            raise TooMuchToMend("The arguments are not valid, and too large to mend. Send one plain JSON object.")

    def note(self, repair: str) -> None:
        if len(self.repairs) < 100 and repair not in self.repairs:
            self.repairs.append(repair)

    def arguments(self, text: str) -> Any:
        """The value in the whole text of a call's arguments. Raises `ArgumentError`."""
        for _ in range(4):
            value = self._first_reading(text)
            if value is None:
                self.note("read no arguments as an empty object")
                return {}
            if not isinstance(value, str):
                break
            self.note("decoded JSON that was encoded twice")
            text = value
        return value

    def value(self, text: str) -> Any:
        """The one value that is all of `text`, fences aside. Raises `ArgumentError`."""
        text = text.strip("\ufeff \t\r\n")
        if fenced := _FENCE.fullmatch(text):
            self.note("removed a code fence")
            text = fenced[1].strip()
        try:
            return self.parse(text)
        except json.JSONDecodeError:
            value, end = self._rewrite(text, 0)
        if text[end:].strip():
            raise ArgumentError(NOT_JSON.format("text follows the value"))
        return value

    def parse(self, text: str) -> Any:
        """Plain JSON. Raises `JSONDecodeError`, or `ArgumentError` for JSON that no reading can make right."""
        self.spend(4)
        try:
            return json.loads(
                text, parse_float=self._fraction, parse_constant=_refuse_constant, object_pairs_hook=self._object
            )
        except RecursionError:
            raise ArgumentError(TOO_DEEP) from None
        except (json.JSONDecodeError, ArgumentError):
            raise
        except ValueError:
            raise ArgumentError("A number has too many digits.") from None

    def _first_reading(self, text: str) -> Any:
        try:
            return self.parse(text)
        except json.JSONDecodeError as error:
            if text.lstrip().startswith("{") and (error.pos >= len(text) or error.msg.startswith("Unterminated")):
                raise ArgumentError(CUT_OFF) from None
        stripped = text.strip("\ufeff \t\r\n")
        if stripped in ("", "None"):
            return None
        if stripped.startswith(('"', "'")) or (stripped.startswith("[") and not _LABEL.match(stripped)):
            return self.value(stripped)
        if (fenced := _FENCE.fullmatch(stripped)) and fenced[1].lstrip().startswith('"'):
            return self.value(stripped)
        value = self._among_prose(stripped)
        if not self.repairs:
            self.note("removed a byte order mark or other invisible characters")
        return value

    def _among_prose(self, text: str) -> Any:
        found, position = None, 0
        while True:
            start = text.find("{", position)
            prose = text[position:] if start < 0 else text[position:start]
            self.spend(len(prose) // 8)
            if _NOT_PROSE.search(_LABEL.sub("", prose)) or (start < 0 and found is None):
                raise ArgumentError(NOT_JSON.format("it is not one whole object"))
            if prose.strip():
                self.note("removed a code fence" if "```" in prose else "removed text around the object")
            if start < 0:
                return found
            value, position = self._rewrite(text, start)
            if found is not None:
                if not same(found, value):
                    raise ArgumentError("The arguments hold two different objects. Make one call for each.")
                self.note("dropped a repeat of the object")
            found = value

    def _rewrite(self, text: str, position: int) -> tuple[Any, int]:
        """The bracketed or quoted value that starts at `position`, and where it ends."""
        out: list[str] = []
        opened: list[tuple[str, int]] = []
        while token := _TOKEN.search(text, position):
            self.spend()
            if between := text[position : token.start()].strip():
                out.append(between)
            kind, word, position = token.lastgroup, token[0], token.end()
            if kind == "quote":
                word, position = self._string(text, word, position)
            elif kind == "comment":
                self.note("removed comments")
                continue
            elif kind == "key":
                self.note("quoted bare keys")
                word = f'"{word}"'
            elif kind == "word" and word in _WORDS:
                self.note("read Python literals")
                word = _WORDS[word]
            elif kind == "open":
                opened.append((word, len(out)))
                if len(opened) > MAX_DEPTH:
                    raise ArgumentError(TOO_DEEP)
            elif kind == "close":
                word = self._close(word, opened, out)
            out.append(word)
            if not opened:
                try:
                    return self.parse(" ".join(out)), position
                except json.JSONDecodeError as error:
                    near = error.doc[max(error.pos - 15, 0) : error.pos + 15]
                    raise ArgumentError(NOT_JSON.format(f"{error.msg.removesuffix(' at')} near {near!r}")) from None
        raise ArgumentError(CUT_OFF if opened else NOT_JSON.format("it holds no value"))

    def _close(self, closer: str, opened: list[tuple[str, int]], out: list[str]) -> str:
        if not opened or _CLOSERS[opened[-1][0]] != closer:
            raise ArgumentError(NOT_JSON.format(f"{closer} closes nothing"))
        _, start = opened.pop()
        if closer == ")":
            self.spend(len(out) - start)
            depth, commas = 0, start + 1 == len(out)
            for piece in out[start + 1 :]:
                depth += (piece in ("[", "{")) - (piece in ("]", "}"))
                commas = commas or (depth == 0 and "," in piece and not piece.startswith('"'))
            if not commas:
                raise ArgumentError(NOT_JSON.format("a value stands in parentheses"))
            self.note("read Python literals")
            out[start], closer = "[", "]"
        if out[-1].endswith(",") and not (out[-1] == "," and start + 2 == len(out)):
            self.note("removed trailing commas")
            out[-1] = out[-1][:-1]
        return closer

    def _string(self, text: str, quote: str, start: int) -> tuple[str, int]:
        """The JSON form of the string whose content begins at `start`, and where it ends."""
        for end in _STRING_END[quote].finditer(text, start):
            if end[0] == quote:
                break
            self.spend()
        else:
            raise ArgumentError(CUT_OFF)
        body = text[start : end.start()]
        if quote != '"':
            self.note("read Python literals")
        if "\\" in body or '"' in body:
            body = self._escapes(body, python=quote != '"')
        if not body.isprintable() and _CONTROL.search(body):
            self.note("escaped control characters")
            body = body.translate(_CONTROL_ESCAPES)
        return f'"{body}"', end.end()

    def _escapes(self, body: str, python: bool) -> str:
        seen = set()

        def rewrite(escape: re.Match[str]) -> str:
            self.spend()
            if escape[0] == '"':
                return '\\"'
            seen.add("escape" if escape.lastgroup else "lone")
            following = body[escape.start() + 1 : escape.start() + 2]
            if python and following in "/av01234567\n":
                seen.update(("escape", "lone"))  # Python and JSON read these differently.
            if escape.lastgroup != "python":
                return escape[0] if escape.lastgroup else "\\\\"
            self.note("read Python literals")
            return "'" if following == "'" else json.dumps(chr(int(escape[0][2:], 16)))[1:-1]

        body = _ESCAPE.sub(rewrite, body)
        if len(seen) > 1:
            raise ArgumentError(NOT_JSON.format("a backslash has two readings; write each literal one as \\\\"))
        if "lone" in seen:
            self.note("kept backslashes that escape nothing")
        return body

    def _fraction(self, text: str) -> float | Decimal:
        self.spend()
        self.saw_fraction = True
        number = float(text)
        if len(text) > 1000 or math.isinf(number) or (number == 0 and re.match(r"-?[0.]*[1-9]", text)):
            raise ArgumentError(f"The number {text[:30]} is too large, too small or too long.")
        if not self._exact or (number == 0 and "e" in text.lower()):
            return number
        digits = Decimal(text)
        is_short = "e" in text.lower() and abs(number) < 2**53 and digits == Decimal(repr(number))
        return number if is_short else digits

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        self.spend()
        result = dict(pairs)
        if len(result) < len(pairs):
            for key, value in pairs:
                self.spend(4)
                if value is not result[key] and not same(value, result[key]):
                    raise ArgumentError(f"The key {key[:60]!r} is given twice, with different values. Send it once.")
            self.note("dropped a repeated key")
        return result


def _refuse_constant(name: str) -> None:
    raise ArgumentError(f"{name} is not a JSON number. Send a finite one.")


def same(first: Any, second: Any) -> bool:
    """Equality as JSON has it, where true is not 1."""
    if type(first) is dict and type(second) is dict:
        return first.keys() == second.keys() and all(same(value, second[key]) for key, value in first.items())
    if type(first) is list and type(second) is list:
        return len(first) == len(second) and all(map(same, first, second))
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        groups = list(compress(level, map(_NESTING.__contains__, map(type, level))))
        if not groups:
            return
        level = list(chain.from_iterable(g.values() if type(g) is dict else g for g in filter(None, groups)))
    raise ArgumentError(TOO_DEEP)
