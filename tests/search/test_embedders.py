import sys

import pytest
from loopback import Loopback, Reply
from searching import Meanings, agent_with, anything, catalogue, names

from fcall import DefinitionError, ModelError
from fcall.search import LocalEmbedder, OpenAIEmbedder, ToolSearch

MODEL = "Xenova/all-MiniLM-L6-v2"


def embeddings(request):
    vectors = Meanings()(request.body["input"])
    return {"data": [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)][::-1]}


def test_an_endpoint_is_asked_in_batches_and_read_by_index():
    with Loopback(otherwise=embeddings) as server:
        embed = OpenAIEmbedder("m", base_url=server.url, api_key="mine", batch_size=10, dimensions=6, timeout=30)
        assert ToolSearch(catalogue(), embed).find("umbrella")[0].name == "get_weather"
    first = server.requests[0]
    assert (first.path, first.headers["authorization"]) == ("/v1/embeddings", "Bearer mine")
    assert first.body == {"model": "m", "input": ["umbrella"], "encoding_format": "float", "dimensions": 6}
    assert max(len(body["input"]) for body in server.bodies) == 10


def test_openais_key_and_account_go_to_no_other_host(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "SECRET")
    with Loopback(embeddings) as server:
        OpenAIEmbedder("m", base_url=server.url)(["rain"])
    assert "SECRET" not in str(server.requests)


def test_another_host_model_or_size_has_another_cache_key():
    others = {}, {"model": "m"}, {"dimensions": 6}, {"base_url": "http://127.0.0.1/v1"}
    assert len({OpenAIEmbedder(**options).cache_key for options in others}) == 4


@pytest.mark.parametrize(
    "reply",
    [Reply({"error": {"message": "bad key SECRET-KEY"}}, 401), Reply(b"<html>"), {"error": "busy"}, {}, {"data": []}],
)
def test_a_failed_request_stops_a_run_that_can_be_resumed(reply):
    with Loopback(reply, otherwise=embeddings) as server:
        embed = OpenAIEmbedder("m", base_url=server.url, api_key="SECRET-KEY")
        agent = agent_with(ToolSearch(catalogue(), embed, k=1), "Done.")
        with pytest.raises(ModelError) as stopped:
            agent.run("umbrella")
        assert "SECRET" not in str(stopped.value)
        assert agent.resume(stopped.value.run).output == "Done."
    assert names(agent.model.requests[0].tools) == ["search_tools", "get_weather"]


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastembed", None)
    with pytest.raises(ImportError, match=r"pip install .*embeddings"):
        LocalEmbedder()


def test_a_folder_with_no_model_gets_a_clear_error(tmp_path):
    pytest.importorskip("fastembed")
    with pytest.raises(DefinitionError, match=r"model\.onnx"):
        LocalEmbedder(tmp_path)


@pytest.fixture
def model_folder():
    pytest.importorskip("fastembed")
    from huggingface_hub import try_to_load_from_cache

    if not isinstance(file := try_to_load_from_cache(MODEL, "tokenizer.json"), str):
        pytest.skip(f"{MODEL} is not downloaded; LocalEmbedder() does that")
    return file.removesuffix("tokenizer.json")


def test_the_default_model_finds_by_meaning(model_folder):
    search = ToolSearch(catalogue(fillers=2), LocalEmbedder(threads=1))
    queries = "Will I need an umbrella?", "Pay my landlord", "Pay my landlord 王先生"
    assert [search.find(query)[0].name for query in queries] == ["get_weather", "transfer", "transfer"]


def test_an_english_model_from_a_folder_leaves_chinese_to_the_words(model_folder):
    registry = catalogue(fillers=2)
    registry.register(anything, "leave", "提交请假申请")
    search, by_words = ToolSearch(registry, LocalEmbedder(model_folder, threads=1)), ToolSearch(registry)
    for query in ("茅台的股票", "Delta的股票", "跟HR请假", "翻译"):
        assert search.find(query) == by_words.find(query)
    assert search.find("Will I need an umbrella?")[0].name == "get_weather"
