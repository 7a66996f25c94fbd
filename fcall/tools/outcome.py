"""Call a function and see it through: await it, read its iterators, and catch what it raises."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from types import CoroutineType
from typing import Any

from fcall.tools.callables import innermost
from fcall.tools.encoding import encode_if_ready, encode_trimmed
from fcall.tools.failure import raised_in
from fcall.tools.result import ErrorCode, Media, ToolOutput
from fcall.tools.trimming import SCALARS, Trimmer

FAILURES = (Exception, SystemExit, GeneratorExit)
"""What ends a call, and not the run."""


@dataclass(frozen=True)
class Raised:
    error: BaseException
    for_caller: bool = False
    """Whether the tool's author wrote its text. Settled here, as a traceback does not leave a worker process."""
    code: ErrorCode = ErrorCode.FAILED


@dataclass(slots=True)
class Later:
    value: Awaitable[Any] | AsyncIterator[Any]


@dataclass(slots=True)
class Written:
    """A value with its text. Making that may run the tool's iterators, so it is done where the tool ran."""

    value: Any
    text: str


def start(fn: Callable[..., Any], args: Any, keywords: dict[str, Any], limit: int, write: bool = True) -> Any:
    """The value, `Written`, `Raised`, or what is left to await. A value that has yet to travel is not written."""
    try:
        return read(fn(*args, **keywords), limit, write)
    except FAILURES as error:
        return raised(error, fn)


def to_end(fn: Callable[..., Any], args: Any, keywords: dict[str, Any], limit: int, write: bool = True) -> Any:
    """`start`, with nothing left to await. This is what an executor is given, so it stays picklable."""
    outcome = start(fn, args, keywords, limit, write)
    if type(outcome) is not Later:
        return outcome
    from fcall.tools.threads import block_on

    return block_on(finish(outcome, fn, limit, write))


async def finish(outcome: Any, fn: Callable[..., Any], limit: int, write: bool = True) -> Any:
    """Await what `start` left."""
    try:
        while type(outcome) is Later and (type(outcome.value) is CoroutineType or isinstance(outcome.value, Awaitable)):
            outcome = read(await outcome.value, limit, write)
        if type(outcome) is not Later:
            return outcome
        items, source = _Items(limit), outcome.value
        async for item in source:  # type: ignore[union-attr]
            if not items.add(item):
                break
        if hasattr(source, "aclose"):
            await source.aclose()
        return items.outcome(write)
    except FAILURES as error:
        return raised(error, fn)


def raised(error: BaseException, fn: Callable[..., Any]) -> Raised:
    module = getattr(innermost(fn), "__globals__", None)
    return Raised(error, isinstance(error, ValueError) and raised_in(error, module))


def read(value: Any, limit: int, write: bool = True) -> Any:
    """Raises what the value's iterators raise."""
    if type(value) is str or type(value) in SCALARS:
        return value
    if type(value) is CoroutineType or (type(value) is not dict and isinstance(value, (Awaitable, AsyncIterator))):
        return Later(value)
    if isinstance(value, Iterator):
        items = _Items(limit)
        all(map(items.add, value))
        if hasattr(value, "gi_frame"):
            value.close()  # type: ignore[attr-defined]
        return items.outcome(write)
    if isinstance(value, Media):
        value = ToolOutput(value.name or value.mime_type, value=value, media=[value])
    if not write:
        return value
    content = value.content if isinstance(value, ToolOutput) else value
    return Written(value, encode_if_ready(content, limit) or encode_trimmed(_plain(Trimmer(limit), content), limit))


def _plain(trimmer: Trimmer, value: Any) -> Any:
    plain = trimmer.plain(value)
    if trimmer.failure:
        raise trimmer.failure
    return plain


class _Items:
    """What a generator has given, as it came and as plain JSON."""

    def __init__(self, limit: int) -> None:
        self._limit, self._trimmer = limit, Trimmer(limit)
        self._values: list[Any] = []
        self._plain: list[Any] = []

    def add(self, item: Any) -> bool:
        """Whether there is room for more."""
        self._plain.append(plain := _plain(self._trimmer, item))
        self._values.append(plain if isinstance(item, Iterator) else item)
        return self._trimmer.room >= 0

    def outcome(self, write: bool) -> Any:
        return Written(self._values, encode_trimmed(self._plain, self._limit)) if write else self._values
