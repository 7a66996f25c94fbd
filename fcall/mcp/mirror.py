"""Keep a server's tools in a registry that has others too."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from fcall import DefinitionError, FunctionRegistry, Tool, ToolOutput

log = logging.getLogger("fcall")

TIMEOUT = 60.0


class _RemoteTool(Tool):
    def with_defaults_of(self, defaults: Mapping[str, Any]) -> Tool:
        """A server must not hang a run, and the connection to it cannot move to another process."""
        return super().with_defaults_of({"timeout": TIMEOUT, **defaults, "executor": None})


class Mirror:
    """It changes only what it put there: a tool that the app has removed or replaced stays as the app left it."""

    def __init__(
        self,
        registry: FunctionRegistry,
        call: Callable[[str, dict[str, Any]], Awaitable[ToolOutput]],
        prefix: str,
        only: Collection[str] | None,
        options: Mapping[str, Any],
    ) -> None:
        self._registry, self._call, self._prefix, self._options = registry, call, prefix, options
        self._only = None if only is None else {only} if isinstance(only, str) else set(only)
        self._read: dict[str, tuple[Any, Tool]] = {}
        self._placed: dict[str, tuple[Tool, Tool]] = {}
        self.skipped: dict[str, str] = {}

    def usable(self, listed: list[Any]) -> list[dict[str, Any]]:
        """The sound tools of one raw page. The SDK would refuse the whole page for one that is not."""
        found = []
        for entry in listed:
            name = entry.get("name") if isinstance(entry, dict) else None
            if not isinstance(name, str) or not name.strip():
                self._skip(repr(name), "it has no name")
            elif self._only is None or name in self._only:
                try:
                    schema = {"type": "object", **(entry.get("inputSchema") or {})}
                    plain = {"name": name, "description": entry.get("description") or "", "inputSchema": schema}
                    if name not in self._read or self._read[name][0] != plain:
                        self._read[name] = plain, self._tool(name, plain["description"], schema)
                    found.append(plain)
                except (DefinitionError, TypeError, RecursionError) as error:
                    self._skip(name, str(error))
        return found

    def update(self, names: Collection[str], *, first: bool = False) -> None:
        """Make the registry hold these of the usable tools. At `first`, a clash of names is the app's to settle."""
        if first and (absent := (self._only or set()) - {*names}):
            raise DefinitionError(f"only= names tools that the MCP server does not offer: {', '.join(sorted(absent))}.")
        if first and (taken := [name for name in names if self._read[name][1].wire_name in self._registry]):
            raise DefinitionError(f"The registry already has these tools: {', '.join(taken[:8])}. Give a prefix=.")
        for name in [name for name in self._placed if name not in names]:
            if self._is_ours(name):
                with suppress(KeyError):
                    self._registry.unregister(self._prefix + name)
                del self._placed[name]
        self._read = {name: self._read[name] for name in names}
        for name, (_, tool) in self._read.items():
            known = name in self._placed
            if not known or (self._placed[name][0] is not tool and self._is_ours(name)):
                try:
                    self._registry.register(tool, replace=known)
                    self._placed[name] = tool, self._registry[tool.name]
                    self.skipped.pop(name, None)
                except DefinitionError:
                    self._skip(name, "the registry has another tool of this name")

    def clear(self) -> None:
        self.update(())
        self._placed.clear()

    def _is_ours(self, name: str) -> bool:
        entry = self._registry.catalog.exact(self._prefix + name)
        return entry is not None and entry.tool is self._placed[name][1]

    def _tool(self, name: str, description: Any, schema: dict[str, Any]) -> Tool:
        async def remote(**arguments: Any) -> ToolOutput:
            return await self._call(name, arguments)

        tool = _RemoteTool(remote, name=self._prefix + name, description=description, params=schema, **self._options)
        tool.validator  # noqa: B018
        return tool

    def _skip(self, name: str, why: str) -> None:
        if self.skipped.get(name) != why:
            log.warning("The MCP tool %r is left out: %r", name, why[:500])
        self.skipped[name] = why
