"""What a model is, and how to ask one from sync, async and streaming code."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from fcall.errors import DefinitionError, FcallError, ModelError
from fcall.events import Audience, TextDelta
from fcall.formats.history import Message
from fcall.formats.reply import LLMResponse
from fcall.tools.callables import is_async
from fcall.tools.steps import Step, Steps, adrive, settled
from fcall.tools.tool import Tool

if TYPE_CHECKING:
    from fcall.agents.runs import RunResult


class Model(Protocol):
    """This one method is enough. A model may also have, with the same parameters:

    - `ainvoke_with_tools`, an async twin. Without it, async code calls this one in a thread.
    - `stream_with_tools` and `astream_with_tools`, generators of pieces of text and then of the `LLMResponse`.
    """

    # With *args, type checkers accept any names for the first two parameters, with or without a slash after them.
    def invoke_with_tools(
        self, messages: list[Message], tools: Iterable[Tool], /, *args: Any, **settings: Any
    ) -> LLMResponse: ...


@dataclass(frozen=True)
class Request:
    """What is about to be sent. A `prepare` step returns it, or a copy made with `dataclasses.replace`."""

    messages: list[Message]
    tools: Sequence[Tool]
    """What the model is offered, and so all that it can call in its reply."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    run: RunResult[Any] | None = None
    """The run so far."""


def ask(model: Model, request: Request, audience: Audience) -> Steps[LLMResponse]:
    """Whatever goes wrong in the model comes out as `ModelError`."""
    pieces: list[str] = []
    try:
        reply = yield from (
            _streamed(model, request, audience, pieces) if audience.streaming else _whole(model, request)
        )
    except Exception as error:
        if isinstance(error, ModelError):
            error.text = error.text or "".join(pieces)
        if isinstance(error, FcallError):
            raise
        raise ModelError(f"The request failed: {type(error).__name__}: {error}", text="".join(pieces)) from error
    if not isinstance(reply, LLMResponse):
        raise DefinitionError(f"{type(model).__name__} must return an LLMResponse, not {type(reply).__name__}.")
    if audience.streaming and reply.content and not pieces:
        yield from audience.tell(TextDelta, text=reply.content)
    return reply


async def ainvoke(model: Model, request: Request) -> LLMResponse:
    """Ask any model from async code, whichever methods it has. Raises `ModelError`."""
    return await adrive(ask(model, request, Audience()))


def _bound(model: Model, method: str, request: Request) -> Any:
    found = getattr(model, method, None)
    return found and partial(found, request.messages, request.tools, **request.settings)


def _whole(model: Model, request: Request) -> Steps[Any]:
    invoke = _bound(model, "invoke_with_tools", request)

    def wait() -> Any:
        from fcall.tools.threads import to_thread

        twin = _bound(model, "ainvoke_with_tools", request) or (invoke if is_async(invoke) else None)
        return twin() if twin else to_thread(invoke)

    return (yield from settled((yield Step(invoke, wait))))


def _streamed(model: Model, request: Request, audience: Audience, pieces: list[str]) -> Steps[Any]:
    blocking, awaited = _bound(model, "stream_with_tools", request), _bound(model, "astream_with_tools", request)
    if not blocking and not awaited:
        return (yield from _whole(model, request))
    from fcall.tools.threads import block_on, to_thread

    async def open_async() -> Any:
        return (awaited or blocking)()

    source = yield Step(blocking or awaited, open_async)
    if hasattr(source, "__anext__"):
        advance = Step(lambda: block_on(anext(source, None)), partial(anext, source, None))
        close = Step(lambda: block_on(source.aclose()), lambda: source.aclose())
    else:
        advance = Step(partial(next, source, None), partial(to_thread, next, source, None))
        close = Step(lambda: source.close(), lambda: to_thread(source.close))
    try:
        while isinstance(item := (yield advance), str):
            if item:
                pieces.append(item)
                yield from audience.tell(TextDelta, text=item)
    finally:
        # A source that is still busy in another thread cannot be closed from here; it closes when it is dropped.
        busy = getattr(source, "gi_running", False) or getattr(source, "ag_running", False)
        if not busy and (hasattr(source, "close") or hasattr(source, "aclose")):
            yield close
    if item is None:
        raise ModelError("The stream stopped before its end.")
    return item
