"""Model strings, keys, and each host's quirks."""

import json
import re

import httpx2
import openai
import pytest
from loopback import Events, Reply, chat, chunk
from wires import meaning, model_at, served, whole

from fcall import DefinitionError, FunctionCallingAgent, Media, ModelError, Tool, ToolOutput
from fcall.models import OpenAIChat, model_from

GO = [{"role": "user", "content": "Go."}]
FORMAT_OF = {"anthropic": "anthropic", "gemini": "gemini", "openai-responses": "openai-responses"}
NAMES = ["openai", "openai-responses", "anthropic", "gemini", "deepseek", "groq", "mistral", "openrouter", "ollama"]


def add(a: int, b: int = 1) -> int:
    return a + b


@pytest.fixture
def hosts(server, monkeypatch):
    """Every provider is at the loopback server, with a key of its own."""
    for name in set(NAMES) - {"openai-responses"}:
        monkeypatch.setenv(f"{name.upper()}_BASE_URL", server.root if name == "anthropic" else server.url)
        monkeypatch.setenv(f"{name.upper()}_API_KEY", f" secret-{name}\n")
    for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, "secret-openai")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: secret-openai\nauthorization: secret-openai")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Api-Key: secret-anthropic")
    return server


@pytest.fixture
def intercepted(server, monkeypatch):
    """Requests for the providers' real addresses end in this list."""
    requests = []

    def handle(self, request):
        requests.append(request)
        return httpx2.Response(200, json=chat("Hi."))

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", handle)
    return requests


def secrets_in(request):
    return set(re.findall(r"secret-(\w+)", str(request.headers)))


@pytest.mark.parametrize("name", NAMES)
def test_each_provider_gets_its_own_key_and_no_other(hosts, name):
    hosts.play(whole(FORMAT_OF.get(name, "openai"), "Hi."))
    assert FunctionCallingAgent(f" {name.upper()}:vendor/m:8b").run("Go.").output == "Hi."
    assert secrets_in(hosts.requests[0]) == {name.partition("-")[0]}
    assert "vendor/m:8b" in (hosts.requests[0].path if name == "gemini" else hosts.bodies[0]["model"])


def test_another_base_url_gets_nothing_from_the_environment(hosts, format):
    hosts.play(whole(format, "Hi."))
    assert model_at(hosts, format, api_key=None).invoke_with_tools(GO, []).content == "Hi."
    assert secrets_in(hosts.requests[0]) == set()
    assert "authorization" not in hosts.requests[0].headers


@pytest.mark.parametrize("name", NAMES[:-1])
def test_a_missing_key_names_its_variable(hosts, monkeypatch, name):
    variable = f"{name.partition('-')[0].upper()}_API_KEY"
    monkeypatch.setenv(variable, "")
    with pytest.raises(ModelError, match=variable) as caught:
        FunctionCallingAgent(f"{name}:m").run("Go.")
    assert (caught.value.run.messages, hosts.requests) == (GO, [])


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("https://api.deepseek.com/v1", "deepseek"),
        ("https://API.OPENAI.com:443/v1", "openai"),
        ("https://api.openai.com.example.com/v1", None),
        ("https://api.openai.com@example.com/v1", None),
        ("http://api.openai.com/v1", None),
    ],
)
def test_a_known_hosts_url_takes_that_hosts_key(hosts, intercepted, url, key):
    OpenAIChat("m", base_url=url).invoke_with_tools(GO, [])
    assert set(re.findall(r"secret-(\w+)", str(intercepted[0].headers.raw))) == {key} - {None}


@pytest.mark.parametrize(
    ("host", "url"),
    [("", "localhost:11434"), ("0.0.0.0", "0.0.0.0:11434"), (":99", "localhost:99"), ("http://box:1/", "box:1")],
)
def test_ollama_needs_no_key_and_reads_its_host_variable(intercepted, monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    model_from("ollama:m").invoke_with_tools(GO, [])
    assert str(intercepted[0].url) == f"http://{url}/v1/chat/completions"


def test_a_bare_url_asks_the_server_for_its_model(server, monkeypatch):
    monkeypatch.setenv("FCALL_API_KEY", "secret-own")
    model = model_from(server.url)
    server.play({"data": [{"id": "a"}, {"id": "b"}]}, {"data": [{"id": "only"}]}, chat("Hi."), chat("Hi."))
    with pytest.raises(ModelError, match="#model.*a, b"):
        model.invoke_with_tools(GO, [])
    model.invoke_with_tools(GO, [])
    model_from(server.url + "#named").invoke_with_tools(GO, [])
    assert [body and body["model"] for body in server.bodies] == [None, None, "only", "named"]
    assert all(secrets_in(request) == {"own"} for request in server.requests)


@pytest.mark.parametrize("name", ["gpt-4o", "openai:", "opnai:m", ""])
def test_a_bad_string_lists_the_providers(name):
    with pytest.raises(DefinitionError, match="anthropic, .*ollama"):
        FunctionCallingAgent(name)


@pytest.mark.parametrize(("name", "limit"), [("openai", 128), ("gemini", 512)])
def test_too_many_tools_are_refused_before_the_request(hosts, name, limit):
    tools = [Tool(add, name=f"t{i}") for i in range(limit + 2)]
    with pytest.raises(DefinitionError, match=f"'t{limit}'"):
        FunctionCallingAgent(f"{name}:m", tools).run("Go.")
    assert hosts.requests == []


def test_a_parameter_name_that_anthropic_refuses_is_named_before_the_request(hosts):
    def weather(城市: str): ...

    with pytest.raises(DefinitionError, match="'weather'.*'城市'"):
        FunctionCallingAgent("anthropic:m", [add, weather]).run("Go.")
    assert hosts.requests == []


def test_a_history_fits_each_compatible_host(hosts):
    def look():
        return ToolOutput("Seen.", media=[Media(b"png", "image/png")])

    reply = chat(None, ("look", {}), reasoning="Hm.", reasoning_details=[{"type": "reasoning.text", "text": "Hm."}])
    reply["choices"][0]["message"]["tool_calls"][0]["id"] = "toolu_" + "x" * 50
    hosts.play(reply, chat("Done."))
    history = FunctionCallingAgent("openrouter:m", [look]).run("Go.").messages
    assert hosts.bodies[1]["messages"][1].keys() >= {"reasoning", "reasoning_details"}

    def sent_to(name):
        hosts.play(Events([chunk("stop", content="Hi.")]))
        list(model_from(f"{name}:m").stream_with_tools(history, [look]))
        assert meaning(hosts.bodies[0]["messages"]) == ([("look", {})], ["Seen."])
        assert ("stream_options" in hosts.bodies[0]) == (name != "mistral")
        return hosts.bodies[0]["messages"]

    mistral, deepseek, plain = sent_to("mistral"), sent_to("deepseek"), sent_to("openai")
    assert re.fullmatch("[A-Za-z0-9]{9}", mistral[2]["tool_call_id"])
    assert [message["role"] for message in mistral[2:5]] == ["tool", "assistant", "user"]
    assert mistral[1].keys() == plain[1].keys() == {"role", "content", "tool_calls"}
    assert len(plain[2]["tool_call_id"]) <= 40
    assert deepseek[1]["reasoning_content"] == ""
    assert "(image/png) was left out" in deepseek[3]["content"]


def test_geminis_compatible_endpoint_gets_a_signature_for_foreign_calls(hosts, intercepted):
    history = [*GO, chat(None, ("add", {}))["choices"][0]["message"]]
    OpenAIChat("m", base_url="https://generativelanguage.googleapis.com/v1beta/openai").invoke_with_tools(history, [])
    assert b'"thought_signature":"skip_thought_signature_validator"' in intercepted[0].content


def test_azures_client_still_finds_the_deployment(server):
    server.play(chat("Hi."))
    with openai.AzureOpenAI(azure_endpoint=server.root, api_key="k", api_version="1") as client:
        OpenAIChat("mine", client=client).invoke_with_tools(GO, [add])
    assert server.requests[0].path.startswith("/openai/deployments/mine/chat/completions")


def test_an_async_client_alone_serves_sync_code(server):
    server.play(chat("Hi."), Events([chunk("stop", content="Ho.")]))
    model = OpenAIChat("m", async_client=openai.AsyncOpenAI(base_url=server.url, api_key="k"))
    assert model.invoke_with_tools(GO, []).content == "Hi."
    assert list(model.stream_with_tools(GO, []))[-1].content == "Ho."


def test_anthropic_gets_legal_ids_and_no_empty_text(server):
    call = {"id": "functions.add:0", "type": "function", "function": {"name": "add", "arguments": "{'a': 1}"}}
    turn = [
        {"role": "assistant", "content": " ", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": "2"},
    ]
    server.play(whole("anthropic", "Hi."))
    history = [*GO, *turn, *turn, {"role": "assistant", "content": ""}, *GO]
    model_at(server, "anthropic", parallel_tool_calls=False).invoke_with_tools(history, [add])
    (body,) = server.bodies
    assert meaning(body["messages"]) == ([("add", {"a": 1})] * 2, ["2", "2"])
    assert [len(message["content"]) for message in body["messages"]] == [1, 1, 1, 1, 2]
    assert len({message["content"][0]["id"] for message in body["messages"][1::2]} - {call["id"]}) == 2
    assert body["tool_choice"] == {"type": "auto", "disable_parallel_tool_use": True}


@pytest.mark.parametrize("stream", [False, True])
def test_anthropics_paused_reply_is_sent_back_as_it_came(server, stream):
    paused = whole("anthropic", "Searching.", stop="pause")
    paused["content"].append({"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}})
    server.play(served("anthropic", paused, stream), served("anthropic", whole("anthropic", "Found."), stream))
    agent = FunctionCallingAgent(model_at(server, "anthropic"))
    assert (list(agent.stream("Go."))[-1].run if stream else agent.run("Go.")).output == "Found."
    assert server.bodies[1]["messages"][-1] == {"role": "assistant", "content": paused["content"]}


def test_thinking_that_anthropic_refuses_after_a_change_is_left_out_from_then_on(server):
    def thought(signature):
        reply = whole("anthropic", None, ("add", {"a": 1}))
        return reply | {"content": [{"type": "thinking", "thinking": "Hm.", "signature": signature}, *reply["content"]]}

    words = "messages.1.content.0: Invalid `signature` in `thinking` block. It is bound to a different conversation."
    refusal = Reply({"type": "error", "error": {"type": "invalid_request_error", "message": words}}, 400)
    server.play(thought("old"), refusal, thought("new"), whole("anthropic", "Two."))
    assert FunctionCallingAgent(model_at(server, "anthropic"), [add]).run("Go.").output == "Two."
    assert [re.findall(r'"signature": "(\w+)"', json.dumps(body)) for body in server.bodies] == [
        [],
        ["old"],
        [],
        ["new"],
    ]


@pytest.mark.parametrize("stream", [False, True])
def test_geminis_reply_in_two_parts_is_continued_with_its_token(server, stream):
    first = whole("gemini", "One, ")
    first["candidates"][0] |= {"finishReason": "CONTINUATION", "continuationToken": "VE9LRU4="}
    server.play(served("gemini", first, stream), served("gemini", whole("gemini", "two."), stream))
    agent = FunctionCallingAgent(model_at(server, "gemini", temperature=0))
    assert (list(agent.stream("Go."))[-1].run if stream else agent.run("Go.")).output == "One, two."
    assert server.bodies[1] == server.bodies[0] | {"continuationToken": "VE9LRU4="}
    assert server.bodies[0]["generationConfig"] == {"temperature": 0}
