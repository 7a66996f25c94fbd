"""Rank a registry's tools by words, by meaning and by past use. The index follows the registry tool by tool."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from fcall import FunctionRegistry, Tool
from fcall.search.history import MOST_REQUEST_CHARS, History
from fcall.search.text import ToolText, clipped, terms
from fcall.search.vectors import Vectors, unit
from fcall.search.words import Array, WordIndex

NAME_SHARE = 0.4
"""The weight of the name's vector, beside 1 for the rest of the tool's text."""
STRONG_MATCH = 40
"""Words add less than 1 to a cosine: a half where the best word score is this high, and little where it is weak."""
PAST_WORDS_SHARE = 0.4
"""The weight of the words of past requests where vectors already carry their meaning."""
OWN_WEIGHT, PAST_WEIGHT = 2, 5
"""In a tool's vector, its own text counts as so many requests, and all of its past requests as at most so many."""
LEVELLED = 10
"""How many of the best used tools tell what a history adds to any score. See `_levelled`."""


class Ranking:
    def __init__(self, registry: FunctionRegistry, history: History, vectors: Vectors | None) -> None:
        self._registry, self._history, self._vectors = registry, history, vectors
        self._lock = threading.Lock()
        self._tools: Sequence[Tool] = ()
        self._requests: Mapping[str, Sequence[str]] = {}
        self._indexed: dict[str, tuple[Tool, int]] = {}
        self._free: list[int] = []
        self._rows: Array = np.zeros(0, np.intp)
        """The row of each of `_tools`."""
        self._words = WordIndex(once=2)
        self._past_words = WordIndex(beside=self._words)
        self._used: Array = np.zeros(0, bool)
        self._own: Array = np.zeros((0, 0), np.float32)
        self._learnt: Array = np.zeros((0, 0), np.float32)

    def best(self, query: str, k: int, among: Sequence[Tool] | None = None) -> list[Tool]:
        """The best of the registry's tools, or of those `among` some. Ties keep their order."""
        query = clipped(query)
        if not query or not k or not self._registry.tools:
            return []
        vector = self._vectors.of_query(query) if self._vectors else None
        if vector is not None and not vector.any():  # The embedder could make nothing of it.
            vector = None
        with self._lock:
            self._follow()
            tools, rows = self._tools, self._rows
            if among is not None and among is not tools:
                rows = self._rows_of(tools := [tool for tool in among if tool.name in self._indexed])
            if not tools:
                return []
            scores = self._scores(query, vector, rows)
        k = min(k, len(tools))
        best = (scores >= max(np.partition(scores, -k)[-k], -1e9)).nonzero()[0]
        return [tools[place] for place in best[(-scores[best]).argsort(kind="stable")[:k]].tolist()]

    def _scores(self, query: str, vector: Array | None, rows: Array) -> Array:
        """Minus infinity for a tool that does not match at all."""
        asked = terms(query)
        words = self._words.scores(asked, len(self._tools))[rows]
        scores = words if vector is None else _mixed((self._own @ vector)[rows], words)
        if self._requests and (used := self._used[rows]).any():
            past = self._past_words.scores(asked, len(self._tools))[rows]
            words = words + past * (1 if vector is None else PAST_WORDS_SHARE)
            learnt = words if vector is None else _mixed((self._learnt @ vector)[rows], words)
            scores = _levelled(scores, learnt, used)
            if served := self._past_words.rows_with(_whole(query)):
                scores[np.isin(rows, served)] += 1e3
        if vector is None:
            scores[words == 0] = -np.inf
        if named := self._registry.catalog.resolve(query):
            scores[rows == self._indexed.get(named.tool.name, (None, -1))[1]] = np.inf
        return scores

    def _follow(self) -> None:
        """Nothing changes until every text is embedded, so after a failure the next search starts afresh."""
        tools, requests = self._registry.tools, self._history.requests()
        if tools is self._tools and requests is self._requests:
            return
        unseen = () if tools is self._tools else tools
        texts = {tool: ToolText.of(tool) for tool in unseen if self._indexed.get(tool.name, (None,))[0] is not tool}
        taught = [name for name, past in requests.items() if past is not self._requests.get(name)]
        taught += self._requests.keys() - requests.keys()
        past = {name: requests.get(name, ()) for name in taught if name in self._indexed}
        past |= {tool.name: requests.get(tool.name, ()) for tool in texts}
        passages = {tool: text.passages() for tool, text in texts.items()} if self._vectors else {}
        wanted = [text for some in (*passages.values(), *past.values()) for text in some]
        vectors = self._vectors.of(wanted) if self._vectors else {}

        if tools is not self._tools:
            self._assign_rows(tools, texts, width=len(next(iter(vectors.values()), ())))
        for tool, text in texts.items():
            self._words.put(self._indexed[tool.name][1], text.terms())
        for tool, (name, rest) in passages.items():
            self._own[self._indexed[tool.name][1]] = unit(vectors[rest] + NAME_SHARE * vectors[name])
        for name in past.keys() & self._indexed.keys():
            self._teach(self._indexed[name][1], past[name], vectors)
        self._tools, self._requests = tools, requests

    def _assign_rows(self, tools: Sequence[Tool], changed: Iterable[Tool], width: int) -> None:
        for name in self._indexed.keys() - {tool.name for tool in tools}:
            self._free.append(row := self._indexed.pop(name)[1])
            self._words.put(row, {})
            self._past_words.put(row, {})
        if (size := len(self._used)) < len(tools):
            more = len(tools) - size + size // 8
            self._free += reversed(range(size, size + more))
            self._used = np.pad(self._used, (0, more))
            self._words.grow(more)
            self._past_words.grow(more)
            grown = (0, more), (0, 0 if size else width)
            self._own, self._learnt = np.pad(self._own, grown), np.pad(self._learnt, grown)
        for tool in changed:
            self._indexed[tool.name] = (
                tool,
                self._indexed[tool.name][1] if tool.name in self._indexed else self._free.pop(),
            )
        self._rows = self._rows_of(tools)

    def _teach(self, row: int, requests: Sequence[str], vectors: Mapping[str, Array]) -> None:
        self._used[row] = bool(requests)
        self._past_words.put(row, Counter(term for text in requests for term in {*terms(text), _whole(text)}))
        if self._vectors and requests:
            past = np.mean([vectors[text] for text in requests], axis=0) * min(len(requests), PAST_WEIGHT)
            self._learnt[row] = unit(OWN_WEIGHT * self._own[row] + past)

    def _rows_of(self, tools: Sequence[Tool]) -> Array:
        return np.array([self._indexed[tool.name][1] for tool in tools], np.intp)


def _whole(request: str) -> str:
    """One term for a whole request, so that a tool which has served this very request comes first."""
    return "=" + clipped(request, MOST_REQUEST_CHARS).casefold()


def _mixed(cosines: Array, words: Array) -> Array:
    mixed: Array = cosines + words / (words.max() + STRONG_MATCH)
    return mixed


def _levelled(plain: Array, learnt: Array, used: Array) -> Array:
    """The `learnt` scores for tools that have been used, and the `plain` ones for the others.

    Any request resembles other requests more than it does a description, so a history lifts a tool for the wrong
    requests too, and would bury new tools. What the best of the used tools have gained on average is taken off again.
    """
    before, after = (np.sort(scores[used])[-LEVELLED:].sum() for scores in (plain, learnt))
    return np.where(used, learnt - (after - before) / LEVELLED, plain)
