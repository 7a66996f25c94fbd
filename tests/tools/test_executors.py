import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import far_tools as far
import pytest
from support import ROOT, call_once, calls, run_python

from fcall import FunctionRegistry

pytestmark = [
    pytest.mark.skipif(os.name != "posix", reason="the tests fork and send signals"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]


def pool(method):
    return ProcessPoolExecutor(1, multiprocessing.get_context(method))


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed", reason="needs the dask extra")
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.Client(n_workers=1, threads_per_worker=2, set_as_default=False, **local) as client:
        yield client


@pytest.fixture(scope="module", params=["fork", "spawn", "dask"])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("client")
    else:
        with pool(request.param) as executor:
            yield executor


def test_the_caller_validates_approves_and_encodes(executor, side):
    registry = FunctionRegistry([far.where], executor=executor, approval=lambda values: values["day"].year > 2000)
    result = side.call(registry, "where", "{day: '2027-01-02'}", approve=lambda call: True)
    assert result.value[0] != os.getpid()
    assert result.content == f"[{result.value[0]},2027]"
    assert side.call(registry, "where", {"day": "2027-01-02"}, approve=lambda call: False).error == "denied"
    assert side.call(registry, "where", {"day": 1}).error == "invalid_arguments"


def test_async_and_generator_tools_run_to_their_end_in_the_worker(executor, side):
    registry = FunctionRegistry([far.later, far.endless, far.streamed], executor=executor, max_chars=200)
    assert side.call(registry, "later", {"x": 1}).media[0].data == b"png"
    assert side.call(registry, "streamed").value == [1, 2]
    assert "[cut" in side.call(registry, "endless").content


@pytest.mark.parametrize(
    ("how", "says"),
    [
        ("author", "Give a later day."),
        ("library", "The tool raised ValueError."),
        ("odd", "visa: expired"),
        ("locked", "The tool raised Locked."),
        ("exit", "The tool raised SystemExit."),
    ],
)
def test_the_model_reads_of_an_exception_what_it_would_read_at_home(executor, how, says):
    result = call_once(far.fail, {"how": how}, executor=executor)
    assert result.content == f"Error (failed): {says}"
    assert isinstance(result.exception, type(call_once(far.fail, {"how": how}).exception))
    assert "far_tools.py" in str(result.exception.__cause__)


def test_what_cannot_travel_says_whether_the_call_ran_and_spares_the_pool(executor, side):
    registry = FunctionRegistry([far.give], executor=executor)
    registry.register(far.take, inject="thing")
    results = [side.call(registry, "give", {"what": what}) for what in ("lock", "unreadable")]
    results += [side.call(registry, "take", {}, {"thing": thing}) for thing in (threading.Lock(), far.Unreadable())]
    assert [result.error for result in results] == ["failed"] * 4
    assert ["did not run" in result.content for result in results] == [False, False, True, True]
    assert not any("hunter2" in result.content for result in results)
    assert side.call(registry, "take", {}, {"thing": (len, "x")}).value == "ran"


def test_a_timeout_says_that_the_outcome_is_unknown(executor):
    assert call_once(far.slow, {"seconds": 0.3}, executor=executor, timeout=0.01).error == "timeout"


def test_a_killed_process_gives_an_unknown_outcome_and_later_calls_do_not_run(tmp_path, side):
    with pool("fork") as executor:
        registry = FunctionRegistry([far.note], executor=executor)
        first, second = (side.call(registry, "note", {"path": str(tmp_path / "n"), "die_until": 1}) for _ in "12")
    assert (first.error, "outcome is unknown" in first.content) == ("interrupted", True)
    assert (second.error, "did not run" in second.content) == ("failed", True)


def test_functions_and_types_of_the_main_script_travel(tmp_path):
    (script := tmp_path / "main.py").write_text("""
import dataclasses, multiprocessing, concurrent.futures, fcall
@dataclasses.dataclass
class Point:
    x: int
def twice(point: Point):
    return Point(point.x * 2)
if __name__ == "__main__":
    for method in ("fork", "spawn"):
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
            registry = fcall.FunctionRegistry([twice], executor=pool)
            print(registry.call("twice", {"point": {"x": 2}}).value == Point(4))
            def late(): pass
            late.__name__ = late.__qualname__ = method
            globals()[registry.register(late).__name__] = late
            print("did not run" in registry.call(method).content, registry.call("twice", {"point": {"x": 1}}).ok)
""")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120, check=False)
    assert done.stdout.split() == ["True"] * 6, done.stderr


@pytest.mark.parametrize("plain", [True, False], ids=["client", "get_executor"])
def test_dask_does_not_merge_identical_calls(client, plain, tmp_path):
    registry = FunctionRegistry([far.note], executor=client if plain else client.get_executor(), parallel=True)
    turn = registry.respond(calls(*[("note", {"path": str(tmp_path / "n")})] * 4))
    assert [result.value for result in turn.results] == ["noted"] * 4
    assert (tmp_path / "n").read_text() == "xxxx"


def test_dask_runs_a_closure(client):
    def nested():
        raise ValueError(f"Not {word}.")

    word = "today"
    assert call_once(nested, executor=client).content == "Error (failed): Not today."


@pytest.mark.parametrize(("retries", "error", "runs"), [(0, "interrupted", "x"), (1, None, "xx")])
def test_dask_runs_a_lost_call_again_only_if_the_tool_asked_for_it(client, tmp_path, retries, error, runs):
    arguments = {"path": str(tmp_path / "n"), "die_until": 1}
    result = call_once(far.note, arguments, executor=client.get_executor(retries=3), retries=retries)
    assert (result.error, (tmp_path / "n").read_text()) == (error, runs)
    assert ("outcome is unknown" in result.content) == bool(error)


def test_dask_does_not_run_a_call_again_when_its_worker_is_retired(client, tmp_path):
    with ThreadPoolExecutor(1) as caller:
        result = caller.submit(call_once, far.note_and_stay, {"path": str(tmp_path / "n")}, executor=client)
        while not (tmp_path / "n").exists():
            time.sleep(0.01)
        client.restart_workers(list(client.nthreads()))
        assert (result.result(60).error, (tmp_path / "n").read_text()) == ("interrupted", "x")


def test_the_cluster_example_runs():
    pytest.importorskip("distributed", reason="needs the dask extra")
    output = run_python(f"import runpy; runpy.run_path({str(ROOT / 'examples' / 'cluster.py')!r}, run_name='__main__')")
    assert "9592" in output
    assert "outcome is unknown" in output
