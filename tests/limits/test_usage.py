from concurrent.futures import ThreadPoolExecutor

from support import calls

from fcall import FunctionCallingAgent, FunctionRegistry, ToolCall, ToolResult
from fcall.events import ToolFinished
from fcall.testing import ScriptedModel
from fcall.usage import UNKNOWN, ToolUsage


def invert(n: int) -> float:
    return 1 / n


def test_calls_errors_and_repairs_are_counted_by_tool(side):
    usage = ToolUsage()
    reply = calls(("invert", {"n": 1}), ("INVERT", "{n: '2'}"), ("invert", {"n": 0}), "invert", "a", "\x1b[2J")
    registry = FunctionRegistry([invert], listeners=[usage])
    side.run(FunctionCallingAgent(ScriptedModel([reply, "Done"]), registry, listeners=[usage]), "Go")
    stats = usage.by_tool()
    assert [(name, s.calls, s.errors, s.repairs) for name, s in stats.items()] == [
        ("invert", 4, 2, 1),
        (UNKNOWN, 2, 2, 0),
    ]
    assert stats["invert"].errors_by_code == {"failed": 1, "invalid_arguments": 1}
    assert stats["invert"].seconds > stats[UNKNOWN].seconds == 0


def test_latency_has_a_total_a_median_a_tail_and_a_table():
    usage = ToolUsage()
    for seconds in range(100, 0, -1):
        usage(ToolFinished(run_id=None, result=ToolResult(ToolCall("", "f"), "ok"), name="f", seconds=seconds))
    stats = usage.by_tool()["f"]
    assert (stats.seconds, stats.median, stats.p95, stats.longest) == (5050, 50, 95, 100)
    assert str(usage).splitlines() == [
        "tool  calls  errors  repairs  median ms   p95 ms  longest ms",
        "f       100       0        0    50000.0  95000.0    100000.0",
    ]


def test_the_calls_of_an_inner_agent_are_counted():
    usage = ToolUsage()
    inner = FunctionCallingAgent(ScriptedModel([calls(("invert", {"n": 1})), "1"]), [invert])
    model = ScriptedModel([calls(("inner", {"prompt": "Go"})), "Done"])
    FunctionCallingAgent(model, [inner.as_tool("inner", "Helps.")], listeners=[usage]).run("Go")
    assert {name: stats.calls for name, stats in usage.by_tool().items()} == {"invert": 1, "inner": 1}


def test_threads_lose_no_count():
    usage = ToolUsage()
    registry = FunctionRegistry([invert], listeners=[usage])
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: registry.call("invert", {"n": n}), range(1, 1201)))
    assert usage.by_tool()["invert"].calls == 1200
