"""One pass over a folder, to list it or to search it. It ends on time, and tells what it has left out."""

from __future__ import annotations

import json
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import TypeVar

from fcall.toolkits.matching import Query, glob_test
from fcall.toolkits.root import Found, Inside, Root
from fcall.toolkits.text import blocks

T = TypeVar("T")
Lines = Generator[str, None, None]


class _OutOfTime(Exception):
    pass


class Scan:
    def __init__(self, root: Root, seconds: float) -> None:
        self._root, self._seconds, self._deadline = root, seconds, time.monotonic() + seconds
        self._skipped: list[str] = []

    def names(self, start: Inside, glob: str | None) -> Lines:
        return (_printable(found.path) for found in self._walk(start, glob))

    def matches(self, start: Inside, glob: str | None, query: Query) -> Lines:
        for found in self._walk(start, glob):
            if found.path.endswith("/"):
                continue
            try:
                with self._root.read(found.link_to) if found.link_to else found.folder.read(found.name) as file:
                    for number, line in query.lines(self._timed(blocks(file))):
                        yield f"{_printable(found.path)}:{number}: {line}"
            except OSError:
                if found.path == str(start):
                    raise
                self._skipped.append(found.path)

    def page(self, lines: Lines, offset: int, most_lines: int, most_chars: int, if_none: str) -> str:
        shown: list[str] = []
        notes = []
        try:
            with closing(lines):
                for position, line in enumerate(lines):
                    if position < offset:
                        continue
                    most_chars -= len(line) + 1
                    if len(shown) == most_lines or (shown and most_chars < 0):
                        notes.append(f"[More follow. Go on with offset={position}, or narrow path or glob.]")
                        break
                    shown.append(line)
        except _OutOfTime:
            notes.append(f"[Stopped after {self._seconds:g} s, so there may be more. Narrow path or glob.]")
        if self._skipped:
            some = ", ".join(_printable(path)[-100:] for path in self._skipped[:5]) + ", …" * (len(self._skipped) > 5)
            notes.append(f"[Skipped {len(self._skipped)} as unreadable, binary or not UTF-8: {some}]")
        return "\n".join([*(shown or [if_none]), *notes])

    def _walk(self, start: Inside, glob: str | None) -> Iterator[Found]:
        walk = self._root.walk(start, glob_test(glob, str(start)), self._skipped)
        return filter(None, self._timed(walk))

    def _timed(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            if time.monotonic() > self._deadline:
                raise _OutOfTime
            yield item


def _printable(path: str) -> str:
    """A name may hold a line break, or bytes that are no text."""
    return path if path.isprintable() else json.dumps(path)
