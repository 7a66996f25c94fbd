import asyncio
import copy
import dataclasses
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel
from support import assert_fit_to_send, calls

from fcall import (
    ApprovalRequired,
    DefinitionError,
    FunctionCallingAgent,
    FunctionRegistry,
    LimitExceeded,
    LLMResponse,
    MaxDepthExceeded,
    ModelError,
    RunResult,
    Tool,
    ToolOutput,
    Usage,
    events,
)
from fcall.agents import current_run
from fcall.testing import ScriptedModel


def double(n: int) -> int:
    return 2 * n


DOUBLE = calls(("double", {"n": 2}), usage=Usage(10, 1))


def agent_for(*replies, tools=(double,), **options):
    return FunctionCallingAgent(ScriptedModel(replies), tools, **options)


def roles(messages):
    return [message["role"] for message in messages]


def test_a_run_calls_tools_until_the_model_answers(side):
    agent = agent_for(DOUBLE, DOUBLE, lambda request: request.messages[-1]["content"], instructions="Be brief.")
    run = side.run(agent, "Double 2")
    assert (run.output, run.usage, run.finished, run.pending) == ("4", Usage(20, 2), True, [])
    assert roles(run.messages) == ["user", "assistant", "tool", "assistant", "tool", "assistant"]
    assert len({result.call.id for result in run.results}) == len({result.call.key for result in run.results}) == 2
    assert agent.model.requests[-1].messages == [{"role": "system", "content": "Be brief."}, *run.messages[:-1]]


def test_mistakes_go_back_to_the_model_and_the_run_goes_on():
    agent = agent_for(calls("triple", ("double", {"m": 1}), "crash"), "Sorry")
    agent.register_function(lambda: 1 / 0, "crash")
    run = agent.run("Go")
    assert [result.error for result in run.results] == ["unknown_tool", "invalid_arguments", "failed"]
    assert "double" in agent.model.requests[1].messages[2]["content"]
    assert run.output == "Sorry"


def test_register_function_takes_any_name_and_a_map_of_properties():
    agent = agent_for(lambda request: calls((request.tools[0].wire_name, {"symbol": "AAPL"})), "好", tools=())
    agent.register_function(
        func=lambda symbol: f"{symbol} 一百",
        name="股票查询",
        description="获取实时股票价格",
        params={"symbol": {"type": "string", "description": "股票代码"}},
    )
    assert agent.run("苹果").results[0].content == "AAPL 一百"


def test_a_model_needs_one_method(side):
    class Own:
        def invoke_with_tools(self, messages, tools):
            return LLMResponse(f"{len(messages)} {[tool.name for tool in tools]}")

    assert side.run(FunctionCallingAgent(Own(), [double]), "Hi").output == "1 ['double']"
    with pytest.raises(DefinitionError, match="invoke_with_tools"):
        FunctionCallingAgent(object())


def test_max_depth_allows_that_many_rounds_and_resume_as_many_again(side):
    agent = agent_for(*[DOUBLE] * 5, "Done", max_depth=2)
    with pytest.raises(MaxDepthExceeded) as caught:
        side.run(agent, "Go")
    stopped = pickle.loads(pickle.dumps(caught.value)).run
    assert [result.error for result in stopped.results] == [None, None, "not_run"]
    assert_fit_to_send(stopped.messages)
    assert side.resume(agent, stopped).output == "Done"


def test_a_paused_reply_is_sent_back_and_counts_as_a_round():
    pause = LLMResponse("Searching", stop="pause")
    assert agent_for(pause, "Found", max_depth=1).run("Go").output == "Found"
    with pytest.raises(MaxDepthExceeded):
        agent_for(pause, pause, "Found", max_depth=1).run("Go")


def test_a_failed_request_has_its_reason_and_the_run_so_far(side):
    agent = agent_for(DOUBLE, OSError("connection reset"), "Done")
    with pytest.raises(ModelError, match="connection reset") as caught:
        side.run(agent, "Go")
    assert roles(caught.value.run.messages) == ["user", "assistant", "tool"]
    assert len(side.resume(agent, caught.value.run).results) == 1


def test_an_error_pickles_whatever_the_tools_returned():
    agent = agent_for(calls("f"), ModelError("down", status=503), tools=[Tool(lambda: lambda: 1, name="f")])
    with pytest.raises(ModelError) as caught:
        agent.run("Go")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (str(error), error.status, error.run.messages) == ("down", 503, caught.value.run.messages)


def test_the_registry_is_read_anew_each_turn():
    registry = FunctionRegistry()
    registry.register(lambda: registry.register(double).__name__, "load")
    assert agent_for(calls("load"), DOUBLE, "Done", tools=registry).run("Go").results[1].value == 4


def test_tools_narrows_a_run_and_resuming_never_widens_it():
    agent = agent_for(OSError(), calls("other"), "Done", tools=[double, Tool(lambda: 1, name="other")])
    with pytest.raises(ModelError) as caught:
        agent.run("Go", tools=[double])
    assert agent.resume(RunResult.from_json(caught.value.run.to_json())).results[0].error == "unknown_tool"
    assert [tool.name for tool in agent.model.requests[-1].tools] == ["double"]


def test_a_final_output_ends_the_run_after_its_round():
    finish = Tool(lambda: ToolOutput("Booked", value="hunter2", final=True), name="finish")
    run = agent_for(calls("finish", ("double", {"n": 1})), tools=[finish, double]).run("Go")
    assert (run.output, run.results[1].value) == ("hunter2", 2)
    assert "hunter2" not in run.to_json()


def test_history_is_not_changed_and_its_open_calls_are_closed():
    history = agent_for(DOUBLE, "Done").run("Go").messages[:2]
    before = copy.deepcopy(history)
    run = agent_for("Fine").run("Stop", history=history)
    assert history == before
    assert "not_run" in run.messages[2]["content"]
    assert_fit_to_send(run.messages)


def test_prepare_steps_change_the_request_and_not_the_history(side):
    def redact(request):
        request.messages[0]["content"] = f"redacted after {len(request.run.results)}"
        return request

    async def swap_tools(request):
        return dataclasses.replace(request, tools=[Tool(lambda: 1, name="extra")], settings={"seed": 1})

    agent = agent_for(calls("extra", ("double", {"n": 1})), "Done", prepare=[redact, swap_tools])
    run = side.run(agent, "secret")
    assert run.messages[0]["content"] == "secret"
    assert [result.error for result in run.results] == [None, "unknown_tool"]
    assert agent.model.requests[1].messages[0]["content"] == "redacted after 2"
    assert agent.model.requests[1].settings == {"seed": 1}


def test_what_a_step_offered_holds_after_a_pause():
    guarded, extra = Tool(lambda: 1, name="guarded", approval=True), Tool(lambda: 2, name="extra")
    reply = calls("guarded", "extra", ("double", {"n": 1}))
    step = lambda request: dataclasses.replace(request, tools=[guarded, extra])  # noqa: E731
    agent = agent_for(reply, "Done", tools=[guarded, double], prepare=[step])
    with pytest.raises(ApprovalRequired) as caught:
        agent.run("Go")
    run = agent.resume(RunResult.from_json(caught.value.run.to_json()), approve=lambda call: True)
    assert [result.value or result.error for result in run.results] == [1, 2, "unknown_tool"]


def test_a_step_may_stop_the_run():
    def limit(request):
        if request.run.results:
            raise LimitExceeded("enough")
        return request

    with pytest.raises(LimitExceeded) as caught:
        agent_for(DOUBLE, prepare=[limit]).run("Go")
    assert caught.value.run.results[0].value == 4


KINDS = "RunStarted ModelAsked ModelReplied ToolStarted ToolFinished ModelAsked ModelReplied RunEnded"


def test_listeners_get_each_event_once_in_order(side):
    heard, of_registry = [], []
    registry = FunctionRegistry([double], listeners=[heard.append, of_registry.append])
    run = side.run(agent_for(DOUBLE, "Done", tools=registry, listeners=[heard.append]), "Go")
    assert " ".join(type(event).__name__ for event in heard) == KINDS
    assert {event.run_id for event in heard} == {run.id}
    assert (heard[-1].run, of_registry) == (run, heard[3:5])
    with pytest.raises(dataclasses.FrozenInstanceError):
        heard[0].time = 0


def test_a_run_inside_a_tool_knows_its_parent_and_counts_towards_its_usage(side):
    heard = []
    inner = agent_for(LLMResponse("Hi", usage=Usage(5, 5)), listeners=[heard.append])
    nested = Tool(lambda: inner.run("Hello").output, name="nested")
    run = side.run(agent_for(calls("nested"), "Done", tools=[nested]), "Go")
    assert ({event.parent_run_id for event in heard}, run.usage, current_run()) == ({run.id}, Usage(5, 5), None)


def test_a_stream_yields_the_events_and_the_last_has_the_run():
    async def collect():
        return [event async for event in agent_for(DOUBLE, "Done").astream("Go")]

    for seen in (list(agent_for(DOUBLE, "Done").stream("Go")), asyncio.run(collect())):
        assert " ".join(type(event).__name__ for event in seen).replace(" TextDelta", "") == KINDS
        assert [event.text for event in seen if isinstance(event, events.TextDelta)] == [seen[-1].run.output]


def test_a_chat_keeps_its_messages_however_a_turn_ends(side):
    guarded = Tool(double, approval=True)
    chat = agent_for("Hello", OSError(), DOUBLE, "Four", DOUBLE, "As you wish", tools=[guarded]).chat()
    side.send(chat, "Hi")
    with pytest.raises(ModelError):
        side.send(chat, "Double 2")
    with pytest.raises(ApprovalRequired):
        side.resume(chat)
    assert side.resume(chat, approve=lambda call: True).output == "Four"
    with pytest.raises(ApprovalRequired):
        side.send(chat, "Again")
    side.send(chat, "Never mind")
    assert [m["content"][:15] for m in chat.messages if m["role"] == "tool"] == ["4", "Error (not_run)"]
    assert_fit_to_send(chat.messages)


def test_threads_and_tasks_share_an_agent():
    def reply(request):
        last = request.messages[-1]
        return calls(("double", {"n": last["content"]})) if last["role"] == "user" else last["content"]

    async def gather():
        return await asyncio.gather(*(agent.arun(str(n)) for n in range(30)))

    agent = agent_for(*[reply] * 120)
    with ThreadPoolExecutor(4) as pool:
        runs = [*pool.map(agent.run, map(str, range(30))), *asyncio.run(gather())]
    assert [run.output for run in runs] == [str(2 * n) for n in range(30)] * 2


class Weather(BaseModel):
    city: str
    degrees: int
    nearby: "list[Weather]" = []


OSLO = Weather(city="Oslo", degrees=3)


def test_a_typed_answer_is_mended_or_sent_back_like_any_call(side):
    wrong, garbled = calls(("final_answer", {"city": "Oslo"})), calls(("final_answer", "{City: 'Oslo', degrees: '3'}"))
    agent = agent_for(wrong, garbled, output_type=Weather, max_depth=1)
    assert side.run(agent, "Go").output == OSLO
    assert "degrees: is required" in agent.model.requests[1].messages[-1]["content"]
    assert agent.model.requests[0].settings == {}


@pytest.mark.parametrize(
    ("output_type", "reply", "output"),
    [
        (Weather, '```json\n{"city": "Oslo", "degrees": 3}\n```', OSLO),
        (list[int], "[1, 2]", [1, 2]),
        (int, "0", 0),
        (bool, calls(("final_answer", {"answer": False})), False),
        (Weather | None, calls(("final_answer", {"answer": None})), None),
    ],
)
def test_a_typed_answer_may_be_of_any_type_and_come_as_text(output_type, reply, output):
    assert agent_for("Let me think.", reply, output_type=output_type).run("Go").output == output


def test_a_model_that_never_gives_the_typed_answer_is_stopped():
    for reply in ("No.", calls("final_answer")):
        with pytest.raises(MaxDepthExceeded):
            agent_for(*[reply] * 9, output_type=Weather, max_depth=2).run("Go")


def test_a_nested_listener_hears_of_what_tools_start_and_inside_which_call():
    class Heard(list):
        nested = True
        __call__ = list.append

    heard, plain = Heard(), []
    relay = Tool(
        lambda: (agent_for("Hi").run("Go").output, FunctionRegistry([double]).call("double", {"n": 1}).ok), name="relay"
    )
    run = agent_for(calls("relay"), "Done", tools=[relay], listeners=[heard, plain.append]).run("Go")
    inner = [type(event).__name__ for event in heard if event.parent_call_key == run.results[0].call.key]
    assert inner == ["RunStarted", "ModelAsked", "ModelReplied", "RunEnded", "ToolStarted", "ToolFinished"]
    assert len(plain) == len(heard) - len(inner)


def test_removing_a_tool_reaches_the_copy_that_a_step_offered():
    def reword(request):
        return dataclasses.replace(request, tools=[tool.with_options(description="New") for tool in request.tools])

    agent = agent_for(calls("remove", ("double", {"n": 1})), "Done", prepare=[reword])
    agent.register_function(lambda: agent.registry.unregister("double"), "remove")
    assert [result.error for result in agent.run("Go").results] == [None, "unknown_tool"]
