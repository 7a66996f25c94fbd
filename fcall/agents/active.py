"""A run while it is going on."""

from __future__ import annotations

import copy
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from fcall.agents.runs import OpenReply, RunResult
from fcall.events import CURRENT, Audience, Listener
from fcall.formats.history import Message, assistant_message, result_messages
from fcall.formats.reply import LLMResponse, Usage, accept
from fcall.registry.approval import Approve
from fcall.registry.batch import Batch
from fcall.tools.call import PendingCall
from fcall.tools.result import ToolResult
from fcall.tools.tool import Tool

_usage_lock = threading.Lock()


def new_run(messages: list[Message], tools: tuple[str, ...] | None) -> RunResult[Any]:
    id = os.urandom(16).hex()
    return RunResult(output=None, messages=messages, results=[], usage=Usage(), id=id, finished=False, tools=tools)


def current_run() -> ActiveRun | None:
    """The run that is calling this tool or `prepare` step, if an agent is."""
    place = CURRENT.get()
    return None if place is None else place[0].run


class ActiveRun:
    """Tools, `prepare` steps and patterns may read all of this, write to `state`, and call `add_usage`."""

    def __init__(
        self,
        start: RunResult[Any],
        context: Mapping[str, Any],
        approve: Approve,
        listeners: Sequence[Listener],
        prepare: Sequence[Any],
        streaming: bool,
    ) -> None:
        self.id, self.tools, self.usage, self.open = start.id, start.tools, start.usage, start.open
        self.messages, self.results, self.state = list(start.messages), list(start.results), copy.deepcopy(start.state)
        self.context, self.approve = context, approve
        self.parent = current_run()
        self._own_prepare = prepare
        self.prepare = [*self._inherited(), *prepare]
        self._holds = [step.hold for step in self.prepare if hasattr(step, "hold")]
        self.audience = Audience.here(listeners, self, streaming)
        self.batch = self._batch()
        self._call_ids = {call["id"] for message in self.messages for call in message.get("tool_calls") or ()}

    def add_usage(self, usage: Usage | None) -> None:
        """Count tokens that were spent for this run. They count for the runs around it too."""
        run: ActiveRun | None = self
        with _usage_lock:
            while run and usage:
                run.usage += usage
                run = run.parent

    def receive(self, reply: LLMResponse, offered: tuple[str, ...] | None) -> OpenReply:
        """Raises `ModelError` for a reply that cannot be used, which then stays out of the messages."""
        self.add_usage(reply.usage)
        reply = accept(reply, f"{self.id}/{len(self.messages)}", self._call_ids)
        message, self.open = assistant_message(reply), OpenReply(reply, offered)
        self.batch = self._batch()
        self.messages.append(message)
        return self.open

    def answer_calls(self, why: str = "the run stopped first") -> list[ToolResult]:
        """Give each open call its result, whether or not it has run."""
        results = self.batch.results(why)
        messages = result_messages(results)
        self.open, self.batch = None, Batch(())
        self.messages += messages
        self.results += results
        return results

    def result(
        self, *, output: Any = None, finished: bool = False, pending: Iterable[PendingCall] = ()
    ) -> RunResult[Any]:
        """The run as it stands."""
        return RunResult(
            output=output,
            messages=list(self.messages),
            results=list(self.results),
            usage=self.usage,
            id=self.id,
            finished=finished,
            pending=list(pending),
            tools=self.tools,
            state=copy.deepcopy(self.state) if self.state else {},
            open=self.open,
        )

    def hold(self, tool: Tool) -> str | None:
        """Why a call must not start, if a `prepare` step with a method `hold(run, tool)` has a reason."""
        for hold in self._holds:
            if why := hold(self, tool):
                return str(why)
        return None

    def _inherited(self) -> Iterator[Any]:
        """A `prepare` step with a method `within(run)` gives a step for the runs that are nested in that one."""
        outer = self.parent
        while outer:
            yield from (step.within(outer) for step in outer._own_prepare if hasattr(step, "within"))
            outer = outer.parent

    def _batch(self) -> Batch:
        return Batch(self.open.reply.tool_calls, cut_off=self.open.reply.stop == "length") if self.open else Batch(())
