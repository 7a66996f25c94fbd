"""Right calls and prompt tokens of a real model, with its own tool calling and with `Prompted`.

    FCALL_MODEL=ollama:MODEL python benchmarks/local_model.py
    FCALL_MODEL=http://127.0.0.1:8080/v1 python benchmarks/local_model.py

The prompts and the expected calls are model-labelled.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections import Counter
from typing import Any, Literal

from pydantic import BaseModel

from fcall import FunctionRegistry, LLMResponse, ModelError
from fcall.models import Model, Prompted, model_from


class Guest(BaseModel):
    name: str
    age: int


def get_weather(city: str, unit: Literal["celsius", "fahrenheit"] = "celsius") -> Any:
    """Get the current weather in a city."""
    return city.casefold(), unit


def multiply(a: float, b: float) -> Any:
    """Multiply two numbers."""
    return sorted([a, b])


def convert_currency(amount: float, source: Literal["USD", "EUR", "GBP"], target: Literal["USD", "EUR", "GBP"]) -> Any:
    """Convert money from one currency to another."""
    return amount, source, target


def set_timer(minutes: int) -> Any:
    """Start a countdown timer.

    :param minutes: How long it runs.
    """
    return minutes


def add_to_cart(items: list[str]) -> Any:
    """Add products to the shopping cart."""
    return sorted(item.casefold() for item in items)


def register_guest(guest: Guest) -> Any:
    """Put a person on the guest list."""
    return guest.name.casefold(), guest.age


TOOLS = [get_weather, multiply, convert_currency, set_timer, add_to_cart, register_guest]
CASES: list[tuple[str, list[tuple[Any, ...]]]] = [
    ("What is the weather in Paris?", [(get_weather, "Paris")]),
    ("Is it raining in Tokyo right now?", [(get_weather, "Tokyo")]),
    ("Give me the temperature in Chicago in Fahrenheit.", [(get_weather, "Chicago", "fahrenheit")]),
    ("Do I need a coat in Oslo today?", [(get_weather, "Oslo")]),
    ("weather cairo", [(get_weather, "Cairo")]),
    ("How warm is Madrid, in Celsius?", [(get_weather, "Madrid")]),
    ("Multiply 37 by 91.", [(multiply, 37, 91)]),
    ("What is 1234 times 5678?", [(multiply, 1234, 5678)]),
    ("Compute the product of 2.5 and 48.", [(multiply, 2.5, 48)]),
    ("812 * 67", [(multiply, 812, 67)]),
    ("A box holds 144 eggs. How many eggs are in 53 boxes?", [(multiply, 144, 53)]),
    ("Multiply -19 and 23.", [(multiply, -19, 23)]),
    ("Convert 100 USD to EUR.", [(convert_currency, 100, "USD", "EUR")]),
    ("How much is 250 euros in British pounds?", [(convert_currency, 250, "EUR", "GBP")]),
    ("Change 19.99 GBP into USD.", [(convert_currency, 19.99, "GBP", "USD")]),
    ("I have 75 dollars. What is that in euros?", [(convert_currency, 75, "USD", "EUR")]),
    ("convert 40 eur to usd", [(convert_currency, 40, "EUR", "USD")]),
    ("What are 1200 pounds worth in euros?", [(convert_currency, 1200, "GBP", "EUR")]),
    ("Set a timer for 10 minutes.", [(set_timer, 10)]),
    ("Start a 45 minute countdown.", [(set_timer, 45)]),
    ("Timer, five minutes please.", [(set_timer, 5)]),
    ("The pasta needs 12 minutes. Time it for me.", [(set_timer, 12)]),
    ("Set a timer for one hour.", [(set_timer, 60)]),
    ("Can you start a timer of 3 minutes?", [(set_timer, 3)]),
    ("Add milk and bread to my cart.", [(add_to_cart, ["milk", "bread"])]),
    ("Put coffee in the shopping cart.", [(add_to_cart, ["coffee"])]),
    ("I want to buy rice, tea and sugar.", [(add_to_cart, ["rice", "tea", "sugar"])]),
    ("Add soap to the cart.", [(add_to_cart, ["soap"])]),
    ("Cart: butter, cheese, ham, honey.", [(add_to_cart, ["butter", "cheese", "ham", "honey"])]),
    ("Please add flour and salt to the shopping cart.", [(add_to_cart, ["flour", "salt"])]),
    ("Register Anna, age 31, as a guest.", [(register_guest, Guest(name="Anna", age=31))]),
    ("Put Tom on the guest list. He is 45.", [(register_guest, Guest(name="Tom", age=45))]),
    ("Add a guest named Mei who is 28 years old.", [(register_guest, Guest(name="Mei", age=28))]),
    ("Omar (52) is coming to the party. Register him.", [(register_guest, Guest(name="Omar", age=52))]),
    ("What is the weather in Rome and in Berlin?", [(get_weather, "Rome"), (get_weather, "Berlin")]),
    ("Set a timer for 20 minutes and add jam to my cart.", [(set_timer, 20), (add_to_cart, ["jam"])]),
    ("Hello!", []),
    ("Who wrote Hamlet?", []),
    ("Thanks, that is all for today.", []),
    ("Name a red fruit.", []),
]


def outcome(reply: LLMResponse, expected: list[tuple[Any, ...]], registry: FunctionRegistry) -> str:
    """A reply is right when all its calls run and are the expected ones, in any order."""
    try:
        results = registry.respond(reply).results
    except ModelError:
        return "cut off" if expected else "right"
    if not all(result.ok for result in results):
        return "refused"
    missing = [(function.__name__, function(*arguments)) for function, *arguments in expected]
    for result in results:
        if (made := (result.call.name.casefold(), result.value)) not in missing:
            return "wrong"
        missing.remove(made)
    if missing:
        return "wrong" if results else "no call"
    return "repaired" if any(result.repairs for result in results) else "right"


def measure(model: Model, tools: list[Any], cases: list[Any], max_tokens: int, verbose: bool) -> str:
    """Each prompt is asked once. Without repair, a call that needed any counts as a miss."""
    registry, counts, tokens, idle = FunctionRegistry(tools), Counter[str](), [], 0
    for prompt, expected in cases:
        try:
            messages = [{"role": "user", "content": prompt}]
            reply = model.invoke_with_tools(messages, list(registry), temperature=0, max_tokens=max_tokens)
        except ModelError as error:
            print(f"{prompt}: {error}", file=sys.stderr)
            counts["error"] += 1
            continue
        counts[result := outcome(reply, expected, registry)] += 1
        idle += not expected and result == "right"
        tokens += [reply.usage.input_tokens] if reply.usage else []
        if verbose:
            calls = [(call.name, call.raw) for call in reply.tool_calls]
            print(f"{result:9}{prompt}  {reply.content!r} {calls}", file=sys.stderr)
    right, repaired = counts.pop("right", 0) - idle, counts.pop("repaired", 0)
    misses = ", ".join(f"{count} {kind}" for kind, count in sorted(counts.items()))
    return f"{right} | {right + repaired} | {idle} | {sum(tokens) / max(len(tokens), 1):.0f} | {misses}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ways", nargs="+", choices=["native", "prompted", "constrained"])
    parser.add_argument("--max-tokens", type=int, default=96)
    parser.add_argument("--verbose", action="store_true", help="print each reply")
    args = parser.parse_args()
    if not (name := os.environ.get("FCALL_MODEL")):
        parser.error('set FCALL_MODEL to "provider:model" or to the URL of a server')
    model = model_from(name)
    ways = {"native": model, "prompted": Prompted(model), "constrained": Prompted(model, constrained=True)}
    calling = sum(bool(expected) for _, expected in CASES)
    print(f"| Way | Right of {calling}, without repair | With repair ", end="")
    print(f"| No call, rightly, of {len(CASES) - calling} | Mean prompt tokens | Misses |\n{'|---' * 6}|")
    for way in args.ways or ways:
        print(f"| {way} | {measure(ways[way], TOOLS, CASES, args.max_tokens, args.verbose)} |", flush=True)


if __name__ == "__main__":
    main()
