"""Read and change UTF-8 text. A model sees every line end as `\\n` and no BOM; the file keeps its own."""

from __future__ import annotations

import codecs
import errno
import io
import operator
import re
from collections.abc import Iterator
from itertools import chain, islice, repeat, takewhile
from typing import BinaryIO

from fcall import ToolError

BLOCK = 1 << 16
BOM = "\ufeff"
_LINE_END = re.compile(r"\r\n?|\n")


def raw_blocks(file: BinaryIO) -> Iterator[str]:
    """The text exactly as it is stored. Raises `OSError` on reaching what is not text."""
    try:
        for block in codecs.iterdecode(iter(lambda: file.read(BLOCK), b""), "utf-8"):
            if "\0" in block:
                raise UnicodeError
            yield block
    except UnicodeError:
        raise OSError(errno.EILSEQ, "it is binary, or text in another encoding than UTF-8") from None


def blocks(file: BinaryIO) -> Iterator[str]:
    """The text as a model sees it."""
    lines, stored = io.IncrementalNewlineDecoder(None, translate=True), raw_blocks(file)
    for block in chain([next(stored, "").removeprefix(BOM)], stored):
        yield lines.decode(block)
    yield lines.decode("", final=True)


def page(source: Iterator[str], line: int, column: int, most_lines: int, most_chars: int) -> str:
    """Whole lines from that place on, or part of one that fills the page, and a note of where the next page starts."""
    text, passed, open_line = "", 0, False
    for block in source:
        if passed + (ends := block.count("\n")) >= line - 1:
            text, passed, open_line = block.split("\n", line - 1 - passed)[-1], line - 1, False
            break
        passed, open_line = passed + ends, not block.endswith("\n") if block else open_line
    skip = column - 1
    for block in chain([""], source):
        text += block
        if "\n" in text[:skip]:
            raise ToolError(f"Line {line} ends before column {column}.")
        text, skip = text[skip:], max(skip - len(text), 0)
        if len(text) > most_chars:
            break
    if not text and (line, column) != (1, 1):
        raise ToolError(f"That is past the end. The last line is {passed + (open_line or skip < column - 1)}.")

    *whole, rest = text[:most_chars].split("\n", min(most_lines, most_chars))
    if len(text) <= most_chars and (len(whole) < most_lines or not rest):
        return text
    if not whole:
        return f"{rest}\n[The line goes on. Read on with offset={line}, column={column + most_chars}.]"
    return "\n".join([*whole, "", f"[More lines follow. Read on with offset={line + len(whole)}.]"])


def in_style_of(sample: str, content: str) -> str:
    """`content` with the BOM and the commonest line end of the text that it replaces."""
    crlf = sample.count("\r\n")
    counts = {"\n": sample.count("\n") - crlf, "\r\n": crlf, "\r": sample.count("\r") - crlf}
    if any(counts.values()):
        content = content.replace("\r\n", "\n").replace("\n", max(counts, key=counts.__getitem__))
    return BOM * sample.startswith(BOM) + content.removeprefix(BOM)


def edited(text: str, old: str, new: str) -> tuple[str, int]:
    """The text with the one match of `old` replaced, and the line on which that starts."""
    bom, text = BOM * text.startswith(BOM), text.removeprefix(BOM)
    seen, old, new = _plain(text), _plain(old.removeprefix(BOM)), _plain(new.removeprefix(BOM))
    start = _only_match(seen, old)
    line = seen.count("\n", 0, start) + 1

    # What `old` and `new` share is left alone, so that it keeps its line ends in a file that mixes them.
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    begin, end = _stored_position(text, seen, start + head), _stored_position(text, seen, start + len(old) - tail)
    nearest = _LINE_END.search(text, begin) or _LINE_END.search(text)
    ends = chain(_LINE_END.findall(text, begin, end), repeat(nearest[0] if nearest else "\n"))
    between = re.sub("\n", lambda _: next(ends), new[head : len(new) - tail])
    return "".join([bom, text[:begin], between, text[end:]]), line


def _plain(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _shared(one: str, other: str) -> int:
    return sum(takewhile(bool, map(operator.eq, one, other)))


def _only_match(text: str, old: str) -> int:
    if not old:
        raise ToolError("`old` is empty. Give the text to replace; to insert, give a line next to the place.")
    starts = list(islice(_matches(text, old), 6))
    if not starts:
        spaced = old.strip() and "".join(old.split()) in "".join(text[: 1 << 20].split())
        hint = "It differs from the file in spaces, tabs or line breaks" if spaced else "Read the file"
        raise ToolError(f"`old` was not found, so nothing was changed. {hint}; copy the text exactly.")
    if len(starts) > 1:
        lines = ", ".join(str(text.count("\n", 0, start) + 1) for start in starts[:5])
        count = len(starts) if len(starts) < 6 else "more than 5"
        raise ToolError(f"`old` matches {count} times (lines {lines}), so nothing was changed. Add text around it.")
    return starts[0]


def _matches(text: str, old: str) -> Iterator[int]:
    """Those that overlap count too: `aa` is in `aaa` twice."""
    start = -1
    while (start := text.find(old, start + 1)) >= 0:
        yield start


def _stored_position(text: str, seen: str, position: int) -> int:
    """Where a position in `seen` is in `text`, which is longer by one for each CRLF."""
    if len(text) == len(seen):
        return position
    stored = 0
    while position:
        ahead = stored + position
        ahead += text[ahead - 1 : ahead + 1] == "\r\n"
        stored, position = ahead, position - (ahead - stored - text.count("\r\n", stored, ahead))
    return stored
