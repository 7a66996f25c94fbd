"""Limits on one run, and on how often a tool may be called across runs."""

from __future__ import annotations

import hashlib
import json
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

from fcall import DefinitionError, ErrorCode, LimitExceeded, PendingCall, Request, Tool, ToolError, ToolResult
from fcall.agents import ActiveRun, AnswerTool, current_run

__all__ = ["Limits", "RateLimit"]

State = dict[str, Any]
_counting = threading.Lock()
_NEVER_TRIED = (ErrorCode.NOT_RUN, ErrorCode.INTERRUPTED)
_REPEATED = (
    "\n\nYou have sent this same call {count} times, and it has failed each time. Do not send it again: change the"
    " arguments, use another tool, or say what stands in the way."
)


@dataclass
class _Stretch:
    """The part of a run from its start, or a resume, to its end or next stop."""

    began: float
    asked: bool = False
    called: bool = False


@dataclass(frozen=True, kw_only=True, eq=False)
class Limits:
    """A `prepare` step that raises `LimitExceeded` in place of a request. None turns a limit off.

    On resume, the limit that stopped the run starts afresh, as does the clock. The others go on counting.
    """

    tokens: int | None = None
    tool_calls: int | None = None
    seconds: float | None = None
    repeats: int | None = 3
    """How often one call may fail. The model is told so from the second time on."""
    _stretches: WeakKeyDictionary[ActiveRun, _Stretch] = field(
        default_factory=WeakKeyDictionary, init=False, repr=False
    )

    def __post_init__(self) -> None:
        for name, least in (("tokens", 1), ("tool_calls", 0), ("repeats", 2)):
            if (value := getattr(self, name)) is not None:
                _check_count(name, value, least)
        if self.seconds is not None:
            _check_seconds("seconds", self.seconds)

    def __call__(self, request: Request) -> Request:
        run = current_run()
        if run is None or run.open:  # Open calls are being resumed, so this request is not going to be sent.
            return request
        state, stretch = _state(run), self._stretch(run)
        reached = self._reached(run)
        stretch.asked = True
        if "tokens" in reached:
            state["tokens_before"] = run.usage.total_tokens
        if "tool_calls" in reached:
            state["calls"] = 0
        if stuck := self._repeats(run, state):
            reached["repeats"] = stuck
        if reached:
            raise LimitExceeded(" ".join(reached.values()))
        return _with_warnings(request, state["told"]) if state["told"] and self.repeats else request

    def within(self, run: ActiveRun) -> Callable[[Request], Request]:
        """The step for a run that is nested in this one, and spends from its allowance. The agent asks this."""
        return _Within(self, run)

    def hold(self, run: ActiveRun, tool: Tool) -> str | None:
        """Why a call that is about to start must not, if there is a reason. The agent asks this."""
        if isinstance(tool, AnswerTool):
            return None
        stretch = self._stretch(run)
        # One call always runs, or a run with a slow model could never get further, however often it is resumed.
        if self.seconds is not None and stretch.called and time.monotonic() - stretch.began >= self.seconds:
            return "the run's time is up"
        stretch.called = True
        if self.tool_calls is not None:
            with _counting:
                state = _state(run)
                state["calls"] += 1
                if state["calls"] > self.tool_calls:
                    return f"the limit of {self.tool_calls} tool calls was reached"
        return None

    def _stretch(self, run: ActiveRun) -> _Stretch:
        return self._stretches.get(run) or self._stretches.setdefault(run, _Stretch(time.monotonic()))

    def _reached(self, run: ActiveRun) -> dict[str, str]:
        state, stretch, reached = _state(run), self._stretch(run), {}
        used, taken = run.usage.total_tokens - state["tokens_before"], time.monotonic() - stretch.began
        if self.tokens is not None and used >= self.tokens:
            reached["tokens"] = f"The run has used {used} tokens, and its limit is tokens={self.tokens}."
        if self.tool_calls is not None and state["calls"] > self.tool_calls:
            reached["tool_calls"] = f"The model needs more calls than the limit, tool_calls={self.tool_calls}."
        if self.seconds is not None and taken >= self.seconds and (stretch.asked or stretch.called):
            reached["seconds"] = f"The run has taken {taken:.1f} s, and its limit is seconds={self.seconds:g}."
        return reached

    def _repeats(self, run: ActiveRun, state: State) -> str | None:
        if self.repeats is None:
            return None
        earlier, state["seen"] = state["seen"], len(run.results)
        latest = run.results[earlier:]
        failures: dict[str, int] = state["failures"]
        if failures and (worked := {_digest(result) for result in latest if result.ok}):
            # After something new has worked, an old failure is worth another try: the tests, say, after an edit.
            news = worked - {_digest(result) for result in run.results[:earlier] if result.ok}
            for digest in list(failures) if news else worked:
                failures.pop(digest, None)
        failed = {_digest(result): result for result in latest if not result.ok and result.error not in _NEVER_TRIED}
        stuck = None
        for digest, result in failed.items():
            count = failures[digest] = failures.get(digest, 0) + 1
            if count > 1:
                state["told"][result.call.id] = count
            if count >= self.repeats:
                stuck = f"The model has sent the same failing call to {result.call.name[:80]!r} {count} times."
        if stuck:
            failures.clear()
        return stuck


@dataclass(frozen=True)
class _Within:
    limits: Limits
    outer: ActiveRun

    def __call__(self, request: Request) -> Request:
        if reached := self.limits._reached(self.outer):
            raise LimitExceeded(" ".join(reached.values()))
        return request

    def hold(self, run: ActiveRun, tool: Tool) -> str | None:
        return self.limits.hold(self.outer, tool)


def _state(run: ActiveRun) -> State:
    fresh = {"tokens_before": 0, "calls": 0, "seen": 0, "failures": {}, "told": {}}
    state: State = run.state.setdefault("limits", fresh)
    return state


def _digest(result: ToolResult) -> str:
    call = result.call
    sent = call.as_sent() if call.arguments is None else call.arguments
    return hashlib.sha256(json.dumps([call.name, sent], sort_keys=True).encode()).hexdigest()[:16]


def _with_warnings(request: Request, told: Mapping[str, int]) -> Request:
    messages = list(request.messages)
    for index, message in enumerate(messages):
        if count := told.get(message.get("tool_call_id", "")):
            warning = _REPEATED.format(count=count)
            messages[index] = message | {"content": message["content"].removesuffix(warning) + warning}
    return replace(request, messages=messages)


class RateLimit:
    """Registry middleware: each named tool may be called that many times in any `per` seconds, by all callers together.

    A call over the limit is denied, and told how long to wait.
    """

    def __init__(self, calls: Mapping[str, int], *, per: float = 60) -> None:
        if not isinstance(calls, Mapping) or not all(isinstance(name, str) for name in calls):
            raise DefinitionError(f'RateLimit takes counts by tool name, such as {{"search": 10}}, not {calls!r}.')
        for name, most in calls.items():
            _check_count(f"The rate limit of {name!r}", most, 1)
        _check_seconds("per", per)
        self._per, self._lock = per, threading.Lock()
        self._times: dict[str, deque[float]] = {name: deque(maxlen=most) for name, most in calls.items()}

    def __call__(self, call: PendingCall, proceed: Callable[[], ToolResult]) -> ToolResult:
        if (times := self._times.get(call.name)) is not None:
            with self._lock:
                now = time.monotonic()
                if len(times) == times.maxlen and (wait := times[0] + self._per - now) > 0:
                    raise ToolError(
                        f"The rate limit of {call.name} is {times.maxlen} in {self._per:g} s, so this call did not run."
                        f" It can be called again in {math.ceil(wait)} s."
                    )
                times.append(now)
        return proceed()


def _check_count(name: str, value: object, least: int) -> None:
    if type(value) is not int or value < least:
        raise DefinitionError(f"{name} takes a whole number from {least}, not {value!r}.")


def _check_seconds(name: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not 0 < value < math.inf:
        raise DefinitionError(f"{name} takes seconds above 0, not {value!r}.")
