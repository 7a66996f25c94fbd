"""Count what models get wrong, report it, and word a hint. Only a schema's own names are ever kept."""

from __future__ import annotations

import copy
import json
import weakref
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fcall import ErrorCode, Request, Tool, ToolResult
from fcall.agents import current_run
from fcall.search.history import History
from fcall.tools.schema import Schema, walk

CALLS, ERROR = "calls", "error"
ANY_ITEM = "*"
MOST_HINT_CHARS = 200

_ADVICE = {
    "missing": "Calls often leave out {}, which is required.",
    "invalid": "Calls often get {} wrong.",
    "unknown": "Calls often put unlisted names in {}; send only those in the schema.",
    "syntax": "Calls often garble {}; send one valid JSON object.",
    "mended": "Calls often write {} in the wrong form.",
}


@dataclass(frozen=True)
class Mistake:
    argument: str
    """A path such as `stops.*.city`, where `*` is any index or free key. It is empty for the arguments as a whole."""
    kind: str
    """`missing`, `invalid`, `unknown`, `syntax` or `mended`."""
    count: int


@dataclass(frozen=True)
class ToolReport:
    name: str
    calls: int
    errors: Mapping[str, int]
    """How many calls ended with each error code."""
    mistakes: tuple[Mistake, ...]
    """The commonest first."""

    @classmethod
    def of(cls, name: str, counts: Mapping[str, int]) -> ToolReport:
        rows = [(*key.partition(" ")[::2], count) for key, count in Counter(counts).most_common()]
        errors = {code: count for kind, code, count in rows if kind == ERROR}
        mistakes = tuple(Mistake(path, kind, count) for kind, path, count in rows if kind in _ADVICE)
        return cls(name, counts.get(CALLS, 0), errors, mistakes)

    def __str__(self) -> str:
        errors = "".join(f", {count} {code}" for code, count in self.errors.items())
        lines = [f"  {one.count} {one.kind}: {one.argument or '(arguments)'}" for one in self.mistakes]
        lines.insert(0, f"{self.name}: {self.calls} {'call' if self.calls == 1 else 'calls'}{errors}")
        return "\n".join(line if line.isprintable() else ascii(line) for line in lines)


def counted(tool: Tool, result: ToolResult) -> list[str]:
    """The keys of the counts to which this result adds."""
    refused = result.error == ErrorCode.INVALID_ARGUMENTS
    found = [(fault.kind, fault.path) for fault in (getattr(result.exception, "faults", ()) if refused else ())]
    found += [("mended", path) for path in result.mended_paths or [()] * bool(result.repairs)]
    keys = [CALLS, *([f"{ERROR} {result.error}"] if result.error else [])]
    names = _properties(tool) if found else {}
    for kind, path in found:
        steps = path[:-1] if kind == "unknown" else path
        keys.append(f"{kind} " + ".".join(str(step) if step in names else ANY_ITEM for step in steps[:8]))
    return keys


class Hints:
    """A `prepare` step that adds a sentence about each tool's commonest mistake to its description."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._copies: weakref.WeakKeyDictionary[Tool, tuple[str, Tool]] = weakref.WeakKeyDictionary()

    def __call__(self, request: Request) -> Request:
        # A description that changed within a run would void prompt caches and replayed thinking.
        hints: dict[str, str] = run.state.setdefault("search_hints", {}) if (run := current_run()) else {}
        if unseen := [tool for tool in request.tools if tool.name not in hints]:
            counts = self._history.counts()
            hints.update({tool.name: _hint(tool, counts[tool.name]) if tool.name in counts else "" for tool in unseen})
        if not any(hints.values()):
            return request
        return replace(request, tools=[self._hinted(tool, hints[tool.name]) for tool in request.tools])

    def _hinted(self, tool: Tool, hint: str) -> Tool:
        if not hint:
            return tool
        known, hinted = self._copies.get(tool, ("", tool))
        if known != hint:
            hinted = copy.copy(tool)  # It shares the tool's validator and its cache of results.
            hinted.description, hinted.exports = f"{tool.description}\n\nHint: {hint}".lstrip(), {}
            self._copies[tool] = hint, hinted
        return hinted


def _hint(tool: Tool, counts: Mapping[str, int]) -> str:
    """Made of fixed words and today's schema. A mistake that lost a call goes before one that was mended."""
    mistakes = sorted(ToolReport.of(tool.name, counts).mistakes, key=lambda mistake: mistake.kind == "mended")
    names = _properties(tool) if mistakes else {}
    for mistake in mistakes:
        path = mistake.argument
        steps = [path] if path in names else path.split(".") if path else []
        if all(step == ANY_ITEM or step in names for step in steps):
            hint = _ADVICE[mistake.kind].format(f"`{path}`" if path else "the arguments")
            rule = _rule(names.get(steps[-1], ())) if steps and mistake.kind in ("invalid", "mended") else ""
            return hint + rule if len(hint + rule) <= MOST_HINT_CHARS else hint
    return ""


def _rule(schemas: Sequence[Any]) -> str:
    if len(schemas) != 1 or not isinstance(schemas[0], dict):
        return ""
    shown = ("enum", "const") if {"enum", "const"} & schemas[0].keys() else ("type", "format", "pattern", *_BOUNDS)
    rule = {keyword: schemas[0][keyword] for keyword in shown if keyword in schemas[0]}
    return f" It must fit {json.dumps(rule, ensure_ascii=False)}." if rule else ""


_BOUNDS = (
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
)


def _properties(tool: Tool) -> dict[Any, list[Schema]]:
    """The schemas of each name that is declared at any depth."""
    found: dict[str, list[Schema]] = {}
    for node in walk(tool.parameters):
        for name, schema in node.get("properties", {}).items():
            found.setdefault(name, []).append(schema)
    return found
