from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from support import assert_fit_to_send, calls

from fcall import (
    ApprovalRequired,
    DefinitionError,
    FunctionCallingAgent,
    FunctionRegistry,
    LimitExceeded,
    LLMResponse,
    RunResult,
    Tool,
    ToolError,
    Usage,
)
from fcall.agents import PlanSolveAgent
from fcall.limits import Limits, RateLimit
from fcall.testing import ScriptedModel

WORK = calls("work", usage=Usage(40, 10))


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr("fcall.limits.time", clock)
    return clock


def work(n: int = 0) -> str:
    return "done"


def broken(a: int = 0, b: int = 0) -> str:
    raise ToolError("No such thing.")


def agent_for(replies, tools=(work, broken), **limits):
    return FunctionCallingAgent(ScriptedModel(replies), tools, prepare=[Limits(**limits)], max_depth=50)


def stopped(go, *args, match=None, kind=LimitExceeded, **options):
    with pytest.raises(kind, match=match) as caught:
        go(*args, **options)
    return RunResult.from_json(caught.value.run.to_json())


def errors(run):
    return [result.error for result in run.results]


def test_tokens_stop_a_run_and_a_resume_gets_as_many_again(side):
    agent = agent_for([WORK] * 4 + ["Done"], tokens=100)
    run = stopped(side.run, agent, "Go", match="used 100 tokens.*tokens=100")
    run = stopped(side.resume, agent, run)
    assert (errors(run), run.usage.total_tokens) == ([None] * 4, 200)
    assert side.resume(agent, run).output == "Done"


def test_an_answer_that_has_been_paid_for_is_given_and_each_run_has_its_own_allowance():
    agent = agent_for([WORK, LLMResponse("Done", usage=Usage(900, 1))] * 2, tokens=100, tool_calls=1)
    assert [agent.run("Go").output for _ in range(2)] == ["Done"] * 2


def test_the_tokens_of_an_inner_agent_count():
    inner = FunctionCallingAgent(ScriptedModel([LLMResponse("Hi", usage=Usage(100, 1))]))
    agent = agent_for([calls(("inner", {"prompt": "Hi"}))], [inner.as_tool("inner", "Helps.")], tokens=100)
    assert stopped(agent.run, "Go").usage == Usage(100, 1)


@pytest.mark.parametrize(("limit", "calls_run"), [({"tokens": 150}, 3), ({"tool_calls": 4}, 2), ({"seconds": 4}, 4)])
def test_nested_agents_spend_from_the_outer_allowance(side, clock, limit, calls_run):
    def tick():
        clock.now += 1

    ask = calls(*[("inner", {"prompt": "Go"})] * 2)
    agent = FunctionCallingAgent(ScriptedModel([WORK] * 10), [Tool(tick, name="work")])
    agent = FunctionCallingAgent(ScriptedModel([ask] * 10), [agent.as_tool("inner", "Helps.")])
    agent = agent_for([ask, "Done"], [agent.as_tool("inner", "Helps.")], **limit)
    run = stopped(side.run, agent, "Go", match=next(iter(limit)))
    assert clock.now == calls_run
    assert side.resume(agent, run).output == "Done"


@pytest.mark.parametrize("parallel", [False, True])
def test_one_reply_with_many_calls_does_not_get_past_the_limit(side, parallel):
    ran = []
    tool = Tool(lambda: ran.append(1), name="work", parallel=parallel)
    agent = agent_for([WORK, calls(*["work"] * 4), calls(*["work"] * 3), "Done"], [tool], tool_calls=3)
    run = stopped(side.run, agent, "Go", match="tool_calls=3")
    assert (errors(run), len(ran)) == ([None] * 3 + ["not_run"] * 2, 3)
    assert_fit_to_send(run.messages)
    assert (side.resume(agent, run).output, len(ran)) == ("Done", 6)


def test_a_pause_for_approval_gives_no_new_allowance():
    agent = agent_for([calls("work", "work")] * 2, [Tool(work, approval=True)], tool_calls=3)
    run = stopped(agent.run, "Go", kind=ApprovalRequired)
    run = stopped(agent.resume, run, approve={call.key: True for call in run.pending}, kind=ApprovalRequired)
    assert errors(stopped(agent.resume, run, approve=lambda call: True)) == [None, None, None, "not_run"]


def test_an_approved_call_runs_although_its_reply_used_up_the_tokens():
    model = ScriptedModel([calls("work", "final_answer", usage=Usage(200, 0))])
    agent = FunctionCallingAgent(model, [Tool(work, approval=True)], prepare=[Limits(tokens=100)], output_type=int)
    run = stopped(agent.run, "Go", kind=ApprovalRequired)
    assert errors(stopped(agent.resume, run, approve=lambda call: True))[0] is None


def test_plans_verdicts_and_answers_are_not_tool_calls():
    plan, verdict = ("submit_plan", {"steps": ["Work"]}), ("submit_verdict", {"passed": True})
    model = ScriptedModel([calls(plan), WORK, "Done", calls(("final_answer", {"answer": 1})), calls(verdict)])
    assert PlanSolveAgent(model, [work], prepare=[Limits(tool_calls=1)], output_type=int).run("Go").output == 1


def test_no_call_starts_when_the_time_is_up_and_a_pause_does_not_count(side, clock):
    def slow():
        clock.now += 6

    agent = agent_for([calls(*["slow"] * 4), calls("slow"), "Done"], [slow], seconds=10)
    run = stopped(side.run, agent, "Go", match="12.0 s.*seconds=10")
    assert errors(run) == [None, None, "not_run", "not_run"]
    clock.now += 1000
    assert side.resume(agent, run).output == "Done"


def test_a_model_slower_than_the_limit_still_gets_further_with_each_resume(clock):
    def slowly(request):
        clock.now += 60
        return WORK

    agent = agent_for([slowly, slowly], seconds=1)
    assert errors(stopped(agent.resume, stopped(agent.run, "Go"))) == [None, None]


def test_a_repeated_failing_call_is_told_so_and_then_stopped(side):
    spellings = ['{"a": 1, "b": 2}', '{"b":2,"a":1}', {"a": 1, "b": 2}, {"a": 1, "b": 2}]
    agent = agent_for([*(calls(("broken", sent)) for sent in spellings), "I cannot"])
    run = stopped(side.run, agent, "Go", match="same failing call to 'broken' 3 times")
    told = ["same call 2 times" in request.messages[-1]["content"] for request in agent.model.requests]
    assert told == [False, False, True]
    assert side.resume(agent, run).output == "I cannot"
    assert "same call 3 times" in agent.model.requests[3].messages[-1]["content"]


@pytest.mark.parametrize(
    "replies",
    [
        [calls("nope")] * 3,
        [calls(("work", '{"n": '))] * 3,
        [calls("broken"), calls("nope")] * 2 + [calls("broken")],
        [calls("work", "broken")] * 3,
        [calls(*["broken"] * 5)] * 3,
    ],
)
def test_any_kind_of_failure_counts_once_a_reply(replies):
    agent = agent_for(replies)
    stopped(agent.run, "Go")
    assert len(agent.model.requests) == len(replies)


@pytest.mark.parametrize(
    "replies",
    [
        [calls(("broken", {"a": n})) for n in range(6)],
        [calls(("work", f'{{"n": {n}')) for n in range(6)],
        [reply for n in range(6) for reply in (calls("broken"), calls(("work", {"n": n})))],
        [WORK] * 6,
    ],
)
def test_a_model_that_tries_something_new_is_left_alone(replies):
    agent = agent_for([*replies, "Done"])
    assert agent.run("Go").output == "Done"
    assert "same call" not in str(agent.model.requests[-1].messages)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Limits(tokens=0),
        lambda: Limits(tool_calls=1.5),
        lambda: Limits(seconds=float("nan")),
        lambda: Limits(repeats=True),
        lambda: RateLimit(5),
        lambda: RateLimit({"work": 0}),
        lambda: RateLimit({"work": 1}, per="60"),
    ],
)
def test_a_limit_that_makes_no_sense_is_refused(make):
    with pytest.raises(DefinitionError):
        make()


def test_a_rate_limit_holds_across_runs_in_a_sliding_window(side, clock):
    registry = FunctionRegistry([work, Tool(work, name="free")], middleware=[RateLimit({"work": 2}, per=60)])

    def run_at(now, name="work"):
        clock.now = now
        return side.run(FunctionCallingAgent(ScriptedModel([calls(name), "Done"]), registry), "Go").results[0]

    assert [run_at(now).error for now in (0, 50, 59, 60, 61, 110)] == [None, None, "denied", None, "denied", None]
    assert "again in 9 s" in run_at(111, "WORK").content
    assert run_at(111, "free").ok


def test_a_rate_limit_holds_across_threads_and_subsets():
    registry = FunctionRegistry([work], middleware=[RateLimit({"work": 25}, per=3600)])
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(lambda _: registry.subset(["work"]).call("work").ok, range(200))) == 25


def test_threads_share_limits():
    def reply(request):
        return WORK

    def results(_):
        return errors(stopped(agent.run, "Go"))

    agent = agent_for([reply] * 200, tool_calls=3, seconds=3600)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(results, range(20))) == [[None, None, None, "not_run"]] * 20


def test_calls_that_a_tool_makes_through_a_registry_count():
    inner = FunctionRegistry([Tool(lambda: 1, name="one")])
    many = Tool(lambda: [inner.call("one").error for _ in range(3)], name="many")
    with pytest.raises(LimitExceeded) as caught:
        FunctionCallingAgent(ScriptedModel([calls("many")]), [many], prepare=[Limits(tool_calls=3)]).run("Go")
    assert caught.value.run.results[0].value == [None, None, "not_run"]


def test_a_rate_limit_holds_under_a_prefix(side):
    outer = FunctionRegistry()
    outer.include(FunctionRegistry([Tool(lambda: 1, name="one")], middleware=[RateLimit({"one": 1})]), prefix="x_")
    assert [side.call(outer, "x_one").error for _ in range(2)] == [None, "denied"]
