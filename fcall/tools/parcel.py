"""Send work to another process, and its outcome back, as bytes.

Left to a pool, one value that cannot be unpickled ends the worker or the whole pool, and nobody can tell whether the
call ran.
"""

from __future__ import annotations

import pickle
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from fcall.errors import ToolError
from fcall.tools.failure import text_of

Dumps = Callable[[Any], bytes]
_NOT_SENT = "The call did not run: its function or arguments could not be {} ({})."
_NOT_RETURNED = "The call ran, but its result could not be sent back from the worker ({})."


class Undelivered(ToolError):
    """Something could not be pickled or unpickled. Another attempt would not help."""


class WorkerTraceback(Exception):
    """The traceback of an exception in a worker, as text."""


@dataclass(frozen=True)
class Parcel:
    data: bytes

    def open(self) -> Any:
        return _or_undelivered(pickle.loads, self.data, _NOT_RETURNED)


def pack(work: Callable[[], Any], dumps: Dumps) -> Callable[[], Parcel]:
    """`work` in a form that any pool can carry. This, its result and `Parcel.open` raise `Undelivered`."""
    return partial(_deliver, _or_undelivered(dumps, work, _NOT_SENT.format("pickled for the worker", "{}")), dumps)


def _deliver(data: bytes, dumps: Dumps) -> Parcel:
    work = _or_undelivered(pickle.loads, data, _NOT_SENT.format("imported by the worker", "{}"))
    return Parcel(_or_undelivered(dumps, work(), _NOT_RETURNED))


def _or_undelivered(convert: Callable[[Any], Any], value: Any, message: str) -> Any:
    try:
        return convert(value)
    except (Exception, SystemExit) as error:
        raise Undelivered(message.format(type(error).__name__)) from error


class PortableError:
    """Unpickles as the exception, or else as one with the same name, text and nearest picklable base."""

    def __init__(self, error: BaseException, dumps: Dumps) -> None:
        text, trace = text_of(error), "".join(traceback.format_exception(error))
        candidates = [(_same, error, trace)]
        candidates += [(_alike, (base, type(error).__name__, text), trace) for base in type(error).__mro__]  # type: ignore[misc]
        for rebuild, *parts in candidates:
            with suppress(Exception):
                if text_of(rebuild(*pickle.loads(dumps(parts)))) == text:
                    self._reduced = rebuild, tuple(parts)
                    break

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


def _same(error: BaseException, trace: str) -> BaseException:
    error.__cause__ = WorkerTraceback(trace)
    return error


def _alike(likeness: tuple[Any, str, str], trace: str) -> BaseException:
    base, name, text = likeness
    kind = type(name, (base,), {"__init__": BaseException.__init__, "__str__": lambda _: text})
    return _same(kind(text), trace)
