"""A conversation with an agent."""

from __future__ import annotations

import threading
from collections.abc import AsyncGenerator, Callable, Generator, Iterable
from typing import TYPE_CHECKING, Any, Generic

from fcall.agents.options import TurnOptions
from fcall.agents.runs import RunResult, T
from fcall.errors import DefinitionError
from fcall.events import Event
from fcall.formats.history import Message, Prompt, closed
from fcall.registry.approval import Approve
from fcall.registry.functions import Context
from fcall.tools.steps import Steps, adrive, aiterate, drive, iterate

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Chat(Generic[T]):
    """Keeps the messages from one turn to the next, however a turn ends. It takes one turn at a time."""

    def __init__(self, steps: Callable[..., Steps[RunResult[T]]], history: Iterable[Any] | None) -> None:
        self._steps = steps
        self._busy = threading.Lock()
        self.messages: list[Message] = closed(history or ())
        self.run: RunResult[T] | None = None
        """The last turn, finished or not."""

    def send(self, prompt: Prompt, **options: Unpack[TurnOptions]) -> RunResult[T]:
        """Take a turn. Calls that still wait for approval are answered `not_run` first."""
        return drive(self._turn(prompt, **options))

    async def asend(self, prompt: Prompt, **options: Unpack[TurnOptions]) -> RunResult[T]:
        return await adrive(self._turn(prompt, **options))

    def resume(self, context: Context = None, approve: Approve = None) -> RunResult[T]:
        """Go on with the last turn."""
        return drive(self._turn(None, context=context, approve=approve))

    async def aresume(self, context: Context = None, approve: Approve = None) -> RunResult[T]:
        return await adrive(self._turn(None, context=context, approve=approve))

    def stream(self, prompt: Prompt, **options: Unpack[TurnOptions]) -> Generator[Event, None, Any]:
        return iterate(self._turn(prompt, streaming=True, **options))

    def astream(self, prompt: Prompt, **options: Unpack[TurnOptions]) -> AsyncGenerator[Event, None]:
        return aiterate(self._turn(prompt, streaming=True, **options))

    def _turn(self, prompt: Prompt | None, **options: Any) -> Steps[RunResult[T]]:
        if prompt is None and self.run is None:
            raise DefinitionError("This chat has no turn to resume.")
        start, history = (self.run, None) if prompt is None else (prompt, self.messages)
        if not self._busy.acquire(blocking=False):
            raise DefinitionError("This chat is in the middle of a turn. Wait for it, or close its stream.")
        try:
            return (yield from self._steps(start, history=history, keep=self._keep, **options))
        finally:
            self._busy.release()

    def _keep(self, run: RunResult[T]) -> None:
        self.run, self.messages = run, list(run.messages)
