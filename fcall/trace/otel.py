"""Runs, requests and calls as OpenTelemetry spans, in the GenAI semantic conventions."""

from __future__ import annotations

import json
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from fcall import ApprovalRequired, ErrorCode, ToolCall, ToolResult, Usage
from fcall.events import Event, ModelAsked, ModelReplied, RunEnded, RunStarted, TextDelta, ToolFinished, ToolStarted
from fcall.extras import needs
from fcall.formats.history import Message, assistant_message
from fcall.tools.trimming import valid_text
from fcall.trace.visible import arguments_text, message_text, model_names

with needs("otel"):
    from opentelemetry import metrics, trace
    from opentelemetry.trace import Span, SpanKind, StatusCode

_PROVIDERS = {"gemini": "gcp.gemini", "mistral": "mistral_ai", "xai": "x_ai", "azure": "azure.ai.openai"}
_FINISH_REASONS = {"end": "stop", "length": "length", "refusal": "content_filter", "pause": "pause"}
_TOKENS = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cached_tokens": "gen_ai.usage.cache_read.input_tokens",
    "reasoning_tokens": "gen_ai.usage.reasoning.output_tokens",
}


@dataclass
class _Run:
    span: Span
    model: dict[str, str]
    within: str | None
    """The key of the call that started it."""
    used_before: Usage
    request: Span | None = None
    asked_at: float = 0.0
    streams: bool = False


class OpenTelemetryListener:
    """Makes an `invoke_agent` span of each run, with a `chat` span a request and an `execute_tool` span a call.

    The providers default to the global ones. Messages, arguments and results are recorded only with `content=True`.
    """

    nested = True

    def __init__(
        self,
        tracer_provider: trace.TracerProvider | None = None,
        *,
        meter_provider: metrics.MeterProvider | None = None,
        content: bool = False,
    ) -> None:
        self._tracer, self._content = trace.get_tracer("fcall", tracer_provider=tracer_provider), content
        histogram = metrics.get_meter("fcall", meter_provider=meter_provider).create_histogram
        seconds, tokens = [0.01 * 2**n for n in range(14)], [4**n for n in range(14)]
        self._seconds = histogram("gen_ai.client.operation.duration", "s", explicit_bucket_boundaries_advisory=seconds)
        self._tokens = histogram("gen_ai.client.token.usage", "{token}", explicit_bucket_boundaries_advisory=tokens)
        self._runs: dict[str | None, _Run] = {}
        # By identity, since equal calls made outside an agent share a key. An entry goes when its call does.
        self._calls: dict[int, tuple[Span, weakref.ref[ToolCall]]] = {}

    def __call__(self, event: Event) -> None:
        run = self._runs.get(event.run_id)
        if isinstance(event, RunStarted):
            self._start_run(event)
        elif isinstance(event, ToolStarted):
            self._start_call(event, run)
        elif isinstance(event, ToolFinished):
            self._end_call(event.result)
        elif run is None:
            return
        elif isinstance(event, ModelAsked):
            self._start_request(event, run)
        elif isinstance(event, TextDelta) and run.request and not run.streams:
            run.streams = True
            run.request.set_attribute("gen_ai.request.stream", True)
            run.request.set_attribute("gen_ai.response.time_to_first_chunk", event.time - run.asked_at)
        elif isinstance(event, ModelReplied):
            self._take_reply(event, run)
        elif isinstance(event, RunEnded):
            self._end_run(event, run)

    @contextmanager
    def inside(self, call: ToolCall) -> Iterator[None]:
        """Make a call's span the current one while the call runs, so that the tool's own spans go under it."""
        span = self._calls.get(id(call), (trace.get_current_span(),))[0]
        try:
            with trace.use_span(span, record_exception=False, set_status_on_exception=False):
                yield
        except BaseException:
            if self._calls.pop(id(call), None):
                _end(span, ErrorCode.INTERRUPTED.value)
            raise

    def _start(self, operation: str, subject: str | None, parent: Span | None, attributes: dict[str, Any]) -> Span:
        return self._tracer.start_span(
            f"{operation} {subject}" if subject else operation,
            trace.set_span_in_context(parent) if parent else None,
            SpanKind.CLIENT if operation == "chat" else SpanKind.INTERNAL,
            {"gen_ai.operation.name": operation, **attributes},
        )

    def _start_run(self, event: RunStarted) -> None:
        provider, name = model_names(event.model)
        model = {"gen_ai.provider.name": _PROVIDERS.get(provider or "", provider) or type(event.model).__name__}
        if name:
            model["gen_ai.request.model"] = name
        own = {"fcall.run.id": valid_text(event.run.id), "fcall.run.resumed": event.resumed}
        outer = None if event.parent_call_key else self._runs.get(event.parent_run_id)
        span = self._start("invoke_agent", None, outer.span if outer else None, model | own)
        self._runs[event.run_id] = _Run(span, model, event.parent_call_key, event.run.usage)

    def _end_run(self, event: RunEnded, run: _Run) -> None:
        self._runs.pop(event.run_id, None)
        paused = isinstance(event.error, ApprovalRequired)
        error = None if paused or event.error is None else type(event.error).__name__
        self._end_request(event, run, error)
        for result in event.run.results:
            self._end_call(result)
        run.span.set_attributes(_usage(event.run.usage, run.used_before) | {"fcall.run.paused": paused})
        _end(run.span, error)

    def _start_request(self, event: ModelAsked, run: _Run) -> None:
        span = self._start("chat", run.model.get("gen_ai.request.model"), run.span, run.model)
        run.request, run.asked_at, run.streams = span, event.time, False
        if self._content and span.is_recording():
            span.set_attribute("gen_ai.input.messages", _json([_message(m) for m in event.request.messages]))

    def _take_reply(self, event: ModelReplied, run: _Run) -> None:
        if (span := run.request) is None:
            return
        reply = event.response
        reason = "tool_call" if reply.tool_calls and reply.stop == "end" else _FINISH_REASONS[reply.stop]
        span.set_attribute("gen_ai.response.finish_reasons", [reason])
        if reply.id:
            span.set_attribute("gen_ai.response.id", valid_text(reply.id))
        if reply.usage:
            span.set_attributes(_usage(reply.usage, Usage()))
            for kind, count in ("input", reply.usage.input_tokens), ("output", reply.usage.output_tokens):
                self._tokens.record(count, {"gen_ai.operation.name": "chat", "gen_ai.token.type": kind, **run.model})
        if self._content and span.is_recording():
            message = _message(assistant_message(reply)) | {"finish_reason": reason}
            span.set_attribute("gen_ai.output.messages", _json([message]))
        self._end_request(event, run, None)

    def _end_request(self, event: Event, run: _Run, error: str | None) -> None:
        span, run.request = run.request, None
        if span:
            labels = {"gen_ai.operation.name": "chat", **run.model, **({"error.type": error} if error else {})}
            self._seconds.record(max(event.time - run.asked_at, 0), labels)
            _end(span, error)

    def _start_call(self, event: ToolStarted, run: _Run | None) -> None:
        call, name = event.call, valid_text(str(event.name)[:128])
        attributes = {"gen_ai.tool.name": name, "gen_ai.tool.type": "function"}
        if call.id:
            attributes["gen_ai.tool.call.id"] = call.id
        if self._content:
            attributes["gen_ai.tool.call.arguments"] = valid_text(arguments_text(call))
        parent = run.span if run and run.within == event.parent_call_key else None
        span, identity = self._start("execute_tool", name, parent, attributes), id(call)
        self._calls[identity] = span, weakref.ref(call, lambda _: self._calls.pop(identity, None))

    def _end_call(self, result: ToolResult) -> None:
        if (span := self._calls.pop(id(result.call), (None,))[0]) is None:
            return
        if result.repairs:
            span.set_attribute("fcall.tool.repairs", len(result.repairs))
        if self._content and result.ok:
            span.set_attribute("gen_ai.tool.call.result", result.content)
        _end(span, result.error and str(result.error))


def _end(span: Span, error: str | None) -> None:
    if error:
        span.set_attribute("error.type", error)
        span.set_status(StatusCode.ERROR)
    span.end()


def _usage(now: Usage, before: Usage) -> dict[str, Any]:
    return {key: count for name, key in _TOKENS.items() if (count := getattr(now, name) - getattr(before, name))}


def _message(message: Message) -> dict[str, Any]:
    text = message_text(message)
    parts: list[dict[str, Any]] = [{"type": "text", "content": text}] if text else []
    if message.get("role") == "tool":
        parts = [{"type": "tool_call_response", "id": message.get("tool_call_id"), "response": text}]
    for call in message.get("tool_calls") or ():
        function = call.get("function", {})
        arguments = ToolCall("", "", function.get("arguments")).arguments
        parts.append({"type": "tool_call", "id": call.get("id"), "name": function.get("name"), "arguments": arguments})
    return {"role": message.get("role"), "parts": parts}


def _json(value: Any) -> str:
    return valid_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")))
