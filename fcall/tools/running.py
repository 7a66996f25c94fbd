"""The way of one call once its tool is known: validate, inject, run and encode."""

from __future__ import annotations

import copy
import logging
import time
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass
from functools import partial
from types import CoroutineType
from typing import Any

from fcall.errors import ArgumentError, DefinitionError, ToolError
from fcall.tools.attempt import Attempt
from fcall.tools.cache import MISS, cache_key
from fcall.tools.call import Caller, PendingCall, ToolCall
from fcall.tools.encoding import encode, encode_if_ready, error_result
from fcall.tools.failure import text_of
from fcall.tools.outcome import FAILURES, Later, Raised, Written, finish, raised, read
from fcall.tools.result import ErrorCode, Sent, ToolOutput, ToolResult, as_call, succeeded
from fcall.tools.signature import EMPTY, fault
from fcall.tools.steps import IS_ASYNC, Step, Steps
from fcall.tools.tool import Tool

log = logging.getLogger("fcall")

FIRST_BACKOFF, LONGEST_BACKOFF = 0.1, 5.0


@dataclass(slots=True)
class Job:
    """A call whose arguments are valid."""

    tool: Tool
    call: ToolCall
    values: dict[str, Any]
    text: bytes
    repairs: tuple[str, ...]
    injected: dict[str, Any] | None

    def pending(self, context: Mapping[str, Any]) -> PendingCall:
        """The call for others to look at. Changing what they see does not change what runs."""
        values = self.tool.with_defaults(_copied(self.values))
        return PendingCall(self.call, self.tool.name, values, context, self.text.decode())

    def conclude(self, outcome: Any) -> ToolResult:
        return _conclude(self.tool, self.call, outcome, self.text, self.repairs)


def validate(tool: Tool, call: ToolCall, caller: Caller) -> Job | ToolResult:
    """The job to run, or the refusal. Raises `DefinitionError` for a faulty tool or a missing context entry."""
    try:
        tool = tool.resolved()
    except ToolError as error:
        return _failure(tool, call, Raised(error))
    validator = tool.validator
    injected = _inject(tool, call, caller.registry, caller.context, caller.approve) if tool.signature.injected else None
    try:
        return Job(tool, call, *validator.validate(call.raw), injected)
    except (Exception, SystemExit) as error:
        return _refusal(tool, call, error)


def run_plain(
    tool: Tool, sent: tuple[str, str, Any], registry: Any, context: Mapping[str, Any], approve: Any
) -> ToolResult | Awaitable[ToolResult]:
    """`validate` and `run` for a tool that has no options. Of an async tool, this leaves the rest to be awaited."""
    validator, signature, limit = tool.validator, tool.signature, tool.max_chars
    injected = _inject(tool, sent, registry, context, approve) if signature.injected else None
    try:
        values, text, repairs = validator.validate(sent[2])
    except (Exception, SystemExit) as error:
        return _refusal(tool, ToolCall(*sent), error)
    try:
        if signature.by_keyword:
            value = tool.fn(**values)
        else:
            args, keywords = signature.arrange(values, injected)
            value = tool.fn(*args, **keywords)
        if not repairs and type(value) is not CoroutineType and (content := encode_if_ready(value, limit)):
            return succeeded(sent, content, value)
        outcome = read(value, limit)
    except FAILURES as error:
        outcome = raised(error, tool.fn)
    return (_rest if type(outcome) is Later else _conclude)(tool, sent, outcome, text, repairs)


async def _rest(tool: Tool, sent: Sent, outcome: Any, text: bytes, repairs: tuple[str, ...]) -> ToolResult:
    return _conclude(tool, sent, await finish(outcome, tool.fn, tool.max_chars), text, repairs)


def _refusal(tool: Tool, call: ToolCall, error: BaseException) -> ToolResult:
    if isinstance(error, ArgumentError):
        return error_result(call, ErrorCode.INVALID_ARGUMENTS, str(error), exception=error)
    return _failure(tool, call, Raised(error))  # A user's validator has crashed.


def _inject(tool: Tool, sent: Sent, registry: Any, context: Mapping[str, Any], approve: Any) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, annotation, default in tool.signature.injected:
        if annotation is ToolCall:
            values[name] = as_call(sent)
        elif annotation is Caller:
            values[name] = Caller(registry, context, approve)
        elif name in context:
            values[name] = context[name]
        elif default is not EMPTY:
            values[name] = default
        else:
            raise fault(tool.name, name, f"it is injected, but context has no {name!r}")
    return values


def run(job: Job) -> Steps[ToolResult]:
    tool = job.tool
    key = tool.cache and cache_key(tool.with_defaults(job.values), job.injected or {})
    if key and tool.cache and (value := tool.cache.get(key)) is not MISS:
        return job.conclude(value)
    retries = tool.options.get("retries", 0)
    runner = tool.async_twin if tool.async_twin and (yield IS_ASYNC) else tool
    for number in range(retries + 1):
        values = _copied(job.values) if number < retries else job.values
        outcome = yield Attempt(runner, *tool.signature.arrange(values, job.injected)).step()
        if number == retries or not _worth_retrying(outcome):
            break
        log.info("Tool %r failed and is tried again", tool.name, exc_info=outcome.error)
        seconds = min(FIRST_BACKOFF * 2 ** min(number, 10), LONGEST_BACKOFF)
        yield Step(partial(time.sleep, seconds), partial(_sleep, seconds))
    if key and tool.cache and type(outcome) is not Raised:
        tool.cache.put(key, outcome)
    return job.conclude(outcome)


def _worth_retrying(outcome: Any) -> bool:
    return (
        type(outcome) is Raised
        and outcome.code is not ErrorCode.TIMEOUT
        and not isinstance(outcome.error, (ToolError, DefinitionError))
    )


async def _sleep(seconds: float) -> None:
    import asyncio

    await asyncio.sleep(seconds)


def _conclude(tool: Tool, sent: Sent, outcome: Any, text: bytes, repairs: tuple[str, ...]) -> ToolResult:
    """Encode a function's value or failure."""
    notes: dict[str, Any] = {"repairs": repairs, "mended": text.decode()} if repairs else {}
    if type(outcome) is Raised:
        return _failure(tool, as_call(sent), outcome, **notes)
    value, content = (outcome.value, outcome.text) if type(outcome) is Written else (outcome, None)
    if isinstance(value, ToolOutput):
        notes |= {"media": value.media, "final": value.final}
        content = content or encode(value.content, tool.max_chars)
        value = value.content if value.value is None else value.value
    content = content or encode(value, tool.max_chars)
    return ToolResult(as_call(sent), content, value, **notes) if notes else succeeded(sent, content, value)


def _failure(tool: Tool, call: ToolCall, failed: Raised, **notes: Any) -> ToolResult:
    error, expose = failed.error, tool.options.get("expose", ())
    expected = isinstance(error, ToolError) or (failed.for_caller and failed.code is ErrorCode.FAILED)
    log.log(logging.INFO if expected else logging.WARNING, "Tool %r failed", tool.name, exc_info=error)
    if expected or failed.for_caller:
        text = text_of(error)
    elif isinstance(error, expose if isinstance(expose, type) else tuple(expose)):
        text = f"{type(error).__name__}: {text_of(error)}"
    else:
        text = f"The tool raised {type(error).__name__}."
    return error_result(call, failed.code, text, tool.max_chars, exception=error, **notes)


def _copied(values: dict[str, Any]) -> dict[str, Any]:
    try:
        return copy.deepcopy(values)
    except Exception:
        return dict(values)
