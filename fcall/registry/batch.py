"""The one way in which calls run: resolve, validate, approve, run. Every call gets exactly one result."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from fcall.events import Audience, ToolFinished, ToolStarted
from fcall.formats.history import not_run
from fcall.registry.approval import denials
from fcall.registry.catalog import Catalog, Entry
from fcall.tools.call import Caller, ToolCall
from fcall.tools.encoding import error_result
from fcall.tools.middleware import run_through
from fcall.tools.refusal import nearest, shorten
from fcall.tools.result import ErrorCode, ToolResult
from fcall.tools.running import Job, validate
from fcall.tools.steps import Steps, first_done, spawn

MOST_CALLS = 256
MOST_AT_ONCE = 16


@dataclass(slots=True)
class _Slot:
    call: ToolCall
    entry: Entry | None = None
    job: Job | None = None
    result: ToolResult | None = None
    started: float | None = None
    running: bool = False

    @property
    def name(self) -> str:
        return self.entry.tool.name if self.entry else self.call.name


def unknown_tool(catalog: Catalog, call: ToolCall) -> ToolResult:
    name = shorten(str(call.name), 80)
    known = nearest(name, [tool.wire_name for tool in catalog.tools()]) or "none"
    return error_result(call, ErrorCode.UNKNOWN_TOOL, f"There is no tool {name!r}. The tools are: {known}.")


class Batch:
    """The calls of one reply. With `cut_off`, the token limit ended the reply, so its last call may not be whole."""

    def __init__(self, calls: Sequence[ToolCall], *, cut_off: bool = False) -> None:
        self._slots = [_Slot(call) for call in calls]
        for slot in self._slots[MOST_CALLS:]:
            slot.result = not_run(slot.call, f"at most {MOST_CALLS} calls of one reply run; send it again")
        if cut_off and calls:
            self._slots[-1].result = not_run(calls[-1], "the reply was cut off by the token limit; send a shorter call")

    def results(self, why: str = "the run stopped first") -> list[ToolResult]:
        """One for each call, at any moment: also before the batch has run, and after it was interrupted."""
        return [
            slot.result or (_interrupted(slot) if slot.running else not_run(slot.call, why)) for slot in self._slots
        ]

    def run(self, caller: Caller, audience: Audience) -> Steps[list[ToolResult]]:
        """Raises `DefinitionError` or `ApprovalRequired` before any call has run, or not at all."""
        self._catalog, self._caller, self._audience = caller.registry.catalog, caller, audience
        for slot in self._slots:
            if slot.result is None:
                self._admit(slot)
        if guarded := [slot.job for slot in self._slots if slot.job and slot.job.tool.options.get("approval")]:
            refused = yield from denials(guarded, caller.context, caller.approve)
            for slot in self._slots:
                slot.result = slot.result or refused.get(id(slot.job))
        for parallel, neighbours in groupby(self._slots, _is_parallel):
            group = list(neighbours)
            if parallel and len(group) > 1:
                yield from self._together(group)
                continue
            for slot in group:
                yield from self._begin(slot)
                if slot.result is None:
                    yield from self._perform(slot)
                yield from self._end(slot)
        return self.results()

    def _admit(self, slot: _Slot) -> None:
        slot.entry = self._catalog.resolve(slot.call.name)
        if slot.entry is None:
            slot.result = unknown_tool(self._catalog, slot.call)
        elif isinstance(outcome := validate(slot.entry.tool, slot.call, self._caller), Job):
            slot.job = outcome
        else:
            slot.result = outcome

    def _begin(self, slot: _Slot) -> Steps[None]:
        slot.started = time.perf_counter()
        if self._audience:
            yield from self._audience.tell(ToolStarted, call=slot.call, name=slot.name)
        # An earlier call, an approver or another thread may have removed the tool since this call was admitted.
        if slot.result is None and self._catalog.exact(slot.name) is None:
            slot.result = unknown_tool(self._catalog, slot.call)
        if slot.result is None and slot.job and self._audience.run and (why := self._audience.run.hold(slot.job.tool)):
            slot.result = not_run(slot.call, why)

    def _perform(self, slot: _Slot) -> Steps[None]:
        assert slot.entry
        assert slot.job
        steps = run_through(slot.entry.middleware, slot.job, self._caller.context)
        slot.running = True
        slot.result = (
            yield from self._audience.around(steps, slot.call) if self._audience or self._audience.run else steps
        )

    def _end(self, slot: _Slot) -> Steps[None]:
        if self._audience:
            seconds = time.perf_counter() - (slot.started or 0)
            yield from self._audience.tell(ToolFinished, result=slot.result, name=slot.name, seconds=seconds)

    def _together(self, group: list[_Slot]) -> Steps[None]:
        waiting = group[::-1]
        running: dict[Any, _Slot] = {}
        try:
            while waiting or running:
                if waiting and len(running) < MOST_AT_ONCE:
                    slot = waiting.pop()
                    yield from self._begin(slot)
                    if slot.result is None:
                        slot.running = True
                        running[(yield spawn(self._perform(slot)))] = slot
                    else:
                        yield from self._end(slot)
                    continue
                yield first_done(running)
                for future in [future for future in running if future.done()]:
                    future.result()
                    yield from self._end(running.pop(future))
        finally:
            for future in running:
                future.cancel()


def _is_parallel(slot: _Slot) -> bool:
    """A refused call runs nothing, so it does not part its neighbours."""
    if slot.result or not slot.job:
        return True
    tool = slot.job.tool
    return tool.options.get("parallel", False) and (tool.is_async or tool.options.get("executor") != "inline")


def _interrupted(slot: _Slot) -> ToolResult:
    text = "The run was interrupted during this call. The outcome is unknown: it may have taken effect."
    return error_result(slot.call, ErrorCode.INTERRUPTED, text)
