"""Write to a terminal without letting a model's or a tool's text control it."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

# Control codes, the marks that reorder or hide text, and lone surrogates.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ud800-\udfff\ufeff"
    "\U000e0000-\U000e007f]"
)


def printable(text: str, *, one_line: bool = False) -> str:
    """`text` with a JSON escape for each character that a terminal would obey or hide, so JSON stays the same JSON."""
    text = _UNSAFE.sub(lambda found: json.dumps(found[0])[1:-1].replace("\x7f", r"\u007f"), text.replace("\r\n", "\n"))
    return text.replace("\n", r"\n").replace("\t", r"\t") if one_line else text


def show(text: str, end: str = "\n") -> None:
    """Print a command's result, on standard output."""
    print(printable(text), end=end, flush=True)


def show_json(value: Any) -> None:
    """Where the output is not UTF-8, all but ASCII is escaped, so that a redirected file is valid in any locale."""
    is_utf8 = (getattr(sys.stdout, "encoding", None) or "utf-8").lower().replace("-", "") == "utf8"
    show(json.dumps(value, indent=2, ensure_ascii=not is_utf8))


def tell(text: str, end: str = "\n") -> None:
    """Print progress, a question or an error, on standard error."""
    print(printable(text), end=end, file=sys.stderr, flush=True)


@contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Keep what the user's code prints, also from C or a child process, out of the command's own output."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
