"""Which tools a run is offered: a list that only grows at its end, and a tool with which the model adds to it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from fcall import DefinitionError, FunctionRegistry, Request, RunResult, Tool, ToolError
from fcall.agents import current_run
from fcall.formats.choice import read_choice
from fcall.formats.history import Message
from fcall.search.conversation import calls, last_prompt, text_of
from fcall.search.ranking import Ranking
from fcall.search.text import clipped
from fcall.tools.tool import wire_name

DESCRIPTION = (
    "Find more tools. You are shown only a few of many, so search before you conclude that something cannot be done. "
    "The tools found can be called from your next reply on."
)
PARAMETERS = {"query": {"type": "string", "description": "What the tool should do, in a few words, or its name."}}
FOUND = "You can now call: "


@dataclass(frozen=True)
class Rules:
    registry: FunctionRegistry
    ranking: Ranking
    k: int
    always: tuple[str, ...]
    max_tools: int
    name: str


def prompt_of(run: RunResult[Any], rules: Rules) -> str | None:
    """The run's first prompt as the step got it, after any redaction. None if the step had no part in the run."""
    prompt: str | None = run.state.get("search", {}).get(rules.name, {}).get("prompt")
    return prompt


class Offer:
    """That of one request. It knows only the request's tools, so it can neither find nor name any other."""

    def __init__(self, rules: Rules, request: Request) -> None:
        self._rules, self._request = rules, request
        self._messages = request.run.messages if request.run else request.messages
        states = run.state.setdefault("search", {}) if (run := current_run()) else {}
        self._state: dict[str, Any] = states.setdefault(rules.name, {"tools": [], "read": 0})
        self._names: list[str] = self._state["tools"]
        prompt = last_prompt(self._messages, len(self._messages))
        self.has_new_prompt = prompt is not None and prompt >= self._state["read"]

    def request(self) -> Request:
        rules, request = self._rules, self._request
        if not request.tools:
            return request
        if self._given(rules.name):
            raise DefinitionError(f"The name of tool {rules.name!r} is taken. Give ToolSearch another name=.")
        best = self._for_prompt() if self.has_new_prompt else []
        foreign = [] if self._is_whole() else [name for name in self._by_name if name not in rules.registry]
        choice = read_choice(request.settings.get("tool_choice"))
        named = filter(None, map(self._given, [*rules.always, *(choice.names if choice else ())]))
        fixed = [*foreign, *(tool.name for tool in named), rules.name]
        self._names += [name for name in dict.fromkeys(fixed) if name not in self._names]
        # A long chat has used more tools than fit. The latest of them get half of the room.
        earlier = [tool.name for tool in map(self._given, self._mentioned()) if tool]
        latest = list(dict.fromkeys(reversed(earlier)))[: max(1, (rules.max_tools - len(self._names)) // 2)]
        self._add([name for name in earlier if name in latest] + best)
        self._state["read"] = len(self._messages)

        search = Tool(self._search, name=rules.name, description=DESCRIPTION, params=PARAMETERS)
        tools = (search if name == rules.name else self._given(name) for name in self._names)
        return replace(request, tools=[tool for tool in tools if tool])

    def _search(self, query: str) -> str:
        """Adds the best tools that the model does not have yet, so the same search again goes further down."""
        k = self._rules.k
        if not (found := self._best(query, k + len(self._names))):
            return "No tool matches. Try other words."
        new = [name for name in found if name not in self._names][:k]
        self._add(new)
        if new and new[0] not in self._names:
            raise ToolError(f"No more tools can be added: the limit is {self._rules.max_tools}.")
        shown = (name for name in dict.fromkeys(found[:k] + new) if name in self._names)
        return FOUND + ", ".join(map(wire_name, shown))

    def _for_prompt(self) -> list[str]:
        k, messages = self._rules.k, self._request.messages  # An earlier step may have redacted these.
        index = last_prompt(messages, len(messages))
        prompt = "" if index is None else clipped(text_of(messages[index]))
        self._state.setdefault("prompt", prompt)
        if len(self._request.tools) <= k:
            return [tool.name for tool in self._request.tools]
        best = self._best(prompt, k)
        if index and (previous := last_prompt(messages, index)) is not None:
            # "Yes, do that" says nothing without the exchange before it.
            answer = text_of(messages[index - 1]) if messages[index - 1]["role"] == "assistant" else ""
            best += self._best(f"{text_of(messages[previous])} {answer}", (k + 1) // 2)
        return best

    def _mentioned(self) -> Iterator[str]:
        """The tools that were called or found in the messages that have not been read yet."""
        messages: Sequence[Message] = self._messages[self._state["read"] :]
        answers = {message.get("tool_call_id"): message for message in messages}
        for _, id, name in calls(messages):
            if name != wire_name(self._rules.name):
                yield name
            elif (answer := text_of(answers.get(id, {}))).startswith(FOUND):
                yield from answer.removeprefix(FOUND).split(", ")

    def _best(self, query: str, k: int) -> list[str]:
        return [tool.name for tool in self._rules.ranking.best(query, k, self._request.tools)]

    def _add(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._names and len(self._names) < self._rules.max_tools:
                self._names.append(name)

    def _given(self, name: str) -> Tool | None:
        """The request's tool that a name means."""
        entry = self._rules.registry.catalog.resolve(name)
        if self._is_whole():
            return entry.tool if entry else None
        return self._by_name.get(name) or (self._by_name.get(entry.tool.name) if entry else None)

    def _is_whole(self) -> bool:
        """Whether the request has just the registry's tools, so that thousands need not be looked through."""
        return self._request.tools is self._rules.registry.tools

    @cached_property
    def _by_name(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in self._request.tools}
