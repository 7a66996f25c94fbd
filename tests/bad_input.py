"""Huge and deep arguments that have to be refused. The tests check the refusal, and benchmarks/repair.py times it."""

import json
from functools import reduce

from fcall import FunctionRegistry

SIZE = 9_900_000


def f(ids: list[int] = [], prices: list[float] = [], text: str = "", rows: list[dict[str, int]] = []):
    return len(ids) + len(prices) + len(text) + len(rows)


def filled(start, piece, end=""):
    return lambda: start + piece * (SIZE // len(piece)) + end


REGISTRY = FunctionRegistry([f])
BAD = {
    "over 10 MB": lambda: '{"text": "' + "x" * 11_000_000 + '"}',
    "5,000 levels": lambda: '{"ids": ' + "[" * 5000 + "]" * 5000 + "}",
    "5,000 levels, bare keys": lambda: "{a:" * 5000 + "1" + "}" * 5000,
    "5,000 levels, as a mapping": lambda: reduce(lambda inner, _: {"ids": inner}, range(5000), {}),
    "100,000 wrong items": lambda: json.dumps({"ids": ["x"] * 100_000}),
    "100,000 unknown keys": lambda: json.dumps({f"key{n}": n for n in range(100_000)}),
    "a 10 MB key": filled('{"', "k", '": 1}'),
    "10 MB cut off": filled('{"ids": [', "1,"),
    "10 MB cut off, in Python": filled("{'ids': [", "'a',"),
    "10 MB of wrong items": filled('{"ids": [', '"x",', "1]}"),
    "10 MB, then a wrong item": filled('{"ids": [', "1,", "[]]}"),
    "10 MB to mend, then a wrong item": filled('{"ids": [', '"1",', "[]]}"),
    "10 MB of fractions for integers": filled('{"ids": [', "1.5,", "1]}"),
    "10 MB of numbers, then infinity": filled('{"prices": [', "1.5,", "1e999]}"),
    "10 MB of objects, then a wrong one": filled('{"rows": [', "{},", "1]}"),
    "10 MB of repeats, then another object": filled("", "{}", '{"text": "a"}'),
    "10 MB of digits": filled('{"ids": [', "9", "]}"),
    "10 MB of backslashes": filled("{'text': '", "\\\\"),
    "10 MB of line breaks in a string": filled('{"ids": "', "\n", '"}'),
    "10 MB of comments": filled("{", "/*"),
    "10 MB of prose": filled("", "word "),
    "10 MB of assignments": filled("", "a='b' ", ">"),
    "10 MB of blanks": filled("{a", " "),
    "10 MB of fences": filled("", "```"),
}
