"""Find lines in bounded time and memory, with the linear-time regex engine that pydantic-core carries."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import translate
from functools import lru_cache
from itertools import chain

from pydantic_core import SchemaError, SchemaValidator, core_schema

from fcall import ToolError
from fcall.toolkits.text import BLOCK

LONGEST_QUERY = 1000
HEAVIEST = 2000
OVERLAP = 4096
SHOWN = 300


class Query:
    def __init__(self, query: str, regex: bool, case_sensitive: bool) -> None:
        query = query.rstrip("\r\n")
        if not 0 < len(query) <= LONGEST_QUERY or "\n" in query:
            raise ToolError(f"A query is one line of 1 to {LONGEST_QUERY} characters.")
        if regex and _weight(query) > HEAVIEST:
            raise ToolError("The pattern's repeat counts are too high. Use * or + in place of {n}.")
        self._pattern = ("" if case_sensitive else "(?i)") + (query if regex else re.escape(query))
        self._in_line = _compiled(self._pattern)
        # Most blocks have no match, which one test shows, unless the pattern can tell a block's ends from a line's.
        tells_ends = regex and re.search(r"\\[Az]|\(\?\w*-", query)
        self._in_block = bool if tells_ends else _compiled("(?m)" + self._pattern)

    def lines(self, blocks: Iterable[str]) -> Iterator[tuple[int, str]]:
        """The number and the text of each line that matches."""
        number, rest, cut, found = 1, "", False, False
        for block in chain(blocks, [None]):
            rest += "\n" * bool(rest) if block is None else block
            if cut and "\n" in rest:
                last, rest = rest.split("\n", 1)
                if not found and self._in_part(last, True, False):
                    yield number, self._shown(last, True, False)
                number, cut, found = number + 1, False, False
            whole, end, rest = rest.rpartition("\n")
            if end and self._in_block(whole + end):
                for at, line in enumerate(whole.split("\n"), number):
                    if self._in_line(line):
                        yield at, self._shown(line, False, False)
            number += whole.count("\n") + len(end)
            if len(rest) > BLOCK:
                if not found and (found := self._in_part(rest, cut, True)):
                    yield number, self._shown(rest, cut, True)
                rest, cut = rest[-OVERLAP:], True

    def _in_part(self, part: str, goes_back: bool, goes_on: bool) -> bool:
        """A match must leave a character at a cut, or `^`, `$` and `\\b` would take the cut for the line's end."""
        return _compiled(f"{'.' * goes_back}(?:{self._pattern}){'.' * goes_on}")(part)

    def _shown(self, line: str, goes_back: bool, goes_on: bool) -> str:
        if len(line) <= SHOWN:
            return line
        for start in range(0, len(line), SHOWN // 2):
            before, after = goes_back or start > 0, goes_on or start + SHOWN < len(line)
            if self._in_part(line[start : start + SHOWN], before, after):
                return "…" * before + line[start : start + SHOWN] + "…" * after
        return "…" * goes_back + line[:SHOWN] + "…"


@lru_cache(maxsize=16)
def _compiled(pattern: str) -> Callable[[str], bool]:
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")).isinstance_python
    except SchemaError as error:
        reason = str(error).strip().splitlines()[-1].split(": ", 1)[-1].rstrip(".")
        raise ToolError(f"The pattern cannot be used: {reason}. For plain text, leave regex off.") from None


def _weight(pattern: str) -> int:
    """At least the pattern's length once its counted repeats are written out. The work for each character is that."""
    single, of_groups = len(pattern), []
    for before, counts in re.findall(r"(?=(.)\{([\d,]+)\})", "".join(pattern.split())):
        count = max([1, *map(int, filter(None, counts.split(",")))])
        if before in ")}*+?":
            of_groups.append(count)
        else:
            single += count
    return single * math.prod(of_groups)


def glob_test(glob: str | None, start: str) -> Callable[[str, str], object]:
    """Tests a name and its path. A glob with a folder in it may fit the path from the root, or from `start`."""
    if not glob:
        return lambda *_: True
    if len(glob) > 200:
        raise ToolError("A glob has at most 200 characters.")
    glob = glob.replace("\\", "/").removeprefix("./").rstrip("/")
    choice = re.fullmatch(r"(.*)\{(.*)\}(.*)", glob)
    globs = [choice[1] + one + choice[3] for one in choice[2].split(",")] if choice else [glob]
    fits = re.compile("|".join(translate(form) for one in globs for form in {one, one.replace("**/", "")}), re.I).match
    if "/" not in glob.removeprefix("**/"):
        return lambda name, _: fits(name)
    return lambda _, path: fits(path) or fits(path.removeprefix(start + "/"))
