"""Try one input on a tool, and say what went wrong."""

from __future__ import annotations

import json
import logging
import time
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import fcall
from fcall import ArgumentError, ErrorCode, FunctionRegistry, PendingCall, Tool, ToolResult
from fcall.testing.findings import Finding
from fcall.testing.returns import Returns, formless
from fcall.testing.strategies import Arguments
from fcall.testing.watchdog import Hung, can_interrupt, watchdog
from fcall.tools.callables import innermost
from fcall.tools.failure import text_of
from fcall.tools.middleware import Middleware
from fcall.tools.options import MAX_CHARS
from fcall.tools.refusal import shorten, show_path

Faults = dict[object, Finding]
"""By a key that is the same for every input that fails in the same way."""

MOST_HANGS = 8
_PACKAGE = str(Path(fcall.__file__).parent / "tools")
log = logging.getLogger("fcall")


def validation_faults(tool: Tool, sent: Arguments) -> Faults:
    """For arguments that the schema allows."""
    try:
        tool.validate(json.dumps(sent))
    except ArgumentError as error:
        advice = "The schema allows this input, but validation refuses it: {}. State the rule in the type."
        return {
            tuple("[]" if isinstance(step, int) else step for step in fault.path[:2]): Finding(
                tool.name,
                "hidden-rule",
                advice.format((fault.text or str(error)).rstrip(".")),
                show_path(fault.path) if fault.path else None,
            )
            for fault in error.faults
        }
    except Exception as error:
        text = f"The schema allows this input, but a validator raised {_described(error, None)}"
        return {_origin(error, None): Finding(tool.name, "hidden-rule", text)}
    return {}


class Runner:
    """Calls a tool as an app would, behind its middleware, but with no cache and no retries to hide a fault."""

    def __init__(
        self, tool: Tool, middleware: tuple[Middleware, ...], context: Mapping[str, Any] | None, seconds: float
    ) -> None:
        self._tool, self._middleware, self._context = tool, middleware, context
        self._seconds = self._limit = tool.options.get("timeout") or seconds
        self._returns, self._slowest = Returns(tool), 0.0
        self._registries: dict[float, FunctionRegistry] = {}
        self._inner: list[ToolResult] = []
        self._hangs = 0
        self.has_succeeded = False

    def faults(self, sent: Arguments) -> Faults:
        """Raises `DefinitionError` if the context lacks an entry."""
        name = self._tool.name
        if self._hangs == MOST_HANGS:
            return {}
        if (result := self._call(sent, self._limit)) is None:
            # Each try at a smaller input costs this wait, so from now on it only has to be far above the usual.
            self._hangs, self._limit = self._hangs + 1, min(self._seconds, max(0.25, 20 * self._slowest))
            return {"hang": Finding(name, "hang", f"It gave no result within {self._seconds:g} s.")}
        self.has_succeeded |= result.ok
        error = result.exception
        if error and result.content.endswith(f"): The tool raised {type(error).__name__}."):
            text = f"It raised {_described(error, self._tool)}. Raise ToolError, or narrow the type."
            return {_origin(error, self._tool): Finding(name, "exception", text)}
        found: Faults = {}
        own = self._inner[-1] if self._inner else None
        if result.ok and own and own.ok and (mismatch := self._returns.mismatch(own.value)):
            found["return-type"] = Finding(name, "return-type", mismatch)
        if result.ok and (kind := formless(result)):
            text = f"The result has no JSON form: the model would read only <{kind}>."
            found["no-json"] = Finding(name, "no-json", text)
        return found

    def confirms(self, key: object, sent: Arguments) -> bool:
        """Whether a shrunk input will fail elsewhere too: given the whole time, and from a stack of another depth."""
        if key == "hang":
            return self._limit == self._seconds or self._call(sent, self._seconds) is None
        return not (isinstance(key, tuple) and key[0] is RecursionError)

    def _call(self, sent: Arguments, limit: float) -> ToolResult | None:
        """None if it hangs."""
        if limit not in self._registries:
            timeout = None if can_interrupt() else limit
            bare = self._tool.with_options(cache=False, retries=0, timeout=timeout, max_chars=MAX_CHARS)
            self._registries[limit] = FunctionRegistry([bare], middleware=[*self._middleware, self._keep])
        self._inner.clear()
        started = time.monotonic()
        log.addFilter(_silence)
        try:
            with watchdog(limit):
                result = self._registries[limit].call(self._tool.name, json.dumps(sent), self._context)
        except Hung:
            return None
        finally:
            log.removeFilter(_silence)
        seconds = time.monotonic() - started
        if result.error is ErrorCode.TIMEOUT or seconds >= limit:  # A tool can swallow the interruption.
            return None
        self._slowest = max(self._slowest, seconds)
        return result

    def _keep(self, call: PendingCall, proceed: Callable[[], ToolResult]) -> ToolResult:
        """The annotation speaks of the function's own value, which other middleware may replace."""
        self._inner.append(proceed())
        return self._inner[-1]


def _silence(record: logging.LogRecord) -> bool:
    return False


def _origin(error: BaseException, tool: Tool | None) -> tuple[type, str]:
    """The exception's type, and the last line of the tool's own file that it passed."""
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    own = getattr(getattr(innermost(tool.fn), "__code__", None), "co_filename", None) if tool else None
    frames = [frame for frame in frames if frame[0] == own] or [f for f in frames if not f[0].startswith(_PACKAGE)]
    return type(error), f" ({Path(frames[-1][0]).name}, line {frames[-1][1]})" if frames else ""


def _described(error: BaseException, tool: Tool | None) -> str:
    words = dict.fromkeys([type(error).__name__, shorten(" ".join(text_of(error).split()), 200)])
    return ": ".join(words) + _origin(error, tool)[1]
