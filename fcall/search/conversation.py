"""Read from a history what was asked for, and which tools were called."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from fcall.formats.history import Message, is_prompt


def text_of(message: Message) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else " ".join(part.get("text") or "" for part in content)


def last_prompt(messages: Sequence[Message], before: int) -> int | None:
    """The index of the last message ahead of `before` that the user wrote."""
    return next((index for index in reversed(range(before)) if is_prompt(messages[index])), None)


def calls(messages: Sequence[Message]) -> Iterator[tuple[int, str, str]]:
    """For each call: the index of its message, its id, and the name that was called."""
    for index, message in enumerate(messages):
        for call in message.get("tool_calls") or ():
            yield index, call["id"], call.get("function", {}).get("name", "")


def prompt_before(messages: Sequence[Message], call_id: str) -> str:
    """What the user had last written when a call was made."""
    places = {id: index for index, id, _ in calls(messages)}
    index = last_prompt(messages, places.get(call_id, 0))
    return "" if index is None else text_of(messages[index])
