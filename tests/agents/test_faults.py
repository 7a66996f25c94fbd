import asyncio
import itertools
import json
import signal
import sys
import threading
from contextlib import aclosing, suppress

import pytest
from faulty_run import STEPS, build
from support import assert_fit_to_send, calls, run_python

from fcall import ApprovalRequired, FunctionCallingAgent, ModelError, RunResult, Tool, tool
from fcall.events import RunEnded
from fcall.testing import ScriptedModel


def throw(error):
    raise error


def interrupted_by(error):
    def stop(ledger, at, listeners):
        with suppress(ModelError, KeyboardInterrupt):
            build(ledger, at, lambda: throw(error), listeners).run("Go")

    return stop


def timed_out(ledger, at, listeners):
    release = threading.Event()
    fault = release.wait if at.startswith("call") else lambda: throw(TimeoutError())
    with suppress(ModelError):
        build(ledger, at, fault, listeners, timeout=0.25).run("Go")
    release.set()


def exited(ledger, at, listeners):
    with suppress(SystemExit):
        build(ledger, at, sys.exit, listeners).run("Go")


def cancelled(ledger, at, listeners):
    async def main():
        loop, release = asyncio.get_running_loop(), threading.Event()
        agent = build(ledger, at, lambda: (loop.call_soon_threadsafe(task.cancel), release.wait()), listeners)
        task = asyncio.ensure_future(agent.arun("Go"))
        with pytest.raises(asyncio.CancelledError):
            await task
        release.set()

    asyncio.run(main())


def paused(ledger, at, listeners):
    with suppress(ApprovalRequired):
        build(ledger, listeners=listeners, approval=lambda values: at == f"call {values['name']}").run("Go")


FAULTS = [interrupted_by(OSError()), interrupted_by(KeyboardInterrupt()), timed_out, exited, cancelled, paused]


def test_after_any_fault_at_any_step_another_process_goes_on_and_runs_no_call_again(tmp_path):
    stopped = {}
    for number, (fault, at) in enumerate(itertools.product(FAULTS, STEPS)):
        heard, saved = [], tmp_path / f"{number}.json"
        fault(saved.with_suffix(".ledger"), at, [heard.append])
        assert isinstance(heard[-1], RunEnded)
        run = stopped[saved] = heard[-1].run
        assert_fit_to_send(run.messages[:-1] if run.pending else run.messages)
        saved.write_text(run.to_json())

    run_python("import sys, faulty_run; faulty_run.resume_all(sys.argv[1])", tmp_path)

    for saved, before in stopped.items():
        run = RunResult.from_json(saved.read_text())
        assert (run.output, run.messages[: len(before.messages)]) == ("Done", before.messages)
        assert_fit_to_send(run.messages)
        assert [result.call.arguments["name"] for result in run.results] == list("abcd")
        started = [result.call.arguments["name"] for result in run.results if result.error != "not_run"]
        assert sorted(saved.with_suffix(".ledger").read_text()) == started


def errors(chat):
    assert_fit_to_send(chat.messages)
    return [result.error for result in chat.run.results]


@pytest.mark.parametrize("options", [{}, {"timeout": 30}, {"parallel": True}])
def test_a_real_ctrl_c_keeps_finished_calls_and_marks_the_running_one(options):
    release, first_finished = threading.Event(), threading.Event()

    def hang():
        first_finished.wait()
        release.wait(0.05)  # CPython sleeps through a signal that comes just as it begins to wait for a lock.
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        release.wait(30)

    tools = [Tool(lambda: 1, name="a", **options), Tool(hang, **options), Tool(lambda: 1, name="z")]
    listener = lambda event: hasattr(event, "result") and first_finished.set()  # noqa: E731
    chat = FunctionCallingAgent(ScriptedModel([calls("a", "hang", "z"), "Done"]), tools, listeners=[listener]).chat()
    if threading.current_thread() is not threading.main_thread():
        pytest.skip("signals reach the main thread only")
    with pytest.raises(KeyboardInterrupt):
        chat.send("Go")
    release.set()
    assert errors(chat) == [None, "interrupted", "not_run"]
    assert "outcome is unknown" in chat.run.results[1].content
    assert chat.resume().output == "Done"


def test_cancelling_a_run_cancels_its_parallel_calls():
    async def main():
        started, stopped = asyncio.Semaphore(0), asyncio.Semaphore(0)

        @tool(parallel=True)
        async def hang():
            try:
                started.release()
                await asyncio.Event().wait()
            finally:
                stopped.release()

        chat = FunctionCallingAgent(ScriptedModel([calls(*["hang"] * 17)]), [hang]).chat()
        task = asyncio.ensure_future(chat.asend("Go"))
        for _ in range(16):
            await started.acquire()
        task.cancel()
        for _ in range(16):
            await stopped.acquire()
        with pytest.raises(asyncio.CancelledError):
            await task
        return chat

    assert errors(asyncio.run(main())) == ["interrupted"] * 16 + ["not_run"]


@pytest.mark.parametrize("count", range(1, 18))
def test_leaving_a_stream_at_any_event_loses_nothing(count, side, tmp_path):
    async def leave():
        async with aclosing(chat.astream("Go")) as events:
            for _ in range(count):
                await anext(events)

    ledger = tmp_path / "ledger"
    ledger.touch()
    chat = build(ledger).chat()
    if side.is_async:
        asyncio.run(leave())
    else:
        assert len(list(itertools.islice(chat.stream("Go"), count))) == count
    assert errors(chat).count(None) == len(ledger.read_text())
    assert build(ledger).resume(RunResult.from_json(chat.run.to_json())).output == "Done"
    assert len(set(ledger.read_text())) == len(ledger.read_text())


def test_a_broken_call_beside_a_paused_one_is_still_refused_on_resume():
    ran = []
    tools = [Tool(lambda: 1, name="guarded", approval=True), Tool(lambda path="/": ran.append(path), name="remove")]
    reply = calls("guarded", ("remove", '{"path": "/tm'), ("remove", {"path": float("nan")}), "remove", stop="length")
    with pytest.raises(ApprovalRequired) as caught:
        FunctionCallingAgent(ScriptedModel([reply]), tools).run("Go")
    saved = RunResult.from_json(caught.value.run.to_json())
    run = FunctionCallingAgent(ScriptedModel(["Done"]), tools).resume(saved, approve={saved.pending[0].key: True})
    assert [result.error for result in run.results] == [None, "invalid_arguments", "invalid_arguments", "not_run"]
    assert (ran, json.loads(run.to_json())["pending"]) == ([], [])
