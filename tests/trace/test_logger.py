import asyncio
import base64
import gc
import json
import os
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from support import ROOT, calls, run_python

from fcall import (
    ApprovalRequired,
    FunctionCallingAgent,
    FunctionRegistry,
    Injected,
    LLMResponse,
    MaxDepthExceeded,
    Media,
    ModelError,
    RunResult,
    ToolOutput,
    Usage,
    tool,
)
from fcall.testing import ScriptedModel
from fcall.trace import TraceLogger, read, render


def add(a: int, b: int) -> int:
    return a + b


@tool(approval=True)
def pay(amount: int) -> str:
    return "paid"


@pytest.fixture
def logger(tmp_path, caplog):
    yield TraceLogger(tmp_path / "traces")
    assert not [record for record in caplog.get_records("call") if "Listener" in record.getMessage()]


def agent(logger, replies, tools=(add, pay), **options):
    return FunctionCallingAgent(ScriptedModel(replies), tools, listeners=[logger], **options)


def records(logger, kind=None):
    [file] = logger.folder.glob("*.jsonl")
    lines = [json.loads(line) for line in file.read_text("utf-8").splitlines()]
    return [record for record in lines if kind in (None, record["type"])]


def everything(logger):
    return "".join(file.read_text("utf-8") for file in logger.folder.iterdir())


def paused(logger):
    with pytest.raises(ApprovalRequired) as stop:
        agent(logger, [calls(("pay", {"amount": 5}))]).run("Pay.")
    return stop.value.run


def test_a_run_leaves_its_records_and_one_page(logger, side):
    replies = [calls(("add", "{a: '1', b: 2}"), usage=Usage(10, 2)), LLMResponse("3", usage=Usage(20, 1))]
    run = side.run(agent(logger, replies, instructions="Be brief."), "1 + 2?")
    start, asked, replied, started, finished, _, answer, end = records(logger)
    assert start["prompt"] == "1 + 2?"
    assert (asked["added"], asked["tools"]) == ([{"role": "system", "text": "Be brief."}], ["add", "pay"])
    assert replied["usage"]["input_tokens"] == 10
    assert started["arguments"] == "{a: '1', b: 2}"
    assert (json.loads(finished["mended"]), finished["content"]) == ({"a": 1, "b": 2}, "3")
    assert (answer["text"], end["output"], end["status"], end["usage"]["input_tokens"]) == ("3", "3", "finished", 30)
    assert sorted(file.name for file in logger.folder.iterdir()) == [f"{run.id}.html", f"{run.id}.jsonl"]
    assert logger.page(run).read_text("utf-8") == render(logger.page(run).with_suffix(".jsonl"))


def test_a_stream_whose_reader_leaves_is_recorded_as_stopped(logger):
    stream = agent(logger, [calls(("add", {"a": 1, "b": 2})), "3"]).stream("Go.")
    next(event for event in stream if type(event).__name__ == "ModelReplied")
    stream.close()
    assert [r["error"] for r in records(logger, "tool_finished")] == ["not_run"]
    assert records(logger)[-1]["status"] == "stopped"


def test_a_killed_process_leaves_what_happened_in_both_files(logger):
    code = """
        import os, sys
        from fcall import FunctionCallingAgent, ToolCall
        from fcall.testing import ScriptedModel
        from fcall.trace import TraceLogger
        def die(why: str): os._exit(0)
        model = ScriptedModel([ToolCall("1", "die", {"why": "last words"})])
        FunctionCallingAgent(model, [die], listeners=[TraceLogger(sys.argv[1])]).run("Go.")
    """
    run_python(code, logger.folder)
    assert records(logger)[-1]["type"] == "tool_started"
    assert "last words" in next(logger.folder.glob("*.html")).read_text("utf-8")


def test_a_resumed_run_continues_its_files_through_another_logger(logger, side):
    run = RunResult.from_json(paused(logger).to_json())
    before = records(logger)
    assert before[-1]["pending"] == [{"key": run.pending[0].key, "name": "pay"}]
    side.resume(agent(TraceLogger(logger.folder), ["Done."]), run, approve=lambda call: True)
    assert records(logger)[: len(before)] == before
    assert [r["status"] for r in records(logger, "run_ended")] == ["paused", "finished"]
    assert [r["content"] for r in records(logger, "tool_finished")] == ["paid"]


@pytest.mark.parametrize("harm", ["cut records", "cut page", "no page"])
def test_a_run_resumes_into_files_that_were_harmed(logger, harm):
    run = paused(logger)
    page, lines = logger.page(run), logger.page(run).with_suffix(".jsonl")
    file = lines if harm == "cut records" else page
    file.unlink() if harm == "no page" else file.write_bytes(file.read_bytes()[:-30])
    agent(logger, ["Done."]).resume(run, approve=lambda call: True)
    assert read(lines)[-1]["output"] == "Done."
    assert [r["type"] for r in read(lines)].count("cut") == (harm == "cut records")
    assert page.read_text("utf-8") == render(lines)


def test_the_id_of_a_saved_run_cannot_lead_out_of_the_folder(logger, tmp_path):
    run = replace(paused(logger), id="../outside")
    agent(logger, ["Done."]).resume(run, approve=lambda call: False)
    assert [path.name for path in tmp_path.iterdir()] == ["traces"]
    assert "Done." in logger.page(run).read_text("utf-8")


def test_the_folder_stays_put_and_is_made_again_if_deleted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    logger = TraceLogger("a/b")
    shutil.rmtree("a")
    monkeypatch.chdir(tmp_path.parent)
    run = agent(logger, ["Hi."]).run("Hi.")
    assert (tmp_path / "a" / "b" / f"{run.id}.html").exists()


def test_runs_on_threads_and_tasks_do_not_mix(logger):
    async def echo(text: str) -> str:
        await asyncio.sleep(0)
        return text

    def reply(request):
        last = request.messages[-1]
        return calls(("echo", {"text": last["content"]})) if last["role"] == "user" else last["content"]

    shared = agent(logger, [reply] * 80, [echo])

    async def tasks():
        return await asyncio.gather(*(shared.arun(f"task {n}") for n in range(20)))

    with ThreadPoolExecutor(8) as pool:
        runs = [*pool.map(shared.run, (f"thread {n}" for n in range(20))), *asyncio.run(tasks())]
    assert len(list(logger.folder.iterdir())) == 80
    for run in runs:
        own = read(logger.page(run).with_suffix(".jsonl"))
        assert [record["run"] for record in own] == [run.id] * 8
        assert own[0]["prompt"] == own[4]["content"] == run.output


@pytest.mark.parametrize("inner_listens", [False, True])
def test_a_nested_run_is_written_once_in_the_outer_file(logger, side, inner_listens):
    def ask() -> str:
        return FunctionCallingAgent(ScriptedModel(["Inner."]), listeners=[logger] * inner_listens).run("Sub.").output

    run = side.run(agent(logger, [calls("ask"), "Outer."], [ask]), "Go.")
    _, inner = records(logger, "run_started")
    assert (inner["parent_run"], inner["parent_call"]) == (run.id, run.results[0].call.key)


def test_a_registry_s_calls_share_a_file_with_the_runs_that_they_start(logger, side):
    def ask() -> str:
        return FunctionCallingAgent(ScriptedModel(["Inner."])).run("Sub.").output

    registry = FunctionRegistry([add, ask], listeners=[logger])
    for name in "add", "ask", "missing":
        side.call(registry, name, {"a": 1, "b": 2} if name == "add" else {})
    assert [r["error"] for r in records(logger, "tool_finished")] == [None, None, "unknown_tool"]
    assert len(records(logger, "run_ended")) == 1


def test_runs_inside_calls_that_the_logger_did_not_see_keep_their_own_files(logger):
    def ask() -> str:
        return agent(logger, ["Inner."]).run("Sub.").id

    registry = FunctionRegistry([ask], listeners=[lambda event: None])
    ids = {registry.call("ask").value for _ in range(2)}
    assert {file.stem for file in logger.folder.iterdir()} == ids


def test_calls_that_never_started_get_their_result_once(logger):
    one = calls(("add", {"a": 1, "b": 2}))
    stopped = agent(logger, [one, one, "3"], max_depth=1)
    with pytest.raises(MaxDepthExceeded) as stop:
        stopped.run("Go.")
    stopped.resume(stop.value.run)
    assert [r["error"] for r in records(logger, "tool_finished")] == [None, "not_run"]
    assert "max_depth=1" in records(logger, "run_ended")[0]["error"]["message"]


def test_nothing_private_is_written(logger, side):
    @tool(approval=True)
    def send(to: str, user: Injected[str], token: str = "SECRET default") -> ToolOutput:
        return ToolOutput("sent", value="SECRET value", final=True)

    def crash() -> None:
        raise OSError("SECRET password")

    def sign(request):
        return replace(request, settings={"extra_headers": {"Authorization": "SECRET header"}})

    reply = calls("crash", ("send", "{to: 'Li'}"), native={"openai": "SECRET signature"})
    traced = agent(logger, [reply], [send, crash], prepare=[sign])
    traced.model.api_key, context = "SECRET key", {"user": "SECRET user", "SECRET name": 1}
    with pytest.raises(ApprovalRequired) as stop:
        side.run(traced, "Go.", context=context)
    assert side.resume(traced, stop.value.run, context, lambda call: True).output == "SECRET value"
    assert "SECRET" not in everything(logger)
    assert records(logger, "tool_finished")[0]["exception"] == "OSError"


@pytest.mark.parametrize("error", [RuntimeError("bad key SECRET"), ModelError("Wrong key: SECRET", status=401)])
def test_the_words_of_a_failed_request_are_left_out(logger, error):
    with pytest.raises(ModelError):
        agent(logger, [error]).run("Go.")
    facts = records(logger)[-1]["error"]
    assert facts["status"] or facts["cause"] == "RuntimeError"
    assert "SECRET" not in everything(logger)


@pytest.mark.skipif(os.name != "posix", reason="file modes are POSIX's")
def test_only_the_owner_can_read_traces(logger):
    agent(logger, ["Hi."]).run("Hi.")
    assert [path.stat().st_mode & 0o077 for path in (logger.folder, *logger.folder.iterdir())] == [0, 0, 0]


def test_media_are_named_and_not_copied(logger):
    image = Media(bytes(range(256)) * 40, "image/png", "a.png")

    def draw() -> ToolOutput:
        return ToolOutput("drawn", media=[image])

    link = {"type": "image_url", "image_url": {"url": "https://example.com/a?signature=SECRET"}}
    agent(logger, [calls("draw"), "Done."], [draw]).run(["Look.", image, Media(b"%PDF", "application/pdf", "b"), link])
    assert records(logger)[0]["prompt"] == "Look.\n[image]\n[file b]\n[image]"
    assert records(logger, "tool_finished")[0]["media"] == [{"type": "image/png", "name": "a.png", "bytes": 10240}]
    assert base64.b64encode(image.data)[:40].decode() not in everything(logger)
    assert "SECRET" not in everything(logger)


@pytest.mark.parametrize("sent", ['{"a": "\ud800"}', {"a": "\udfff"}, {"a": float("nan")}, {"a": object()}, b"\xff"])
def test_odd_arguments_leave_one_readable_line_a_record(logger, sent):
    agent(logger, [calls(("add", sent), "\ud800"), "a\u2028b\x85c\u2029\r\n"]).run("\ud800")
    assert len(records(logger)) == 10
    assert records(logger)[-1]["output"] == "a\u2028b\x85c\u2029\r\n"


@pytest.mark.parametrize("window", [None, 4])
def test_each_message_is_written_once_however_often_it_is_sent(logger, window):
    def page(n: int) -> str:
        return f"<page {n}>"

    def shorten(request):
        summary = {"role": "user", "content": "<summary>"}
        long = window and len(request.messages) > 10
        return replace(request, messages=[*request.messages[:2], summary, *request.messages[-4:]]) if long else request

    replies = [*(calls(("page", {"n": n})) for n in range(30)), "Done."]
    traced = agent(logger, replies, [page], max_depth=30, instructions="<rules>", prepare=[shorten])
    traced.run("<task>", history=[{"role": "user", "content": "<old>"}, {"role": "assistant", "content": "<old>"}])
    text = json.dumps(records(logger))
    counts = [text.count(part) for part in ("<rules>", "<task>", "<page 3>", "<page 29>", "<summary>", "<old>")]
    assert counts == [1, 1, 1, 1, bool(window), 0]


@pytest.mark.parametrize("clock", [False, True])
def test_a_prompt_that_the_agent_repeats_is_written_each_time(logger, clock):
    def tell_time(request):
        return replace(request, messages=[{"role": "system", "content": str(len(request.messages))}, *request.messages])

    agent(logger, ["Hm.", "Hm.", "3"], output_type=int, prepare=[tell_time] * clock).run("Count.")
    assert [len(record["added"]) - clock for record in records(logger, "model_asked")] == [0, 1, 1]


@pytest.mark.skipif(not Path("/dev/fd").exists(), reason="open files are counted in /dev/fd")
def test_many_runs_leave_no_open_file_and_no_memory_behind(logger):
    registry = FunctionRegistry([add], listeners=[logger])

    def work(times):
        for n in range(times):
            agent(logger, [calls(("add", {"a": n, "b": 1})), "x"], registry).run("x" * 5000 + str(n))
            registry.call("add", {"a": n, "b": "x" * 5000})
        gc.collect()
        return len(os.listdir("/dev/fd")), tracemalloc.get_traced_memory()[0]

    work(2)
    tracemalloc.start()
    try:
        (files, memory), (files_after, memory_after) = work(2), work(60)
    finally:
        tracemalloc.stop()
    assert files_after <= files
    assert memory_after - memory < 100_000


def test_the_example_runs(tmp_path):
    code = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    page = Path(run_python(code, ROOT / "examples" / "trace_run.py", tmp_path).strip())
    assert [r["status"] for r in read(page.with_suffix(".jsonl")) if "status" in r] == ["finished"] * 2
