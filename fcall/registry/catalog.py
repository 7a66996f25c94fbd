"""Tools by name. Safe to change while other threads look tools up."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from fcall.errors import DefinitionError, UnknownToolError
from fcall.formats import ToolList
from fcall.tools.middleware import Middleware
from fcall.tools.refusal import nearest
from fcall.tools.tool import Tool


@dataclass(slots=True, eq=False)
class Entry:
    """Subsets share their entries with the whole, so a removal or a replacement holds for them at once."""

    tool: Tool
    middleware: tuple[Middleware, ...]
    owner: object
    removed: list[bool] = field(default_factory=list)
    """Empty while the tool is registered. It is a list so that the entries of a tool's copies can share it."""


@dataclass(eq=False)
class _Family:
    """What a catalog shares with its subsets."""

    lock: threading.RLock
    changes: int = 0
    watchers: tuple[Callable[[], object], ...] = ()


class Catalog:
    def __init__(self, whole: Catalog | None = None, entries: Iterable[Entry] = ()) -> None:
        self._family: _Family = whole._family if whole is not None else _Family(threading.RLock())
        self._whole = whole
        self._identity = object()
        self.by_name: dict[str, Entry] = {}
        self._by_wire_name: dict[str, Entry] = {}
        self._by_any_case: dict[str, tuple[Entry, ...]] = {}
        self._listed = -1, ToolList()
        for entry in entries:
            if entry.tool.name not in self.by_name:
                self._index(entry)

    def __len__(self) -> int:
        return len(self.tools() if self._whole is not None else self.by_name)

    def tools(self) -> ToolList:
        """In the order added. It is the same object until something changes."""
        changes, tools = self._listed
        if changes != self._family.changes:
            with self._family.lock:
                tools = ToolList(entry.tool for entry in self.by_name.values() if not entry.removed)
                if self._whole is not None:
                    tools = ToolList(tool.shown_without(self.hides) for tool in tools)
                self._listed = self._family.changes, tools
        return tools

    def exact(self, name: str) -> Entry | None:
        entry = self.by_name.get(name) or self._by_wire_name.get(name)
        return None if entry is None or entry.removed else entry

    def resolve(self, name: str) -> Entry | None:
        """The tool that a model means: by either name, or by letter case alone where one tool matches."""
        if entry := self.exact(name):
            return entry
        alike = [entry for entry in self._by_any_case.get(str(name).strip().casefold(), ()) if not entry.removed]
        return alike[0] if len(alike) == 1 else None

    def hides(self, name: str) -> bool:
        """Whether the catalog of which this is a subset has the tool, and this does not."""
        whole = self._whole
        if whole is None or self.exact(name):
            return False
        entry = whole.resolve(name)
        return self.exact(entry.tool.name) is None if entry else whole.hides(name)

    def require(self, name: str) -> Entry:
        if entry := self.exact(name):
            return entry
        known = nearest(str(name), [tool.name for tool in self.tools()]) or "none"
        raise UnknownToolError(f"There is no tool {name!r}. The tools are: {known}.")

    def add(self, additions: Sequence[tuple[Tool, tuple[Middleware, ...]]], replace: bool = False) -> None:
        """Adds all of them, or none."""
        with self._family.lock:
            adding: set[str] = set()
            for tool, _ in additions:
                holder = self.exact(tool.wire_name)
                if tool.wire_name in adding or (holder and not (replace and holder.tool.name == tool.name)):
                    raise DefinitionError(f"The name of tool {tool.name!r} is taken. Give name= or replace=True.")
                adding.add(tool.wire_name)
            for tool, middleware in additions:
                old = self.by_name.get(tool.name)
                if old and old.owner is self._identity:
                    old.middleware, old.tool = middleware, tool
                else:
                    self._index(Entry(tool, middleware, self._identity))
                    if old:
                        self._forget_case(old)
            self._family.changes += 1
        self._tell_watchers()

    def remove(self, name: str) -> None:
        with self._family.lock:
            entry = self.require(name)
            if entry.owner is self._identity:
                entry.removed.append(True)
            del self.by_name[entry.tool.name]
            self._by_wire_name.pop(entry.tool.wire_name, None)
            self._forget_case(entry)
            self._family.changes += 1
        self._tell_watchers()

    def watch(self, callback: Callable[[], object]) -> Callable[[], None]:
        family, own = self._family, partial(callback)

        def stop() -> None:
            with family.lock:
                family.watchers = tuple(watcher for watcher in family.watchers if watcher is not own)

        with family.lock:
            family.watchers += (own,)
        return stop

    def _tell_watchers(self) -> None:
        for watcher in self._family.watchers:
            try:
                watcher()
            except Exception:
                logging.getLogger("fcall").exception("A watcher of the registry failed")

    def _index(self, entry: Entry) -> None:
        self.by_name[entry.tool.name] = entry
        if entry.tool.wire_name != entry.tool.name:
            self._by_wire_name[entry.tool.wire_name] = entry
        for folded in {entry.tool.name.casefold(), entry.tool.wire_name.casefold()}:
            self._by_any_case[folded] = (*self._by_any_case.get(folded, ()), entry)

    def _forget_case(self, entry: Entry) -> None:
        for folded in {entry.tool.name.casefold(), entry.tool.wire_name.casefold()}:
            if others := tuple(other for other in self._by_any_case[folded] if other is not entry):
                self._by_any_case[folded] = others
            else:
                del self._by_any_case[folded]
