"""Calls, errors, repairs and latency, by tool."""

from __future__ import annotations

import threading
from collections import Counter, deque
from dataclasses import dataclass, field

from fcall import ErrorCode
from fcall.events import Event, ToolFinished

__all__ = ["UNKNOWN", "ToolStats", "ToolUsage"]

UNKNOWN = "(unknown)"
"""Stands for all names that no tool has. A model can make up any number of them."""
LATEST = 1000
_REFUSED = (ErrorCode.UNKNOWN_TOOL, ErrorCode.INVALID_ARGUMENTS, ErrorCode.DENIED)


@dataclass(frozen=True)
class ToolStats:
    """Times are in seconds, and of the calls that ran. `median` and `p95` are of the latest 1,000."""

    calls: int
    errors: int
    errors_by_code: dict[str, int]
    repairs: int
    """The calls whose arguments were mended."""
    seconds: float
    median: float
    p95: float
    longest: float


@dataclass
class _Tally:
    calls: int = 0
    repairs: int = 0
    seconds: float = 0
    longest: float = 0
    errors: Counter[str] = field(default_factory=Counter)
    latest: deque[float] = field(default_factory=lambda: deque(maxlen=LATEST))

    def add(self, event: ToolFinished) -> None:
        self.calls += 1
        self.repairs += bool(event.result.repairs)
        if event.result.error:
            self.errors[event.result.error.value] += 1
        if event.result.error not in _REFUSED:
            self.seconds += event.seconds
            self.longest = max(self.longest, event.seconds)
            self.latest.append(event.seconds)

    def stats(self) -> ToolStats:
        times = sorted(self.latest) or [0.0]
        median, p95 = (times[(len(times) * percent - 1) // 100] for percent in (50, 95))
        errors = dict(self.errors)
        return ToolStats(self.calls, self.errors.total(), errors, self.repairs, self.seconds, median, p95, self.longest)


class ToolUsage:
    """A listener, for agents and registries, that keeps figures by tool. `print(usage)` shows them as a table."""

    nested = True

    def __init__(self) -> None:
        self._tallies: dict[str, _Tally] = {}
        self._lock = threading.Lock()

    def __call__(self, event: Event) -> None:
        if isinstance(event, ToolFinished) and event.result.error is not ErrorCode.NOT_RUN:
            name = UNKNOWN if event.result.error is ErrorCode.UNKNOWN_TOOL else event.name
            with self._lock:
                (self._tallies.get(name) or self._tallies.setdefault(name, _Tally())).add(event)

    def by_tool(self) -> dict[str, ToolStats]:
        """The figures as they stand, the most called tool first."""
        with self._lock:
            tallies = sorted(self._tallies.items(), key=lambda item: -item[1].calls)
            return {name: tally.stats() for name, tally in tallies}

    def __str__(self) -> str:
        rows = [("tool", "calls", "errors", "repairs", "median ms", "p95 ms", "longest ms")]
        for name, tool in self.by_tool().items():
            times = (f"{seconds * 1000:.1f}" for seconds in (tool.median, tool.p95, tool.longest))
            shown = name if name.isprintable() else ascii(name)
            rows.append((shown, *map(str, (tool.calls, tool.errors, tool.repairs)), *times))  # type: ignore[arg-type]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows)
