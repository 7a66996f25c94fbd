"""fcall beside its peers: the same work, turn about, each in a process of its own, with every result checked.

    python benchmarks/peers/compare.py [--rounds 7] [--only cold,define,simple,...]

The first run installs fcall and the peers in .venv-peers. A ratio is the peer's CPU time over fcall's in the same
round; the table gives the median and the range.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import server
import workload

HERE = Path(__file__).resolve().parent
FRAMEWORKS = ["langchain", "pydantic_ai", "openai_agents"]
LAYERS = ["beta_tool", "toolregistry", *FRAMEWORKS]
TYPED = ["beta_tool", *FRAMEWORKS]  # toolregistry builds neither models nor dates.
WORK = {
    "cold": ("Cold start: import, 20 tools, export, one call", [*LAYERS, "nothing"], "cold", 20, "simple"),
    "define": ("Define and export, a tool", LAYERS, "define", 102, None),
    "simple": ("One call, simple types", LAYERS, "call", 0, "simple"),
    "nested": ("One call: nested model, date, list", TYPED, "call", 0, "nested"),
    "async": ("One call of an async tool", ["beta_tool", "openai_agents"], "call", 0, "awaited"),
    "records": ("One call that returns 100 records", ["beta_tool"], "call", 0, "records"),
    "text": ("One call with 1 MB of text", TYPED, "call", 0, "text"),
    "models": ("One call with 1 MB of models", TYPED, "call", 0, "models"),
    "small": ("A loop turn: 20 tools, 10 turns", ["bare_sdk", *FRAMEWORKS], "loop", 20, "20-10-1"),
    "large": ("A loop turn: 100 tools, 40 turns, 4 calls", ["bare_sdk", *FRAMEWORKS], "loop", 100, "100-40-4"),
}
QUIET = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false", "PYDANTIC_AI_NO_BANNER": "1"}
TOKENIZER = "HuggingFaceTB/SmolLM2-360M-Instruct"


class Bench:
    def __init__(self, environment: Path, folder: Path) -> None:
        self.python, self.folder = environment / "bin" / "python", folder
        self.url = f"http://127.0.0.1:{server.start().server_port}/v1"
        if not self.python.exists():
            subprocess.run([sys.executable, "-m", "venv", environment], check=True)
            install = ["-m", "pip", "install", "-q", "-r", HERE / "requirements.txt", "-e", HERE.parent.parent]
            subprocess.run([self.python, *install], check=True)

    def run(self, *arguments: Any, given: str | None = None) -> Any:
        environment = (
            os.environ
            | QUIET
            | {"PYTHONPATH": str(self.folder), "PYTHONDONTWRITEBYTECODE": "", "PYTHONWARNINGS": "ignore"}
        )
        done = subprocess.run([self.python, *arguments], env=environment, input=given, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{arguments} failed:\n{done.stderr}")
        return json.loads(done.stdout.splitlines()[-1])

    def work(self, contender: str, work: str, count: int, seed: int, *more: str) -> Any:
        (self.folder / f"tools_{count}_{seed + 1}.py").write_text(workload.source(count, seed))
        return self.run(HERE / "worker.py", contender, work, f"tools_{count}_{seed + 1}", *more)

    def compare(self, key: str, rounds: int) -> None:
        title, peers, work, count, detail = WORK[key]
        more = [self.url] * (work == "loop") + [detail] * bool(detail)
        seconds: dict[str, list[float]] = {name: [] for name in ["ours", *peers]}
        for seed in range(-(work == "cold"), rounds):  # An extra first round compiles everyone's modules.
            names = list(seconds)
            for name in names[seed % len(names) :] + names[: seed % len(names)]:
                seconds[name] += [self.work(name, work, count, seed, *more)] * (seed >= 0)
        print(f"\n{title}\n  {'fcall':14}{show(statistics.median(seconds['ours']))}")
        for name in sorted(peers, key=lambda name: statistics.median(seconds[name])):
            ratios = [theirs / ours for theirs, ours in zip(seconds[name], seconds["ours"], strict=True)]
            spread = f"{statistics.median(ratios):7.1f}x  ({min(ratios):.1f} to {max(ratios):.1f})"
            print(f"  {name:14}{show(statistics.median(seconds[name]))}{spread}", flush=True)

    def tokens(self) -> None:
        """Each tool's name, description and schema as compact JSON, whatever envelope its format puts around them."""
        texts = {}
        for name in ["ours", *TYPED]:
            tools = [tool.get("function", tool) for tool in self.work(name, "schemas", 100, 0)]
            parts = [[t["name"], t["description"], t.get("parameters") or t["input_schema"]] for t in tools]
            texts[name] = json.dumps(parts, separators=(",", ":"))
        code = f"""import json, sys, tokenizers; encode = tokenizers.Tokenizer.from_pretrained({TOKENIZER!r}).encode
print(json.dumps({{name: len(encode(text).ids) for name, text in json.load(sys.stdin).items()}}))"""
        counts = self.run("-c", code, given=json.dumps(texts))
        print(f"\nTokens in the schemas of 100 tools ({TOKENIZER})")
        for name in sorted(counts, key=counts.get):
            print(f"  {name.replace('ours', 'fcall'):14}{counts[name]:10}{counts[name] / counts['ours']:8.2f}x")


def show(seconds: float) -> str:
    return f"{seconds * 1e6:7.1f} µs" if seconds < 1e-3 else f"{seconds * 1e3:7.2f} ms"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", default=",".join([*WORK, "tokens"]))
    parser.add_argument("--venv", type=Path, default=HERE.parent.parent / ".venv-peers")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.venv, Path(scratch))
        for key in options.only.split(","):
            bench.tokens() if key == "tokens" else bench.compare(key, options.rounds)
