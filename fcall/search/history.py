"""What has been learnt from use, kept in step with the store."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping, Sequence

from fcall.search.store import Record, Store
from fcall.search.text import clipped

MOST_REQUESTS = 16
MOST_REQUEST_CHARS = 500
MOST_COUNTS = 64


class History:
    """What it hands out is never changed: a change makes a new object."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._revision = 0
        self._requests: dict[str, list[str]] = {}
        self._counts: dict[str, dict[str, int]] = {}
        self._read()

    def add_request(self, name: str, request: str) -> None:
        def edit(record: Record) -> None:
            others = [text for text in record.requests if text.casefold() != request.casefold()]
            record.requests[:] = [*others, request][-MOST_REQUESTS:]

        if request := clipped(request, MOST_REQUEST_CHARS):
            self._store.change(name, edit)

    def count(self, name: str, keys: Iterable[str]) -> None:
        """Add one to each. When there are too many, the rarest of the others go."""

        def edit(record: Record) -> None:
            counts, added = record.counts, {key: record.counts.get(key, 0) + 1 for key in keys}
            counts.update(added)
            for key in sorted(counts, key=lambda key: (key in added, counts[key]))[:-MOST_COUNTS]:
                del counts[key]

        self._store.change(name, edit)

    def requests(self) -> Mapping[str, Sequence[str]]:
        self._read()
        return self._requests

    def counts(self) -> Mapping[str, Mapping[str, int]]:
        self._read()
        return self._counts

    def close(self) -> None:
        """The file may now be deleted or replaced, so the next read starts from nothing."""
        with self._lock:
            self._store.close()
            self._revision = 0

    def _read(self) -> None:
        with self._lock:
            afresh = not self._revision and self._counts
            counts, requests = ({}, {}) if afresh else (self._counts, self._requests)
            self._revision, records = self._store.since(self._revision)
            new = {name: r.requests for name, r in records.items() if r.requests != requests.get(name, [])}
            self._counts = counts | {name: r.counts for name, r in records.items()} if records else counts
            self._requests = requests | new if new else requests
