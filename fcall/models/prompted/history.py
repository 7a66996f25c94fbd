"""A history with calls and results, as plain turns of text. The stored history is not changed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

from fcall.formats.history import Message
from fcall.formats.media import parts_of, text_of
from fcall.models.prompted.markup import TAG_NAME
from fcall.models.prompted.notation import as_json
from fcall.tools.call import ToolCall

# Our own tags, and the tokens such as <|im_end|> with which chat templates end a turn.
_MARKUP = re.compile(
    rf"<(?=\s*(?:/\s*)?(?:{TAG_NAME}|tool_response)\b|[|｜][\w▁]{{1,40}}[|｜]>|(?:start|end)_of_turn>)", re.I
)


def inert(text: str) -> str:
    """Text that can open or close nothing."""
    return _MARKUP.sub("&lt;", text)


def written_calls(calls: Iterable[tuple[str, str]], constrained: bool) -> str:
    """Names and JSON arguments, in the form in which the model is asked to write them."""
    objects = [_MARKUP.sub(r"\\u003c", f'{{"name": {as_json(name)}, "arguments": {sent}}}') for name, sent in calls]
    if constrained:
        return f'{{"tool_calls": [{", ".join(objects)}]}}'
    return "\n".join(f"<tool_call>\n{call}\n</tool_call>" for call in objects)


def as_text(history: Iterable[Message], guide: str, names: Mapping[str, str], constrained: bool) -> list[Message]:
    """`guide` joins the instructions. `names` leads from wire names to the names that the model was shown."""
    messages: list[Message] = []
    order: dict[str, int] = {}
    for are_results, neighbours in groupby(map(dict, history), lambda message: message["role"] == "tool"):
        if are_results:
            # Only its place says which call a result answers.
            results = sorted(neighbours, key=lambda result: order.get(result.get("tool_call_id", ""), 0))
            texts = [
                f"<tool_response>\n{inert(text_of(result.get('content')))}\n</tool_response>" for result in results
            ]
            _append(messages, {"role": "user", "content": "\n".join(texts)})
            continue
        for message in neighbours:
            calls = message.pop("tool_calls", None) or ()
            order = {call["id"]: position for position, call in enumerate(calls)}
            if message["role"] == "assistant":
                message = _said(message, [call["function"] for call in calls], names, constrained)
            elif message["role"] == "user":
                message["content"] = _inert_content(message["content"])
            _append(messages, message)
    if guide and messages and messages[0]["role"] in ("system", "developer"):
        messages[0]["content"] = _joined(messages[0]["content"], guide)
    elif guide:
        messages.insert(0, {"role": "system", "content": guide})
    return messages


def _said(message: Message, calls: list[dict[str, Any]], names: Mapping[str, str], constrained: bool) -> Message:
    text = text_of(message.get("content"))
    if not calls:
        return message | {"content": inert(as_json({"answer": text}) if constrained else text)}
    sent = [(names.get(call["name"], call["name"]), ToolCall("", "", call.get("arguments")).text) for call in calls]
    return message | {"content": f"{inert(text)}\n{written_calls(sent, constrained)}".lstrip()}


def _inert_content(content: Any) -> Any:
    if isinstance(content, str):
        return inert(content)
    return [part | {"text": inert(part["text"])} if "text" in part else part for part in content]


def _append(messages: list[Message], message: Message) -> None:
    """Many chat templates refuse two user turns in a row."""
    if messages and messages[-1]["role"] == message["role"] == "user":
        messages[-1]["content"] = _joined(messages[-1]["content"], message["content"])
    else:
        messages.append(message)


def _joined(*contents: Any) -> Any:
    if all(isinstance(content, str) for content in contents):
        return "\n\n".join(contents)
    return [part for one in contents for part in parts_of(one)]
