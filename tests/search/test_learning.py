import json
from dataclasses import replace
from typing import Literal

import pytest
from pydantic import BaseModel
from searching import Meanings, agent_with, catalogue, names
from support import calls

from fcall import (
    ApprovalRequired,
    FunctionCallingAgent,
    FunctionRegistry,
    Injected,
    MaxDepthExceeded,
    RunResult,
    ToolError,
)
from fcall.search import Mistake, ToolSearch
from fcall.testing import ScriptedModel


class Stop(BaseModel):
    city: str


def route(stops: list[Stop], unit: Literal["km", "mi"] = "km", tolls: dict[str, int] = {}, key: Injected[str] = ""):
    """Plan a route."""
    return "planned"


def watched(*replies, tool=route, path=None, **options):
    search = ToolSearch(FunctionRegistry([tool], **options), path=path)
    return search, agent_with(search, *replies, after=[search.hints], listeners=[search.listener])


def sent(**arguments):
    return "route", {"stops": []} | arguments


def descriptions(agent):
    return [request.tools[-1].description for request in agent.model.requests]


@pytest.mark.parametrize("embed", [None, Meanings()])
def test_a_tool_is_found_for_requests_like_those_it_served(embed):
    search = ToolSearch(catalogue(), embed)
    search.learn("settle my umbrella debts", "widget_9")
    assert search.find("Settle my  umbrella debts")[0].name == "widget_9"
    assert "widget_9" in names(search.find("umbrella debt to settle"))
    assert search.find("weather")[0].name == "get_weather"


def test_old_requests_make_room_for_new_ones():
    search = ToolSearch(catalogue())
    for request in ["kumquat", "papaya", *(f"chore {n + 100}" for n in range(15)), *["chore 100"] * 20]:
        search.learn(request, "transfer")
    assert [names(search.find(word)) for word in ("kumquat", "papaya")] == [[], ["transfer"]]


def test_the_listener_learns_the_runs_own_prompt_for_calls_that_succeeded(side):
    def broken():
        raise ToolError("no")

    search = ToolSearch(registry := catalogue(), always=["transfer", "get_weather"])
    registry.register(broken)
    replies = calls("get_weather"), "Rain.", calls("TRANSFER", "broken"), "Done."
    chat = agent_with(search, *replies, listeners=[search.listener]).chat()
    side.send(chat, "Oslo")
    side.send(chat, "broken piggybank")
    assert [names(search.find(word)) for word in ("Oslo", "piggybank")] == [["get_weather"], ["transfer"]]


def test_nothing_is_learnt_from_a_stopped_run_until_it_finishes():
    search = ToolSearch(catalogue(), always=["transfer"])
    agent = agent_with(search, calls("transfer"), calls("transfer"), "Done.", listeners=[search.listener], max_depth=1)
    with pytest.raises(MaxDepthExceeded) as stopped:
        agent.run("piggybank")
    assert search.find("piggybank") == []
    agent.resume(RunResult.from_json(stopped.value.run.to_json()))
    assert names(search.find("piggybank")) == ["transfer"]


def test_what_an_earlier_step_redacts_is_neither_stored_nor_embedded(side, tmp_path):
    def redact(request):
        return replace(request, messages=[{"role": "user", "content": "rain in Oslo"}, *request.messages[1:]])

    search = ToolSearch(catalogue(approval=True), embed := Meanings(), path=tmp_path / "s.db")
    agent = agent_with(search, calls("get_weather"), "Done.", before=[redact], listeners=[search.listener])
    with pytest.raises(ApprovalRequired) as paused:
        side.run(agent, "rain in Oslo, SECRET street")
    side.resume(agent, RunResult.from_json(paused.value.run.to_json()), approve=lambda call: True)
    assert search.find("rain in Oslo")[0].name == "get_weather"
    assert "SECRET" not in str(embed.texts)
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"Oslo" in stored
    assert b"SECRET" not in stored


def test_the_listener_learns_without_the_step():
    search = ToolSearch(catalogue())
    model = ScriptedModel(["Hello.", calls("transfer"), "Done."])
    chat = FunctionCallingAgent(model, search.registry, listeners=[search.listener]).chat()
    chat.send("kumquat")
    chat.send("piggybank")
    assert [names(search.find(word)) for word in ("kumquat", "piggybank")] == [[], ["transfer"]]


def test_a_prompt_that_says_nothing_teaches_nothing():
    search = ToolSearch(catalogue(), always=["transfer"])
    agent_with(search, calls("transfer"), "Done.", listeners=[search.listener]).run("Yes, please!")
    assert search.find("Yes, please!") == []


def test_the_report_shows_which_arguments_go_wrong(side):
    wrong = sent(unit="yards"), sent(unit=3), sent(unit="KM"), sent(stops=[{}, {}]), ("route", '{"stops": ['), sent()
    search, agent = watched(calls(*wrong, "no_such_tool"), "Done.")
    side.run(agent, "Go")
    (report,) = search.report().values()
    assert (report.name, report.calls, report.errors) == ("route", 6, {"invalid_arguments": 4})
    assert report.mistakes[0] == Mistake("unit", "invalid", 2)
    others = {Mistake("unit", "mended", 1), Mistake("stops.*.city", "missing", 1), Mistake("", "syntax", 1)}
    assert set(report.mistakes[1:]) == others
    assert "2 invalid: unit" in str(report)


def test_a_registrys_listener_counts_calls_made_without_an_agent():
    registry = FunctionRegistry([route], listeners=[lambda event: search.listener(event)])
    search = ToolSearch(registry)
    registry.call("route", {})
    assert search.report()["route"].mistakes == (Mistake("stops", "missing", 1),)


def test_the_commonest_mistake_becomes_a_hint_in_later_runs_only(side):
    search, agent = watched(calls(sent(unit="yards"), sent(unit="feet"), "route"), "Done.", calls(sent()), "Done.")
    side.run(agent, "Go")
    assert side.run(agent, "Go").results[0].ok
    hinted = 'Plan a route.\n\nHint: Calls often get `unit` wrong. It must fit {"enum": ["km", "mi"]}.'
    assert descriptions(agent) == ["Plan a route."] * 2 + [hinted] * 2
    assert "Hint" in str(FunctionRegistry(agent.model.requests[-1].tools).schemas())
    assert "Hint" not in str(search.registry.schemas())
    unhinted = agent_with(search, "Done.")
    unhinted.run("Go")
    assert descriptions(unhinted) == ["Plan a route."]


def test_a_hinted_tool_still_needs_approval():
    _, agent = watched(calls("route"), "Done.", calls(sent()), approval=True)
    agent.run("Go")
    with pytest.raises(ApprovalRequired):
        agent.run("Go")
    assert "Hint" in descriptions(agent)[-1]


def test_a_hinted_tool_that_is_removed_does_not_run():
    def remove(request):
        search.registry.unregister("route")
        return calls(sent())

    search, agent = watched(calls("route"), "Done.", remove, "Done.")
    agent.run("Go")
    assert agent.run("Go").results[0].error == "unknown_tool"


def test_no_hint_names_an_argument_that_is_gone():
    search, agent = watched(calls(sent(unit="yards")), "Done.", "Done.")
    agent.run("Go")
    search.registry.register(lambda stops: None, "route", "Plan a route.", replace=True)
    agent.run("Go")
    assert descriptions(agent)[-1] == "Plan a route."


@pytest.mark.parametrize(
    "call",
    [
        sent(unit="SECRET"),
        sent(SECRET=1),
        sent(key="SECRET"),
        sent(tolls={"SECRET": "x"}),
        sent(tolls={"SECRET": "1"}),
        sent(stops=[{"city": "a", "SECRET": 1}]),
        ("route", "SECRET"),
        ("SECRET", {}),
    ],
)
def test_values_and_one_users_words_reach_no_other_prompt(call, tmp_path):
    replies = calls(call, sent()), "Done.", calls(("search_tools", {"query": "private trip"})), "Done."
    search, agent = watched(*replies, path=tmp_path / "s.db")
    agent.run("my private trip to HIDDEN")
    agent.run("a trip")
    seen = json.dumps([[one.messages, FunctionRegistry(one.tools).schemas()] for one in agent.model.requests[2:]])
    assert ("Hint" in seen) == (call[0] == "route")
    assert not any(word in seen + repr(search.report()) for word in ("SECRET", "HIDDEN", "`key`"))
    assert not any(b"SECRET" in file.read_bytes() for file in tmp_path.iterdir())
