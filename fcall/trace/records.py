"""Turn the events of one run into records. Each message is written once, however often it is sent."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from fcall import ApprovalRequired, Request, Tool, ToolCall, ToolResult
from fcall.events import Event, ModelAsked, ModelReplied, RunEnded, RunStarted, ToolFinished, ToolStarted
from fcall.formats.history import Message, is_prompt
from fcall.trace.stored import VERSION, Record
from fcall.trace.visible import arguments_text, error_facts, message_text, model_names, output_text


class Recorder:
    """Remembers what it has said of a run since its `RunStarted`, if it saw that."""

    def __init__(self, stem: str) -> None:
        self.stem = stem
        self._sent: list[Message] | None = None
        self._stored = 0
        self._tools: Sequence[Tool] = ()
        self._answered: set[str] | None = None

    def records(self, event: Event) -> Iterator[Record]:
        place: Record = {"time": event.time, "run": event.run_id}
        if event.parent_run_id:
            place["parent_run"] = event.parent_run_id
        if event.parent_call_key:
            place["parent_call"] = event.parent_call_key
        for kind, fields in self._facts(event):
            yield {"version": VERSION, "type": kind, **place, **fields}

    def _facts(self, event: Event) -> Iterator[tuple[str, Record]]:
        if isinstance(event, ToolStarted):
            yield "tool_started", _call(event.call) | {"name": event.name}
        elif isinstance(event, ToolFinished):
            if self._answered is not None:
                self._answered.add(event.result.call.key)
            yield "tool_finished", _result(event.result) | {"name": event.name, "seconds": event.seconds}
        elif isinstance(event, ModelAsked):
            yield "model_asked", self._request(event.request)
        elif isinstance(event, ModelReplied):
            reply = event.response
            said = {"text": reply.content or "", "calls": [_call(call) for call in reply.tool_calls]}
            yield "model_replied", said | {"stop": reply.stop, "usage": reply.usage and vars(reply.usage)}
        elif isinstance(event, RunStarted):
            yield "run_started", self._start(event)
        elif isinstance(event, RunEnded):
            for result in event.run.results:
                if self._answered is not None and result.call.key not in self._answered:
                    yield "tool_finished", _result(result) | {"seconds": None}
            yield "run_ended", _end(event)

    def _start(self, event: RunStarted) -> Record:
        messages = event.run.messages
        self._sent, self._stored = messages, len(messages)
        self._answered = {result.call.key for result in event.run.results}
        prompt = next(filter(is_prompt, reversed(messages)), {})
        model = model_names(event.model)[1]
        return {"resumed": event.resumed, "model": model, "prompt": message_text(prompt), "messages": len(messages)}

    def _request(self, request: Request) -> Record:
        """`added` has what no other record has: instructions, a pattern's prompts, the work of `prepare` steps."""
        messages, stored = request.messages, request.run.messages if request.run else []
        before, recent = (stored, []) if self._sent is None else (self._sent, stored[self._stored :])
        self._sent, self._stored = list(messages), len(stored)
        new = messages[len(before) :] if messages[: len(before)] == before else _beyond(before, messages)
        added = [{"role": str(m.get("role")), "text": message_text(m)} for m in new if is_prompt(m) or m not in recent]
        facts = {"messages": len(messages), "added": added}
        if request.tools is not self._tools and tuple(request.tools) != tuple(self._tools):
            facts["tools"] = [tool.name for tool in request.tools]
        self._tools = request.tools
        return facts


def _beyond(before: list[Message], messages: list[Message]) -> Iterator[Message]:
    left = Counter(map(_outline, before))
    for message in messages:
        left[outline := _outline(message)] -= 1
        if left[outline] < 0:
            yield message


def _outline(message: Message) -> tuple[Any, ...]:
    return message.get("role"), message.get("tool_call_id"), message_text(message)


def _call(call: ToolCall) -> Record:
    return {"key": call.key, "id": str(call.id), "name": str(call.name), "arguments": arguments_text(call)}


def _result(result: ToolResult) -> Record:
    facts: Record = {"key": result.call.key, "name": str(result.call.name), "content": str(result.content)}
    facts["error"] = result.error and str(result.error)
    if result.exception is not None:
        facts["exception"] = type(result.exception).__name__
    if result.repairs:
        facts |= {"repairs": result.repairs, "mended": result.mended}
    if result.media:
        facts["media"] = [{"type": m.mime_type, "name": m.name, "bytes": len(m.data)} for m in result.media]
    return facts


def _end(event: RunEnded) -> Record:
    run, error = event.run, event.error
    status = "finished" if error is None else "paused" if isinstance(error, ApprovalRequired) else "stopped"
    facts: Record = {"status": status, "output": output_text(run), "usage": vars(run.usage)}
    if error is not None:
        facts["error"] = error_facts(error)
    if run.pending:
        facts["pending"] = [{"key": call.key, "name": call.name} for call in run.pending]
    return facts
