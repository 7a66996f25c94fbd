import asyncio
import itertools
import json
import subprocess

import pytest

from fcall import DefinitionError, FunctionRegistry, Injected, tool

mcp = pytest.importorskip("mcp", reason="needs the mcp extra")
import httpx2  # noqa: E402

from fcall.mcp import make_server  # noqa: E402

both_protocols = pytest.mark.parametrize("mode", ["auto", "legacy"])
orders = itertools.count()
YES = mcp.types.ElicitResult(action="accept", content={"approve": True})


def using(server, work, **settings):
    async def main():
        async with mcp.Client(server, **settings) as client:
            return await asyncio.wait_for(work(client), 60)

    return asyncio.run(main())


async def text(client, name, /, **arguments):
    return (await client.call_tool(name, arguments)).content[0].text


def answering(answer, asked=[]):
    async def callback(context, params):
        asked.append(params.message)
        return answer

    return {"elicitation_callback": callback}


@both_protocols
def test_tools_are_listed_and_called_by_the_registry_s_rules(url, mode):
    async def work(client):
        assert "user" not in json.dumps([t.input_schema for t in (await client.list_tools()).tools])
        assert (await client.call_tool("math.add", {"a": "1", "b": 2})).structured_content == {"sum": 3}
        assert (await text(client, "query"), await text(client, "whoami")) == ("7", "ann")
        assert "invalid_arguments" in await text(client, "whoami", user="root")
        failed = await client.call_tool("leak")
        assert (failed.is_error, "hunter2" in failed.model_dump_json()) == (True, False)
        with pytest.raises(mcp.MCPError, match="no tool"):
            await client.call_tool("absent")

    using(url, work, mode=mode)


def test_media_leaves_and_the_app_s_value_does_not(url):
    result = using(url, lambda client: client.call_tool("picture"))
    assert [block.type for block in result.content] == ["text", "image", "audio", "resource"]
    assert "hunter2" not in result.model_dump_json()


def test_a_busy_sync_tool_holds_up_neither_the_protocol_nor_parallel_tools(url):
    assert using(url, lambda client: asyncio.gather(text(client, "hold"), text(client, "release")))[0] == "true"


@both_protocols
@pytest.mark.parametrize(
    "answer",
    [
        None,
        {"action": "decline", "content": {"approve": True}},
        {"action": "cancel"},
        {"action": "accept"},
        {"action": "accept", "content": {"approve": False}},
        {"action": "accept", "content": {"approve": "false"}},
    ],
    ids=str,
)
def test_only_a_yes_from_the_client_approves(url, mode, answer):
    order, asked = next(orders), []
    settings = answering(mcp.types.ElicitResult(**answer)) if answer else {}
    assert "(denied)" in using(url, lambda client: text(client, "refund", order=order), mode=mode, **settings)
    assert using(url, lambda c: text(c, "refund", order=order), mode=mode, **answering(YES, asked)) == "1"
    assert asked == [f'Run refund with {{"order":{order}}}?']


@pytest.mark.parametrize(("mode", "says"), [("auto", "(denied)"), ("legacy", "1")])
def test_a_call_inside_a_call_is_asked_about_or_denied(url, mode, says):
    assert says in using(url, lambda c: text(c, "delegate", order=next(orders)), mode=mode, **answering(YES))


def test_an_answer_fits_one_call_once():
    ran = []

    async def work(client):
        async def send(note, ticket=None):
            answers = {"input_responses": {"approval": YES}, "request_state": ticket}
            return await client.session.call_tool("f", {"note": note}, allow_input_required=True, **answers)

        question = await send("a\u202eb")
        assert "a\\u202eb" in question.input_requests["approval"].params.message
        assert (await send("edited", question.request_state)).input_requests
        ticket = (await send("a", "made up")).request_state
        assert not (await send("a", ticket)).is_error
        assert (await send("a", ticket)).input_requests

    registry = FunctionRegistry([tool(lambda note: ran.append(note), name="f", approval=True)])
    using(make_server(registry), work, **answering(YES))
    assert ran == ["a"]


@both_protocols
def test_clients_hear_of_changes(url, mode):
    async def work(client):
        assert client.server_capabilities.tools.list_changed
        if mode == "legacy":
            while heard.empty():  # Its stream for notices opens in the background.
                await client.call_tool("grow", {"name": f"new{next(orders)}"})
                await asyncio.sleep(0.05)
            return
        async with client.listen(tools_list_changed=True) as events:
            await client.call_tool("grow", {"name": "newest"})
            await anext(aiter(events))
        assert "newest" in [t.name for t in (await client.list_tools()).tools]

    heard = asyncio.Queue()
    using(url, work, mode=mode, message_handler=heard.put)


def test_context_can_come_from_each_request_and_a_missing_entry_is_logged(caplog):
    def whoami(user: Injected[str]):
        return user

    async def context(request):
        return {"user": request.method}

    registry = FunctionRegistry([whoami])
    assert using(make_server(registry, context=context), lambda client: text(client, "whoami")) == "tools/call"

    async def work(client):
        with pytest.raises(mcp.MCPError, match="not set up"):
            await client.call_tool("whoami")

    using(make_server(registry), work)
    assert "context has no 'user'" in caplog.text


def test_a_faulty_tool_stops_the_start():
    def faulty(lock: asyncio.Lock): ...

    with pytest.raises(DefinitionError, match="faulty"):
        make_server(FunctionRegistry([faulty]))


@pytest.mark.parametrize(
    ("headers", "status"), [({"Host": "other.example"}, 421), ({"Origin": "http://other.example"}, 403)]
)
def test_http_is_on_loopback_and_refuses_other_sites(url, headers, status):
    assert url.startswith("http://127.0.0.1:")
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    assert httpx2.post(url, json=ping, headers=headers, trust_env=False).status_code == status


def test_stdout_carries_the_protocol_alone_and_the_server_ends_with_its_input(serve_shop):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(serve_shop, encoding="utf-8", **pipes) as server:

        def send(method, params=None, **id):
            print(json.dumps({"jsonrpc": "2.0", "method": method, "params": params or {}, **id}), file=server.stdin)
            server.stdin.flush()
            return json.loads(server.stdout.readline()) if id else None

        send("initialize", hello, id=1)
        send("notifications/initialized")
        assert send("tools/call", {"name": "noisy"}, id=2)["result"]["content"][0]["text"] == "quiet 世界"
        both = [send("tools/call", {"name": "grow", "arguments": {"name": "n"}}, id=3), json.loads(next(server.stdout))]
        assert "notifications/tools/list_changed" in [message.get("method") for message in both]
        rest, log = server.communicate(timeout=60)
    assert (rest, server.returncode) == ("", 0)
    assert all(noise in log for noise in ("raw noise", "child noise", "buffered noise", "noise at exit"))
    assert "Traceback" not in log


def test_fastmcp_uses_the_server_over_http_and_stdio(fastmcp_python, programs, url, serve_shop):
    command = [fastmcp_python, programs / "fastmcp_client.py", url, *serve_shop]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.stdout.split() == ["used", "used"], done.stderr
