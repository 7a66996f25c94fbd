"""Send a stored assistant message back: its text and calls, among the items that its provider wants unchanged.

The stored message has the last word, since it has the ids that replaced bad ones and the arguments after mending. Of a
call, `native` keeps only the place and what the message has no room for.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

from fcall.formats.history import Message, object_in
from fcall.tools.call import ToolCall

Item = dict[str, Any]
SYSTEM_ROLES = ("system", "developer")
NO_SIGNATURE = "skip_thought_signature_validator"
"""Google's stand-in for a thought signature, for a call that another model made."""


def woven(
    native: Sequence[Item],
    text: str,
    calls: Sequence[Item],
    text_in: Callable[[Item], str],
    is_call: Callable[[Item], bool],
) -> list[Item] | None:
    """The native items with the calls in their places. None if the message has been edited, and no longer fits them."""
    if not native or sum(map(is_call, native)) != len(calls) or "".join(map(text_in, native)) != text:
        return None
    waiting = iter(calls)
    return [item | next(waiting) if is_call(item) else item for item in native]


def arguments_of(call: Item) -> dict[str, Any]:
    """A stored call's arguments as an object, mended if need be."""
    sent = call["function"].get("arguments")
    value = object_in(sent)
    return value if value is not None else ToolCall("", "", sent).arguments or {}


def without(item: Item, *keys: str) -> Item:
    """Also leaves out the nulls, which an SDK's dump adds for fields that never came."""
    return {key: value for key, value in item.items() if value is not None and key not in keys}


def with_legal_ids(history: Sequence[Message], is_legal: Callable[[str], object]) -> list[Message]:
    """Replace each call id that is repeated, or that a host would refuse, by nine letters and digits.

    A new id depends on earlier messages alone, so a prompt cache still matches on the next turn.
    """
    messages: list[Message] = []
    used: set[str] = set()
    renamed: dict[str, list[str]] = {}
    for message in history:
        if calls := message.get("tool_calls"):
            renamed, ids = {}, []
            for call in calls:
                id = call["id"]
                while id in used or not is_legal(id):
                    id = hashlib.sha256(ascii((id, len(used))).encode()).hexdigest()[:9]
                used.add(id)
                ids.append(id)
            if any(call["id"] != id for call, id in zip(calls, ids, strict=True)):
                for call, id in zip(calls, ids, strict=True):
                    renamed.setdefault(call["id"], []).append(id)
                message = message | {"tool_calls": [call | {"id": id} for call, id in zip(calls, ids, strict=True)]}
        elif renamed and (waiting := renamed.get(message.get("tool_call_id", ""))) and message["role"] == "tool":
            message = message | {"tool_call_id": waiting.pop(0)}
        messages.append(message)
    return messages
