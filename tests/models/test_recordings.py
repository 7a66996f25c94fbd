"""Real exchanges with the providers, played to the real SDKs."""

import asyncio
import base64
import json
import re

import pytest
from loopback import Events, Reply
from support import public_cases
from wires import items_of, meaning, model_at, prompt_in, sdk_create, served, whole

from fcall import FunctionCallingAgent, FunctionRegistry, ModelError, Tool


def rows_of(format):
    return [row for row in public_cases("replies.jsonl") if row["format"] == format]


def played(row):
    return Events([row["response"]]) if isinstance(row["response"], str) else Reply(row["response"], row["status"])


def pieces_of(row):
    if not isinstance(row["response"], str):
        return row["response"]
    lines = row["response"].splitlines()
    return [json.loads(line[5:]) for line in lines if line.startswith("data:") and "[DONE]" not in line]


def reason_for_failure(row):
    if row["name"] == "gemini-max-tokens":
        return "token limit"
    pieces = pieces_of(row)
    last = pieces[-1] if isinstance(pieces, list) else pieces
    return last.get("error") and last["error"]["message"]


def registry_for(row):
    names = {call["name"] for call in row["calls"] or ()}
    return FunctionRegistry(Tool(lambda **_: "done", name=name) for name in sorted(names))


def sealed(value):
    """All that a provider signs or wants back unchanged, wherever it stands."""
    if isinstance(value, list):
        return {found for item in value for found in sealed(item)}
    if not isinstance(value, dict):
        return set()
    own = {value.get(key) for key in ("signature", "encrypted_content", "thinking", "reasoning_content", "phase")}
    if str(value.get("type")).startswith(("reasoning.", "reasoning_")):
        own.add(value["text"])
    if "thoughtSignature" in value:
        own.add(base64.b64decode(value["thoughtSignature"].replace("-", "+").replace("_", "/")))
    return (own - {None, ""}) | sealed(list(value.values()))


def assert_means_the_same(sent, row):
    calls = [(call["name"], call["arguments"]) for call in row["calls"]]
    assert meaning(sent) == (calls, ["done"] * len(calls)), row["name"]
    if row["next_request"]:
        recorded = items_of(row["next_request"])[len(items_of(row["request"])) :]
        text = json.dumps(sent)
        assert all(one in sealed(sent) or json.dumps(one) in text for one in sealed(recorded)), row["name"]
        assert meaning(recorded)[0][: len(calls)] == calls, row["name"]


def test_the_agent_makes_the_recorded_calls_and_sends_back_what_was_recorded(server, format, side):
    model, loop = model_at(server, format, max_retries=0), asyncio.new_event_loop()

    async def last(events):
        return [event async for event in events][-1].run

    def run(agent, stream):
        if side.is_async:
            return loop.run_until_complete(last(agent.astream("Go.")) if stream else agent.arun("Go."))
        return list(agent.stream("Go."))[-1].run if stream else agent.run("Go.")

    for row in rows_of(format):
        server.play(played(row), served(format, whole(format, "The end."), row["stream"]))
        agent = FunctionCallingAgent(model, registry_for(row))
        if reason := reason_for_failure(row):
            with pytest.raises(ModelError) as caught:
                run(agent, row["stream"])
            assert reason[:200] in str(caught.value), row["name"]
            assert caught.value.status == (row["status"] if row["status"] != 200 else None)
            assert caught.value.run.results == []
            continue
        result = run(agent, row["stream"])
        assert result.output
        reports_usage = re.search(r'"(prompt_tokens|input_tokens|promptTokenCount)": [1-9]', json.dumps(pieces_of(row)))
        assert (result.usage.input_tokens > 10 * bool(row["calls"])) == bool(reports_usage), row["name"]
        json.dumps(result.messages)
        if row["calls"]:
            assert_means_the_same(items_of(server.bodies[1]), row)
    loop.run_until_complete(loop.shutdown_asyncgens())
    loop.close()


def test_respond_gives_the_same_turn_for_sdk_objects_and_dicts(server, format):
    for row in rows_of(format):
        registry = registry_for(row)
        if reason := reason_for_failure(row):
            with pytest.raises(ModelError) as caught:
                registry.respond(pieces_of(row))
            assert reason[:200] in str(caught.value)
            continue
        server.play(played(row), whole(format, "The end."))
        objects = sdk_create(server, format, [prompt_in(format)], row["stream"])
        dumps = [one.model_dump() for one in objects] if row["stream"] else objects.model_dump()
        turns = [registry.respond(reply) for reply in (pieces_of(row), objects, dumps)]
        views = [(turn.text, turn.usage, [result.call.key for result in turn.results]) for turn in turns]
        assert views[0] == views[1] == views[2], row["name"]
        for turn in turns:
            assert json.loads(json.dumps(turn.messages)) == turn.messages
            assert_means_the_same(turn.messages, row) if row["calls"] else None
        sdk_create(server, format, [prompt_in(format), *turns[1].messages])
        assert_means_the_same(items_of(server.bodies[1]), row) if row["calls"] else None
