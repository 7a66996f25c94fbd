"""How much repair recovers, whether noise gets through, and how long bad input takes.

    python benchmarks/repair.py [TEXTS]

The first table needs the BFCL extract in the folder that FCALL_CASES names. TEXTS is the number of noisy texts.
"""

from __future__ import annotations

import json
import random
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

import garbling
import jsonschema
from bad_input import BAD, REGISTRY
from support import CASES

from fcall import FunctionRegistry, Tool


def recovery() -> None:
    rng = random.Random(0)
    ways: dict[str, Callable[[Any, Any], str]] = {
        **{name: lambda v, s, way=way: way(v) for name, way in garbling.SYNTAXES.items()},
        **{
            name: lambda v, s, way=way: way(json.dumps(v)) for name, way in garbling.WRAPPINGS.items() if name != "none"
        },
        "types": lambda v, s: json.dumps(garbling.types(v, s, rng)),
        "combined": lambda v, s: garbling.garble(v, s, rng),
    }
    counts: dict[str, Counter[str]] = {name: Counter() for name in [*ways, "all"]}
    for line in (CASES / "bfcl/calls.jsonl").read_text("utf-8").splitlines():
        row = json.loads(line)
        name, schema = row["tool"]["name"], row["tool"]["parameters"]
        registry = FunctionRegistry([Tool(lambda **values: values, name=name, params=schema)])
        for way, garble in ways.items():
            result = registry.call(name.swapcase(), garble(row["arguments"], schema))
            outcome = "refused" if not result.ok else "recovered" if result.value == row["arguments"] else "wrong"
            counts[way][outcome] += 1
            counts["all"][outcome] += 1
    for way, count in counts.items():
        print(f"{way:14} {count['recovered'] / count.total():7.2%} of {count.total()}, {count['wrong']} run wrongly")


def noise(texts: int) -> None:
    """Whatever runs must fit the schema, and must be what a JSON parser reads if the text is valid as it stands."""
    rng = random.Random(1)
    properties = {"a": {"type": "string"}, "n": {"type": "array", "items": {"type": "integer"}}, "x": {}}
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    registry = FunctionRegistry([Tool(lambda **values: values, name="f", params=schema)])
    judge = jsonschema.Draft202012Validator(schema)
    values = [{"a": "b\\c 'd'", "n": [1, 20]}, {"x": {"k": [1.5, None, True]}}, {"a": "7"}]
    seeds = [garbling.garble(value, schema, rng) for value in values * 100]
    counts = Counter[str]()
    for _ in range(texts):
        text = garbling.noise(rng, seeds)
        result = registry.call("f", text)
        counts[str(result.error or "ran")] += 1
        assert isinstance(json.loads(result.call.text), dict), text
        if result.ok:
            assert judge.is_valid(result.value), text
            assert result.repairs or result.value == json.loads(text), text
    print(f"{texts} noisy texts: {dict(counts)}")


def seconds(arguments: Any) -> float:
    start = time.process_time()
    REGISTRY.call("f", arguments)
    return time.process_time() - start


if __name__ == "__main__":
    if (CASES / "bfcl").exists():
        recovery()
    noise(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
    for name, make in BAD.items():
        print(f"{seconds(make()):6.2f} s  to refuse {name}")
    for size in (100_000, 1_000_000):
        text = "```json\n{'rows': [" + "{a: '1234', 'b': 56,}, " * (size // 23) + "]}\n```"
        assert REGISTRY.call("f", text).ok
        print(f"{seconds(text):6.2f} s  to mend {size:,} characters")
