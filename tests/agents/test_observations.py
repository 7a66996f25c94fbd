"""What listeners, patterns and approvers are told."""

import threading
import time
from dataclasses import replace

import pytest
from support import assert_fit_to_send, calls

from fcall import (
    ApprovalRequired,
    DefinitionError,
    FunctionCallingAgent,
    FunctionRegistry,
    LLMResponse,
    MaxDepthExceeded,
    Tool,
    Usage,
)
from fcall.events import ToolFinished
from fcall.testing import ScriptedModel

ONE = Tool(lambda: 1, name="one")


def test_each_event_has_what_happened(side):
    events, model = [], ScriptedModel([calls("one"), calls("one"), "Done."])
    agent = FunctionCallingAgent(model, [ONE], max_depth=1, listeners=[events.append])
    with pytest.raises(MaxDepthExceeded, match="max_depth=1") as caught:
        side.run(agent, "Go")
    started, asked, replied, *_, ended = events
    assert (started.run.messages, started.resumed, started.model) == (asked.request.messages, False, model)
    assert [call.name for call in replied.response.tool_calls] == ["one"]
    assert (ended.run, ended.error) == (caught.value.run, caught.value)
    assert "limit of 1 rounds" in ended.run.results[-1].content

    events.clear()
    side.resume(agent, ended.run)
    assert events[0].resumed is True


def test_a_pattern_gets_each_turn_whole():
    turns = []

    class Watching(FunctionCallingAgent):
        def next_move(self, run, turn):
            turns.append(turn)
            return super().next_move(run, turn)

    replies = [calls("one", "one", usage=Usage(3, 4), stop="length"), LLMResponse("Done.")]
    run = Watching(ScriptedModel(replies), [ONE]).run("Go")
    assert [(turn.messages, turn.usage, turn.stop) for turn in turns] == [
        (run.messages[1:4], Usage(3, 4), "length"),
        (run.messages[4:], Usage(), "end"),
    ]


def test_a_refused_call_among_parallel_ones_is_heard_of(side):
    events = []
    registry = FunctionRegistry([ONE], parallel=True, listeners=[events.append])
    side.respond(registry, calls("one", "other", "one"))
    assert sorted(event.name for event in events if isinstance(event, ToolFinished)) == ["one", "one", "other"]


def test_an_unknown_name_is_answered_with_the_nearest():
    registry = FunctionRegistry(ONE.with_options(name=name) for name in [*"abcdefghij", "weather"])
    assert "The tools are: weather" in registry.call("wether").content


@pytest.mark.parametrize("answer", [False, None, "", 1])
def test_an_approver_sees_the_context_and_only_a_text_is_a_reason(answer):
    seen, registry = [], FunctionRegistry([ONE], approval=True)
    result = registry.call("one", context={"user": 1}, approve=lambda call: seen.append(call.context) or answer)
    assert (result.content, seen) == ("Error (denied): The call was not approved, and did not run.", [{"user": 1}])


def test_a_pause_names_its_tools_and_a_broken_predicate_keeps_its_exception():
    with pytest.raises(ApprovalRequired, match=r"needed for: one\.$"):
        FunctionRegistry([ONE], approval=True).respond(calls("one", "one"))
    assert type(FunctionRegistry([ONE], approval=lambda values: values["x"]).call("one").exception) is KeyError


def asking(id="a", arguments="{}"):
    call = {"id": id, "type": "function", "function": {"name": "one", "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


@pytest.mark.parametrize("arguments", ["{a: 1}", '{"a": ', {"a": 1}, None, "[]"])
def test_broken_arguments_in_a_history_are_made_fit_to_send(arguments):
    history = [asking(arguments=arguments)]
    assert_fit_to_send(FunctionCallingAgent(ScriptedModel(["Done."])).run("Go", history=history).messages)
    assert history == [asking(arguments=arguments)]


RESULT = {"role": "tool", "tool_call_id": "a", "content": "1"}


@pytest.mark.parametrize("history", [[RESULT], [asking(), RESULT, RESULT], [asking(id=None)]])
def test_a_history_that_cannot_be_sent_is_refused_with_the_place(history):
    with pytest.raises(DefinitionError, match=rf"history\[{len(history) - 1}\]"):
        FunctionCallingAgent(ScriptedModel(["Done."])).run("Go", history=history)


def test_a_message_in_place_of_a_reply_is_named():
    with pytest.raises(DefinitionError, match="whole reply"):
        FunctionRegistry([ONE]).respond(asking())


def test_a_chat_takes_one_turn_at_a_time():
    chat = FunctionCallingAgent(ScriptedModel(["Hello."])).chat()
    with pytest.raises(DefinitionError, match="no turn to resume"):
        chat.resume()
    next(stream := chat.stream("Hi"))
    with pytest.raises(DefinitionError, match="middle of a turn"):
        chat.send("Again")
    stream.close()
    assert chat.resume().output == "Hello."


def test_a_tool_that_is_removed_while_the_steps_run_is_not_offered():
    registry, model = FunctionRegistry([ONE]), ScriptedModel([calls("one"), "Done."])

    def remove(request):
        if "one" in registry:
            registry.unregister("one")
        return replace(request, tools=list(request.tools))

    assert FunctionCallingAgent(model, registry, prepare=[remove]).run("Go").results[0].error == "unknown_tool"
    assert model.requests[0].tools == []


def test_a_calls_events_have_the_call_and_its_time(side):
    events = []
    before = time.perf_counter()
    result = side.call(FunctionRegistry([ONE], listeners=[events.append]), "one")
    assert (events[0].call, events[1].result) == (result.call, result)
    assert 0 < events[1].seconds <= time.perf_counter() - before


def test_calls_that_do_not_run_keep_their_places_and_say_why():
    reply = calls(*["one"] * 258, stop="length")
    *_, over, cut = results = FunctionRegistry([ONE]).respond(reply).results
    assert [result.call.id for result in results] == [call.id for call in reply.tool_calls]
    assert "at most 256 calls" in over.content
    assert "cut off by the token limit" in cut.content


@pytest.mark.parametrize("between", [[], ["other"], [("meet", "{")]])
def test_two_parallel_calls_run_together_even_around_a_refused_one(between):
    barrier = threading.Barrier(2, timeout=10)
    registry = FunctionRegistry([Tool(lambda: barrier.wait(), name="meet")], parallel=True)
    first, *_, last = registry.respond(calls("meet", *between, "meet")).results
    assert {first.unwrap(), last.unwrap()} == {0, 1}


@pytest.mark.parametrize(("count", "options"), [(1, {}), (2, {"executor": "inline"})])
def test_a_parallel_call_that_is_alone_or_inline_stays_on_the_callers_thread(count, options):
    registry = FunctionRegistry([Tool(lambda: threading.get_ident(), name="where")], parallel=True, **options)
    assert {result.value for result in registry.respond(calls(*["where"] * count)).results} == {threading.get_ident()}
