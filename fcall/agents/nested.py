"""An agent as another's tool."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from fcall.agents.active import current_run
from fcall.agents.agent import FunctionCallingAgent
from fcall.errors import LimitExceeded, MaxDepthExceeded, ModelError, RunStopped, ToolError
from fcall.tools.call import Caller, PendingCall
from fcall.tools.result import ToolOutput
from fcall.tools.signature import Injected
from fcall.tools.steps import Steps, adrive, drive

_TOO_DEEP = "nested_too_deep"
# An error's own text may quote a provider or the app, so the calling model gets these words in its place.
_STOPS: dict[type[RunStopped], str] = {
    MaxDepthExceeded: "it used up its rounds of calls",
    LimitExceeded: "it reached a limit",
    ModelError: "its model gave no usable reply",
}


@dataclass(frozen=True)
class Delegate:
    agent: FunctionCallingAgent[Any]
    max_nesting: int

    def __call__(self, prompt: str, caller: Injected[Caller]) -> ToolOutput:
        """:param prompt: The task, with all that is needed to do it. The agent sees nothing else."""
        return drive(self._answer(prompt, caller))

    async def __acall__(self, prompt: str, caller: Injected[Caller]) -> ToolOutput:
        return await adrive(self._answer(prompt, caller))

    def _answer(self, prompt: str, caller: Caller) -> Steps[ToolOutput]:
        _check_nesting(self.max_nesting)
        approve = caller.approve if callable(caller.approve) else _deny
        try:
            run = yield from self.agent.steps(prompt, context=caller.context, approve=approve)
        except RunStopped as stop:
            why = next((words for kind, words in _STOPS.items() if isinstance(stop, kind)), "it was stopped")
            raise ToolError(f"The agent gave no answer: {why}. Calls that it made may have taken effect.") from stop
        typed = self.agent.answer
        for result in run.results:
            # A tool that ends the run may have a value that is for the app alone.
            if result.final and result.value is run.output and not (typed and typed.was_called(result)):
                return ToolOutput(result.content, value=result.value, media=result.media)
        return ToolOutput(run.output)


def _check_nesting(most: int) -> None:
    around = []
    run = current_run()
    while run:
        around.append(run)
        run = run.parent
    if len(around) > most or (around and _TOO_DEEP in around[0].state):
        # If each level went on trying, an agent that calls itself would make max_depth ** max_nesting requests.
        for run in around[:-1]:
            run.state[_TOO_DEEP] = True
        raise ToolError("Agents are nested too deep. Do the task yourself, without calling another agent.")


def _deny(call: PendingCall) -> str:
    return "it needs approval, and nobody can be asked here."
