import asyncio
import socket
import sqlite3
import time
from dataclasses import dataclass
from functools import partial
from typing import Literal

import pytest
from support import calls, run_python

from fcall import DefinitionError, FunctionCallingAgent, FunctionRegistry, Injected, ModelError, ToolError, ToolOutput
from fcall.testing import ScriptedModel
from fcall.toolkits import Files, Python

pytest.importorskip("pydantic_monty")


def add(a: int, b: int = 1) -> int:
    """Add two numbers.

    :param b: What to add.
    """
    return a + b


def sandbox(*tools, **limits):
    registry = FunctionRegistry(tools)
    registry.include(Python(registry, **limits))
    return registry


@pytest.fixture
def run(side):
    return lambda registry, code, **more: side.call(registry, "run_python", {"code": code}, **more)


@pytest.mark.parametrize(
    ("code", "content"),
    [
        ("import math\nmath.comb(5, 2)", "10"),
        ("print('城')\n{'a': (1, None)}", '城\n{"a":[1,null]}'),
        ("x = 1", "(no output: print the result, or end with an expression)"),
        ("```python\r\nprint(1)\r\n```", "1"),
        ("\n    x = 2\n    x", "2"),
        ("import asyncio, time\ntime.sleep(0.001)\nawait asyncio.gather(asyncio.sleep(0.001, 3))", "[3]"),
        ("from dataclasses import dataclass\n@dataclass\nclass P:\n    x: int\n[P(1)]", '[{"x":1}]'),
    ],
)
def test_code_gives_its_output_and_last_value(run, code, content):
    registry = FunctionRegistry()
    registry.include(Python())
    assert run(registry, code).content == content


def test_a_failure_tells_where_it_was_what_was_printed_and_what_has_run(run):
    result = run(sandbox(add), "print(add(1))\nad(2)")
    assert result.error == "failed"
    for part in "line 2", "NameError", "The functions are: add.", "not undone: add (1)", "before that:\n2":
        assert part in result.content
    assert "SyntaxError" in run(sandbox(), "def (").content


def test_nothing_is_kept_between_runs(run):
    registry = sandbox()
    assert run(registry, "x = 1").ok
    assert "NameError" in run(registry, "x").content


def test_there_are_no_files_network_or_environment(tmp_path, monkeypatch):
    (tmp_path / "private.py").write_text("text = 'SECRET'")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PRIVATE", "SECRET")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for code in [
            f"open({str(tmp_path / 'private.py')!r}).read()",
            f"from pathlib import Path\nPath({str(tmp_path / 'new')!r}).write_text('x')",
            f"import os\nos.listdir({str(tmp_path)!r})",
            "import private\nprivate.text",
            "import os\nos.getenv('PRIVATE')",
            f"import socket\nsocket.create_connection({listener.getsockname()})",
            "add.__globals__",
        ]:
            result = sandbox(add).call("run_python", {"code": code})
            assert not result.ok
            assert "SECRET" not in result.content
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert not (tmp_path / "new").exists()


def nap() -> None:
    time.sleep(0.05)


@pytest.mark.parametrize("work", ["pass", "nap()", "time.sleep(0.05)", "time.sleep(9999)", "await asyncio.sleep(0.05)"])
def test_the_time_limit_counts_work_calls_and_sleep_and_cannot_be_caught(run, work):
    code = f"import asyncio, time\nwhile True:\n  try:\n    {work}\n  except BaseException:\n    pass"
    assert "limit" in run(sandbox(nap, timeout=0.15, max_calls=10**6), code).content.lower()
    assert run(sandbox(), "1").ok


def test_no_call_starts_after_the_time_limit(run):
    ran = []
    registry = sandbox(timeout=0.2)
    registry.register(lambda: time.sleep(0.25), name="slow")
    registry.register(lambda: ran.append(1), name="late")
    assert "time limit of 0.2 s" in run(registry, "slow()\nlate()").content
    assert not ran


def test_calls_are_limited_by_default(run):
    assert "limit of 3 tool calls" in run(sandbox(add, max_calls=3), "while True: add(1)").content
    assert sandbox(add).call("run_python", {"code": "sum([add(0) for _ in range(300)])"}).value == 300


def test_memory_and_output_are_bounded_on_both_sides():
    code = """
        from fcall import FunctionRegistry
        from fcall.toolkits import Python
        registry = FunctionRegistry()
        registry.register(lambda value: 1, name="take")
        registry.include(Python(registry, timeout=60))
        doubled = "x = [1]\\nfor _ in range(60): x = [x, x]\\n"
        for code, expected in [
            ("'a' * 10**9", "MemoryError"),
            ("x = []\\nwhile True: x.append(str(len(x)) * 10**6)", "MemoryError"),
            ("def f(): f()\\nf()", "RecursionError"),
            ("for _ in range(300): print('a' * 10**5)\\nprint('the end')", "the end"),
            ("raise ValueError('a' * 10**7)", "ValueError"),
            ("print(1)\\n" + doubled + "x", "too large"),
            (doubled + "take(x)", "too large"),
            ("take(['a' * 10**6] * 10**4)", "too large"),
            ("print(1)\\n10**1000000", "large"),
        ]:
            content = registry.call("run_python", {"code": code}).content
            assert expected in content and len(content) < 50_000, (code, content[:300])
        print("bounded")
    """
    assert run_python(code, megabytes=1000) == "bounded\n"


def test_arguments_go_by_position_or_name_and_are_validated(run):
    def total(first: int, *others: int) -> int:
        return first + sum(others)

    registry = sandbox(add, total)
    code = "f = add\n[add(1, 2), add(b='3', a=1), f(1), await add(5), total(1, 2, 3), total(1)]"
    assert run(registry, code).value == [3, 4, 2, 6, 6, 1]
    for code, cause in [("add('x')", "invalid_arguments"), ("add(1, 2, 3)", "at most 2"), ("add(1, a=2)", "multiple")]:
        assert cause in run(registry, code).content


def test_a_tool_may_be_awaited_in_gathered_tasks(run):
    code = "import asyncio\nasync def 加(n):\n  await asyncio.sleep(0)\n  return await add(n)\n"
    assert run(sandbox(add), code + "await asyncio.gather(加(1), 加(2))").value == [2, 3]


def test_tools_with_odd_names_are_callable_as_described(run):
    registry = sandbox()
    names = ["math.sqrt", "math_sqrt", "股票查询", "sum", "import", "2fa", "get-it"]
    for name in names:
        registry.register(partial(lambda name: name, name), name=name)
    functions = registry["run_python"].description.splitlines()[-len(names) :]
    assert functions == ["math_sqrt_()", "math_sqrt()", "股票查询()", "sum_()", "import_()", "_2fa()", "get_it()"]
    assert run(registry, f"[{', '.join(functions)}, sum([1])]").value == [*names, 1]


def test_the_description_teaches_the_functions_that_there_are_now():
    @dataclass
    class Line:
        sku: str
        tags: list[str] | None = None

    def order(lines: list[Line], user: Injected[str], speed: Literal["slow", "fast"] = "slow"): ...

    registry = sandbox(add)
    assert "add(a: int, b: int = 1) -> int  # Add two numbers. b: What to add." in str(registry.schemas())
    registry.register(order)
    registry.unregister("add")
    listed = "order(lines: list[{'sku': str, 'tags': list[str] | None = None}], speed: 'slow' | 'fast' = 'slow')"
    assert registry.schemas()[0]["function"]["description"].split("asyncio.\n")[1] == listed
    assert list(registry["run_python"].parameters["properties"]) == ["code"]


def test_code_sees_no_more_than_the_model_would(run):
    def redact(call, proceed):
        return "[redacted]" if call.name == "token" else proceed()

    def crash():
        raise ConnectionError("password=SECRET")

    def refuse():
        raise ToolError("no such order")

    inner = FunctionRegistry([crash, refuse], middleware=[redact], max_chars=100)
    inner.register(lambda: ToolOutput({"rows": 2}, value="SECRET"), name="query")
    inner.register(lambda: "SECRET", name="token")
    inner.register(lambda: list(range(1000)), name="many")
    inner.register(lambda text: text, name="echo")
    registry = FunctionRegistry([Python(inner).run_python])
    code = """
        seen = [query(), token(), echo("12"), echo("")]
        for f in crash, refuse, many:
            try:
                f()
            except RuntimeError as error:
                seen.append(str(error))
        seen
    """
    assert run(registry, code).value == [
        *[{"rows": 2}, "[redacted]", "12", ""],
        "Error (failed): The tool raised ConnectionError.",
        "Error (failed): no such order",
        "The call ran, but its result was cut: the result is longer than 100 characters. Ask for less.",
    ]


@pytest.fixture
def refunds():
    made = []

    def refund(order: int, user: Injected[str]) -> str:
        made.append((order, user))
        return "refunded"

    registry = sandbox(add)
    registry.register(refund, approval=True)
    return registry, made


@pytest.mark.parametrize("approve", [None, {}, lambda _: "too much", lambda _: 1])
def test_a_call_that_is_not_approved_is_denied_and_the_run_goes_on(side, refunds, approve):
    registry, made = refunds
    agent = FunctionCallingAgent(ScriptedModel([calls(("run_python", {"code": "refund(7)"})), "done"]), registry)
    run = side.run(agent, "go", context={"user": "ada"}, approve=approve)
    assert "Error (denied)" in run.results[0].content
    assert (run.output, made) == ("done", [])


def test_context_and_the_approval_callback_reach_the_tools(side, run, refunds):
    registry, made = refunds

    async def approve(call):
        return (call.name, call.arguments) == ("refund", {"order": 7})

    given = {"context": {"user": "ada"}, "approve": approve}
    reply = calls(("run_python", {"code": "refund(add(6))"}))
    side.run(FunctionCallingAgent(ScriptedModel([reply, "done"]), registry), "go", **given)
    side.respond(registry.subset(["run_python", "add", "refund"]), reply, **given)
    assert not run(registry, "refund(7, user='eve')", **given).ok
    assert made == [(7, "ada")] * 2


@pytest.mark.parametrize("is_async", [False, True])
def test_waiting_for_approval_is_not_counted(run, refunds, monkeypatch, is_async):
    def think(_):
        now = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: now() + 100)
        return True

    async def think_later(call):
        return think(call)

    result = run(refunds[0], "refund(7)", context={"user": "ada"}, approve=think_later if is_async else think)
    assert result.content == "refunded"


def test_a_subset_holds_inside_the_code(side, run, refunds):
    registry, made = refunds
    given = {"context": {"user": "ada"}, "approve": lambda _: True}
    code = "print(add(1))\nrefund(7)"
    agent = FunctionCallingAgent(ScriptedModel([calls(("run_python", {"code": code})), "done"]), registry)
    for result in [
        side.run(agent, "go", tools=["run_python", "add"], **given).results[0],
        run(registry.subset(["run_python", "add"]), code, **given),
        run(FunctionRegistry(registry.subset(["run_python", "add"])), code, **given),
    ]:
        assert "'refund' is not defined\nThe functions are: add.\n" in result.content
    assert not made


def test_a_narrowed_run_never_hears_of_the_other_tools_also_after_resuming(side, refunds):
    registry, made = refunds
    model = ScriptedModel([ModelError("down"), calls(("run_python", {"code": "refund(7)"})), "done"])
    agent = FunctionCallingAgent(model, registry)
    with pytest.raises(ModelError) as stopped:
        side.run(agent, "go", tools=["run_python", "add"])
    side.resume(agent, stopped.value.run, context={"user": "ada"}, approve=lambda _: True)
    told = [tool.description for request in model.requests for tool in request.tools if tool.name == "run_python"]
    assert [("add(" in text, "refund" in text) for text in told] == [(True, False)] * 3
    assert not made
    assert "refund(" in registry["run_python"].description


def test_code_cannot_start_itself_again(run):
    registry = sandbox()
    registry.register(lambda: registry.call("run_python", {"code": "again()"}).content, name="again")
    assert "NameError" in run(registry, "run_python('1')").content
    assert "cannot be called from its own code" in run(registry, "again()").content


def test_tools_stay_on_a_sync_callers_thread_also_inside_a_running_loop():
    database = sqlite3.connect(":memory:")
    registry = sandbox()
    registry.register(lambda: database.execute("select 5").fetchone()[0], name="count")

    async def inside():
        return registry.call("run_python", {"code": "count()"})

    assert registry.call("run_python", {"code": "count()"}).value == asyncio.run(inside()).value == 5
    database.close()


def test_tools_stay_on_an_async_callers_loop_and_are_cancelled_with_it():
    async def main():
        started, cancelled = asyncio.get_running_loop().create_future(), asyncio.Event()

        async def wait():
            started.set_result(asyncio.get_running_loop())
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

        registry = sandbox(wait)
        task = asyncio.ensure_future(registry.acall("run_python", {"code": "wait()"}))
        assert await started is asyncio.get_running_loop()
        task.cancel()
        await asyncio.wait_for(cancelled.wait(), 30)
        await asyncio.wait([task])
        assert task.cancelled()
        results = await asyncio.gather(*(registry.acall("run_python", {"code": f"{n} * 2"}) for n in range(5)))
        assert [result.value for result in results] == [0, 2, 4, 6, 8]

    asyncio.run(main())


def test_a_streamed_run_can_edit_files_from_code(tmp_path):
    (tmp_path / "a.txt").write_text("port 1")
    registry = sandbox()
    registry.include(Files(tmp_path, write=True))
    code = "for name in list_files().split():\n    edit_file(name, read_file(name)[-1], '2')\nwrite_file('a.txt', '')"
    agent = FunctionCallingAgent(ScriptedModel([calls(("run_python", {"code": code})), "done"]), registry)
    assert "Error (denied)" in list(agent.stream("go"))[-1].run.results[0].content
    assert (tmp_path / "a.txt").read_text() == "port 2"


def test_a_fork_of_a_process_that_has_run_code_fails_and_does_not_hang():
    code = """
        import os
        from fcall import FunctionRegistry
        from fcall.toolkits import Python
        registry = FunctionRegistry([Python().run_python])
        registry.call("run_python", {"code": "1"})
        if os.fork() == 0:
            print(registry.call("run_python", {"code": "1"}).exception, flush=True)
            os._exit(0)
        os.wait()
    """
    assert "Fork first" in run_python(code)


@pytest.mark.parametrize("limits", [{"timeout": 0}, {"timeout": None}, {"max_memory_mb": 0.5}, {"max_calls": -1}])
def test_a_wrong_limit_raises(limits):
    with pytest.raises(DefinitionError):
        Python(**limits)
