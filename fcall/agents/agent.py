"""The agent: the loop's settings, and the ways to start it."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Set
from typing import TYPE_CHECKING, Any, Generic

from fcall.agents.active import ActiveRun, new_run
from fcall.agents.answer import AnswerTool
from fcall.agents.chat import Chat
from fcall.agents.loop import Continue, Finish, Loop
from fcall.agents.options import RunOptions
from fcall.agents.requests import Prepare, Requests
from fcall.agents.runs import RunResult, T
from fcall.errors import DefinitionError
from fcall.events import Audience, Event, Listener, RunEnded
from fcall.formats.history import Prompt, closed, user_message
from fcall.models.hosts import model_from
from fcall.models.protocol import Model
from fcall.registry.approval import Approve
from fcall.registry.functions import NO_CONTEXT, Context, F, FunctionRegistry, Turn
from fcall.tools.options import RunningOptions
from fcall.tools.steps import Steps, adrive, aiterate, drive, iterate
from fcall.tools.tool import Tool

if TYPE_CHECKING:
    from typing_extensions import Unpack


class FunctionCallingAgent(Generic[T]):
    """Asks a model, runs its calls and sends the results back, until it answers or has had `max_depth` rounds of calls.

    `tools` is a registry, which is shared and not copied, or a list. An agent keeps no conversation, so threads and
    tasks can share it.
    """

    def __init__(
        self,
        model: Model | str,
        tools: FunctionRegistry | Iterable[Callable[..., Any] | Tool] = (),
        *,
        instructions: str | None = None,
        max_depth: int = 10,
        listeners: Iterable[Listener] = (),
        prepare: Iterable[Prepare] = (),
        output_type: type[T] | None = None,
    ) -> None:
        self.model = model_from(model) if isinstance(model, str) else model
        if not callable(getattr(self.model, "invoke_with_tools", None)):
            raise DefinitionError(f'A model is "provider:model" or has invoke_with_tools, and {model!r} is neither.')
        self.registry = tools if isinstance(tools, FunctionRegistry) else FunctionRegistry(tools)
        self.instructions, self.max_depth = instructions, whole_number("max_depth", max_depth, least=0)
        self.listeners, self.prepare = list(listeners), list(prepare)
        self.answer = None if output_type in (None, str) else AnswerTool(output_type)

    def register_function(
        self,
        func: F,
        name: str | None = None,
        description: str | None = None,
        params: Mapping[str, Any] | None = None,
        replace: bool = False,
        **options: Unpack[RunningOptions],
    ) -> F:
        """Add a tool to this agent's registry."""
        return self.registry.register(func, name, description, params, replace, **options)

    def run(self, prompt: Prompt, **options: Unpack[RunOptions]) -> RunResult[T]:
        """Run to the answer. Raises a `RunStopped`, whose `.run` can be resumed, if the run ends before it."""
        return drive(self.steps(prompt, **options))

    async def arun(self, prompt: Prompt, **options: Unpack[RunOptions]) -> RunResult[T]:
        return await adrive(self.steps(prompt, **options))

    def resume(self, run: RunResult[Any], context: Context = None, approve: Approve = None) -> RunResult[T]:
        """Go on with a stopped run, with a fresh depth allowance. No finished call runs again."""
        return drive(self.steps(_stopped(run), context=context, approve=approve))

    async def aresume(self, run: RunResult[Any], context: Context = None, approve: Approve = None) -> RunResult[T]:
        return await adrive(self.steps(_stopped(run), context=context, approve=approve))

    def stream(self, prompt: Prompt | RunResult[Any], **options: Unpack[RunOptions]) -> Generator[Event, None, Any]:
        """Yield a run's events as they happen; the last has `.run`. Given a stopped run, it resumes that."""
        return iterate(self.steps(prompt, streaming=True, **options))

    def astream(self, prompt: Prompt | RunResult[Any], **options: Unpack[RunOptions]) -> AsyncGenerator[Event, None]:
        return aiterate(self.steps(prompt, streaming=True, **options))

    def chat(self, history: Iterable[Any] | None = None) -> Chat[T]:
        """A conversation that keeps its messages."""
        return Chat(self.steps, history)

    def as_tool(self, name: str, description: str, *, max_nesting: int = 5, **options: Unpack[RunningOptions]) -> Tool:
        """This agent as a tool that takes a prompt. It runs with its caller's context and approval callback."""
        from fcall.agents.nested import Delegate

        ask = Delegate(self, whole_number("max_nesting", max_nesting))
        return Tool(ask, name=name, description=description, **options)

    def next_move(self, run: ActiveRun, turn: Turn) -> Finish | Continue:
        """What follows a reply and its calls. A pattern overrides this, and keeps what it must know in `run.state`."""
        for result in turn.results:
            if result.final:
                return Finish(result.value)
        if turn.results:
            return Continue()
        return self.answer.from_text(turn.text) if self.answer else Finish(turn.text)

    def steps(
        self,
        start: Prompt | RunResult[Any],
        *,
        history: Iterable[Any] | None = None,
        context: Context = None,
        approve: Approve = None,
        tools: Iterable[str | Callable[..., Any] | Tool] | None = None,
        streaming: bool = False,
        keep: Callable[[RunResult[Any]], None] = lambda run: None,
    ) -> Steps[RunResult[T]]:
        """A new or resumed run, for the drivers in `fcall.tools.steps`. Every other way to start one comes here."""
        resumed = isinstance(start, RunResult)
        if not isinstance(start, RunResult):
            start = new_run([*closed(history or ()), user_message(start)], self._names(tools))
        elif history is not None or tools is not None:
            raise DefinitionError("A resumed run keeps its own history and tools.")
        elif start.finished:
            yield from Audience(streaming=streaming, run_id=start.id).tell(RunEnded, run=start)
            return start
        run = ActiveRun(start, context or NO_CONTEXT, approve, self.listeners, self.prepare, streaming)
        requests = Requests(self.registry, self.instructions, [*run.prepare, *self.own_steps()])
        answer = self.answer.name if self.answer else None
        loop = Loop(self.model, requests, self.max_depth, self.next_move, answer)
        return (yield from loop.run(run, resumed, keep))

    def own_steps(self) -> list[Prepare]:
        """The agent's own `prepare` steps, which come after the user's."""
        return [self.answer.offer] if self.answer else []

    def _names(self, tools: Iterable[str | Callable[..., Any] | Tool] | None) -> tuple[str, ...] | None:
        if tools is None:
            return None
        names = [self._name(item) for item in ([tools] if isinstance(tools, str) else tools)]
        return tuple(tool.name for tool in self.registry.subset(set(names) if isinstance(tools, Set) else names))

    def _name(self, item: str | Callable[..., Any] | Tool) -> str:
        if isinstance(item, (str, Tool)):
            return item if isinstance(item, str) else item.name
        return next((tool.name for tool in self.registry if tool.fn == item), None) or Tool(item).name


def whole_number(name: str, value: int, least: int = 1) -> int:
    if type(value) is not int or value < least:
        raise DefinitionError(f"{name} takes a whole number from {least}, not {value!r}.")
    return value


def _stopped(run: RunResult[Any]) -> RunResult[Any]:
    if not isinstance(run, RunResult):
        raise DefinitionError(f"resume takes an error's .run or RunResult.from_json(...), not {type(run).__name__}.")
    return run
