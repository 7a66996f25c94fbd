"""What a trace may show of messages, calls, models and errors. All else stays out of files and spans."""

from __future__ import annotations

import json
from typing import Any

from fcall import ModelError, RunResult, RunStopped, ToolCall
from fcall.formats.history import Message


def message_text(message: Message) -> str:
    """Media are named, never copied: they are large, and their addresses may be signed."""
    content = message.get("content") or ""
    return "\n".join(map(_part_text, content)) if isinstance(content, list) else str(content)


def _part_text(part: Any) -> str:
    if not isinstance(part, dict):
        return str(part)
    kind = str(part.get("type"))
    if isinstance(part.get("text"), str):
        return str(part["text"])
    name = part[kind].get("filename") if isinstance(part.get(kind), dict) else None
    return f"[{kind.removeprefix('input_').removesuffix('_url')}{f' {name}' if name else ''}]"


def arguments_text(call: ToolCall) -> str:
    sent = call.as_sent()
    return sent if isinstance(sent, str) else "" if sent is None else json.dumps(sent, ensure_ascii=False)


def output_text(run: RunResult[Any]) -> str | None:
    """The output, if it is text that a model wrote or read. A tool's `value` is for the app alone."""
    if not isinstance(run.output, str) or any(r.value is run.output and r.content != run.output for r in run.results):
        return None
    return run.output


def model_names(model: object) -> tuple[str | None, str | None]:
    """The provider and the model, where the model object has them as text."""
    provider, name = getattr(model, "provider", None), getattr(model, "model", None)
    if hasattr(name, "invoke_with_tools"):  # a wrapper, such as Prompted
        return model_names(name)
    return provider if isinstance(provider, str) else None, name if isinstance(name, str) else None


def error_facts(error: BaseException) -> dict[str, Any]:
    """Only fcall's own words are kept. Those of a library or a server may quote a key."""
    facts: dict[str, Any] = {"type": type(error).__name__}
    if isinstance(error, ModelError):
        facts |= {"status": error.status, "text": error.text}
    if cause := error.__cause__:
        facts["cause"] = type(cause).__name__
    elif isinstance(error, RunStopped) and not facts.get("status"):
        facts["message"] = str(error)
    return facts
