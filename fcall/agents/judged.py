"""Patterns that go through phases, and have the model judge its answer before the run ends."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

from fcall.agents.active import ActiveRun, current_run
from fcall.agents.answer import AnswerTool
from fcall.agents.loop import Continue, Finish
from fcall.agents.pattern import Pattern
from fcall.agents.requests import Prepare
from fcall.agents.runs import RunResult, T
from fcall.errors import LimitExceeded
from fcall.models.protocol import Request
from fcall.registry.functions import Turn

State = dict[str, Any]
MOST_MISSES = 4


@dataclass(frozen=True)
class Verdict:
    passed: bool
    feedback: str = ""


VERDICT = AnswerTool(
    Verdict,
    "submit_verdict",
    "Say whether the answer passes. If it does not, say in `feedback` what must change.",
    "Verdict noted.",
)


def verdicts(run: RunResult[Any]) -> list[Verdict]:
    """The verdicts of a run, in order. The last is on its output."""
    return [Verdict(**verdict) for verdict in run.state.get("pattern", {}).get("verdicts", ())]


class Judged(Pattern[T]):
    """Its phases are "answer", "judge" and those of the subclass. All that it knows is in `run.state["pattern"]`."""

    FIRST_PHASE: ClassVar[str] = "answer"
    FORMS: ClassVar[Mapping[str, AnswerTool]] = {"judge": VERDICT}
    """The phases in which the model must give a typed value, and can call nothing else."""

    def next_move(self, run: ActiveRun, turn: Turn) -> Finish | Continue:
        state = self._state(run)
        form = self.FORMS.get(state["phase"]) or (self.answer if state["phase"] == "answer" else None)
        final = [result for result in turn.results if result.final]
        if ending := [result for result in final if not (form and form.was_called(result))]:
            return Finish(ending[0].value)
        if turn.results:
            move = Finish(final[0].value) if final else Continue()
        else:
            move = form.from_text(turn.text) if form else Finish(turn.text)
        if isinstance(move, Continue):
            state["misses"] += state["phase"] in self.FORMS
            return move
        state["misses"] = 0
        if state["phase"] != "answer":
            return self._after(state, move.output)
        # The value itself may not be JSON, so its text is kept, and read again at the end.
        state.update(phase="judge", answer=(final[0].mended or final[0].call.text) if final else turn.text)
        return Continue(self.prompt("judge"))

    def own_steps(self) -> list[Prepare]:
        return [self._offer]

    def _after(self, state: State, value: Any) -> Finish | Continue:
        """What follows a phase that has given `value`."""
        state["verdicts"].append(asdict(value))
        state["phase"] = "answer"
        if not value.passed and (again := self._try_again(state, value.feedback or "No reason was given.")):
            return again
        return self.answer.from_text(state["answer"]) if self.answer else Finish(state["answer"])

    def _try_again(self, state: State, feedback: str) -> Continue | None:
        """How to go on after an answer that did not pass, or None to end with that answer."""
        raise NotImplementedError

    def _offer(self, request: Request) -> Request:
        run = current_run()
        assert run
        state = self._state(run)
        if form := self.FORMS.get(state["phase"]):
            if state["misses"] >= MOST_MISSES:
                state["misses"] = 0
                raise LimitExceeded(f"The model gave no valid {form.name} in {MOST_MISSES} replies.")
            return form.offer(replace(self._brief(request, state), tools=()))
        return self.answer.offer(request) if self.answer and state["phase"] == "answer" else request

    def _brief(self, request: Request, state: State) -> Request:
        """The request for a typed value, before the other tools are taken out of it."""
        return request

    def _state(self, run: ActiveRun) -> State:
        state: State = run.state.setdefault("pattern", {"phase": self.FIRST_PHASE, "misses": 0, "verdicts": []})
        return state
