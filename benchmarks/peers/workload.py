"""The functions that every contender is given, as the source of a module."""

import random
from typing import Any

HEADER = '''
from datetime import date
from enum import Enum
from typing import Annotated, Literal, Optional
from pydantic import BaseModel, Field

class Address(BaseModel):
    street: str
    city: str
    zip: Optional[str] = None

def simple(city: str, days: int, metric: bool = True) -> str:
    """Forecast for a city.

    Args:
        city: The city's name.
        days: How many days ahead.
        metric: Whether to use metric units.
    """
    return f"{city}:{days}:{metric}"

def nested(address: Address, day: date, items: list[int]) -> str:
    """Ship items.

    Args:
        address: Where to.
        day: When.
        items: The items' ids.
    """
    return f"{address.city}:{day.isoformat()}:{sum(items)}"

FUNCTIONS = [simple, nested]
'''
MORE = '''
ROWS = [{"id": n, "name": f"item {n}", "price": n / 4, "tags": ["a", "b"]} for n in range(100)]

async def awaited(city: str, days: int, metric: bool = True) -> str:
    """Forecast for a city.

    Args:
        city: The city's name.
    """
    return f"{city}:{days}:{metric}"

def records(count: int) -> list[dict]:
    """List items.

    Args:
        count: How many.
    """
    return ROWS[:count]

def text(content: str, append: bool = False) -> str:
    """Save a text.

    Args:
        content: What to save.
    """
    return str(len(content))

def models(addresses: list[Address]) -> str:
    """Save addresses.

    Args:
        addresses: What to save.
    """
    return str(len(addresses))

FUNCTIONS += [awaited, records, text, models]
'''
CALLS = {
    "simple": ('{"city": "Oslo", "days": 3, "metric": false}', "Oslo:3:False"),
    "nested": (
        '{"address": {"street": "1 Main St", "city": "Oslo"}, "day": "2026-05-17", "items": [1, 2, 3, 4, 5]}',
        "Oslo:2026-05-17:15",
    ),
}
CALLS["awaited"] = CALLS["simple"]
WORDS = ["account", "budget", "channel", "device", "entry", "folder", "group", "hotel", "invoice", "label", "note"]


def call_of(name: str) -> tuple[str, Any]:
    """The arguments, and the right result."""
    if name == "records":
        return '{"count": 100}', [
            {"id": n, "name": f"item {n}", "price": n / 4, "tags": ["a", "b"]} for n in range(100)
        ]
    if name == "text":
        return '{"content": "' + "a line: of text\\n" * 60_000 + '"}', "960000"
    if name == "models":
        return '{"addresses": [' + ", ".join(['{"street": "1 Main St", "city": "Oslo"}'] * 25_000) + "]}", "25000"
    return CALLS[name]


def source(count: int, seed: int) -> str:
    """`count` functions. Choices, bounds, enums and models are new in each, so that no cache can know them.

    A count of 0 gives those that the single calls need.
    """
    rng, parts = random.Random(seed), [HEADER, MORE * (count == 0)]
    for number in range(count - 2):
        names = rng.sample(WORDS, rng.randint(1, 6))
        required = rng.randint(1, len(names))
        parameters = []
        for position, name in enumerate(names):
            annotation, default = _type(rng, f"{name.title()}{number}", parts)
            if position >= required:
                annotation = f"{annotation} = {default}" if default else f"Optional[{annotation}] = None"
            parameters.append(f"{name}: {annotation}")
        about = "".join(f"        {name}: The {name} of the {rng.choice(WORDS)}.\n" for name in names)
        docstring = f"Look up the {' and '.join(rng.sample(WORDS, 2))}.\n\n    Args:\n{about}    "
        parts.append(f'def tool_{number}({", ".join(parameters)}) -> str:\n    """{docstring}"""\n    return "ok"')
        parts.append(f"FUNCTIONS.append(tool_{number})\n")
    return "\n".join(parts)


def _type(rng: random.Random, name: str, parts: list[str]) -> tuple[str, str | None]:
    first, second, third = rng.sample(WORDS, 3)
    kind = rng.choices(["plain", "container", "choice", "bounded", "enum", "model"], [50, 17, 14, 9, 4, 6])[0]
    if kind == "plain":
        return rng.choice([("str", None), ("str", repr(first)), ("int", "10"), ("float", "0.5"), ("bool", "False")])
    if kind == "container":
        return rng.choice(["list[str]", "list[int]", "list[float]", "dict[str, int]", "date"]), None
    if kind == "choice":
        return f"Literal[{first!r}, {second!r}, {third!r}]", repr(first)
    if kind == "bounded":
        return f"Annotated[int, Field(ge=1, le={rng.randint(10, 9999)})]", "5"
    if kind == "enum":
        parts.append(f"class {name}(str, Enum):\n    A = {first!r}\n    B = {second!r}\n")
    else:
        parts.append(f"class {name}(BaseModel):\n    {first}: str\n    {second}: int = 0\n    {third}: list[str]\n")
    return name, None
