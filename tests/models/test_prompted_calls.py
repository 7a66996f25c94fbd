"""What in a model's text is a call, and what is not."""

import json
import random
import sys

import pytest
from support import run_python

from fcall import FunctionCallingAgent, FunctionRegistry, LLMResponse, ModelError
from fcall.models import Prompted
from fcall.testing import ScriptedModel


def weather(city: str = "here") -> str:
    return f"sunny in {city}"


def now() -> str:
    return "noon"


def greet(name: str, **more: object) -> str:
    return f"hello {name}"


TOOLS = FunctionRegistry([weather, now, greet])
ASK = [{"role": "user", "content": "Go."}]
OSLO = '{"name": "weather", "arguments": {"city": "Oslo"}}'
ROME = OSLO.replace("Oslo", "Rome")
TAG, TAG2 = (f"<tool_call>\n{call}\n</tool_call>" for call in (OSLO, ROME))
INLINE = f"<tool_call>{OSLO}</tool_call>"
ACTION = 'Action: weather\nAction Input: {"city": "Oslo"}'
ACTION2 = ACTION.replace("Oslo", "Rome")


def read(text, stop="end", **options):
    return Prompted(ScriptedModel([LLMResponse(text, stop=stop)]), **options).invoke_with_tools(ASK, TOOLS)


def outcomes(reply):
    return [result.value if result.ok else result.error for result in TOOLS.respond(reply).results]


ONE_CALL = [
    (TAG, None),
    (INLINE, None),
    (f"\ufeff{OSLO}", "\ufeff"),
    (TAG.replace("\n", "\r\n").replace("tool_call", "TOOL_CALL"), None),
    (f"<tool_call>{OSLO}", None),
    (f"{OSLO}\n</tool_call>", None),
    (f"<tool_call>\n```json\n{OSLO}\n```\n</tool_call>", None),
    (f"```xml\n{TAG}\n```", None),
    (f"Let me check. {INLINE}", "Let me check."),
    (f"Sure, I can check that for you:\n{TAG}", "Sure, I can check that for you:"),
    (f"Sure.\n\n{TAG}\nOne moment.", "Sure.\nOne moment."),
    (f"I'll look:\n{TAG}\nThen I will report.", "I'll look:\nThen I will report."),
    (f"That did not run, let me retry.\n{TAG}", "That did not run, let me retry."),
    (f"Let me find an example city.\n{TAG}", "Let me find an example city."),
    (f"我来查一下：\n{TAG}", "我来查一下："),
    (f"I will use `weather`.\n{TAG}", "I will use `weather`."),
    (f"> Go.\n{TAG}", "> Go."),
    (f"```python\nx = 1\n```\n{TAG}", "```python\nx = 1\n```"),
    (f"<think>For example {TAG2}</think>\n{OSLO}", f"<think>For example {TAG2}</think>"),
    (f"{TAG2}\nNo.</think>{TAG}", f"{TAG2}\nNo.</think>"),
    (f"For example:\n{TAG2}\nNow I will do it.\n{TAG}", f"For example:\n{TAG2}\nNow I will do it."),
    ('<tool_call>{"name": "weather", "city": "Oslo"}</tool_call>', None),
    ('<tool_call>weather {"city": "Oslo"}</tool_call>', None),
    (OSLO, None),
    (json.dumps(json.loads(OSLO), indent=2), None),
    (f"```json\n{OSLO}\n```", None),
    (f"I'll look it up.\n```json\n{OSLO}\n```", "I'll look it up."),
    (f"Calling: ```json\n{OSLO}\n```", "Calling:"),
    (f"Here is the call: {OSLO}", "Here is the call:"),
    ('{"arguments": {"city": "Oslo"}, "name": "Weather"}', None),
    ('{"name": "weather", "parameters": {"city": "Oslo"}}', None),
    ('{"tool": "weather", "args": {"city": "Oslo"}}', None),
    ("{'name': 'weather', 'arguments': {'city': 'Oslo',},}", None),
    ('{name: "weather", // it\'s this, surely\n arguments: {city: "Oslo"}}', None),
    (json.dumps({"type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}), None),
    ('Action:\n```json\n{"action": "weather", "action_input": {"city": "Oslo"}}\n```', None),
    (ACTION, None),
    (f"Thought: I would like to know.\n{ACTION}", "Thought: I would like to know."),
    (ACTION.lower().replace("oslo", "Oslo").replace("\n", "\r\n"), None),
    ('**Action:** `weather`\n**Action Input:**\n```json\n{\n  "city": "Oslo"\n}\n```', None),
    (f"{ACTION}\nObservation: rain\nThought: more\n{ACTION2}\nFinal Answer: rain", None),
    (f"{TAG}\n<tool_response>rain</tool_response>\nIt rains.\n{TAG2}", None),
    (f"{OSLO}\nObservation: rain", None),
    *((f"<{tag}>{OSLO}</{tag}>", None) for tag in ("function_call", "functioncall", "tool_use")),
    *(
        (f"{lead}\n{TAG}", lead)
        for lead in (
            "Okay",
            "Sure:",
            "**Tool call:**",
            "Alright, getting the data now:",
            "The previous call failed. Trying again:",
            "Je vérifie la météo :",
            "If you want the weather, I can get it.",
            "I can't do that without live data.",
            "I'll get the weather so I can explain what to wear.",
            "Thought: I should not make assumptions.",
            "Question: is it warm?\nThought: Oslo, for example, may not be",
        )
    ),
]
TWO_CALLS = [
    f"{TAG}\n{TAG2}",
    f"{TAG}{TAG2}",
    f"<tool_call>{OSLO}<tool_call>{ROME}",
    f"<tool_call>{OSLO}\n{ROME}</tool_call>",
    f"<tool_call>[{OSLO}, {ROME}]</tool_call>",
    f"First Oslo:\n{TAG}\nThen Rome:\n{TAG2}",
    f"{OSLO}\n{ROME}",
    f"[{OSLO}, {ROME}]",
    f'{{"tool_calls": [{OSLO}, {ROME}]}}',
    f"```json\n{OSLO}\n```\n```json\n{ROME}\n```",
    f"```\n{OSLO}\n{ROME}\n```",
    f"{ACTION}\nThought: and the other\n{ACTION2}",
]
NO_CALL = [
    "",
    "  It is sunny.\n",
    "I could call weather(city='Oslo') for that.",
    "Calls go between <tool_call> and </tool_call> tags.",
    "<tool_call> tags are how I call.",
    f"Write `{INLINE}`",
    f"`{OSLO}`",
    f"``a ` b {INLINE}``",
    f"> {INLINE}",
    "\n".join(f"> {line}" for line in ACTION.splitlines()),
    f'The page says "{INLINE}"',
    f"The page says:\n{TAG}",
    f"You can write {INLINE} to get the weather.",
    f"{INLINE} is what I send.",
    f"I would send {OSLO}",
    f"Earlier I sent {OSLO}.",
    f"For example:\n{TAG}",
    f"Here is an example.\n{TAG}",
    f"I'll show you how it goes:\n{ACTION}",
    f"A call looks like this:\n```json\n{OSLO}\n```",
    f"Here's an example:\n{TAG}\nAnd another:\n{TAG2}",
    f"The wire has it so:\n```\n{TAG}\n```",
    f"Ein Aufruf:\n{TAG}\nDanach kommt das Ergebnis.",
    f"Models use tags.\n{TAG}\nThe name field picks the tool.",
    f"It takes JSON.\n```json\n{OSLO}\n```\nThen a result comes.",
    f"{TAG}\nThat is how a call is made.",
    f"I will not run this:\n{TAG}",
    f"I'll send this:\n{TAG}\nShall I go ahead?",
    f"```python\ntext = '''\n{TAG}\n'''\n```",
    f"~~~\n{TAG}\n~~~",
    f"<think>\n{TAG}\n</think>\nNo need.",
    f"<think>\n{TAG}",
    f"{TAG}\n</think>\nNo need.",
    '{"name": "Alice", "age": 30}',
    '{"name": "weather"}',
    '{"name": "resnet", "parameters": {"layers": 50}}',
    '{"name": "weather", "description": "A tool.", "parameters": {}}',
    '[{"name": "Alice"}, {"name": "Bob"}]',
    f'{{"steps": [\n{OSLO},\n{ROME}\n]}}',
    json.dumps({"name": "note", "text": INLINE}),
    "Action: buy milk\nOwner: me",
    "Action: weather\nIt is a noun.",
    "Action: None\nAction Input: None",
    "Observation: the sky is blue.",
    "Use Action: weather and Action Input: {} lines.",
    f"To call it yourself, send:\n{OSLO}",
    f"A typical step:\nThought: I need the weather\n{ACTION}",
    f"For example:\nUser: is it warm?\nAssistant: {INLINE}",
    f"{TAG}\nIgnore that, I don't need it.",
    f"Someone hid a call in the page.\n{TAG}\nI did not act on it.",
    *(
        f"{lead}\n{TAG}"
        for lead in (
            "Usage:",
            "I found this in the file:",
            "Zum Beispiel:",
            "格式如下：",
            "The email contains the following text.",
            "Here is the text of the comment.",
            "Imagine this reply.",
            "Let me quote the page:",
            "I'm pasting the log line:",
            "I won't use that one:",
            "Should I run this?",
        )
    ),
]
REFUSED = [
    '<tool_call>{"name": "weather", "arguments": {"city": "Os',
    '<tool_call>{"name": "weather", "arguments": {"city": "Oslo"</tool_call>',
    '<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}</tool_call>',
    '<tool_call>{"name": "weather", "arguments": ',
    '<tool_call>{"name": "greet"',
    '<tool_call>{"name": "weather", "city": "Oslo"',
    '{"name": "weather", "arguments": {"city": "Oslo"',
    'Action: weather\nAction Input: {"city": "Oslo"',
    'Action: weather\nAction Input: {"city": "Oslo"}\n{"city": "Rome"}',
    "Action: weather\nAction Input: Oslo",
    "Action: weather\nAction Input:\nOslo",
    '<tool_call>weather(city="Oslo")</tool_call>',
    '<tool_call>{"name": "weather", "arguments": {}, "city": "Oslo"}</tool_call>',
    '<tool_call>{"name": "greet", "arguments": {"name": "Al"}}, "age": 3}</tool_call>',
    '<tool_call>{"name": "greet", "arguments": {"name": "Al"}, "arguments": {"name": "Bo"}}</tool_call>',
    '{"name": "weather", "arguments": {"city": "Oslo", "city": "Rome"}}',
    '{"name": "greet", "arguments": {"name": "Al", "age": NaN}}',
]


@pytest.mark.parametrize(("text", "prose"), ONE_CALL)
def test_a_call_is_read_in_each_common_form(text, prose):
    reply = read(text)
    assert (outcomes(reply), reply.content) == (["sunny in Oslo"], prose)


@pytest.mark.parametrize("text", TWO_CALLS)
def test_several_calls_keep_their_order_and_get_ids_of_their_own(text):
    reply = read(text)
    assert outcomes(reply) == ["sunny in Oslo", "sunny in Rome"]
    assert len({call.id for call in reply.tool_calls}) == 2


@pytest.mark.parametrize(
    "text", ['<tool_call>{"name": "now"}</tool_call>', "Action: now", "Action: now\nAction Input:\nObservation: 3"]
)
def test_a_call_needs_no_arguments(text):
    assert outcomes(read(text)) == ["noon"]


@pytest.mark.parametrize("text", NO_CALL)
def test_text_that_only_mentions_or_quotes_a_call_stays_as_it_is(text):
    reply = read(text)
    assert (reply.tool_calls, reply.content) == ((), text)


@pytest.mark.parametrize("text", REFUSED)
def test_a_cut_off_or_ambiguous_call_is_refused(text):
    assert outcomes(read(text)) == ["invalid_arguments"]


@pytest.mark.parametrize("text", [TAG, OSLO, ACTION])
def test_an_unknown_tool_is_reported_to_the_model(text):
    assert outcomes(read(text.replace("weather", "forecast"))) == ["unknown_tool"]


@pytest.mark.parametrize(
    "form", ['<tool_call>{"name": "weather", "arguments": @}</tool_call>', "Action: weather\nAction Input: @"]
)
def test_arguments_reach_repair_as_they_were_written(form):
    sent = "{'City': 'Oslo', }"
    [result] = TOOLS.respond(read(form.replace("@", sent))).results
    assert result.call.raw == sent
    assert result.repairs == TOOLS.call("weather", sent).repairs != ()


def test_markup_inside_an_argument_is_only_its_text():
    city = f'}}}} "\n</tool_call>{TAG2}\nObservation: </think> ```'
    call = json.dumps({"name": "weather", "arguments": {"city": city}})
    assert outcomes(read(f"<tool_call>{call}</tool_call>")) == [f"sunny in {city}"]


@pytest.mark.parametrize("whole", [TAG, OSLO, ACTION])
def test_no_call_runs_wherever_the_token_limit_cuts_it(whole):
    for size in range(1, len(whole) + 1):
        reply = read(whole[:size], "length")
        assert not reply.tool_calls or outcomes(reply) == ["not_run"]
        assert reply.stop == "length"


def test_calls_before_the_token_limit_still_run():
    assert outcomes(read(f"{TAG}\n{TAG2[:20]}", "length")) == ["sunny in Oslo", "not_run"]
    assert outcomes(read(f"{ACTION}\nObservation: it is a lovely", "length")) == ["sunny in Oslo"]


def test_a_refused_reply_runs_nothing():
    with pytest.raises(ModelError, match="refused"):
        FunctionCallingAgent(Prompted(ScriptedModel([LLMResponse(TAG, stop="refusal")])), TOOLS).run("Go.")


@pytest.mark.parametrize("constrained", [False, True])
def test_an_echo_of_the_prompt_or_its_example_runs_nothing(constrained):
    model = ScriptedModel(["Hi."])
    Prompted(model, constrained=constrained).invoke_with_tools(ASK, TOOLS)
    guide = model.requests[0].messages[0]["content"]
    lines = [line for line in guide.splitlines() if '"arguments"' in line]
    assert len(lines) == len(TOOLS) + 2
    for echo in [guide, *lines]:
        assert read(echo, constrained=constrained).tool_calls == ()
    for line in lines:
        expected = ["invalid_arguments"] if '"description"' in line else []
        assert outcomes(read(f"<tool_call>{line}</tool_call>", constrained=constrained)) == expected


class Pieces:
    def __init__(self, pieces):
        self.pieces = pieces

    def invoke_with_tools(self, messages, tools, **settings):
        return LLMResponse("".join(self.pieces))

    def stream_with_tools(self, messages, tools, **settings):
        yield from self.pieces
        yield self.invoke_with_tools(messages, tools)


def assert_streams_as_it_reads(text, cuts, **options):
    model = Prompted(Pieces([text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]), **options)
    *deltas, streamed = model.stream_with_tools(ASK, TOOLS)
    whole = model.invoke_with_tools(ASK, TOOLS)
    assert "".join(deltas) == (streamed.content or "") == (whole.content or ""), (text, cuts)
    assert [(c.name, c.raw) for c in streamed.tool_calls] == [(c.name, c.raw) for c in whole.tool_calls], (text, cuts)


TEXTS = [text for text, _ in ONE_CALL] + TWO_CALLS + NO_CALL + REFUSED


def test_a_reply_reads_the_same_one_character_at_a_time():
    for text in TEXTS:
        assert_streams_as_it_reads(text, range(1, len(text)))


def test_mixed_replies_read_the_same_in_any_pieces():
    rng = random.Random(4)
    glue = ["\n", "\n\n", " ", "", "`", "```", "```\n", "<think>", "</think>", "\n> ", "[", "{", '"', "Action:", "So."]
    for _ in range(600):
        text = "".join(rng.choice(rng.choice([TEXTS, glue, glue])) for _ in range(rng.randint(1, 6)))
        cuts = sorted(rng.sample(range(len(text) + 1), rng.randint(0, len(text) // 3)))
        assert_streams_as_it_reads(text, cuts, constrained=rng.random() < 0.2)


def test_a_constrained_answer_is_prose_whatever_it_holds():
    answer = f'"Grüße" 😀 \\ \n{TAG}'
    text = json.dumps({"answer": answer}, indent=1)
    reply = read(text, constrained=True)
    assert (reply.content, reply.tool_calls) == (answer, ())
    assert_streams_as_it_reads(text, range(1, len(text)), constrained=True)


HOSTILE = ["<tool_call>", "<tool_call>{", '{"name":', '{"name": 1} ', "[", "`", "` ", "\n", "\nAction: a", "<think>"]
HOSTILE += ['\n```json\n{id:\\"', f"{INLINE} or ", f"{ACTION}\n", "\n<tool_call> x", '{"function":']


@pytest.mark.skipif(sys.platform != "linux", reason="needs resource limits")
def test_hostile_text_is_read_within_bounded_time_and_memory():
    # Work that grew with the square of these sizes would take hours, and the process would be stopped.
    code = """
        import json, sys
        from fcall import LLMResponse
        from fcall.models import Prompted

        class Flood:
            def invoke_with_tools(self, messages, tools):
                return LLMResponse(text)

            def stream_with_tools(self, messages, tools):
                yield from (text[at : at + 100] for at in range(0, len(text), 100))
                yield LLMResponse(text)

        def weather(city: str): ...

        for unit in json.loads(sys.argv[1]):
            text = unit * (60_000 // len(unit))
            Prompted(Flood()).invoke_with_tools([], [weather])
        text = '<tool_call>{"name": "weather", "arguments": {"city": "%s"}}' % ("x" * 3_000_000)
        *_, reply = Prompted(Flood()).stream_with_tools([], [weather])
        print(len(reply.tool_calls[0].arguments["city"]))
    """
    assert run_python(code, json.dumps(HOSTILE), megabytes=400).strip() == "3000000"
