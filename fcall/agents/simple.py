"""One request, and the results of its calls."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from fcall.agents.active import ActiveRun
from fcall.agents.loop import Continue, Finish
from fcall.agents.pattern import Pattern
from fcall.agents.requests import Prepare
from fcall.agents.runs import T
from fcall.models.protocol import Request
from fcall.registry.functions import Turn


class SimpleAgent(Pattern[T]):
    """Asks once and runs the calls. The output is their results' text, a line each, or the reply's if it has no call.

    With `output_type`, it asks again, with no other tool, for the results as that type.
    """

    PROMPTS: ClassVar[Mapping[str, str]] = {"answer": "Give the final answer, from these results."}

    def next_move(self, run: ActiveRun, turn: Turn) -> Finish | Continue:
        move = super().next_move(run, turn)
        if isinstance(move, Finish) or not turn.results or "simple" in run.state:
            return move
        if not self.answer:
            return Finish("\n".join(result.content for result in turn.results))
        if all(self.answer.was_called(result) for result in turn.results):
            return move
        run.state["simple"] = {"phase": "answer"}
        return Continue(self.prompt("answer"))

    def own_steps(self) -> list[Prepare]:
        return [_withhold_once_called, *super().own_steps()] if self.answer else []


def _withhold_once_called(request: Request) -> Request:
    return replace(request, tools=()) if request.run and "simple" in request.run.state else request
