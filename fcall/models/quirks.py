"""What each host of chat completions asks of a history, which another host may have begun."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

from fcall.formats import openai
from fcall.formats.history import NATIVE, Message, native_of
from fcall.formats.replay import NO_SIGNATURE, with_legal_ids
from fcall.models.providers import Provider

_EXTRAS = frozenset({NATIVE, *openai.REASONING})


def for_provider(history: list[Message], provider: Provider) -> list[Message]:
    own = [message if _EXTRAS.isdisjoint(message) else _without_foreign(message, provider) for message in history]
    messages = openai.write(own, provider.media)
    if provider.name:
        messages = with_legal_ids(messages, re.compile(provider.call_id).fullmatch)
    return list(_RULES.get(provider.name, iter)(messages))


def _without_foreign(message: Message, provider: Provider) -> Message:
    native = native_of(message, openai.NAME) or {}
    if native.get("provider", "") == provider.name:
        return message
    kept = {*provider.reasoning, *["tool_calls"] * ("extra_content" in provider.reasoning)}
    rest = {key: value for key, value in message.items() if key not in _EXTRAS or key in kept}
    return rest | {NATIVE: {openai.NAME: {key: value for key, value in native.items() if key in kept}}}


def _deepseek(messages: Iterable[Message]) -> Iterator[Message]:
    """In thinking mode each message with calls needs its reasoning. Content is text alone."""
    for message in messages:
        if isinstance(message.get("content"), list):
            message = message | {"content": "\n".join(part.get("text", "") for part in message["content"])}
        yield {"reasoning_content": ""} | message if message.get("tool_calls") else message


def _gemini(messages: Iterable[Message]) -> Iterator[Message]:
    """The first call of each message needs a signature."""
    for message in messages:
        if (calls := message.get("tool_calls")) and "extra_content" not in calls[0] and "extra_content" not in message:
            signed = calls[0] | {"extra_content": {"google": {"thought_signature": NO_SIGNATURE}}}
            message = message | {"tool_calls": [signed, *calls[1:]]}
        yield message


def _mistral(messages: Iterable[Message]) -> Iterator[Message]:
    """A user message may not follow a tool's, and an assistant message may not be empty."""
    last = None
    for message in messages:
        if message["role"] == "assistant" and not message.get("content") and not message.get("tool_calls"):
            continue
        if (last, message["role"]) == ("tool", "user"):
            yield {"role": "assistant", "content": "OK."}
        last = message["role"]
        yield message


_RULES: dict[str, Callable[[Iterable[Message]], Iterator[Message]]] = {
    "deepseek": _deepseek,
    "gemini": _gemini,
    "mistral": _mistral,
}
