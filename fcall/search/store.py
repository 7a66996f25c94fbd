"""The SQLite file: past requests, counts of mistakes, and vectors."""

from __future__ import annotations

import json
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

from fcall import FcallError

VERSION = 1
APPLICATION = 0x6663616C
MOST_TOOLS = 20_000
MOST_VECTOR_BYTES = 256 << 20
PATIENCE = 30
"""Seconds for which to wait on another process."""

_TABLES = (
    "CREATE TABLE tools (revision INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE,"
    " requests TEXT NOT NULL, counts TEXT NOT NULL)",
    "CREATE TABLE vectors (id INTEGER PRIMARY KEY, digest BLOB NOT NULL UNIQUE, vector BLOB NOT NULL)",
    f"PRAGMA application_id = {APPLICATION}",
    f"PRAGMA user_version = {VERSION}",
)


class HistoryError(FcallError):
    """The file of a `ToolSearch` is damaged, is from a newer release, or cannot be used."""


class Record(NamedTuple):
    requests: list[str]
    """What the tool has served, oldest first."""
    counts: dict[str, int]


class Store:
    """Threads and processes can share it. With no path it lives in memory."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self._path = None if path in (None, ":memory:") else os.path.abspath(os.path.expanduser(path or ""))
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._written = 0
        with self._using():
            _stores[id(self)] = self

    def close(self) -> None:
        """The next use opens the file again."""
        with self._lock:
            self._disconnect()

    def since(self, revision: int) -> tuple[int, dict[str, Record]]:
        """The latest revision, and the records that any process has changed after the given one."""
        if not self._path and revision == self._written:
            return revision, {}
        with self._using() as db:
            rows = db.execute("SELECT * FROM tools WHERE revision > ? ORDER BY revision", [revision]).fetchall()
            return rows[-1][0] if rows else revision, {name: _record(*data) for _, name, *data in rows}

    def change(self, name: str, edit: Callable[[Record], None]) -> None:
        with self._using() as db, db:
            db.execute("BEGIN IMMEDIATE")
            row = db.execute("SELECT requests, counts FROM tools WHERE name = ?", [name]).fetchone()
            edit(record := _record(*row) if row else Record([], {}))
            texts = [json.dumps(part, ensure_ascii=False) for part in record]
            added = db.execute("REPLACE INTO tools (name, requests, counts) VALUES (?, ?, ?)", [name, *texts])
            self._written = added.lastrowid or 0
            if not row and (excess := db.execute("SELECT count(*) FROM tools").fetchone()[0] - MOST_TOOLS) > 0:
                db.execute(
                    "DELETE FROM tools WHERE revision IN (SELECT revision FROM tools ORDER BY 1 LIMIT ?)", [excess]
                )

    def vectors(self, digests: Iterable[bytes]) -> list[bytes | None]:
        query = "SELECT CAST(vector AS BLOB) FROM vectors WHERE digest = ?"
        with self._using() as db:
            rows = (db.execute(query, [digest]).fetchone() for digest in digests)
            return [row and row[0] for row in rows]

    def keep_vectors(self, vectors: Mapping[bytes, bytes]) -> None:
        """The oldest make room."""
        most = MOST_VECTOR_BYTES // max(1024, *map(len, vectors.values()))
        with self._using() as db, db:
            db.execute("BEGIN IMMEDIATE")
            db.executemany("REPLACE INTO vectors (digest, vector) VALUES (?, ?)", vectors.items())
            db.execute("DELETE FROM vectors WHERE id <= (SELECT max(id) FROM vectors) - ?", [most])

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._connection = self._connection or self._connect()
                yield self._connection
            except (sqlite3.OperationalError, OSError) as error:
                raise HistoryError(f"The search history {self._path!r} cannot be used: {error}.") from error
            except sqlite3.DatabaseError as error:
                raise HistoryError(
                    f"The search history {self._path!r} is damaged ({error}). Move it away to start afresh."
                ) from error

    def _disconnect(self) -> None:
        if self._path:
            self._close()
            self._connection = None

    def _connect(self) -> sqlite3.Connection:
        if self._path:
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            with suppress(FileExistsError):  # It will hold what users wrote, so it is for its owner alone.
                os.close(os.open(self._path, os.O_CREAT | os.O_EXCL, 0o600))
        db = sqlite3.connect(self._path or ":memory:", timeout=PATIENCE, isolation_level=None, check_same_thread=False)
        self._close = weakref.finalize(self, db.close)
        try:
            self._check(db)
            _write_ahead(db)
        except BaseException:
            self._close()
            raise
        return db

    def _check(self, db: sqlite3.Connection) -> None:
        with db:
            db.execute("BEGIN IMMEDIATE")
            application, version = (db.execute(f"PRAGMA {x}").fetchone()[0] for x in ("application_id", "user_version"))
            if not application and not version and not db.execute("SELECT 1 FROM sqlite_master").fetchone():
                for statement in _TABLES:
                    db.execute(statement)
            elif application != APPLICATION:
                raise HistoryError(f"{self._path!r} is a database of something else, not a search history.")
            elif version > VERSION:
                raise HistoryError(
                    f"The search history {self._path!r} has format version {version}, from a newer release of fcall. "
                    f"This one reads up to version {VERSION}."
                )


_stores: weakref.WeakValueDictionary[int, Store] = weakref.WeakValueDictionary()
_forking = threading.local()


def _before_fork() -> None:
    """A child would inherit SQLite's belief that it holds the file's locks, but not the locks, and could lose data."""
    _forking.held = [store for reference in _stores.valuerefs() if (store := reference())]
    for store in _forking.held:
        store._lock.acquire()
        store._disconnect()


def _after_fork() -> None:
    for store in vars(_forking).pop("held"):
        store._lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)


def _write_ahead(db: sqlite3.Connection) -> None:
    """Readers then never wait for a writer. SQLite does not wait for the lock that this switch needs."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
            return
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _record(requests: str, counts: str) -> Record:
    with suppress(TypeError, ValueError):
        match json.loads(requests), json.loads(counts):
            case list(texts), dict(numbers) if {*map(type, texts)} <= {str} and {*map(type, numbers.values())} <= {int}:
                return Record(texts, numbers)
    raise sqlite3.DatabaseError("a record cannot be read")
