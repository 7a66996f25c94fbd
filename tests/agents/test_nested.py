import asyncio
import sqlite3
import threading
from dataclasses import dataclass

import pytest
from support import calls

from fcall import (
    FunctionCallingAgent,
    FunctionRegistry,
    Injected,
    LimitExceeded,
    LLMResponse,
    ModelError,
    Tool,
    ToolOutput,
    Usage,
)
from fcall.agents import ReflectionAgent, SimpleAgent
from fcall.testing import ScriptedModel

ASK = calls(("inner", {"prompt": "Do it"}))


def echo(request):
    return request.messages[-1]["content"]


def agent_for(*replies, tools=(), **options):
    return FunctionCallingAgent(ScriptedModel(replies), tools, **options)


def around(inner, **options):
    return agent_for(ASK, echo, tools=[inner.as_tool("inner", "Helps.")], **options)


def refund(user: Injected[str]) -> str:
    return f"refunded to {user}"


def refunder():
    return agent_for(calls("refund"), echo, tools=[Tool(refund, approval=True)])


def test_the_tool_takes_a_prompt_alone():
    tool = agent_for().as_tool("inner", "Helps.")
    assert (tool.name, tool.description, list(tool.parameters["properties"])) == ("inner", "Helps.", ["prompt"])
    assert FunctionRegistry([tool]).call("inner", {"prompt": "x", "caller": {}}).error == "invalid_arguments"


def test_the_inner_run_sees_the_prompt_alone_and_counts_towards_the_usage(side):
    heard = []
    inner = agent_for(LLMResponse("Done", usage=Usage(7, 2)), listeners=[heard.append])
    run = side.run(around(inner), "Go")
    assert (run.output, run.usage, heard[0].parent_run_id) == ("Done", Usage(7, 2), run.id)
    assert inner.model.requests[0].messages == [{"role": "user", "content": "Do it"}]


def test_context_and_the_approval_callback_are_passed_on(side):
    asked = []
    given = {"context": {"user": "ann"}, "approve": lambda call: asked.append(call.name) or True}
    assert side.run(around(refunder()), "Go", **given).output == "refunded to ann"
    registry = FunctionRegistry([refunder().as_tool("inner", "Helps.")])
    assert side.call(registry, "inner", {"prompt": "Go"}, **given).value == "refunded to ann"
    assert asked == ["refund"] * 2


@pytest.mark.parametrize("approve", [None, {}, {"key": True}])
def test_an_approval_that_nobody_can_decide_is_denied(side, approve):
    run = side.run(around(refunder()), "Go", context={"user": "ann"}, approve=approve)
    assert run.output.startswith("Error (denied)")


def test_a_sync_callers_inner_tools_stay_on_its_thread():
    database = sqlite3.connect(":memory:")
    query = Tool(lambda: database.execute("select 42").fetchone()[0], name="query")

    async def inside_a_loop():
        return around(around(agent_for(calls("query"), echo, tools=[query]))).run("Go")

    assert asyncio.run(inside_a_loop()).output == "42"
    database.close()


def test_cancelling_an_async_caller_reaches_the_inner_tool_on_the_same_loop():
    heard = []

    async def main():
        started = asyncio.Event()

        async def hang():
            started.set()
            await asyncio.Event().wait()

        task = asyncio.ensure_future(
            around(agent_for(calls("hang"), tools=[hang], listeners=[heard.append])).arun("Go")
        )
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert heard[-1].run.results[0].error == "interrupted"


def test_agents_run_side_by_side_if_asked_to(side):
    both = threading.Barrier(2, timeout=30)
    reply = lambda request: calls("meet") if len(request.messages) == 1 else LLMResponse("Met", usage=Usage(1, 1))  # noqa: E731
    inner = agent_for(*[reply] * 4, tools=[Tool(lambda: both.wait(), name="meet")])
    twice = calls(*[("inner", {"prompt": "Go"})] * 2)
    run = side.run(agent_for(twice, "Done", tools=[inner.as_tool("inner", "Helps.", parallel=True)]), "Go")
    assert (run.usage, both.broken) == (Usage(2, 2), False)


def test_an_agent_that_only_ever_calls_itself_ends_soon(side):
    def reply(request):
        return ASK

    agent = agent_for(*[reply] * 10_000, max_depth=4)
    agent.register_function(agent.as_tool("inner", "Helps.", max_nesting=3))
    run = side.run(SimpleAgent(agent.model, agent.registry), "Go")
    assert run.results[0].error == "failed"
    assert len(agent.model.requests) == 1 + 3 * 5
    assert "nested too deep" in agent.model.requests[4].messages[-1]["content"]


def stop(request):
    raise LimitExceeded("sk-secret")


@pytest.mark.parametrize(
    "inner",
    [
        lambda: agent_for(ModelError("401 for sk-secret", text="sk-secret")),
        lambda: agent_for(OSError("https://sk-secret@host")),
        lambda: agent_for(prepare=[stop]),
        lambda: agent_for(calls("sk-secret"), max_depth=0),
    ],
)
def test_an_inner_stop_is_an_error_result_without_its_text(side, inner):
    run = side.run(around(inner()), "Go")
    assert run.output.startswith("Error (failed): The agent gave no answer")
    assert "sk-secret" not in run.to_json()
    assert run.results[0].exception.__cause__.run.messages[0]["content"] == "Do it"


def test_an_inner_value_for_the_app_alone_stays_from_the_outer_model_and_does_not_end_its_run():
    book = Tool(lambda: ToolOutput("Booked", value="hunter2", final=True), name="book")
    run = around(agent_for(calls("book"), tools=[book])).run("Go")
    assert (run.output, run.results[0].value) == ("Booked", "hunter2")
    assert "hunter2" not in run.to_json()


@dataclass
class Count:
    n: int


@pytest.mark.parametrize("kind", [FunctionCallingAgent, ReflectionAgent])
def test_a_typed_inner_answer_goes_to_the_outer_model_as_json(kind):
    model = ScriptedModel([calls(("final_answer", {"n": 3})), '{"passed": true}'])
    run = around(kind(model, output_type=Count)).run("Go")
    assert (run.output, run.results[0].value) == ('{"n":3}', Count(3))


def test_the_verdict_of_an_inner_pattern_is_not_taken_for_its_answer():
    inner = ReflectionAgent(ScriptedModel(["Draft", calls(("submit_verdict", {"passed": True}))]))
    assert around(inner).run("Go").output == "Draft"
