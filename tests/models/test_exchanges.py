"""What every shipped model does, through its real SDK."""

import asyncio
import copy
import gc
import itertools
import json
import pickle
import socket
import threading
import traceback

import pytest
from loopback import BREAK_OFF, UNTIL_CLOSED, Events, Reply
from support import assert_fit_to_send, run_python
from wires import FORMATS, chunks, items_of, meaning, model_at, sdk_client, served, streamed, whole

from fcall import DefinitionError, FunctionCallingAgent, Media, ModelError, Tool, ToolOutput, Usage
from fcall.events import TextDelta

GO = [{"role": "user", "content": "Go."}]
PNG = Media(b"\x89PNG picture", "image/png")
_models = {}


def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


@pytest.fixture
def model(server, format):
    """Shared, since making a client takes longer than a test."""
    return _models.setdefault(format, model_at(server, format))


def with_settings(model, **settings):
    twin = copy.copy(model)
    twin.settings.update(settings)
    return twin


@pytest.mark.parametrize("stream", [False, True])
def test_a_run_calls_tools_and_counts_usage(server, model, format, side, stream):
    replies = whole(format, "Adding.", ("add", {"a": 2}), ("add", {"a": "x"})), whole(format, "Three.")
    server.play(*(served(format, reply, stream) for reply in replies))
    agent = FunctionCallingAgent(model, [add], instructions="Be brief.")
    pieces, run = streamed(agent, side) if stream else (None, side.run(agent, "Go."))
    assert (run.output, run.usage) == ("Three.", Usage(20, 10))
    assert pieces in (None, ["Add", "ing.", "Thr", "ee."])
    calls, results = meaning(items_of(server.bodies[1]))
    assert calls == [("add", {"a": 2}), ("add", {"a": "x"})]
    assert results == [result.content for result in run.results]
    assert server.bodies[1]["tools"] == agent.registry.schemas(format)
    sent = json.dumps(server.bodies[1])
    assert sent.count("Be brief.") == sent.count("Adding.") == 1
    assert "native" not in sent
    assert {"anthropic": '"is_error": true', "gemini": '{"error": "Error'}.get(format, "Error (") in sent
    assert_fit_to_send(run.messages)


def test_settings_about_the_connection_stay_out_of_the_body(server, model, format):
    server.play(whole(format, "Hi."))
    own = with_settings(model, strict=True, timeout=9, max_retries=0, extra_headers={"x-a": "1"}, max_tokens=7)
    own.invoke_with_tools(GO, [add], extra_headers={"x-b": "2"}, extra_body={"labels": {"k": "v"}}, max_tokens=77)
    (request,) = server.requests
    assert (request.headers["x-a"], request.headers["x-b"], request.body["labels"]) == ("1", "2", {"k": "v"})
    assert request.body.keys().isdisjoint({"strict", "timeout", "max_retries", "extra_headers", "extra_body"})
    assert ": 77" in json.dumps(request.body)
    assert ("VALIDATED" if format == "gemini" else '"strict": true') in json.dumps(request.body)


def test_no_tools_means_no_field_about_tools(server, model, format):
    server.play(whole(format, "Hi."))
    assert model.invoke_with_tools(messages=GO, tools=[], tool_choice="auto").content == "Hi."
    assert not [key for key in server.bodies[0] if "tool" in key]


def test_a_providers_own_tools_are_offered_beside_the_functions(server, model, format):
    server.play(whole(format, "Hi."))
    hosted = {"googleSearch": {}} if format == "gemini" else {"type": "web_search"}
    with_settings(model, tools=[hosted]).invoke_with_tools(GO, [add])
    assert server.bodies[0]["tools"][1:] == [hosted]


@pytest.mark.parametrize(
    "choice", [{"type": "function", "function": {"name": "数学.add"}}, {"type": "tool", "name": "数学.add"}, "数学.add"]
)
def test_a_forced_choice_holds_for_the_first_turn_of_each_prompt(server, model, format, choice):
    tool = Tool(add, name="数学.add")
    server.play(whole(format, None, (tool.wire_name, {"a": 1})), whole(format, "Two."), whole(format, "Again."))
    chat = FunctionCallingAgent(with_settings(model, tool_choice=choice), [tool]).chat()
    chat.send("Go.")
    chat.send("More.")
    forced = {
        "openai": {"type": "function", "function": {"name": tool.wire_name}},
        "openai-responses": {"type": "function", "name": tool.wire_name},
        "anthropic": {"type": "tool", "name": tool.wire_name},
        "gemini": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": [tool.wire_name]}},
    }[format]
    assert [body.get("tool_choice") or body.get("toolConfig") for body in server.bodies] == [forced, None, forced]


def test_a_choice_given_for_one_request_is_sent_on_any_turn(server, model, format):
    server.play(whole(format, "Hi."))
    model.invoke_with_tools([*GO, {"role": "assistant", "content": "Well"}], [add], tool_choice="required")
    expected = {"anthropic": {"type": "any"}, "gemini": {"functionCallingConfig": {"mode": "ANY"}}}
    assert (server.bodies[0].get("tool_choice") or server.bodies[0]["toolConfig"]) == expected.get(format, "required")


def test_a_typed_answer_is_corrected_and_mended_with_no_forced_choice(server, model, format):
    server.play(*(whole(format, None, ("final_answer", {"answer": sent})) for sent in (["many"], ["3"])))
    assert FunctionCallingAgent(model, output_type=list[int]).run("Go.").output == [3]
    assert "invalid_arguments" in meaning(items_of(server.bodies[1]))[1][0]
    assert not any(body.keys() & {"tool_choice", "toolConfig"} for body in server.bodies)


@pytest.mark.parametrize("stream", [False, True])
def test_a_cut_off_or_refused_reply_runs_nothing_that_it_should_not(server, model, format, stream):
    def run(*replies):
        server.play(*(served(format, reply, stream) for reply in replies))
        agent = FunctionCallingAgent(model, [add])
        return list(agent.stream("Go."))[-1].run if stream else agent.run("Go.")

    cut = '{"a": 12' if format.startswith("openai") or (stream and format == "anthropic") else {}
    done = run(whole(format, None, ("add", {"a": 1}), ("add", cut), stop="length"), whole(format, "Oh."))
    assert [result.error for result in done.results] == [None, "not_run"]
    assert meaning(items_of(server.bodies[1]))[0] == [("add", {"a": 1}), ("add", {})]
    with pytest.raises(ModelError, match="token limit") as caught:
        run(whole(format, "It is", stop="length"))
    assert caught.value.text == "It is"
    with pytest.raises(ModelError, match="refused") as caught:
        run(whole(format, None, ("add", {"a": 1}), stop="refusal"))
    assert caught.value.run.results == []


def test_a_server_error_is_retried_and_then_reported(server, model, format, side, monkeypatch):
    if format == "gemini":
        real = asyncio.sleep
        monkeypatch.setattr("time.sleep", lambda seconds: None)
        monkeypatch.setattr("asyncio.sleep", lambda seconds: real(0))
    overloaded = Reply({"error": {"code": 503, "message": "Overloaded"}}, 503)
    server.play(overloaded, whole(format, "Hi."), *[overloaded] * 3)
    agent = FunctionCallingAgent(model)
    assert side.run(agent, "Go.").output == "Hi."
    with pytest.raises(ModelError, match="503: Overloaded") as caught:
        side.run(agent, "Go.")
    assert (len(server.requests), pickle.loads(pickle.dumps(caught.value)).status) == (5, 503)


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b"[]", b"{}", b'{"error": {"message": "No credit"}}'])
def test_something_else_in_place_of_a_reply_is_a_model_error(server, model, body):
    server.play(Reply(body))
    with pytest.raises(ModelError):
        FunctionCallingAgent(model).run("Go.")


def test_a_timeout_is_a_model_error(server, model):
    server.play(Events([UNTIL_CLOSED]))
    with pytest.raises(ModelError, match="(?i)time"):
        model.invoke_with_tools(GO, [], timeout=0.05, max_retries=0)


def up_to_first_text(format, text):
    events = chunks(format, whole(format, text))
    return events[: next(i for i, event in enumerate(events) if text[: len(text) // 2] in json.dumps(event)) + 1]


@pytest.mark.parametrize("ending", [[], [BREAK_OFF]])
def test_a_stream_with_no_end_runs_nothing_and_keeps_its_text(server, model, format, side, ending):
    events = chunks(format, whole(format, "Adding.", ("add", {"a": 1})))
    server.play(Events([*events[: -2 if format == "openai" else -1], *ending]))
    with pytest.raises(ModelError) as caught:
        streamed(FunctionCallingAgent(model, [add]), side)
    assert (caught.value.text, caught.value.run.results) == ("Adding.", [])


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_text_arrives_before_the_end_and_leaving_closes_the_connection(server, model, format, side, no_collector):
    server.play(Events([*up_to_first_text(format, "Hello!"), UNTIL_CLOSED]))
    agent = FunctionCallingAgent(model)

    async def leave():
        events = agent.astream("Go.")
        while not isinstance(event := await anext(events), TextDelta):
            pass
        await events.aclose()
        assert await asyncio.to_thread(server.closed.wait, 10)
        return event

    if side.is_async:
        first = asyncio.run(leave())
    else:
        events = agent.stream("Go.")
        first = next(event for event in events if isinstance(event, TextDelta))
        events.close()
    assert first.text == "Hel"
    assert server.closed.wait(10)


def test_cancelling_a_stream_closes_the_connection(server, model, format):
    server.play(Events([*up_to_first_text(format, "Hello!"), UNTIL_CLOSED]))

    async def main():
        async def read():
            async for _ in model.astream_with_tools(GO, []):
                asyncio.get_running_loop().call_soon(task.cancel)

        task = asyncio.ensure_future(read())
        await asyncio.wait([task])
        return task.cancelled() and await asyncio.to_thread(server.closed.wait, 10)

    assert asyncio.run(main())


def test_async_requests_overlap_and_their_connections_close_with_the_loop(server, model, format):
    together = threading.Barrier(3, timeout=20)
    server.play(*[lambda request: (together.wait(), whole(format, "Hi."))[1]] * 3)
    before = len(server.connections)

    async def main():
        return await asyncio.gather(*(model.ainvoke_with_tools(GO, []) for _ in range(3)))

    assert [reply.content for reply in asyncio.run(main())] == ["Hi."] * 3
    for connection in server.connections[before:]:
        assert connection.fileno() == -1 or is_hung_up(connection)


def is_hung_up(connection):
    try:
        return connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT) == b""
    except BlockingIOError:
        return False
    except OSError:
        return True


def test_a_given_client_serves_both_sides(server, model, format, side):
    server.play(whole(format, "Hi."), served(format, whole(format, "Hi."), True))
    agent = FunctionCallingAgent(type(model)("m", client=sdk_client(server.root, format)))
    assert side.run(agent, "Go.").output == streamed(agent, side)[1].output == "Hi."


def test_a_key_is_in_no_error_repr_or_pickle(server, model, format):
    server.play(Reply({"error": {"code": 401, "message": "Wrong key: test-key"}}, 401))
    with pytest.raises(ModelError, match="Wrong key") as caught:
        FunctionCallingAgent(model).run("Go.")
    assert "test-key" in str(server.requests[0].headers)
    error = caught.value
    shown = "".join(traceback.format_exception(error.with_traceback(None)))
    assert "test-key" not in shown + repr(model) + str(pickle.dumps((error, model)))
    assert repr(pickle.loads(pickle.dumps(model))) == repr(model)


def test_media_go_in_the_formats_own_way_or_in_words(server, model, format):
    def look():
        files = Media("数据".encode(), "text/csv", "a.csv"), Media(b"PK archive", "application/zip", "b.zip")
        return ToolOutput("Seen.", media=[PNG, Media(b"RIFF sound", "audio/wav"), *files])

    server.play(whole(format, None, ("look", {}), ("add", {"a": 1})), whole(format, "Nice."))
    FunctionCallingAgent(model, [look, add]).run(["What is it?", PNG, Media(b"%PDF-1.7", "application/pdf", "c.pdf")])
    items = items_of(server.bodies[1])
    first, rest = json.dumps(items[0]), json.dumps(items[1:], ensure_ascii=False)
    image = {"openai": "image_url", "openai-responses": "input_image", "anthropic": "source", "gemini": "inlineData"}
    assert "iVBORyBwaWN0dXJl" in first and "JVBERi0xLjc=" in first and image[format] in first
    assert "iVBORyBwaWN0dXJl" in rest and image[format] in rest
    assert "数据" in rest
    assert "b.zip (application/zip) was left out" in rest and "UEsgYXJjaGl2ZQ" not in rest
    carries_audio = format in ("openai", "gemini")
    assert ("UklGRiBzb3VuZA==" in rest, "(audio/wav) was left out" in rest) == (carries_audio, not carries_audio)
    if format != "openai":
        assert any("Seen." in text and "iVBOR" in text for text in map(json.dumps, items))
    assert meaning(items)[1][1] == "2"


def thinking(format):
    """A call behind signed reasoning."""
    reply = whole(format, "Adding.", ("add", {"a": 2}))
    if format == "openai":
        reply["choices"][0]["message"]["reasoning_content"] = "U0VBTEVE"
    elif format == "openai-responses":
        reply["output"].insert(0, {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "U0VBTEVE"})
    elif format == "anthropic":
        reply["content"].insert(0, {"type": "redacted_thinking", "data": "U0VBTEVE"})
    else:
        reply["candidates"][0]["content"]["parts"][1]["thoughtSignature"] = "U0VBTEVE"
    return reply


@pytest.mark.parametrize(("first", "second"), list(itertools.product(FORMATS, FORMATS)))
def test_a_history_goes_on_with_another_provider_and_reasoning_only_with_its_own(server, first, second):
    begun, continued = (_models.setdefault(one, model_at(server, one)) for one in (first, second))
    server.play(thinking(first), thinking(first), whole(first, "Three."), whole(second, "Yes."))
    history = json.loads(json.dumps(FunctionCallingAgent(begun, [add]).run("Go.").messages))
    assert FunctionCallingAgent(continued, [add]).run("Sure?", history=history).output == "Yes."
    sent = json.dumps(server.bodies[3])
    assert meaning(items_of(server.bodies[3])) == ([("add", {"a": 2})] * 2, ["3", "3"])
    assert sent.count('"call_0"') in (0, 2)
    assert (sent.count("U0VBTEVE"), sent.count("Adding."), sent.count("Three.")) == (2 * (first == second), 2, 1)
    assert ("skip_thought_signature_validator" in sent) == (second == "gemini" != first)


def test_an_edit_to_a_stored_message_is_not_undone_by_its_native_part(server, model, format):
    server.play(thinking(format), whole(format, "Three."), whole(format, "Yes."))
    agent = FunctionCallingAgent(model, [add])
    history = agent.run("Go.").messages
    history[1]["content"] = "[redacted]"
    agent.run("Sure?", history=history)
    assert "Adding." not in json.dumps(server.bodies[2])
    assert "[redacted]" in json.dumps(server.bodies[2])


def test_a_setting_with_no_json_form_is_the_programmers_mistake(server, model):
    with pytest.raises(DefinitionError):
        model.invoke_with_tools(GO, [], seed=object())
    assert server.requests == []


def test_making_a_model_imports_no_sdk_and_a_missing_one_names_its_extra():
    printed = run_python("""
        import sys
        from fcall.models import model_from
        made = [model_from(name + ":m", base_url="http://127.0.0.1:9") for name in ("openai", "anthropic", "gemini")]
        assert not {"openai", "anthropic", "google.genai", "httpx2"} & sys.modules.keys()
        sys.modules["anthropic"] = sys.modules["google"] = None
        for model in made[1:]:
            try:
                model.invoke_with_tools([], [])
            except ImportError as error:
                print(error)
    """)
    assert '".[anthropic]"' in printed
    assert '".[gemini]"' in printed


def test_a_choice_among_some_tools_narrows_every_turn_and_forces_only_the_first(server, model, format):
    names = [{"type": "function", "function": {"name": name}} for name in ("add", "second")]
    choice = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": names}}
    server.play(whole(format, None, ("add", {"a": 2})), whole(format, "Three."))
    tools = [add, Tool(add, name="second"), Tool(add, name="third")]
    FunctionCallingAgent(with_settings(model, tool_choice=choice), tools).run("Go.")
    for body, forces in zip(server.bodies, (True, False), strict=True):
        chosen = json.dumps(body.get("tool_choice") or body["toolConfig"])
        allowed = json.dumps(body["tools"]) if format == "anthropic" else chosen
        assert ("second" in allowed, "third" in allowed) == (True, False)
        assert any(word in chosen.lower() for word in ('"required"', '"any"')) == forces
