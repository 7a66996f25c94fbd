import asyncio
import json
import threading
from dataclasses import replace
from itertools import pairwise

import pytest
from loopback import Loopback, Reply
from searching import Meanings, agent_with, anything, catalogue, names, offered
from support import calls

from fcall import ApprovalRequired, DefinitionError, FunctionCallingAgent, Request, RunResult, Tool
from fcall.models import AnthropicMessages
from fcall.search import ToolSearch


def look_for(query):
    return calls(("search_tools", {"query": query}))


def test_the_model_gets_the_best_few_and_more_as_it_searches(side):
    replies = calls("get_weather"), look_for("money"), calls("transfer"), look_for("股票"), "Done."
    agent = agent_with(ToolSearch(catalogue()), *replies)
    run = side.run(agent, "Weather in Oslo?")
    assert all(result.ok for result in run.results)
    assert offered(agent)[0] == ["search_tools", "get_weather"]
    assert offered(agent)[-1] == ["search_tools", "get_weather", "transfer", "股票查询"]
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(offered(agent)))
    assert agent.registry["股票查询"].wire_name in run.results[-1].content


def test_the_same_search_again_goes_further_up_to_the_limit():
    agent = agent_with(ToolSearch(catalogue(), k=3, max_tools=9), *[look_for("widget")] * 3, "Done.")
    run = agent.run("A widget")
    assert [len(tools) for tools in offered(agent)] == [4, 7, 9, 9]
    assert "limit is 9" in run.results[-1].content


def test_runs_share_nothing():
    agent = agent_with(ToolSearch(catalogue()), look_for("money"), "Done.", "Done.")
    agent.run("weather")
    agent.run("flight")
    assert offered(agent)[-1] == ["search_tools", "book_flight"]


@pytest.mark.parametrize("embed", [None, Meanings()])
@pytest.mark.parametrize("by_step", [False, True])
def test_a_tool_outside_the_subset_is_never_offered_found_or_named(embed, by_step):
    def withhold(request):
        return replace(request, tools=[tool for tool in request.tools if tool.name != "transfer"])

    search = ToolSearch(catalogue(), embed, always=["transfer"])
    search.learn("move money", "transfer")
    earlier = agent_with(search, look_for("money"), calls("transfer"), "Done.").run("move money").messages
    agent = agent_with(search, look_for("transfer"), calls("transfer"), "Done.", before=[withhold] * by_step)
    subset = None if by_step else [name for name in names(search.registry) if name != "transfer"]
    run = agent.run("move money", tools=subset, history=earlier)
    assert not any("transfer" in tools for tools in offered(agent))
    assert "transfer" not in run.results[0].content
    assert run.results[1].error == "unknown_tool"


def test_the_best_are_chosen_within_the_subset():
    agent = agent_with(ToolSearch(catalogue(), k=2), "Done.", "Done.", "Done.")
    agent.run("widget", tools=["transfer", "widget_18", "widget_19"])
    agent.run("widget", tools=["transfer"])
    agent.run("widget", tools=[])
    assert offered(agent) == [["search_tools", "widget_18", "widget_19"], ["search_tools", "transfer"], []]


def test_tools_that_are_pinned_forced_or_added_by_a_step_pass_through():
    def add(request):
        return replace(
            request, tools=[*request.tools, Tool(anything, name="own")], settings={"tool_choice": "股票查询"}
        )

    agent = agent_with(ToolSearch(catalogue(), always=["transfer"]), calls("own"), "Done.", before=[add])
    assert agent.run("weather").results[0].ok
    assert offered(agent) == [["own", "transfer", "股票查询", "search_tools", "get_weather"]] * 2


def test_a_tool_that_the_model_names_unseen_is_offered_next():
    agent = agent_with(ToolSearch(catalogue()), calls("transfer"), calls("transfer"), "Done.")
    assert [result.error for result in agent.run("weather").results] == ["unknown_tool", None]


def test_the_offer_follows_the_registry_within_a_run():
    def change(request):
        registry.unregister("get_weather")
        registry.register(anything, "forecast", "Weather to come.")
        return calls("transfer")

    agent = agent_with(ToolSearch(registry := catalogue(), always=["transfer"]), change, look_for("weather"), "Done.")
    agent.run("weather")
    assert offered(agent)[-1] == ["transfer", "search_tools", "forecast"]


def test_a_chat_keeps_what_it_used_found_and_spoke_of():
    replies = look_for("股票"), calls("get_weather"), "Rain.", "Shall I reserve a seat?", "Done."
    agent = agent_with(ToolSearch(catalogue()), *replies)
    chat = agent.chat()
    for prompt in ("weather", "I must get away", "Yes please"):
        chat.send(prompt)
    assert offered(agent)[-1] == ["search_tools", "股票查询", "get_weather", "book_flight"]


def test_a_long_chat_leaves_room_for_the_new_prompt():
    search = ToolSearch(catalogue(), max_tools=9)
    earlier = agent_with(search, calls(*[f"widget_{n}" for n in range(20)]), "Done.").run("Hello").messages
    agent = agent_with(search, "Done.")
    agent.run("weather", history=earlier)
    assert offered(agent) == [["search_tools", *[f"widget_{n}" for n in range(16, 20)], "get_weather"]]


def test_a_paused_run_goes_on_from_json_with_its_tools(side):
    reply = calls("transfer", ("search_tools", {"query": "flight"}))
    with pytest.raises(ApprovalRequired) as paused:
        agent_with(ToolSearch(catalogue(approval=True)), look_for("money"), reply).run("weather")
    agent = agent_with(ToolSearch(catalogue(approval=True)), "Done.")
    run = side.resume(agent, RunResult.from_json(paused.value.run.to_json()), approve=lambda call: True)
    assert all(result.ok for result in run.results)
    assert offered(agent) == [["search_tools", "get_weather", "transfer", "book_flight"]]


def test_the_embedder_sees_the_prompt_as_earlier_steps_left_it():
    def redact(request):
        return replace(request, messages=[{"role": "user", "content": [{"type": "text", "text": "rain"}]}])

    agent = agent_with(ToolSearch(catalogue(), embed := Meanings(), k=1), "Done.", before=[redact])
    agent.run("rain at SECRET street")
    assert offered(agent) == [["search_tools", "get_weather"]]
    assert "SECRET" not in str(embed.texts)


def test_a_blocking_embedder_leaves_the_event_loop_free():
    async def main():
        def embed(texts):
            loop.call_soon_threadsafe((turned := threading.Event()).set)
            assert turned.wait(30)
            return Meanings()(texts)

        loop = asyncio.get_running_loop()
        return await agent_with(ToolSearch(catalogue(), embed), look_for("cash"), "Done.").arun("rain")

    assert asyncio.run(main()).results[0].ok


def test_a_sync_run_works_inside_an_event_loop():
    async def main():
        return agent.run("weather in Oslo")

    search = ToolSearch(catalogue())
    agent = agent_with(search, calls("get_weather"), "Done.", after=[search.hints], listeners=[search.listener])
    assert (run := asyncio.run(main())).results[0].ok
    assert "get_weather" in run.state["search_hints"]
    assert names(search.find("Oslo")) == ["get_weather"]


def test_the_step_works_without_an_agent():
    search = ToolSearch(catalogue())
    request = search(Request([{"role": "user", "content": "weather"}], search.registry.tools))
    assert names(request.tools) == ["search_tools", "get_weather"]


def test_a_taken_name_is_a_clear_error_and_can_be_changed():
    registry = catalogue()
    registry.register(anything, "search_tools")
    with pytest.raises(DefinitionError, match="name="):
        agent_with(ToolSearch(registry), "Done.").run("weather")
    agent = agent_with(ToolSearch(registry, name="more"), calls(("more", {"query": "money"})), "Done.")
    agent.run("weather")
    assert offered(agent)[-1] == ["more", "get_weather", "transfer"]


def test_replayed_thinking_survives_a_search_with_anthropic(side):
    def answer(request):
        tools = json.dumps(request.body["tools"])
        blocks = [part for one in request.body["messages"] for part in one["content"] if isinstance(part, dict)]
        if any(block.get("signature", tools) != tools for block in blocks):
            words = "messages.1.content.0: Invalid `signature` in `thinking` block."
            return Reply({"type": "error", "error": {"type": "invalid_request_error", "message": words}}, 400)
        thought = {"type": "thinking", "thinking": "Hm.", "signature": tools}
        block = {"type": "tool_use", "id": f"t{len(script)}", **script.pop(0)} if script else None
        content = [thought, block or {"type": "text", "text": "Done."}]
        return {"type": "message", "role": "assistant", "content": content, "stop_reason": "end_turn"}

    script = [{"name": "search_tools", "input": {"query": "money"}}, *[{"name": "transfer", "input": {}}] * 2]
    search = ToolSearch(catalogue())
    with Loopback(otherwise=answer) as server:
        model = AnthropicMessages("m", base_url=server.root, api_key="k")
        run = side.run(FunctionCallingAgent(model, search.registry, prepare=[search, search.hints]), "weather")
    assert run.output == "Done."
    assert all(result.ok for result in run.results)
    assert len(server.requests) <= 5
    assert str(server.bodies[-1]["messages"]).count("Hm.") == 2
