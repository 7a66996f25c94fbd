"""The stored form of a trace: JSON Lines. Every later release has to read every version written here."""

from __future__ import annotations

import json
import os
from typing import Any

from fcall.errors import FcallError

VERSION = 1
Record = dict[str, Any]

AFTER_CUT = b'{"version":1,"type":"cut"}\n'
"""Follows a line that a crash cut off, so that a reader can tell it from damage."""

_OPENING = b'{"version":'
_RUN = {"time": (int, float), "run": str}
_CALL = {"time": (int, float), "run": (str, type(None)), "key": str, "name": str}
_FIELDS: dict[str, dict[str, Any]] = {
    "run_started": _RUN | {"prompt": str},
    "model_asked": _RUN | {"added": list},
    "model_replied": _RUN | {"text": str, "calls": list},
    "tool_started": _CALL | {"arguments": str},
    "tool_finished": _CALL | {"content": str},
    "run_ended": _RUN | {"status": str, "usage": dict},
    "cut": {},
}
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class TraceError(FcallError, ValueError):
    """A file is no trace, is damaged, or was written by a newer release."""


def line_of(record: Record) -> bytes:
    # JSON allows these three in a string, but `str.splitlines` and some editors take them for line ends.
    text = _encode(record).replace("\x85", r"\u0085").replace("\u2028", r"\u2028").replace("\u2029", r"\u2029")
    return text.encode(errors="replace") + b"\n"


def read(file: str | os.PathLike[str]) -> list[Record]:
    """The records of a trace. One of type `cut` stands for a line that a crash cut off. Raises `TraceError`."""
    records: list[Record] = []
    cut = 0
    with open(file, "rb") as lines:
        for number, line in enumerate(lines, 1):
            if not (line := line.removeprefix(b"\xef\xbb\xbf").strip(b" \t\r\n\0")):
                continue
            try:
                record = json.loads(line)
            except (ValueError, RecursionError):
                if not _OPENING.startswith(line[: len(_OPENING)]):
                    raise _damaged(file, cut or number, "it is not a line of JSON") from None
                cut = cut or number
                continue
            _check(record, file, number)
            if cut and record["type"] != "cut":
                raise _damaged(file, cut, "it is not a line of JSON")
            if cut or record["type"] != "cut":
                records.append(record)
            cut = 0
    return [*records, json.loads(AFTER_CUT)] if cut else records


def _check(record: Any, file: object, number: int) -> None:
    version = record.get("version") if isinstance(record, dict) else None
    if type(version) is not int or version < 1:
        raise _damaged(file, number, "it has no format version")
    if version > VERSION:
        raise TraceError(f"{file} has format version {version}, from a newer fcall; this one reads up to {VERSION}.")
    if (fields := _FIELDS.get(str(record.get("type")))) is None:
        raise _damaged(file, number, "it has no known type")
    for name, kind in fields.items():
        if not isinstance(record.get(name, ...), kind):
            raise _damaged(file, number, f"{name!r} is missing or wrong")


def _damaged(file: object, number: int, why: str) -> TraceError:
    return TraceError(f"{file} is not a trace in JSON Lines, or is damaged at line {number}: {why}.")
