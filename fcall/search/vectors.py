"""Unit vectors for texts, each embedded only once."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Sequence

import numpy as np
from cachetools import LRUCache

from fcall import DefinitionError
from fcall.search.embedders import Embed
from fcall.search.store import Store
from fcall.search.words import Array
from fcall.tools.steps import drive, settled

BATCH = 256
_STORED = np.dtype("<f4")


def unit(vectors: Array) -> Array:
    scaled: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)
    return scaled


class Vectors:
    def __init__(self, embed: Embed, store: Store) -> None:
        key = getattr(embed, "cache_key", None)
        self._embed, self._key = embed, str(key)
        # Without a key, nothing tells this embedder's vectors from those that another one has left in the file.
        self._store = store if isinstance(key, str) else Store(None)
        self._recent: LRUCache[str, Array] = LRUCache(256)
        self._lock = threading.Lock()
        self._width = 0

    def of_query(self, text: str) -> Array:
        """A query's vector is kept in memory alone."""
        vector = self._recall(text)
        if vector is None:
            vector = self._embedded([text])[0]
            with self._lock:
                self._recent[text] = vector
        return vector

    def of(self, texts: Sequence[str]) -> dict[str, Array]:
        """Call `of_query` first, which tells the width. Each batch is stored as it comes, so a failure loses little."""
        digests = {text: hashlib.sha256(ascii([self._key, text]).encode()).digest()[:16] for text in texts}
        stored = zip(digests, self._store.vectors(digests.values()), strict=True)
        found = {text: vector for text, data in stored if (vector := self._decoded(data)) is not None}
        # A model pads each text to the longest in its batch.
        missing = sorted((text for text in digests if text not in found), key=len)
        for start in range(0, len(missing), BATCH):
            batch = missing[start : start + BATCH]
            made = {text: vector for text in batch if (vector := self._recall(text)) is not None}
            if new := [text for text in batch if text not in made]:
                made.update(zip(new, self._embedded(new), strict=True))
            self._store.keep_vectors({digests[text]: vector.tobytes() for text, vector in made.items()})
            found |= made
        return found

    def _decoded(self, data: bytes | None) -> Array | None:
        """A stored vector counts as absent if it is damaged, or not as wide as those that the embedder has given."""
        if not data or len(data) != self._width * _STORED.itemsize:
            return None
        vector = np.frombuffer(data, _STORED)
        return vector if np.abs(vector).max() <= 1.001 else None

    def _recall(self, text: str) -> Array | None:
        with self._lock:
            return self._recent.get(text)

    def _embedded(self, texts: list[str]) -> Array:
        given = drive(settled(self._embed(list(texts))))
        fault = f"embed must give one vector of finite numbers for each of its {len(texts)} texts, all of one length."
        try:
            vectors = np.array(list(given), _STORED)
        except (TypeError, ValueError) as error:
            raise DefinitionError(fault) from error
        if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size or not np.isfinite(vectors).all():
            raise DefinitionError(fault)
        self._width = self._width or vectors.shape[-1]
        if vectors.shape[-1] != self._width:
            raise DefinitionError(
                f"embed has given vectors of {self._width} and of {vectors.shape[-1]} numbers. "
                "Another model needs another ToolSearch, and another cache_key."
            )
        return unit(vectors).astype(_STORED)
