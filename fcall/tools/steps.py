"""Write logic once, as a generator of steps, and drive it from sync or async code.

Such a generator yields a `Step` wherever it has to wait, and is sent the result or thrown the exception. Anything else
that it yields is an event, which the drivers hand to whoever streams.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Generator
from functools import partial
from inspect import isawaitable
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
Steps = Generator[Any, Any, T]


class Step(NamedTuple):
    """One wait, as a blocking function and as an async one."""

    block: Callable[[], Any]
    wait: Callable[[], Awaitable[Any]]


class Abandoned(BaseException):
    """The reader of a stream has left. Unlike `GeneratorExit`, it lets the steps still wait while they clean up."""


def settled(value: T | Awaitable[T]) -> Steps[T]:
    """What a user's callback returned, awaited if need be."""
    if not isawaitable(value):
        return value
    from fcall.tools.threads import block_on

    result: T = yield Step(partial(block_on, value), lambda: value)
    return result


def iterate(steps: Steps[T]) -> Generator[Any, None, T]:
    """Block on each step, and yield each event."""
    advance: Callable[[Any], Any] = steps.send
    value: Any = None
    ending = False
    while True:
        try:
            step = advance(value)
            advance, value = steps.send, None
            if type(step) is Step:
                value = step.block()
            elif not ending:
                yield step
        except BaseException as error:
            if steps.gi_frame is None:  # type: ignore[attr-defined]
                if isinstance(error, (StopIteration, Abandoned)):
                    return getattr(error, "value", None)  # type: ignore[return-value]
                raise
            ending = ending or not isinstance(error, Exception)
            advance, value = steps.throw, Abandoned() if isinstance(error, GeneratorExit) else error


async def aiterate(steps: Steps[T], result: list[T] | None = None) -> AsyncGenerator[Any, None]:
    """Await each step, and yield each event. If `result` is given, it gets the steps' value and no event is yielded."""
    advance: Callable[[Any], Any] = steps.send
    value: Any = None
    ending = result is not None
    while True:
        try:
            step = advance(value)
            advance, value = steps.send, None
            if type(step) is Step:
                value = await step.wait()
            elif not ending:
                yield step
        except BaseException as error:
            if steps.gi_frame is None:  # type: ignore[attr-defined]
                if isinstance(error, StopIteration) and result is not None:
                    result.append(error.value)
                if isinstance(error, (StopIteration, Abandoned)):
                    return
                raise
            ending = ending or not isinstance(error, Exception)
            advance, value = steps.throw, Abandoned() if isinstance(error, GeneratorExit) else error


def drive(steps: Steps[T]) -> T:
    events = iterate(steps)
    try:
        while True:
            next(events)
    except StopIteration as stop:
        result: T = stop.value
        return result
    finally:
        events.close()


async def adrive(steps: Steps[T]) -> T:
    result: list[T] = []
    await anext(aiterate(steps, result), None)
    return result[0]


def spawn(steps: Steps[Any]) -> Step:
    """Start steps beside the caller, in a thread or a task. The step gives its future."""

    def block() -> Any:
        from fcall.tools.threads import in_thread

        return in_thread(drive, steps)

    async def wait() -> Any:
        import asyncio

        return asyncio.ensure_future(adrive(steps))

    return Step(block, wait)


def first_done(futures: Collection[Any]) -> Step:
    """Wait until one of the futures from `spawn` is done."""
    import asyncio
    from concurrent.futures import FIRST_COMPLETED, wait

    return Step(*(partial(side, futures, return_when=FIRST_COMPLETED) for side in (wait, asyncio.wait)))  # type: ignore[arg-type]


async def _yes() -> bool:
    return True


IS_ASYNC = Step(lambda: False, _yes)
"""Tells which driver is at work."""
