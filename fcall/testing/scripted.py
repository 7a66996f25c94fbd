"""A model that plays given replies."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from fcall import LLMResponse, ModelError, Request, Tool, ToolCall

Reply = str | ToolCall | Sequence[ToolCall] | LLMResponse | BaseException


class ScriptedModel:
    """Plays `replies` in order, and records each request in `.requests`.

    A reply is text, a `ToolCall`, a list of them, an `LLMResponse`, an exception to raise, or a function that makes
    one of these from the `Request`.
    """

    def __init__(self, replies: Iterable[Reply | Callable[[Request], Reply]]) -> None:
        self._replies = iter([replies] if isinstance(replies, str) else replies)
        self._lock = threading.Lock()
        self.requests: list[Request] = []

    def invoke_with_tools(
        self, messages: list[dict[str, Any]], tools: Iterable[Tool | Callable[..., Any]] = (), **settings: Any
    ) -> LLMResponse:
        request = Request(copy.deepcopy(messages), [t if isinstance(t, Tool) else Tool(t) for t in tools], settings)
        with self._lock:
            self.requests.append(request)
            reply = next(self._replies, ModelError(f"The script has no reply for request {len(self.requests)}."))
        if callable(reply):
            reply = reply(request)
        if isinstance(reply, BaseException):
            raise reply
        if isinstance(reply, (str, LLMResponse)):
            return LLMResponse(reply) if isinstance(reply, str) else reply
        return LLMResponse(None, [reply] if isinstance(reply, ToolCall) else reply)

    async def ainvoke_with_tools(
        self, messages: list[dict[str, Any]], tools: Iterable[Tool | Callable[..., Any]] = (), **settings: Any
    ) -> LLMResponse:
        return self.invoke_with_tools(messages, tools, **settings)
