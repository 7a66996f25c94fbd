"""Tool search: how often it is right, what it costs, and the prompt tokens that it saves.

    FCALL_CASES=FOLDER python benchmarks/search.py [quality] [speed] [tokens] [scale] [--peer PYTHON] [--path FILE]

FOLDER has bfcl/ and toole/, each with tools.jsonl and queries.jsonl, and toole/history.jsonl. PYTHON is an interpreter
that has fastmcp. FILE keeps the vectors from one run of `scale` to the next. `tokens` needs tokenizers 1.0 or
later. Times are CPU times on one thread.
"""

import argparse
import asyncio
import json
import logging
import os
import random
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "FASTMCP_CHECK_FOR_UPDATES": "off"}
LARGE = 10_000


@cache
def rows(name):
    return [json.loads(line) for line in Path(os.environ["FCALL_CASES"], f"{name}.jsonl").read_text().splitlines()]


def catalogue(name):
    if name != "large":
        return rows(f"{name}/tools")
    real = rows("bfcl/tools") + rows("toole/tools")
    copies = ((n // len(real), real[n % len(real)]) for n in range(LARGE))
    return [row | {"name": f"{row['name']}_{n}", "description": f"{row['description']} Site {n}."} for n, row in copies]


def registry_of(name):
    from fcall import FunctionRegistry

    registry = FunctionRegistry()
    for row in catalogue(name):
        registry.register(lambda **arguments: "ok", row["name"], row["description"], row["parameters"])
    return registry


@cache
def model():
    from fcall.search import LocalEmbedder

    return LocalEmbedder("Xenova/all-MiniLM-L6-v2", threads=1)


def remembering(texts, known={}):  # noqa: B006
    new = [text for text in texts if text not in known]
    known.update(zip(new, model()(new), strict=True))
    return [known[text] for text in texts]


def hits(search, queries):
    return [any(tool.name in row["tools"] for tool in search.find(row["query"])) for row in queries]


def share(found):
    return 100 * sum(found) / len(found)


def halves(found):
    return f"{share(found):.1f}% (even rows {share(found[::2]):.1f}, odd rows {share(found[1::2]):.1f})"


def milliseconds(work, items=(None,)):
    start = time.process_time()
    for item in items:
        work(item)
    return 1000 * (time.process_time() - start) / len(items)


def quality(options):
    from fcall.search import ToolSearch

    def taught(embed, names):
        search = ToolSearch(toole, embed)
        for row in rows("toole/history"):
            if row["tools"][0] in names:
                search.learn(row["query"], row["tools"][0])
        return hits(search, queries)

    toole, queries = registry_of("toole"), rows("toole/queries")
    names = [tool.name for tool in toole]
    for label, embed in (("words", None), ("with the model", remembering)):
        print(f"BFCL, {label}:", halves(hits(ToolSearch(registry_of("bfcl"), embed), rows("bfcl/queries"))))
        print(f"ToolE, {label}:", halves(before := taught(embed, ())))
        print(f"  its history as queries: {halves(hits(ToolSearch(toole, embed), rows('toole/history')))}")
        print("  after five uses a tool:", halves(taught(embed, names)))
        for part in (0.03, 0.1, 0.5, 0.9):
            changes = {True: [], False: []}
            for seed in range(8):
                used = set(random.Random(seed).sample(names, round(part * len(names))))
                for row, old, new in zip(queries, before, taught(embed, used), strict=True):
                    changes[row["tools"][0] in used].append(new - old)
            print(f"  {part:.0%} of tools used: these {share(changes[True]):+.1f}, others {share(changes[False]):+.1f}")


def peer(name):
    """fastmcp's search itself, without the cost of MCP around it. This runs in the peer's interpreter."""
    from fastmcp.server.transforms.search import BM25SearchTransform
    from fastmcp.tools import Tool

    logging.disable(logging.WARNING)  # It warns of ToolE's names.
    tools, search, loop = [Tool(**row) for row in catalogue(name)], BM25SearchTransform(), asyncio.new_event_loop()
    queries, found = rows("bfcl/queries")[:30] if name == "large" else rows(f"{name}/queries"), []

    def find(row):
        found.append(any(t.name in row["tools"] for t in loop.run_until_complete(search._search(tools, row["query"]))))

    first = milliseconds(find, queries[:1])
    each = milliseconds(find, queries)
    ranking = milliseconds(lambda row: search._index.query(row["query"], 5), queries)
    right = "" if name == "large" else f", right {share(found[1:]):.1f}%"
    print(f"  fastmcp: first query {first:.0f} ms, then {each:.2f} ms ({ranking:.2f} of it ranking){right}")


def beside_peer(name, options):
    from fcall.search import ToolSearch

    search = ToolSearch(registry_of(name))
    queries = [row["query"] for row in rows("toole/queries" if name == "toole" else "bfcl/queries")]
    first = milliseconds(search.find, queries[:1])
    print(f"{name}, {len(search.registry)} tools, words")
    print(f"  fcall: first query {first:.0f} ms, then {milliseconds(search.find, queries):.3f} ms", flush=True)
    if options.peer:
        subprocess.run([options.peer, __file__, "--as-peer", name], check=True)
    return search, queries


def speed(options):
    for name in ("bfcl", "toole"):
        beside_peer(name, options)


def tokens(options):
    """Those of the `tools` field in OpenAI's format, counted by GPT-2's tokenizer."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    from fcall import FunctionCallingAgent, FunctionRegistry
    from fcall.search import ToolSearch
    from fcall.testing import ScriptedModel

    tokenizer = Tokenizer.from_file(hf_hub_download("openai-community/gpt2", "tokenizer.json")).compile()

    def count(tools):
        return len(tokenizer.encode(json.dumps(FunctionRegistry(tools).schemas(), separators=(",", ":"))).ids)

    for name in ("bfcl", "toole"):
        registry, queries = registry_of(name), rows(f"{name}/queries")
        scripted = ScriptedModel(["Done."] * len(queries))
        agent = FunctionCallingAgent(scripted, registry, prepare=[ToolSearch(registry)])
        for row in queries:
            agent.run(row["query"])
        every, few = count(registry), sum(count(request.tools) for request in scripted.requests) / len(queries)
        print(f"{name}: {every} tokens a request for all tools, {few:.0f} with search, {1 - few / every:.1%} saved")


def scale(options):
    import resource

    from fcall import FunctionCallingAgent
    from fcall.search import ToolSearch
    from fcall.testing import ScriptedModel

    def changes(search):
        def add(n):
            registry.register(lambda: None, f"new_{n}", f"Does new thing {n}.", {}, replace=True)
            search.find(queries[0])

        def learn(query):
            search.learn(query, "new_0")
            search.find(query)

        agent = FunctionCallingAgent(ScriptedModel(["Done."] * 100), registry, prepare=[search])
        print(f"  a run of one request {milliseconds(agent.run, queries[:100]):.2f} ms")
        print(f"  register and query {milliseconds(add, range(20)):.1f} ms")
        print(f"  learn and query {milliseconds(learn, queries[:100]):.2f} ms")
        print(f"  peak memory of the process {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")
        for n in range(20):
            registry.unregister(f"new_{n}")

    search, queries = beside_peer("large", options)
    registry = search.registry
    changes(search)
    search = ToolSearch(registry, model(), path=options.path)
    print(f"with the model: first query {milliseconds(search.find, queries[:1]) / 1000:.1f} s")
    new, again = (milliseconds(search.find, queries[:200]) for _ in range(2))
    print(f"  then {new:.1f} ms, or {again:.2f} ms if the query's vector is known")
    changes(search)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (quality, speed, tokens, scale)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for flag in ("--peer", "--path", "--as-peer"):
        parser.add_argument(flag)
    options = parser.parse_args()
    if "FCALL_CASES" not in os.environ or not parts.keys() >= {*options.parts}:
        sys.exit(__doc__)
    if options.as_peer:
        peer(options.as_peer)
    else:
        for part in options.parts:
            parts[part](options)
