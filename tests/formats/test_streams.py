"""Streams as `respond` puts them together."""

import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loopback import Events, Loopback, chunk
from wires import FORMATS, chunks, meaning, sdk_client, whole

from fcall import FunctionRegistry, ModelError, Tool, Usage

ECHO = FunctionRegistry(Tool(lambda **sent: sent, name=name) for name in ("one", "two"))
TEXT = st.text('ab{}[]":,\\ \n城😀', max_size=8)
VALUES = st.recursive(
    st.none() | st.integers() | TEXT, lambda inner: st.dictionaries(TEXT, inner, max_size=2), max_leaves=4
)
CALLS = st.lists(st.tuples(st.sampled_from(["one", "two"]), st.dictionaries(TEXT, VALUES, max_size=3)), max_size=4)


def at_random(random):
    def split(text):
        cuts = sorted(random.choices(range(len(text) + 1), k=random.randrange(8)))
        return [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]

    return split


def made(turn):
    return [(result.call.name, result.value) for result in turn.results]


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=40)
@given(text=TEXT, calls=CALLS, random=st.randoms(use_true_random=True))
def test_a_reply_split_at_random_gives_the_same_turn(format, text, calls, random):
    reply = whole(format, text, *calls)
    turn, streamed = ECHO.respond(reply), ECHO.respond(iter(chunks(format, reply, at_random(random))))
    assert made(turn) == made(streamed) == meaning(streamed.messages)[0] == calls
    assert (turn.text, turn.usage) == (streamed.text, streamed.usage) == (text, Usage(10, 5))
    assert format == "gemini" or [r.call.id for r in turn.results] == [r.call.id for r in streamed.results]


@settings(max_examples=150)
@given(
    calls=CALLS,
    random=st.randoms(use_true_random=True),
    index=st.sampled_from(["from 0", "from 1", "shared", "missing"]),
    ids=st.sampled_from(["once", "always", "empty later", "never"]),
    names=st.sampled_from(["once", "always", "empty later"]),
)
def test_calls_are_told_apart_however_a_server_marks_them(calls, random, index, ids, names):
    def marked(key, value, how, is_first):
        if how == "never" or (how == "once" and not is_first):
            return {}
        return {key: value if is_first or how == "always" else ""}

    queues = [
        [
            {
                **{"from 0": {"index": n}, "from 1": {"index": n + 1}, "shared": {"index": 0}, "missing": {}}[index],
                **marked("id", f"c{n}", ids, not place),
                "function": {**marked("name", name, names, not place), "arguments": piece},
            }
            for place, piece in enumerate(at_random(random)(json.dumps(sent)))
        ]
        for n, (name, sent) in enumerate(calls)
    ]
    if index.startswith("from") or ids == "always":
        deltas = [queue.pop(0) for queue in queues]
        while queues := [queue for queue in queues if queue]:
            deltas.append(random.choice(queues).pop(0))
    else:
        deltas = [delta for queue in queues for delta in queue]
    size = random.randint(1, 3)
    stream = [chunk(tool_calls=deltas[start : start + size]) for start in range(0, len(deltas), size)]
    assert made(ECHO.respond([*stream, chunk("stop")])) == calls


def delta(name=None, arguments=None, **marks):
    return chunk(tool_calls=[{**marks, "function": {"name": name, "arguments": arguments}}])


@pytest.mark.parametrize(
    "stream",
    [
        [delta("o", id="a", index=0), delta("ne", index=0), delta(None, '{"x": 1}', index=0)],
        [delta("one", "{}", id="a", index=0), delta("one", '{"x": 1}', id="a", index=0)],
        [delta("one", '{"x": 1}', id="a", index=0)] * 2,
        [delta("one", '{"x"', id="a", index=0), delta(None, ": 1}", id="b", index=0)],
        [delta("one", "", id="a", index=1), delta(None, '{"x": 1}', index=0)],
        [delta("one", {"x": 1}, id="a", index=0), delta(index=1)],
        [
            delta("one", '{"x": 1}', id="a"),
            {"choices": [{"index": 1, "delta": delta("two", "{}")["choices"][0]["delta"]}]},
        ],
    ],
    ids=["name in pieces", "placeholder", "sent again", "new id each time", "index changes", "object", "second choice"],
)
def test_an_odd_stream_of_one_call_runs_it_once(stream):
    assert made(ECHO.respond([{"id": "", "choices": []}, *stream, chunk("tool_calls")])) == [("one", {"x": 1})]


@pytest.mark.parametrize("format", FORMATS[:3])
def test_streamed_argument_text_reaches_validation_as_it_came(format):
    def pay(amount: Decimal):
        return str(amount)

    sent = '{"amount": 0.1234567890123456789012}', '{"amount": 1, "amount": 2}', "{'amount': 3,}", '{"amount": 4'
    turn = FunctionRegistry([pay]).respond(chunks(format, whole(format, None, *(("pay", text) for text in sent))))
    assert [result.value for result in turn.results] == ["0.1234567890123456789012", None, "3", None]
    assert [arguments for _, arguments in meaning(turn.messages)[0]][2:] == [{"amount": 3}, {}]


@pytest.mark.parametrize("format", FORMATS[:3])
def test_repeated_ids_are_replaced_in_the_message_and_the_results(format):
    reply = json.loads(json.dumps(whole(format, "Both.", ("one", {}), ("two", {}))).replace("call_1", "call_0"))
    turn = ECHO.respond(reply)
    assert meaning(turn.messages)[0] == [("one", {}), ("two", {})]
    assert [json.dumps(turn.messages).count(f'"{result.call.id}"') for result in turn.results] == [2, 2]


@pytest.mark.parametrize("format", FORMATS[:3])
def test_the_events_and_final_reply_of_a_stream_helper_are_read_too(format):
    reply, go = whole(format, "Calling.", ("one", {"x": 1})), [{"role": "user", "content": "Go."}]
    with Loopback(Events(chunks(format, reply))) as server:
        client = sdk_client(server.root, format)
        opened, final = {
            "openai": lambda: (client.chat.completions.stream(model="m", messages=go), "get_final_completion"),
            "openai-responses": lambda: (client.responses.stream(model="m", input=go), "get_final_response"),
            "anthropic": lambda: (client.messages.stream(model="m", messages=go, max_tokens=9), "get_final_message"),
        }[format]()
        with opened as stream:
            events, final = list(stream), getattr(stream, final)()
    for turn in ECHO.respond(events), ECHO.respond(final):
        assert (turn.text, made(turn)) == ("Calling.", [("one", {"x": 1})])
        assert "parsed" not in json.dumps(turn.messages)


def test_mistrals_thinking_goes_back_and_is_not_text():
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    turn = ECHO.respond([chunk(content=[thought]), chunk("stop", content="Yes.")])
    assert (turn.text, turn.messages[0]["content"]) == ("Yes.", [thought, {"type": "text", "text": "Yes."}])


def test_usage_counts_cached_and_reasoning_tokens_the_same_way_everywhere():
    details = {"cached_tokens": 7}, {"reasoning_tokens": 3}
    usages = [
        {"prompt_tokens": 10, "completion_tokens": 5}
        | dict(zip(["prompt_tokens_details", "completion_tokens_details"], details, strict=True)),
        {"input_tokens": 10, "output_tokens": 5}
        | dict(zip(["input_tokens_details", "output_tokens_details"], details, strict=True)),
        {"input_tokens": 1, "cache_creation_input_tokens": 2, "cache_read_input_tokens": 7, "output_tokens": 5}
        | {"output_tokens_details": {"thinking_tokens": 3}},
        {"promptTokenCount": 10, "cachedContentTokenCount": 7, "candidatesTokenCount": 2, "thoughtsTokenCount": 3},
    ]
    for format, usage in zip(FORMATS, usages, strict=True):
        reply = whole(format, "Hi.") | {"usageMetadata" if format == "gemini" else "usage": usage}
        assert ECHO.respond(reply).usage == Usage(10, 5, 7, 3)


CALL = ("one", {})
REFUSAL = {"type": "message", "role": "assistant", "content": [{"type": "refusal", "refusal": "I will not."}]}


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        ({"choices": []}, "no choices"),
        ([chunk(refusal="I will"), chunk("stop", refusal=" not.")], "I will not."),
        ([chunk(content="Hi"), chunk("error")], "broke off"),
        (whole("openai-responses") | {"output": [REFUSAL]}, "I will not."),
        (whole("openai-responses", None, CALL) | {"status": "queued"}, "queued"),
        (
            whole("openai-responses", None, CALL, stop="length") | {"incomplete_details": {"reason": "steered"}},
            "steered",
        ),
        ([{"type": "response.failed", "response": {"error": {"message": "Lost"}}}], "Lost"),
        ([{"type": "response.created"}, {"type": "error", "message": "Lost", "code": "server_error"}], "Lost"),
        (whole("anthropic", None, CALL) | {"stop_reason": "schema_enforcement_failed"}, "schema_enforcement_failed"),
        ([*chunks("anthropic", whole("anthropic", "Hi"))[:3], {"type": "error", "error": {"message": "Lost"}}], "Lost"),
        ({"promptFeedback": {"blockReason": "SAFETY"}}, "blocked.*SAFETY"),
        ({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, "MALFORMED_FUNCTION_CALL"),
        ({"candidates": []}, "no candidates"),
        ({"candidates": "text"}, "shape"),
        ([], "empty"),
    ],
)
def test_a_reply_that_cannot_be_used_says_why(reply, reason):
    with pytest.raises(ModelError, match=reason):
        ECHO.respond(reply)
