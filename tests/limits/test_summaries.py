import dataclasses
import itertools
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_fit_to_send, calls

from fcall import FunctionCallingAgent, LLMResponse, Media, ModelError, RunResult, ToolOutput, Usage
from fcall.agents import PlanSolveAgent
from fcall.summaries import Summaries, estimate_tokens
from fcall.testing import ScriptedModel


def read(page: int, size: int = 400, picture: bool = False):
    return ToolOutput(f"fact{page} " + "x" * size, media=[Media(b"x" * 50_000, "image/png")] * picture)


def reads(count):
    return [calls(("read", {"page": page})) for page in range(count)]


def facts(anything):
    return set(re.findall(r"fact\d+", str(anything)))


def summariser(*first):
    """It keeps every fact that it is shown."""

    def reply(request):
        return LLMResponse(" ".join(["Seen:", *sorted(facts(request.messages))]), usage=Usage(5, 1))

    return ScriptedModel(itertools.chain(first, itertools.repeat(reply)))


def agent_for(replies, step, kind=FunctionCallingAgent):
    return kind(ScriptedModel(replies), [read], instructions="Be exact.", prepare=[step], max_depth=99)


def size(request):
    return sum(map(estimate_tokens, request.messages))


def talk(turns, words="fact{}"):
    texts = [words.format(n) + " " + "x" * 400 for n in range(2 * turns)]
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


def test_a_short_conversation_is_sent_as_it_is():
    step = Summaries(summariser(), 1000)
    agent = agent_for([*reads(3), "Done"], step)
    run = agent.run("The task")
    assert (agent.model.requests[-1].messages[1:], step.model.requests) == (run.messages[:-1], [])


def test_a_long_run_stays_in_its_budget_and_summarises_each_message_once(side):
    step = Summaries(summariser(), 1000)
    agent = agent_for([*reads(30), "Done"], step)
    run = side.run(agent, "The task")
    for number, request in enumerate(agent.model.requests):
        assert size(request) <= 1000
        assert [message["content"] for message in request.messages[:2]] == ["Be exact.", "The task"]
        assert len(facts(request.messages)) == number
    assert 3 <= len(step.model.requests) <= 6
    assert str([request.messages for request in step.model.requests]).count("fact0 xxx") == 1
    assert run.usage == Usage(5 * len(step.model.requests), len(step.model.requests))
    assert (len(run.messages), "Seen:" in str(run.messages)) == (62, False)


@settings(max_examples=25)
@given(
    st.lists(st.lists(st.tuples(st.integers(0, 3000), st.booleans()), max_size=3), max_size=12), st.integers(1, 4000)
)
def test_no_call_is_parted_from_its_result_and_no_fact_is_lost(rounds, budget):
    pages = itertools.count()
    replies = [
        calls(*(("read", {"page": next(pages), "size": size, "picture": picture}) for size, picture in round))
        if round
        else "Done"
        for round in [*rounds, []]
    ]
    sent, step = [], Summaries(summariser(), budget)
    agent = agent_for(replies, step)
    agent.prepare.append(lambda request: sent.append(request) or request)
    chat = agent.chat()
    for turn in range(replies.count("Done")):
        chat.send(f"Task {turn}.")
        assert {"Task 0.", f"Task {turn}."} <= {str(message["content"]) for message in sent[-1].messages}
    for request in sent:
        assert_fit_to_send(request.messages)
        assert facts(request.messages) == facts(request.run.messages)
        for before, message in itertools.pairwise(request.messages):
            assert before["role"] == "tool" or not isinstance(message["content"], list)
    assert "base64" not in str(step.model.requests)


def test_a_summary_is_used_again_in_later_turns():
    step = Summaries(summariser(), 1000)
    agent = agent_for(["Yes"] * 4, step)
    chat = agent.chat(talk(6))
    for _ in range(3):
        chat.send("And?")
    agent.run("And?", history=json.loads(json.dumps(chat.messages, sort_keys=True)))
    assert len(step.model.requests) == 1
    assert all(size(request) <= 1000 and len(facts(request.messages)) == 12 for request in agent.model.requests)


def test_a_summary_travels_with_a_saved_run_and_through_a_store():
    store = {}
    with pytest.raises(ModelError) as caught:
        agent_for([], Summaries(summariser(), 1000, store=store)).run("Go", history=talk(6))
    resumed, later = Summaries(summariser(), 1000), Summaries(summariser(), 1000, store=store)
    agents = agent_for(["Done"], resumed), agent_for(["Done"], later)
    agents[1].run("More", history=agents[0].resume(RunResult.from_json(caught.value.run.to_json())).messages)
    assert resumed.model.requests == later.model.requests == []
    assert all("Seen:" in str(agent.model.requests[0].messages) for agent in agents)


def test_users_of_one_agent_never_get_each_others_summary():
    agent = agent_for(["Yes"] * 2, Summaries(summariser(), 1000))
    other = talk(6)
    other[3] = other[3] | {"content": "fact99 " + "x" * 400}
    agent.run("Go", history=other)
    agent.run("Go", history=talk(6))
    assert ["fact99" in str(request.messages) for request in agent.model.requests] == [True, False]


@pytest.mark.parametrize(
    "failure", [OSError("down"), " ", LLMResponse("Seen: fa", stop="length"), LLMResponse("No.", stop="refusal")]
)
def test_if_summarising_fails_nothing_is_lost_and_it_is_tried_again(side, failure, caplog):
    agent = agent_for([*reads(1), "Done"], Summaries(summariser(failure), 1000))
    side.run(agent, "Go", history=talk(6))
    first, second = agent.model.requests
    assert first.messages[1:-1] == talk(6)
    assert size(second) <= 1000
    assert "Summarising failed" in caplog.text


def test_a_store_that_is_down_does_not_stop_the_run():
    class Down(dict):
        def get(self, *_):
            raise OSError

        __setitem__ = get

    agent = agent_for(["Done"], Summaries(summariser(), 1000, store=Down()))
    agent.run("Go", history=talk(6))
    assert size(agent.model.requests[0]) <= 1000


def test_a_very_long_history_is_summarised_in_parts():
    step = Summaries(summariser(), 8000)
    agent = agent_for(["Done"], step)
    agent.run("Go", history=talk(400))
    assert len(step.model.requests) == 3
    assert len(facts(agent.model.requests[0].messages)) == 800


def test_instructions_that_fill_the_budget_do_not_cause_a_summary_for_each_request():
    step = Summaries(summariser(), 2000)
    agent = agent_for([*reads(20), "Done"], step)
    agent.run("Go", history=[{"role": "system", "content": "rule " * 2000}])
    assert len(step.model.requests) <= 4
    assert agent.model.requests[-1].messages[1]["content"].startswith("rule")


def test_the_summarising_model_sees_what_earlier_steps_have_left():
    def redact(request):
        messages = json.loads(json.dumps(request.messages).replace("secret", "***"))
        return dataclasses.replace(request, messages=messages)

    step = Summaries(summariser(), 1000)
    agent = agent_for([*reads(2), "Done"], step)
    agent.prepare.insert(0, redact)
    agent.run("Go", history=talk(6, "secret{}"))
    assert len(step.model.requests) == 1
    assert "secret" not in str(step.model.requests)


def test_the_task_and_the_present_step_of_a_pattern_stay():
    replies = ['{"steps": ["Read all"]}', *reads(20), "Read", "Answer", '{"passed": true}']
    agent = agent_for(replies, Summaries(summariser(), 1000), PlanSolveAgent)
    assert agent.run("The task", history=talk(2)).output == "Answer"
    assert all("The task" in str(request.messages) for request in agent.model.requests)
    assert "no other: Read all" in str(agent.model.requests[21].messages)


def test_a_summary_is_dropped_when_a_step_changes_what_it_stands_for():
    def forget_later(request):
        kept = [m for m in request.messages if not (request.run.results and "fact3 " in str(m["content"]))]
        return dataclasses.replace(request, messages=kept)

    agent = agent_for([*reads(1), "Done"], Summaries(summariser(), 1000))
    agent.prepare.insert(0, forget_later)
    agent.run("Go", history=talk(6))
    first, second = (facts(request.messages) for request in agent.model.requests)
    assert first - second == {"fact3"}


def test_a_count_of_ones_own_decides():
    step = Summaries(summariser(), 5, count=lambda message: 1, prompt="At most {words} words.")
    agent_for(["Done"], step).run("Go", history=talk(3))
    assert step.model.requests[0].messages[0]["content"] == "At most 30 words."
