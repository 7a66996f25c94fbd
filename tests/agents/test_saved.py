import json
from datetime import date
from pathlib import Path

import pytest
from support import calls

from fcall import ApprovalRequired, FunctionCallingAgent, Injected, RunResult, SavedRunError, ToolOutput, Usage, tool
from fcall.testing import ScriptedModel

VERSION_1 = Path(__file__).parent.parent / "data" / "run-version-1.json"


def look(key: Injected[str], fail: bool):
    if fail:
        raise OSError(key)
    return ToolOutput("一 row", value=key)


@tool(approval=True)
def pay(cents: int, day: date, token: str = "hunter2"):
    return cents


def agent(*replies):
    return FunctionCallingAgent(ScriptedModel(replies), [look, pay])


def paused():
    first = calls(("look", {"fail": "false"}), ("look", {"fail": True}), ("look", "\ud800"), usage=Usage(7, 3))
    with pytest.raises(ApprovalRequired) as caught:
        agent(first, calls(("pay", "{cents: 125, day: '2026-01-02'}"))).run("Go", context={"key": "hunter2"})
    return caught.value.run


def test_a_saved_run_comes_back_whole_but_for_python_values():
    run = paused()
    loaded = RunResult.from_json(run.to_json().encode())
    assert "hunter2" not in run.to_json()
    assert (loaded.messages, loaded.usage, loaded.to_json()) == (run.messages, run.usage, run.to_json())
    assert [(r.error, r.repairs, r.call.key) for r in loaded.results] == [
        (r.error, r.repairs, r.call.key) for r in run.results
    ]
    assert (loaded.pending[0].key, loaded.pending[0].arguments) == (
        run.pending[0].key,
        {"cents": 125, "day": "2026-01-02"},
    )


def test_version_1_opens_and_its_approval_keys_still_fit():
    run = RunResult.from_json(VERSION_1.read_text())
    assert agent("Paid").resume(run, approve={"f91d459c926993e4c46b15c49da6614a": True}).results[-1].value == 125


def test_an_approval_does_not_fit_a_call_that_was_edited_in_storage():
    run = paused()
    edited = RunResult.from_json(run.to_json().replace("cents: 125", "cents: 999"))
    with pytest.raises(ApprovalRequired):
        agent().resume(edited, approve={run.pending[0].key: True})


def test_resuming_a_finished_run_asks_nothing():
    assert agent().resume(RunResult.from_json(agent("Done").run("Go").to_json())).output == "Done"


def test_a_run_from_a_newer_release_says_so():
    with pytest.raises(SavedRunError, match="version 2, from a newer"):
        RunResult.from_json('{"version": 2}')


def test_any_damage_gets_a_clear_error():
    text = paused().to_json()
    saved = json.loads(text)
    damaged = ["", "[]", "null", text[:-1], b"\xff", "[" * 100_000, None]
    damaged += [json.dumps(saved | {key: 0.5}) for key in saved]
    damaged += [json.dumps({k: v for k, v in saved.items() if k != key}) for key in saved]
    damaged += [json.dumps(saved | {"messages": saved["messages"][:n] + saved["messages"][n + 1 :]}) for n in (1, 2, 5)]
    damaged += [json.dumps(saved | {"open": None}), text.replace('"failed"', '"odd"')]
    for each in damaged:
        with pytest.raises(SavedRunError, match="damaged"):
            RunResult.from_json(each)
