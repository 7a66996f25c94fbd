"""The public face of search and learning."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

from fcall import DefinitionError, ErrorCode, FunctionRegistry, Request, RunResult, Tool
from fcall.agents import current_run
from fcall.events import Event, RunEnded, ToolFinished
from fcall.search.conversation import prompt_before
from fcall.search.embedders import Embed
from fcall.search.history import History
from fcall.search.mistakes import Hints, ToolReport, counted
from fcall.search.offer import Offer, Rules, prompt_of
from fcall.search.ranking import Ranking
from fcall.search.store import Store
from fcall.search.text import clipped, terms
from fcall.search.vectors import Vectors
from fcall.tools.threads import to_thread

T = TypeVar("T")


class ToolSearch:
    """Finds a registry's tools by words, by meaning if it has `embed`, and by what they have served before.

    As a `prepare` step it offers the model the best `k` tools, those named in `always`, and a tool called `name` with
    which to search for more, up to `max_tools` in all. What it learns is kept in the SQLite file at `path`, or else in
    memory. Threads and tasks can share it.
    """

    def __init__(
        self,
        registry: FunctionRegistry,
        embed: Embed | None = None,
        *,
        path: str | os.PathLike[str] | None = None,
        k: int = 5,
        always: Iterable[str] = (),
        max_tools: int = 120,
        name: str = "search_tools",
    ) -> None:
        if not isinstance(registry, FunctionRegistry):
            raise DefinitionError(f"ToolSearch takes a FunctionRegistry, not {type(registry).__name__}.")
        if embed is not None and (not callable(embed) or isinstance(embed, type)):
            raise DefinitionError(f"embed is a function from texts to vectors, such as LocalEmbedder(), not {embed!r}.")
        if not isinstance(name, str) or not name.strip():
            raise DefinitionError(f"name is that of the tool for searching, and cannot be {name!r}.")
        _check_count("k", k, 1)
        _check_count("max_tools", max_tools, k + 1)
        self.registry = registry
        self._history = History(store := Store(path))
        self._ranking = Ranking(registry, self._history, None if embed is None else Vectors(embed, store))
        names = tuple(tool.name for tool in registry.subset(always))
        self._rules = Rules(registry, self._ranking, k, names, max_tools, name)
        self._hints = Hints(self._history)

    def find(self, query: str, k: int = 5) -> list[Tool]:
        """The best `k` tools, best first. Without an embedder, only tools that share a word with the query."""
        _check_count("k", k, 0)
        return self._ranking.best(_text(query), k)

    async def afind(self, query: str, k: int = 5) -> list[Tool]:
        """`find` for async code."""
        return await to_thread(self.find, query, k)

    def __call__(self, request: Request) -> Request | Awaitable[Request]:
        if not isinstance(request, Request):
            raise DefinitionError("A ToolSearch goes in prepare=. In listeners= goes its .listener.")
        offer = Offer(self._rules, request)
        return _off_the_loop(offer.request) if offer.has_new_prompt and current_run() else offer.request()

    def hints(self, request: Request) -> Request | Awaitable[Request]:
        """A `prepare` step, to go after this one. It adds each tool's commonest mistake to its description."""
        return _off_the_loop(self._hints, request) if current_run() else self._hints(request)

    def learn(self, query: str, name: str) -> None:
        """Record that a tool has served a request."""
        self._history.add_request(self.registry[name].name, _text(query))

    def listener(self, event: Event) -> Awaitable[None] | None:
        """Counts the outcome of each call, and learns from each run that comes to its answer."""
        if isinstance(event, ToolFinished) and event.result.error != ErrorCode.UNKNOWN_TOOL:
            return _off_the_loop(self._count, event)
        if isinstance(event, RunEnded) and event.run.finished and event.run.results:
            return _off_the_loop(self._learn_from, event.run)
        return None

    def report(self) -> dict[str, ToolReport]:
        """For each tool that has been called, what went wrong. The tools with the most mistakes come first."""
        reports = [ToolReport.of(name, counts) for name, counts in self._history.counts().items() if counts]
        reports.sort(key=lambda report: (-sum(mistake.count for mistake in report.mistakes), report.name))
        return {report.name: report for report in reports}

    def close(self) -> None:
        """Let go of the file. Nothing is lost without this, and the next use opens it again."""
        self._history.close()

    def _count(self, event: ToolFinished) -> None:
        if entry := self.registry.catalog.exact(event.name):
            self._history.count(entry.tool.name, counted(entry.tool, event.result))

    def _learn_from(self, run: RunResult[Any]) -> None:
        if (request := prompt_of(run, self._rules)) is None:
            request = clipped(prompt_before(run.messages, run.results[0].call.id))
        if not terms(request):
            return
        served = [self.registry.catalog.resolve(result.call.name) for result in run.results if result.ok]
        for name in dict.fromkeys(entry.tool.name for entry in served if entry):
            self._history.add_request(name, request)


def _off_the_loop(work: Callable[..., T], *args: Any) -> T | Awaitable[T]:
    """Work that may block is done here and now, unless that would stall an event loop."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return to_thread(work, *args)
    return work(*args)


def _text(query: str) -> str:
    if not isinstance(query, str):
        raise DefinitionError(f"A query is text, not {type(query).__name__}.")
    return query


def _check_count(name: str, value: int, least: int) -> None:
    if type(value) is not int or value < least:
        raise DefinitionError(f"{name} takes a whole number from {least}, not {value!r}.")
