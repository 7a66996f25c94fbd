import asyncio
import contextvars
import dataclasses
import itertools
import json
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal
from typing import Any

import pytest
from pydantic import BaseModel, SecretStr
from support import call_once, calls, run_python

from fcall import FunctionRegistry, Injected, Media, ToolError, ToolOutput, tool


def test_a_default_sqlite_connection_works(side):
    db = sqlite3.connect(":memory:")
    registry = FunctionRegistry(**({"executor": "inline", "timeout": 5} if side.is_async else {}))
    registry.register(lambda: db.execute("select 1").fetchone()[0], "one", retries=1, cache=True)
    assert [result.value for result in side.respond(registry, calls("one", "one")).results] == [1, 1]
    db.close()


@pytest.mark.parametrize("options", [{}, {"timeout": 5}, {"parallel": True}, {"executor": ThreadPoolExecutor(1)}])
def test_context_variables_follow_a_tool(side, options):
    variable = contextvars.ContextVar("variable")
    variable.set("mine")

    async def later():
        return variable.get()

    registry = FunctionRegistry([later], **options)
    registry.register(lambda: variable.get(), "now")
    assert [result.value for result in side.respond(registry, calls("now", "later")).results] == ["mine", "mine"]


def test_parallel_neighbours_run_together_within_a_bound_and_keep_their_order(side):
    barrier, log, active = threading.Barrier(16, timeout=10), [], set()

    @tool(parallel=True)
    def meet(n: int):
        active.add(n)
        log.append(len(active))
        barrier.wait()
        active.remove(n)
        return n

    def alone():
        return len(active), len(log)

    reply = calls("alone", *(("meet", {"n": n}) for n in range(32)), "alone")
    results = side.respond(FunctionRegistry([meet, alone]), reply).results
    assert [result.value for result in results] == [(0, 0), *range(32), (0, 32)]
    assert max(log) == 16


def test_an_async_tool_keeps_its_loop_between_sync_calls_even_inside_a_running_loop():
    async def loop_of():
        return ToolOutput("ok", value=asyncio.get_running_loop())

    async def nested():
        return registry.call("loop_of").ok

    async def inside():
        return registry.call("loop_of").value

    registry = FunctionRegistry([loop_of, nested])
    assert registry.call("loop_of").value is asyncio.run(inside())
    assert registry.call("nested").value is True


def written():
    raise ValueError("no such order")


def for_model():
    raise ToolError("no such order")


def passed_on():
    try:
        int("hunter2")
    except ValueError as error:
        raise error


def from_library():
    json.loads("hunter2")


def other_type():
    raise RuntimeError("hunter2")


async def exits():
    sys.exit("hunter2")


def in_generator():
    yield 1
    raise KeyError("hunter2")


@pytest.mark.parametrize("fn", [written, for_model])
def test_the_model_reads_what_was_written_for_a_caller(fn, side):
    result = side.call(FunctionRegistry([fn]), fn.__name__)
    assert (result.error, result.content) == ("failed", "Error (failed): no such order")
    with pytest.raises(type(result.exception), match="no such order"):
        result.unwrap()


@pytest.mark.parametrize("fn", [passed_on, from_library, other_type, exits, in_generator, lambda: next(iter(()))])
def test_of_any_other_exception_it_reads_the_type_alone(fn, side, caplog):
    result = side.call(FunctionRegistry([fn]), fn.__name__)
    assert result.content == f"Error (failed): The tool raised {type(result.exception).__name__}."
    assert caplog.records[-1].exc_info[1] is result.exception


def test_expose_names_more_types():
    assert "hunter2" in call_once(other_type, expose=[RuntimeError]).content


@pytest.mark.parametrize("options", [{}, {"timeout": 5}])
def test_keyboard_interrupt_passes_through(options):
    def now():
        raise KeyboardInterrupt

    async def later():
        raise KeyboardInterrupt

    for fn in (now, later):
        with pytest.raises(KeyboardInterrupt):
            call_once(fn, **options)


def test_a_timeout_says_that_the_outcome_is_unknown_and_is_not_retried(side):
    release, cancelled, started = threading.Event(), threading.Event(), []

    @tool(retries=2)
    def blocks():
        started.append(1)
        release.wait()

    async def waits():
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    results = side.respond(FunctionRegistry([blocks, waits], timeout=0.2), calls("blocks", "waits")).results
    release.set()
    assert [result.error for result in results] == ["timeout", "timeout"]
    assert "unknown" in results[0].content
    assert started == [1]
    assert cancelled.wait(5)


def test_a_tools_own_timeout_error_is_a_failure():
    def f():
        raise TimeoutError

    assert call_once(f, timeout=5).error == "failed"


def test_a_tool_that_timed_out_does_not_keep_the_process_alive():
    code = """
        import asyncio, threading
        from fcall import FunctionRegistry
        registry = FunctionRegistry(timeout=0.05)
        registry.register(lambda: threading.Event().wait(), "hang")
        print(registry.call("hang").error, asyncio.run(registry.acall("hang")).error)
    """
    assert run_python(code).split() == ["timeout", "timeout"]


def test_retries_repeat_a_failure_with_the_same_arguments(side):
    seen = []

    @tool(retries=2)
    def flaky(items: list[int], error: bool = False):
        seen.append(list(items))
        items.clear()
        raise ToolError("no") if error else OSError

    registry = FunctionRegistry([flaky])
    assert side.call(registry, "flaky", {"items": [1]}).error == "failed"
    assert side.call(registry, "flaky", {"items": [2], "error": True}).error == "failed"
    assert seen == [[1], [1], [1], [2]]


def test_the_cache_is_keyed_on_validated_and_injected_values():
    runs = []

    @tool(cache=True)
    def f(user: Injected[Any], n: int = 1, extra: Any = None, secret: SecretStr | None = None):
        runs.append(n)
        return [len(runs)]

    def call(arguments, user="ann"):
        return registry.call("f", arguments, {"user": user}).value

    registry = FunctionRegistry([f])
    call({}).append("changed")
    call({}).append("changed")
    assert call({"n": "1"}) == [1]
    different = [call({}, "bob"), call({}, []), call({}, []), *(call({"extra": x}) for x in (1, True, 1.0))]
    assert [*different, call({"secret": "a"}), call({"secret": "b"})] == [[n] for n in range(2, 10)]
    for n in range(2, 2000):
        call({"n": n})
    assert call({}) != [1]


def test_the_cache_expires_keeps_no_failure_and_never_skips_approval():
    counter = itertools.count()
    registry = FunctionRegistry()
    registry.register(lambda: 1 / next(counter), "f", cache=0.3, approval=True)
    assert [registry.call("f", approve=lambda _: True).value for _ in range(3)] == [None, 1, 1]
    assert registry.call("f", approve=lambda _: False).error == "denied"
    time.sleep(0.35)
    assert registry.call("f", approve=lambda _: True).value == 0.5


class Account(BaseModel):
    opened: date


class Client:
    token = "hunter2"

    def __repr__(self):
        return self.token


@dataclasses.dataclass
class Row:
    client: Client


CYCLE = []
CYCLE.append(CYCLE)


@pytest.mark.parametrize(
    ("value", "content"),
    [
        ('say "hi"', 'say "hi"'),
        ("", "(empty)"),
        (None, "null"),
        ("a\ud800", "a?"),
        ({"城": ["\udfff", 1.5, True]}, '{"城":["?",1.5,true]}'),
        ({1: Decimal("1.10"), date(2026, 1, 2): (1,), (1, 2): {2}}, '{"1":"1.10","2026-01-02":[1],"[1,2]":[2]}'),
        ([float("nan"), float("inf")], '["NaN","Infinity"]'),
        (Account(opened=date(2026, 1, 2)), '{"opened":"2026-01-02"}'),
        ([Client(), Row(Client()), b"\xff", b"ok"], '["<Client>",{"client":"<Client>"},"<bytes>","ok"]'),
        (CYCLE, '["<list>"]'),
    ],
    ids=ascii,
)
def test_any_value_becomes_valid_text(value, content):
    result = call_once(lambda: value)
    assert result.content == content
    assert result.value is value


def test_long_content_is_cut_with_a_note():
    for value in ("x" * 5000, list(range(5000)), {str(n): "é" for n in range(5000)}):
        content = call_once(lambda value=value: value, max_chars=1000).content
        assert len(content) == 1000
        assert content.endswith("[cut: the result is longer than 1000 characters]")
    assert call_once(lambda: "x" * 1000, max_chars=1000).content == "x" * 1000


def test_generators_are_read_into_a_list(side):
    def now():
        yield from "ab"

    async def later():
        yield 1

    results = side.respond(FunctionRegistry([now, later]), calls("now", "later")).results
    assert [(result.value, result.content) for result in results] == [(["a", "b"], '["a","b"]'), ([1], "[1]")]


def test_an_endless_result_is_read_no_further_than_the_limit():
    code = """
        import itertools
        from support import call_once
        async def later():
            while True:
                yield ""
        doubled = []
        for _ in range(60):
            doubled = [doubled, doubled]
        for fn in (lambda: itertools.count(), lambda: {"a": itertools.repeat([])}, later, lambda: doubled):
            print(len(call_once(fn).content))
    """
    assert run_python(code, megabytes=500).split() == ["100000"] * 4


def test_tool_output_keeps_its_value_from_the_model():
    picture = Media(b"\x89PNG", "image/png")
    registry = FunctionRegistry()
    registry.register(lambda: ToolOutput({"rows": 2}, value="hunter2", media=[picture]), "f")
    turn = registry.respond(calls("f"))
    assert (turn.results[0].value, turn.results[0].content) == ("hunter2", '{"rows":2}')
    assert "hunter2" not in str(turn.messages)
    assert turn.messages[-1]["content"][-1]["image_url"]["url"] == "data:image/png;base64,iVBORw=="


def test_sync_and_async_middleware_wrap_a_call_in_order_and_leave_it_on_its_thread(side):
    log = []

    def outer(call, proceed):
        log.append((call.name, call.arguments, call.context["user"]))
        result = proceed()
        return dataclasses.replace(result, content=result.content + " outer")

    async def inner(call, proceed):
        if call.arguments["n"] == 0:
            raise ToolError("not zero")
        return (await proceed()).content + " inner"

    @tool(executor="inline")
    def f(n: int):
        return threading.current_thread().name

    registry = FunctionRegistry([f], middleware=[outer, inner])
    reply = calls(("f", {"n": "1"}), ("f", {"n": 0}), ("f", {"n": "x"}))
    passed, refused, invalid = side.respond(registry, reply, {"user": "ann"}).results
    assert passed.content == f"{threading.current_thread().name} inner outer"
    assert (refused.error, invalid.error) == ("denied", "invalid_arguments")
    assert log == [("f", {"n": 1}, "ann"), ("f", {"n": 0}, "ann")]


def test_middleware_that_crashes_fails_the_call_and_leaks_nothing():
    registry = FunctionRegistry([written], middleware=[lambda call, proceed: {}["hunter2"]])
    assert registry.call("written").content == "Error (failed): The tool raised KeyError."
