import asyncio
import json
from dataclasses import dataclass
from datetime import date

import pytest
from support import assert_fit_to_send, calls, run_python

from fcall import (
    ApprovalRequired,
    DefinitionError,
    LimitExceeded,
    LLMResponse,
    MaxDepthExceeded,
    RunResult,
    RunStopped,
    Tool,
    ToolCall,
    ToolOutput,
    Usage,
)
from fcall.agents import PlanSolveAgent, ReActAgent, ReflectionAgent, SimpleAgent, Verdict, react_steps, verdicts
from fcall.models import Prompted
from fcall.testing import ScriptedModel


def double(n: int) -> int:
    """Twice a number."""
    return 2 * n


@dataclass
class Due:
    day: date


DUE = Due(date(2030, 1, 2))
DOUBLE = calls(("double", {"n": 2}))
GIVE_DUE = calls(("final_answer", {"day": "2030-01-02"}))
PASS = calls(("submit_verdict", {"passed": True}))
FAIL = calls(("submit_verdict", {"passed": False, "feedback": "Show the unit."}))
PLAN = calls(("submit_plan", {"steps": ["Double 2", "Check it"]}))
THINK = LLMResponse("Thought: I need to double.", [ToolCall("a", "double", {"n": 2})])

STORIES = {
    "simple": (SimpleAgent, {}, [DOUBLE], "4"),
    "simple-typed": (SimpleAgent, {"output_type": Due}, [DOUBLE, GIVE_DUE], DUE),
    "react": (ReActAgent, {}, ["Thought: hm.", THINK, "Thought: Done.\nFinal Answer: 4"], "4"),
    "react-typed": (ReActAgent, {"output_type": Due}, [THINK, 'Thought: {x}\nFinal Answer: {"day":"2030-01-02"}'], DUE),
    "reflection": (ReflectionAgent, {}, ["5", FAIL, DOUBLE, "4", "Hm.", PASS], "4"),
    "reflection-typed": (
        ReflectionAgent,
        {"output_type": Due},
        [DOUBLE, '{"day": "2031-01-01"}', FAIL, calls(("Final_Answer", "{Day: '2030-01-02'}")), PASS],
        DUE,
    ),
    "plan": (PlanSolveAgent, {}, [PLAN, "No", "No", "5", FAIL, PLAN, DOUBLE, "It is 4", "Checked", "4", PASS], "4"),
    "plan-typed": (PlanSolveAgent, {"output_type": Due}, [PLAN, DOUBLE, "Done", "Done", GIVE_DUE, PASS], DUE),
}
story = pytest.mark.parametrize(("kind", "options", "replies", "output"), STORIES.values(), ids=STORIES)


def offered(agent):
    return [" ".join(tool.name for tool in request.tools) for request in agent.model.requests]


def last_texts(agent):
    return [request.messages[-1]["content"] for request in agent.model.requests]


@story
def test_a_pattern_reaches_its_answer_with_one_usage_total(side, kind, options, replies, output):
    replies = [LLMResponse(reply) if isinstance(reply, str) else reply for reply in replies]
    model = ScriptedModel([LLMResponse(reply.content, reply.tool_calls, Usage(3, 1)) for reply in replies])
    run = side.run(kind(model, [double], instructions="Be exact.", **options), "Go")
    assert (run.output, run.usage) == (output, Usage(3 * len(replies), len(replies)))
    for request in model.requests:
        assert_fit_to_send(request.messages)
        assert request.messages[0]["content"].startswith("Be exact.")
        assert request.settings == {}


@story
def test_a_pattern_streams_and_chats(kind, options, replies, output):
    async def last(events):
        return [event async for event in events][-1]

    chat = kind(ScriptedModel(replies * 3), [double], **options).chat()
    runs = [chat.send("One"), list(chat.stream("Two"))[-1].run, asyncio.run(last(chat.astream("Three"))).run]
    assert [run.output for run in runs] == [output] * 3
    assert len(chat.messages) == 3 * len(runs[0].messages)


@story
def test_a_pattern_resumes_from_json_before_every_request_and_at_every_approval(side, kind, options, replies, output):
    ran = []
    guarded = Tool(lambda n: ran.append(n) or 2 * n, name="double", approval=True)
    model = ScriptedModel([item for reply in replies for item in (OSError("down"), reply)])
    with pytest.raises(RunStopped) as caught:
        side.run(kind(model, [guarded], **options), "Go")
    run = caught.value.run
    while not run.finished:
        answers = {call.key: True for call in run.pending}
        try:
            run = side.resume(kind(model, [guarded], **options), RunResult.from_json(run.to_json()), approve=answers)
        except RunStopped as stop:
            assert isinstance(stop, ApprovalRequired) or "down" in str(stop)
            run = stop.run
    unbroken = kind(ScriptedModel(replies), [double], **options).run("Go")
    assert (run.output, ran) == (output, [2])
    assert [m["content"] for m in run.messages] == [m["content"] for m in unbroken.messages]


@story
def test_a_pattern_resumes_when_its_stream_is_left_at_a_reply(kind, options, replies, output):
    for position in range(len(replies)):
        if not isinstance(replies[position], str):
            continue
        heard = []
        agent = kind(ScriptedModel(replies), [double], listeners=[heard.append], **options)
        stream = agent.stream("Go")
        for _ in range(position + 1):
            next(event for event in stream if type(event).__name__ == "ModelReplied")
        stream.close()
        assert agent.resume(RunResult.from_json(heard[-1].run.to_json())).output == output


@pytest.mark.parametrize("kind", [SimpleAgent, ReActAgent, ReflectionAgent, PlanSolveAgent])
def test_a_tool_with_a_final_output_ends_any_pattern(kind):
    book = Tool(lambda: ToolOutput("Booked", value=7, final=True), name="book")
    replies = [PLAN] * (kind is PlanSolveAgent) + [calls("book")]
    assert kind(ScriptedModel(replies), [book]).run("Go").output == 7


def test_simple_asks_once_and_gives_the_results():
    agent = SimpleAgent(ScriptedModel([calls(("double", {"n": 1}), ("double", {"n": 2}), "nope"), "Hello"]), [double])
    run = agent.run("Go")
    assert run.output.splitlines()[:2] == ["2", "4"]
    assert [result.value or result.error for result in run.results] == [2, 4, "unknown_tool"]
    assert agent.run("Hi").output == "Hello"


def test_simple_with_a_type_runs_one_round_of_calls():
    agent = SimpleAgent(ScriptedModel([calls("final_answer"), DOUBLE, DOUBLE, GIVE_DUE]), [double], output_type=Due)
    assert [result.error for result in agent.run("Go").results] == ["invalid_arguments", None, "unknown_tool", None]


def test_react_shows_each_step_to_listeners_and_in_the_result():
    live = []
    model = ScriptedModel([THINK, "Thought: Now I know.\nFinal Answer: 4"])
    agent = ReActAgent(model, [double], listeners=[lambda event: live.extend(react_steps(event))])
    run = agent.run("Go", history=[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}])
    assert [str(step) for step in live] == [
        "Thought: I need to double.",
        'Action: double {"n":2}',
        "Observation: 4",
        "Thought: Now I know.",
        "Answer: 4",
    ]
    assert react_steps(run) == react_steps(RunResult.from_json(run.to_json())) == live


@pytest.mark.parametrize(
    ("text", "output"),
    [
        ("It is 4.", "It is 4."),
        ("final answer: 4\r\nand more", "4\r\nand more"),
        ("**Thought:** easy\n\n**Final Answer:** **4**", "**4**"),
        ("Thought: easy. Final Answer: 4", "4"),
        ("Thought: for the final answer: add.\n### FINAL ANSWER：4", "4"),
        ("The form has a field Final Answer: leave it blank.", "The form has a field Final Answer: leave it blank."),
    ],
)
def test_react_gives_the_answer_without_its_thought(text, output):
    assert ReActAgent(ScriptedModel([text])).run("Go").output == output


@pytest.mark.parametrize(
    "text",
    ["Thought: hm.\nFinal Answer:", "Action: double", "Thought: x\nAction: double\nObservation: 5\nFinal Answer: 5"],
)
def test_react_takes_no_thought_or_made_up_observation_for_the_answer(text):
    with pytest.raises(MaxDepthExceeded):
        ReActAgent(ScriptedModel([text] * 3), max_depth=2).run("Go")


def test_react_works_with_a_model_that_only_writes_text(side):
    replies = ['Thought: Double it.\nAction: double\nAction Input: {"n": 2}', "Thought: Done.\nFinal Answer: 4"]
    run = side.run(ReActAgent(Prompted(ScriptedModel(replies)), [double]), "Go")
    assert (run.output, run.results[0].value) == ("4", 4)
    assert [step.kind for step in react_steps(run)] == ["thought", "action", "observation", "thought", "answer"]


def test_plans_and_verdicts_work_with_a_model_that_only_writes_text():
    call = '<tool_call>{"name": "submit_plan", "arguments": {"steps": ["Think"]}}</tool_call>'
    replies = ['{"steps": ["Think"]}', "Done", "5", '{"passed": false}', call, "Done", "4", '{"passed": true}']
    assert PlanSolveAgent(Prompted(ScriptedModel(replies)), [double]).run("Go").output == "4"


def test_reflection_improves_by_the_feedback_and_judges_without_tools():
    agent = ReflectionAgent(ScriptedModel(["4", FAIL, "4 m", '```json\n{"passed": "true"}\n```']), [double])
    run = agent.run("Go")
    assert (run.output, verdicts(run)) == ("4 m", [Verdict(False, "Show the unit."), Verdict(True)])
    assert "Show the unit." in last_texts(agent)[2]
    assert offered(agent) == ["double", "submit_verdict"] * 2


def test_reflection_ends_with_the_last_of_its_rounds():
    run = ReflectionAgent(ScriptedModel(["a", FAIL, "b", FAIL, "c"]), max_rounds=2).run("Go")
    assert (run.output, [verdict.passed for verdict in verdicts(run)]) == ("b", [False, False])


@pytest.mark.parametrize("reply", ["Looks fine, I guess.", calls(("submit_verdict", {"passed": "maybe"})), DOUBLE])
def test_a_model_that_gives_no_verdict_is_stopped_early_and_passes_nothing(reply):
    agent = ReflectionAgent(ScriptedModel(["4", *[reply] * 5, PASS]), [double])
    with pytest.raises(LimitExceeded, match="submit_verdict in 4 replies") as caught:
        agent.run("Go")
    assert not any(result.ok for result in caught.value.run.results)
    assert agent.resume(caught.value.run).output == "4"


def test_plan_solve_takes_each_step_in_turn():
    plan = "Here: " + json.dumps({"steps": ["Double {step}", "Check it"]})
    replies = [calls(("submit_plan", {"steps": []})), plan, DOUBLE, "4", "Fine", GIVE_DUE, PASS]
    agent = PlanSolveAgent(ScriptedModel(replies), [double], output_type=Due)
    run = agent.run("Go")
    assert offered(agent) == [*["submit_plan"] * 2, *["double"] * 3, "double final_answer", "submit_verdict"]
    assert "- double: Twice a number." in agent.model.requests[0].messages[0]["content"]
    assert "step 1 of 2, and no other: Double {step}" in last_texts(agent)[2]
    assert "step 2 of 2, and no other: Check it" in last_texts(agent)[4]
    assert run.state["pattern"]["plans"] == [["Double {step}", "Check it"]]


def test_plan_solve_stops_after_its_plans_and_resumes_with_as_many_again():
    attempt = [PLAN, "a", "b", "answer"]
    agent = PlanSolveAgent(ScriptedModel([*attempt, FAIL] * 3 + [*attempt, PASS]), max_plans=2)
    with pytest.raises(LimitExceeded, match="max_plans=2. Show the unit") as caught:
        agent.run("Go")
    assert len(agent.model.requests) == 10
    assert agent.resume(caught.value.run).output == "answer"


def test_the_default_depth_has_room_for_ordinary_work():
    plan = calls(("submit_plan", {"steps": ["step"] * 10}))
    attempt = [plan, *[DOUBLE, DOUBLE, "Done"] * 10, "4"]
    assert PlanSolveAgent(ScriptedModel([*attempt, FAIL] * 2 + [*attempt, PASS]), [double]).run("Go").output == "4"
    assert ReflectionAgent(ScriptedModel([*[DOUBLE] * 10, "4", FAIL] * 3), [double]).run("Go").output == "4"


def test_all_phases_share_one_depth_allowance():
    agent = ReflectionAgent(ScriptedModel([DOUBLE, "a", FAIL, DOUBLE, "b", PASS]), [double], max_depth=3)
    with pytest.raises(MaxDepthExceeded) as caught:
        agent.run("Go")
    assert agent.resume(caught.value.run).output == "b"


def test_prompts_can_be_replaced_and_may_hold_braces():
    prompts = {"judge": 'Say {"passed": true}', "improve": "改进: {feedback} {other}"}
    agent = ReflectionAgent(ScriptedModel(["a", FAIL, "b", PASS]), prompts=prompts)
    agent.run("Go")
    assert last_texts(agent)[1:3] == ['Say {"passed": true}', "改进: Show the unit. {other}"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prompts": {"critic": "x"}}, "judge, improve"),
        ({"prompts": "x"}, "judge, improve"),
        ({"prompts": {"judge": ""}}, "not empty"),
        ({"max_rounds": 0}, "max_rounds"),
    ],
)
def test_a_wrong_option_is_named(options, words):
    with pytest.raises(DefinitionError, match=words):
        ReflectionAgent(ScriptedModel([]), **options)


def test_importing_fcall_loads_no_pattern():
    assert run_python("import sys, fcall; print('fcall.agents.pattern' in sys.modules)") == "False\n"
