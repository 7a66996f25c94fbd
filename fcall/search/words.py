"""BM25 over documents that change one at a time."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fcall.search.text import BEGINNING

Array = NDArray[Any]
K1, B = 1.2, 0.75


class WordIndex:
    """Each document has a numbered row. Libraries index a whole corpus at once, and here each run changes a document.

    `once` is the count that stands for one plain use of a term. A term that is common `beside` is common here too.
    """

    def __init__(self, once: int = 1, beside: WordIndex | None = None) -> None:
        self._k1 = K1 * once
        self._beside = beside._postings if beside else {}
        self._documents: dict[int, tuple[str, ...]] = {}
        self._lengths: Array = np.zeros(0)
        self._damping: Array | None = None
        self._postings: dict[str, dict[int, int]] = {}
        self._packed: dict[str, bytes] = {}

    def grow(self, more: int) -> None:
        self._lengths, self._damping = np.pad(self._lengths, (0, more)), None

    def put(self, row: int, counts: Mapping[str, int]) -> None:
        """Replace a row's document. With no counts, that removes it."""
        old = self._documents.pop(row, ())
        for term in old:
            del self._postings[term][row]
            if not self._postings[term]:
                del self._postings[term]
        for term, count in counts.items():
            self._postings.setdefault(term, {})[row] = count
        for term in chain(old, counts) if self._packed else ():
            self._packed.pop(term, None)
        if counts:
            self._documents[row] = tuple(counts)
        self._lengths[row], self._damping = sum(counts.values()), None

    def rows_with(self, term: str) -> list[int]:
        return list(self._postings.get(term, ()))

    def scores(self, terms: Iterable[str], among: int) -> Array:
        """One for each row, with rarity reckoned `among` so many. Beginnings add to a match, but do not make one."""
        known = [term for term in dict.fromkeys(terms) if term in self._postings]
        whole = [term for term in known if term[-1] != BEGINNING]
        matched = np.zeros(len(self._lengths))
        if not whole:
            return matched
        if self._damping is None:
            self._damping = self._k1 * (1 - B + B * self._lengths * len(self._documents) / self._lengths.sum())
        known = whole + [term for term in known if term[-1] == BEGINNING]
        packed = [self._packed.get(term) or self._pack(term) for term in known]
        pairs = np.frombuffer(b"".join(packed), np.int64)
        rows, counts, sizes = pairs[::2], pairs[1::2], [len(data) // 16 for data in packed]
        spread = sizes
        if self._beside:
            spread = [max(size, len(self._beside.get(term, ()))) for term, size in zip(known, sizes, strict=True)]
        rarity = np.log([(among + 1) / (size + 0.5) for size in spread]).repeat(sizes)
        matched[rows[: sum(sizes[: len(whole)])]] = 1
        return matched * np.bincount(rows, rarity * counts / (counts + self._damping[rows]), len(matched))

    def _pack(self, term: str) -> bytes:
        self._packed[term] = array("q", chain.from_iterable(self._postings[term].items())).tobytes()
        return self._packed[term]
