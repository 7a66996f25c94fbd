import asyncio
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import pytest
from pydantic import BaseModel, Field
from searching import Meanings, anything, catalogue, names
from support import ROOT, public_cases, run_python

from fcall import DefinitionError, FunctionRegistry
from fcall.search import ToolSearch


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("What's the weather in Paris?", "get_weather"),
        ("\ufeffWEATHER\r\n", "get_weather"),
        ("ｗｅａｔｈｅｒ", "get_weather"),
        ("réserve", "book_flight"),
        ("sending emails", "sendEmail"),
        ("sendemail now", "sendEmail"),
        ("turn the lights off", "lights_off"),
        ("turn the lights on", "lights_on"),
        ("widget 17", "widget_17"),
        ("茅台的股票现在多少钱", "股票查询"),
        ("帮我查一下AAPL价格", "股票查询"),
        ("weather \ud83d", "get_weather"),
        ("lorem ipsum " * 100_000 + "and book a flight", "book_flight"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_words_find_the_tool_as_people_write_them(query, name):
    search = ToolSearch(catalogue())
    assert search.find(query)[0] is search.registry[name]


@pytest.mark.parametrize(
    ("description", "query"),
    [
        ("天気予報を調べる", "明日の天気は"),
        ("날씨를 조회합니다", "오늘 날씨"),
        ("मौसम बताता है", "आज का मौसम"),
        ("Прогноз", "ПРОГНОЗ"),
    ],
)
def test_other_scripts_are_searched_too(description, query):
    registry = catalogue()
    registry.register(anything, "it", description)
    assert names(ToolSearch(registry).find(query)) == ["it"]


def test_parameters_are_searched_at_any_depth():
    class Parcel(BaseModel):
        postcode: str = Field(description="Where the courier goes.")
        speed: Literal["overnight", "economy"]

    def ship(parcels: list[Parcel]): ...

    registry = catalogue()
    registry.register(ship)
    search = ToolSearch(registry)
    assert [names(search.find(word)) for word in ("postcode", "courier", "overnight")] == [["ship"]] * 3


def test_only_tools_that_match_are_found_and_ties_keep_their_order():
    search = ToolSearch(catalogue())
    assert search.find("translate") == search.find("") == search.find("the ?") == search.find("widget", 0) == []
    assert names(search.find("operate")) == [f"widget_{n}" for n in range(5)]
    assert len(search.find("operate", k=1000)) == 20
    assert ToolSearch(FunctionRegistry(), Meanings()).find("weather") == []


def test_a_tool_is_first_for_its_own_name():
    registry = catalogue()
    registry.register(anything, "who", "Lists logins.")
    search = ToolSearch(registry, Meanings())
    assert all(search.find(name)[0] is tool for tool in registry for name in (tool.name, tool.wire_name.upper()))


@pytest.mark.parametrize("embed", [None, Meanings()])
def test_an_index_that_followed_changes_ranks_like_a_new_one(embed):
    choose, registry = random.Random(0), FunctionRegistry()
    words = ["rain", "cash", "fly", "dark", "letter", "stone", "river"]
    search, taught = ToolSearch(registry, embed), []
    for _ in range(120):
        name, text = f"t{choose.randrange(12)}", " ".join(choose.choices(words, k=3))
        if name in registry and (roll := choose.random()) < 0.6:
            if roll < 0.3:
                registry.unregister(name)
            else:
                search.learn(text, name)
                taught.append((text, name))
        else:
            registry.register(anything, name, text, {"type": "object"}, replace=True)
        fresh, query = ToolSearch(registry, embed), " ".join(choose.sample(words, 2))
        for text, name in taught:
            if name in registry:
                fresh.learn(text, name)
        assert search.find(query) == fresh.find(query)


def test_an_embedder_finds_by_meaning_from_sync_and_async_code():
    async def embed(texts):
        return Meanings()(texts)

    for search in (ToolSearch(catalogue(), Meanings()), ToolSearch(catalogue(), embed)):
        assert search.find("will I need an umbrella")[0].name == "get_weather"
        assert names(asyncio.run(search.afind("pay him", k=1))) == ["transfer"]


def test_a_query_whose_vector_is_zero_is_ranked_by_words():
    search = ToolSearch(catalogue(), lambda texts: [[text.isascii()] for text in texts])
    assert names(search.find("股票")) == ["股票查询"]


def test_only_changed_tools_are_embedded_again():
    registry, embed = catalogue(), Meanings()
    search = ToolSearch(registry, embed)
    search.find("rain")
    embed.texts.clear()
    registry.unregister("lights_on")
    registry.register(anything, "transfer", "Pay in cash.", {"type": "object"}, replace=True)
    registry.register(registry["book_flight"], replace=True, timeout=5)
    search.learn("rain", "get_weather")
    search.find("rain")
    assert embed.texts == ["Pay in cash."]


def test_vectors_outlive_the_process_only_for_the_same_named_model(tmp_path):
    def embedded(key):
        ToolSearch(catalogue(), embed := Meanings(key), path=tmp_path / "s.db").find("rain")
        return len(embed.texts)

    everything = embedded("a")
    assert [embedded("a"), embedded("b"), embedded(None), embedded(None)] == [1, *[everything] * 3]


def test_a_failure_of_the_embedder_leaves_the_index_sound():
    def embed(texts):
        if "Pay in cash." in texts and failures:
            raise failures.pop()
        return Meanings()(texts)

    failures, search = [OSError("down")], ToolSearch(catalogue(), embed)
    search.find("cash")
    search.registry.unregister("transfer")
    search.registry.register(anything, "new", "Pay in cash.")
    with pytest.raises(OSError, match="down"):
        search.find("money")
    assert names(search.find("money", 1)) == ["new"]


@pytest.mark.parametrize(
    "embed",
    [
        lambda texts: None,
        lambda texts: [[1.0]],
        lambda texts: [1.0 for _ in texts],
        lambda texts: [[float("nan")] for _ in texts],
        lambda texts: [[1.0] * len(text) for text in texts],
        lambda texts: [[1.0] * len(texts) for _ in texts],
    ],
)
def test_bad_vectors_get_a_clear_error(embed):
    with pytest.raises(DefinitionError, match="embed"):
        ToolSearch(catalogue(), embed).find("rain")


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda registry: ToolSearch([anything]), "FunctionRegistry"),
        (lambda registry: ToolSearch(registry, "a-model"), "embed"),
        (lambda registry: ToolSearch(registry, always=["wether"]), "wether"),
        (lambda registry: ToolSearch(registry, name=""), "name"),
        (lambda registry: ToolSearch(registry, k=0), "k takes"),
        (lambda registry: ToolSearch(registry).find("x", -1), "k takes"),
        (lambda registry: ToolSearch(registry).find(None), "text"),
        (lambda registry: ToolSearch(registry).learn("rain", "wether"), "wether"),
    ],
)
def test_a_programmers_mistake_is_named(mistake, words):
    with pytest.raises(DefinitionError, match=words):
        mistake(catalogue())


def test_indexing_imports_no_lazy_tool_and_survives_a_faulty_one(tmp_path, monkeypatch):
    (tmp_path / "unread_tools.py").write_text("def brew(leaf: str): ...")
    monkeypatch.syspath_prepend(tmp_path)
    registry = catalogue()
    registry.register("unread_tools:brew", "a", "Make tea.", {"leaf": {"type": "string"}})
    registry.register("unread_tools:brew", "b", "Make tea.")
    registry.register(anything, "c", "Make tea.", {"type": "nonsense"})
    assert sorted(names(ToolSearch(registry).find("tea"))) == ["a", "b", "c"]
    assert "unread_tools" not in sys.modules


def test_threads_can_search_learn_and_change_the_registry_at_once():
    search = ToolSearch(catalogue(), Meanings())

    def work(n):
        search.registry.register(anything, f"job_{n}", f"Run batch {n + 1000}.", {"type": "object"})
        search.learn(f"chore {n}", f"job_{n}")
        found = search.find(f"chore {n}")[0].name
        search.registry.unregister(f"job_{n}")
        return found

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(100))) == [f"job_{n}" for n in range(100)]


def public(name):
    registry = FunctionRegistry()
    for row in public_cases(f"{name}/tools.jsonl"):
        registry.register(anything, row["name"], row["description"], row["parameters"])
    return ToolSearch(registry), public_cases(f"{name}/queries.jsonl")


def recall(search, queries):
    return sum(row["tools"][0] in names(search.find(row["query"])) for row in queries) / len(queries)


def test_words_find_the_right_tool_in_bfcl():
    assert recall(*public("bfcl")) >= 0.95


def test_past_use_helps_used_tools_and_does_not_bury_the_others():
    search, queries = public("toole")
    used = set(names(search.registry)[::2])
    groups = [[row for row in queries if (row["tools"][0] in used) == is_used] for is_used in (True, False)]
    before = [recall(search, group) for group in groups]
    for row in public_cases("toole/history.jsonl"):
        if row["tools"][0] in used:
            search.learn(row["query"], row["tools"][0])
    assert recall(search, groups[0]) > before[0] + 0.08
    assert recall(search, groups[1]) > before[1] - 0.02


def test_the_example_finds_calls_and_learns():
    printed = run_python("import runpy, sys; runpy.run_path(sys.argv.pop())", ROOT / "examples/tool_search.py")
    assert "Offered 6 of 600 tools" in printed
    assert "Next time: ['refund_sales_order']" in printed
    assert "1 invalid: id" in printed
