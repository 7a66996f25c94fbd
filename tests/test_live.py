"""Against the real model that FCALL_MODEL names, such as `openai:MODEL` or `http://127.0.0.1:8080/v1`."""

import os

import pytest
from support import assert_fit_to_send
from wires import streamed

from fcall import FunctionCallingAgent, FunctionRegistry
from fcall.models import model_from

NAME = os.environ.get("FCALL_MODEL", "")
# A small local model may never stop. Hosted ones differ in which of these they take.
SETTINGS = {"temperature": 0, "max_tokens": 200} if NAME.startswith("http") else {}
QUESTION = "What is the weather in Beijing?"
pytestmark = pytest.mark.skipif(not NAME, reason="set FCALL_MODEL to test against a real model")


def get_weather(location: str) -> dict:
    """Get the current weather of a city.

    :param location: City name.
    """
    # Given a sentence in place of JSON, SmolLM2-360M repeats its call until max_depth.
    return {"city": location, "sky": "sunny", "celsius": 23}


def agent(**settings):
    return FunctionCallingAgent(model_from(NAME, **SETTINGS, **settings), [get_weather], max_depth=3)


def assert_answered_from_the_tool(results, answer):
    assert "beijing" in results[0].unwrap()["city"].lower()
    print(results[0].call, repr(answer))
    assert "23" in answer


@pytest.mark.parametrize("strict", [False, True])
def test_the_agent_answers_from_the_tools_result(side, strict):
    run = side.run(agent(strict=strict), QUESTION)
    assert_answered_from_the_tool(run.results, run.output)
    assert_fit_to_send(run.messages)
    assert run.usage.input_tokens > 0


def test_the_answer_streams(side):
    pieces, run = streamed(agent(), side, QUESTION)
    assert_answered_from_the_tool(run.results, run.output)
    assert "".join(pieces).endswith(run.output)
    assert run.usage.output_tokens > 0


@pytest.mark.parametrize("stream", [False, True])
def test_a_hand_written_sdk_loop_answers_from_the_tools_result(stream):
    import openai

    if NAME.startswith("http"):
        url, _, model = NAME.partition("#")
        client = openai.OpenAI(base_url=url, api_key=os.environ.get("FCALL_API_KEY", "none"))
        settings = {"model": model or client.models.list().data[0].id, **SETTINGS}
    elif NAME.startswith("openai:"):
        client, settings = openai.OpenAI(), {"model": NAME.partition(":")[2]}
    else:
        pytest.skip("this loop is written for openai: or a server's URL")
    registry, messages, results = FunctionRegistry([get_weather]), [{"role": "user", "content": QUESTION}], []
    for _ in range(5):
        reply = client.chat.completions.create(messages=messages, tools=registry.schemas(), stream=stream, **settings)
        turn = registry.respond(reply)
        messages += turn.messages
        results += turn.results
        if not turn.results:
            break
    assert_answered_from_the_tool(results, turn.text)
