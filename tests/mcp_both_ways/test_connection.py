import asyncio
import os
import socket
import sys
import threading
from concurrent.futures import ProcessPoolExecutor

import pytest
from support import ROOT, run_python

from fcall import ApprovalRequired, DefinitionError, FunctionRegistry, Media

mcp = pytest.importorskip("mcp", reason="needs the mcp extra")
from fcall.mcp import MCPConnection, MCPConnectionError  # noqa: E402


@pytest.fixture
def bare(programs):
    return [sys.executable, "-S", programs / "bare_server.py"]


def until(registry, holds):
    seen = threading.Event()
    stop = registry.watch(lambda: holds() and seen.set())
    assert holds() or seen.wait(60)
    stop()


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def test_every_page_joins_and_a_bad_tool_is_left_out_alone(bare, side):
    with socket.create_server(("127.0.0.1", 0)) as trap:
        with MCPConnection([*bare, f"http://127.0.0.1:{trap.getsockname()[1]}/schema"], prefix="r_") as remote:
            registry = remote.registry
            assert set(remote.skipped) == {"bad type", "bad root", "bad shape", "bad required", "bad ref", "None"}
            assert len(registry.schemas(strict=True)) == 8
            read = registry["r_files.read"]
            assert side.call(registry, read.wire_name, {"n": "1", "self": None}).value == {"n": 1, "self": None}
            assert side.call(registry, read.name, {"n": "x"}).error == "invalid_arguments"
        trap.setblocking(False)
        with pytest.raises(BlockingIOError):
            trap.accept()


def test_each_kind_of_answer_becomes_a_result(bare):
    blocks = [
        {"type": "text", "text": "one"},
        {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "two"}},
        {"type": "resource", "resource": {"uri": "file:///x/..%2Fb.bin", "blob": "Ymlu"}},
        {"type": "resource_link", "uri": "file:///c", "name": "c"},
        {"type": "image", "data": "a", "mimeType": "image/png"},
    ]
    with MCPConnection(bare) as remote:
        call = remote.registry.call
        result = call("reply", {"content": blocks})
        assert result.content.startswith("one\ntwo\n[c](file:///c)\n[an attachment was left out")
        assert result.media == (Media(b"bin", "application/octet-stream", "b.bin"),)
        assert call("reply", {"content": blocks[:1], "isError": True}).content == "Error (failed): one"
        assert "malformed" in call("reply", {"content": 5}).content
        assert "Not today." in call("refuse").content
        assert call("reply", {"content": []}).content == "(empty)"


def test_a_server_gets_no_secret_that_it_was_not_given(bare, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "hunter2")
    with MCPConnection(bare, env={"GIVEN": "1"}) as remote:
        env = remote.registry.call("state").value["env"]
    assert (env["GIVEN"], "SOME_API_KEY" in env) == ("1", False)


def test_a_call_that_hangs_times_out_and_is_cancelled(bare, side):
    with MCPConnection(bare) as remote:
        registry = remote.registry
        assert registry["hang"].options["timeout"] == 60
        registry.register(registry["hang"], timeout=0.1, replace=True)
        assert side.call(registry, "hang").error == "timeout"
        assert any(side.call(registry, "state").value["cancelled"] for _ in range(1000))


def test_the_registry_s_defaults_hold_but_not_its_executor(bare):
    with ProcessPoolExecutor(1) as pool:
        registry = FunctionRegistry(approval=True, timeout=99, executor=pool)
        with MCPConnection(bare, registry, only=["state"]):
            assert [tool.options["timeout"] for tool in registry] == [99]
            with pytest.raises(ApprovalRequired):
                registry.call("state")
            assert registry.call("state", approve=lambda call: True).ok


def test_a_server_that_dies_gives_error_results(bare, side):
    with MCPConnection(bare, FunctionRegistry([abs])) as remote:
        first, second = side.call(remote.registry, "die"), side.call(remote.registry, "state")
        assert (first.error, "outcome is unknown" in first.content) == ("failed", True)
        assert (second.error, "did not run" in second.content) == ("failed", True)
        assert remote.registry.call("abs", {"x": -1}).ok


def test_changes_are_followed_and_never_touch_the_app_s_own(bare):
    registry = FunctionRegistry([abs])
    with MCPConnection(bare, registry) as remote:
        registry.register(registry["die"], approval=True, replace=True)
        registry.unregister("hang")
        unchanged = registry["state"]
        new = [{"name": name, "description": "New."} for name in ("abs", "die", "hang", "files.read", "last")]
        registry.call("relist", {"drop": ["refuse", "die", "hang", "files.read"], "add": new})
        until(registry, lambda: "last" in registry)
        assert ("refuse" in registry, "hang" in registry, "abs" in remote.skipped) == (False, False, True)
        assert (registry["abs"].fn, registry["state"]) == (abs, unchanged)
        assert (registry["die"].options["approval"], registry["files.read"].description) == (True, "New.")
    assert [tool.name for tool in registry] == ["abs", "die"]


def test_a_name_that_is_taken_refuses_the_whole_server(bare):
    registry = FunctionRegistry()
    registry.register(abs, name="state")
    with pytest.raises(DefinitionError, match="state.*prefix"):
        MCPConnection(bare, registry).open()
    assert [tool.fn for tool in registry] == [abs]


@pytest.mark.parametrize(
    ("change", "seconds", "says"),
    [
        (lambda bare: ["no-such-program"], 60, "no-such-program"),
        (lambda bare: [sys.executable, "-S", "-c", "pass"], 60, "closed"),
        (lambda bare: [*bare, "mute"], 0.3, "no list of tools"),
        (lambda bare: [*bare, "endless"], 60, "does not end"),
    ],
)
def test_a_server_that_cannot_be_used_raises(bare, change, seconds, says):
    with pytest.raises(MCPConnectionError, match=says):
        MCPConnection(change(bare), connect_timeout=seconds).open()


def test_closing_ends_the_server_and_answers_open_calls(bare):
    async def main():
        async with MCPConnection(bare) as remote:
            waiting = asyncio.ensure_future(remote.registry.acall("hang"))
            pid = (await remote.registry.acall("state")).value["pid"]
            assert remote.registry.call("state").ok
        assert "outcome is unknown" in (await waiting).content
        assert (is_running(pid), len(remote.registry)) == (False, 0)
        async with remote:
            assert (await remote.registry.acall("state")).ok

    asyncio.run(main())


def test_fcall_talks_to_itself_over_http_until_the_server_stops(http_shop):
    async def agree(context, params):
        return mcp.types.ElicitResult(action="accept", content={"approve": True})

    with http_shop() as (url, process), MCPConnection(url, headers={"X-Team": "a"}, elicit=agree) as remote:
        registry = remote.registry
        assert [(m.data, m.name) for m in registry.call("picture").media] == [
            (b"png", None),
            (b"wav", None),
            (b"pdf", "a b.pdf"),
        ]
        assert registry.call("refund", {"order": 1}).content == "1"
        registry.call("grow", {"name": "fresh"})
        until(registry, lambda: "fresh" in registry)
        assert registry.call("fresh").value == "new"
        process.terminate()
        assert process.wait(60) == 130
        assert "Traceback" not in process.stderr.read()
        assert [registry.call("fresh").error for _ in "12"] == ["failed"] * 2


@pytest.mark.parametrize("peer", ["sdk", "fastmcp"])
def test_the_tools_of_other_servers_join(peer, programs, request):
    python = request.getfixturevalue("fastmcp_python") if peer == "fastmcp" else sys.executable
    command = [python, programs / "peer_server.py", peer]
    with MCPConnection(command, env={"FASTMCP_CHECK_FOR_UPDATES": "off"}, connect_timeout=120) as remote:
        registry = remote.registry
        assert registry["point.flip"].description == "Swap x and y."
        assert registry.call("point.flip", {"point": {"x": 1, "y": 2}}).value == {"x": 2, "y": 1}
        assert asyncio.run(registry.acall("picture")).media == (Media(b"png", "image/png"),)
        assert "Not today." in registry.call("refuse").content


def test_the_examples_talk_to_each_other():
    output = run_python(f"import runpy; runpy.run_path({str(ROOT / 'examples/mcp_client.py')!r}, run_name='__main__')")
    assert "Buy tea" in output
    assert "(denied)" in output
