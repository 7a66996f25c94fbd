"""The options of a tool, declared once."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from fcall.errors import DefinitionError

if TYPE_CHECKING:
    from concurrent.futures import Executor

MAX_CHARS = 100_000


class SharedOptions(TypedDict, total=False):
    """Options of a tool that a registry can also set as defaults."""

    approval: bool | Callable[[dict[str, Any]], bool | Awaitable[bool]]
    """Whether a call needs a yes before it runs, or a predicate over its validated values."""
    timeout: float | None
    """Seconds to wait for one attempt."""
    parallel: bool
    """Whether neighbouring calls in one reply may run together."""
    executor: Executor | Literal["inline"] | None
    """Where the function runs. "inline" keeps it on the caller's thread, where no timeout can stop it."""
    expose: type[BaseException] | Collection[type[BaseException]]
    """More exception types whose text the model may read."""
    max_chars: int
    """Length at which the text of a result is cut."""


class RunningOptions(SharedOptions, total=False):
    """The options that `register` takes by keyword alone."""

    inject: str | Collection[str]
    """Parameters to fill from `context`, as if they were annotated `Injected`."""
    cache: bool | float
    """True to remember results, or the seconds for which to remember them."""
    retries: int
    """How often to repeat a failed call."""


class ToolOptions(RunningOptions, total=False):
    """Every option of a tool."""

    name: str | None
    description: str | None
    params: Mapping[str, Any] | None
    """A JSON Schema, or a bare map of properties, to use in place of the type hints."""


def _positive(value: Any) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool) and 0 < value < float("inf")


def _one_or_many(test: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: test(value) or (isinstance(value, Collection) and all(map(test, value)))


_RULES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "name": ("a string that is not empty", lambda v: isinstance(v, str) and bool(v.strip())),
    "description": ("a string", lambda v: isinstance(v, str)),
    "params": ("a JSON Schema or a map of properties", lambda v: isinstance(v, Mapping)),
    "inject": ("parameter names", _one_or_many(lambda v: isinstance(v, str))),
    "cache": ("True, False or seconds", lambda v: isinstance(v, bool) or _positive(v)),
    "retries": ("a whole number from 0", lambda v: type(v) is int and v >= 0),
    "approval": ("True, False or a predicate", lambda v: isinstance(v, bool) or callable(v)),
    "timeout": ("seconds above 0, or None", lambda v: v is None or _positive(v)),
    "parallel": ("True or False", lambda v: isinstance(v, bool)),
    "executor": ('"inline", an Executor or None', lambda v: v in (None, "inline") or hasattr(v, "submit")),
    "expose": ("exception types", _one_or_many(lambda v: isinstance(v, type) and issubclass(v, BaseException))),
    "max_chars": ("a whole number above 0", lambda v: type(v) is int and v > 0),
}


def checked(options: Mapping[str, Any], owner: str, known: Collection[str] = _RULES) -> dict[str, Any]:
    """The options that were really given. Raises `DefinitionError` for an unknown or ill-typed one."""
    given = {}
    for key, value in options.items():
        if key not in known:
            raise DefinitionError(f"{owner}: unknown option {key!r}. The options are {', '.join(sorted(known))}.")
        if value is None and key in ("name", "description", "params"):
            continue
        expected, fits = _RULES[key]
        if not fits(value):
            raise DefinitionError(f"{owner}: option {key!r} takes {expected}, not {value!r}.")
        given[key] = value
    return given
