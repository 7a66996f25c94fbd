"""The loop: ask the model, run its calls, and again. Sync, async and streamed runs all go through it.

It is a generator of steps (see `fcall.tools.steps`): read `yield from` as "wait for".
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fcall.agents.active import ActiveRun
from fcall.agents.requests import Requests
from fcall.agents.runs import RunResult
from fcall.errors import ApprovalRequired, MaxDepthExceeded, RunStopped
from fcall.events import ModelAsked, ModelReplied, RunEnded, RunStarted
from fcall.formats.history import user_message
from fcall.formats.reply import Usage
from fcall.models.protocol import Model, ask
from fcall.registry.functions import Turn
from fcall.tools.call import Caller
from fcall.tools.steps import Steps


@dataclass(frozen=True)
class Finish:
    """End the run with this output."""

    output: Any


@dataclass(frozen=True)
class Continue:
    """Ask the model again, after adding `prompt` as a user message if there is one."""

    prompt: str | None = None


@dataclass(frozen=True)
class Loop:
    model: Model
    requests: Requests
    max_depth: int
    next_move: Callable[[ActiveRun, Turn], Finish | Continue]
    answer_tool: str | None
    """A call to this tool is the answer, so it is still allowed when the rounds are used up."""

    def run(self, run: ActiveRun, resumed: bool, keep: Callable[[RunResult[Any]], None]) -> Steps[RunResult[Any]]:
        """However the run ends, its messages are fit to send, and `keep` and the listeners get it."""
        try:
            if run.audience:
                yield from run.audience.tell(RunStarted, run=run.result(), resumed=resumed, model=self.model)
            output = yield from self._rounds(run)
        except GeneratorExit:
            raise
        except BaseException as error:
            paused = isinstance(error, ApprovalRequired) and run.open is not None
            if not paused and run.open and run.open.reply.tool_calls:
                run.answer_calls()
            keep(result := run.result(pending=error.pending if paused else ()))  # type: ignore[attr-defined]
            if isinstance(error, RunStopped):
                error.run = result
            yield from run.audience.tell(RunEnded, run=result, error=error)
            raise
        keep(result := run.result(output=output, finished=True))
        yield from run.audience.tell(RunEnded, run=result)
        return result

    def _rounds(self, run: ActiveRun) -> Steps[Any]:
        rounds = 0
        while True:
            if run.open:
                reply, registry = run.open.reply, (yield from self.requests.offer_again(run, run.open))
            else:
                registry, offered, request = yield from self.requests.next(run)
                yield from run.audience.tell(ModelAsked, request=request)
                reply = run.receive((yield from ask(self.model, request, run.audience)), offered).reply
                yield from run.audience.tell(ModelReplied, response=reply)
                if reply.tool_calls:
                    rounds += 1
                    self._check_depth(run, rounds - all(call.name == self.answer_tool for call in reply.tool_calls))

            start = len(run.messages) - 1
            caller = Caller(registry, run.context, run.approve)
            yield from run.batch.run(caller, run.audience.with_listeners(registry.listeners))
            results = run.answer_calls()

            turn = Turn(reply.content or "", results, reply.usage or Usage(), run.messages[start:], reply.stop)
            move = Continue() if reply.stop == "pause" and not results else self.next_move(run, turn)
            if isinstance(move, Finish):
                return move.output
            if move.prompt:
                run.messages.append(user_message(move.prompt))
            if not results:
                rounds += 1
                self._check_depth(run, rounds)

    def _check_depth(self, run: ActiveRun, rounds: int) -> None:
        if rounds > self.max_depth:
            run.answer_calls(f"the limit of {self.max_depth} rounds of calls was reached")
            raise MaxDepthExceeded(f"The model needs more than max_depth={self.max_depth} rounds of calls.")
