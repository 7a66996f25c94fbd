"""The stored form of a run. Every later release has to read every version written here."""

from __future__ import annotations

import json
from dataclasses import asdict
from functools import cache
from typing import Any

import jsonschema_rs

from fcall.agents.runs import OpenReply, RunResult
from fcall.errors import DefinitionError, SavedRunError
from fcall.formats.history import closed
from fcall.formats.reply import LLMResponse, Usage
from fcall.tools.call import PendingCall, ToolCall
from fcall.tools.refusal import shorten, show_path
from fcall.tools.result import ErrorCode, ToolResult

VERSION = 1


def dump(run: RunResult[Any]) -> str:
    for_app_alone = any(r.final and r.value is run.output and r.content != run.output for r in run.results)
    saved = {
        "version": VERSION,
        "id": run.id,
        "finished": run.finished,
        "output": run.output if isinstance(run.output, str) and not for_app_alone else None,
        "messages": run.messages,
        "results": [
            {"call": _dump_call(result.call)} | {name: getattr(result, name) for name in _RESULT}
            for result in run.results
        ],
        "usage": asdict(run.usage),
        "tools": run.tools,
        "state": run.state,
        "open": run.open and _dump_open(run.open),
        "pending": [{"id": call.call.id, "name": call.name, "arguments": call.text} for call in run.pending],
    }
    try:
        return json.dumps(saved, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise SavedRunError(f"The run's messages and state must be plain JSON: {error}.") from error


def _dump_call(call: ToolCall) -> dict[str, Any]:
    return {"id": call.id, "name": call.name, "arguments": call.as_sent(), "origin": call.origin}


def _dump_open(open: OpenReply) -> dict[str, Any]:
    calls = [_dump_call(call) for call in open.reply.tool_calls]
    return {"content": open.reply.content, "stop": open.reply.stop, "calls": calls, "offered": open.offered}


def load(text: str | bytes) -> dict[str, Any]:
    """The fields of a `RunResult`."""
    try:
        saved = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
        version = saved.get("version") if isinstance(saved, dict) else None
        if type(version) is int and version > VERSION:
            raise SavedRunError(
                f"The saved run has format version {version}, from a newer fcall; this one reads up to {VERSION}."
            )
        # Only the shape is checked, and the library takes no lone surrogate, which a model's raw text may hold.
        _validator().validate(json.loads(json.dumps(saved, ensure_ascii=False).encode(errors="replace")))
        return _fields(saved)
    except SavedRunError:
        raise
    except jsonschema_rs.ValidationError as error:
        where = show_path(("run", *error.instance_path))
        raise SavedRunError(f"The saved run is damaged at {where}: {shorten(error.message, 200)}.") from None
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise SavedRunError(f"The saved run is damaged: {shorten(str(error), 200)}.") from None


def _fields(saved: dict[str, Any]) -> dict[str, Any]:
    messages, open = saved["messages"], saved["open"]
    calls = {call["id"]: ToolCall(**call) for call in open["calls"]} if open else {}
    settled = messages[:-1] if open else messages
    unanswered = [call["id"] for call in messages[-1].get("tool_calls", ())] if open else []
    try:
        matched = unanswered == list(calls) and len(closed(settled)) == len(settled)
    except DefinitionError:
        matched = False
    if not matched:
        raise ValueError("its calls and their results do not match")
    reply = open and LLMResponse(open["content"], list(calls.values()), stop=open["stop"])
    return {
        **{name: saved[name] for name in ("id", "finished", "output", "messages", "state")},
        "results": [_load_result(**result) for result in saved["results"]],
        "usage": Usage(**saved["usage"]),
        "tools": _names(saved["tools"]),
        "open": open and OpenReply(reply, _names(open["offered"])),
        "pending": [
            PendingCall(calls[call["id"]], call["name"], json.loads(call["arguments"]), text=call["arguments"])
            for call in saved["pending"]
        ],
    }


def _load_result(call: dict[str, Any], error: str | None, repairs: list[str], **others: Any) -> ToolResult:
    return ToolResult(ToolCall(**call), error=error and ErrorCode(error), repairs=tuple(repairs), **others)


def _names(names: list[str] | None) -> tuple[str, ...] | None:
    return None if names is None else tuple(names)


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _array(items: Any, **more: Any) -> dict[str, Any]:
    return {"type": "array", "items": items, **more}


_TEXT, _MAYBE_TEXT, _FLAG = {"type": "string"}, {"type": ["string", "null"]}, {"type": "boolean"}
_RESULT = {"content": _TEXT, "error": _MAYBE_TEXT, "repairs": _array(_TEXT), "mended": _MAYBE_TEXT, "final": _FLAG}


@cache
def _validator() -> jsonschema_rs.Validator:
    call = _object(id=_TEXT, name=_TEXT, arguments={}, origin=_TEXT)
    names = _array(_TEXT, type=["array", "null"])
    schema = _object(
        version={"const": VERSION},
        id=_TEXT,
        finished=_FLAG,
        output=_MAYBE_TEXT,
        messages=_array(_object(role=_TEXT), minItems=1),
        results=_array(_object(call=call, **_RESULT)),
        usage=_object(**{name: {"type": "integer"} for name in Usage.__dataclass_fields__}),
        tools=names,
        state={"type": "object"},
        open=_object(content=_MAYBE_TEXT, stop=_TEXT, calls=_array(call), offered=names) | {"type": ["object", "null"]},
        pending=_array(_object(id=_TEXT, name=_TEXT, arguments=_TEXT)),
    )
    return jsonschema_rs.validator_for(schema)
