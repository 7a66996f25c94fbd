"""Run tools on a Dask cluster, and see what a lost worker comes to. Needs the dask extra, and no key."""

import os

from distributed import Client

from fcall import FunctionCallingAgent, FunctionRegistry, LLMResponse, ToolCall
from fcall.testing import ScriptedModel


def count_primes(below: int) -> int:
    """Count the primes below a number."""
    return sum(all(n % d for d in range(2, int(n**0.5) + 1)) for n in range(2, below))


def crash() -> None:
    """End the worker in the middle of a call."""
    os._exit(1)


def main() -> None:
    # For a cluster that is already running: Client("tcp://scheduler:8786")
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with Client(n_workers=2, threads_per_worker=1, silence_logs=50, **loopback) as client:
        registry = FunctionRegistry([count_primes, crash], executor=client, parallel=True, timeout=100)
        counts = [ToolCall(f"c{below}", "count_primes", {"below": below}) for below in (10_000, 100_000)]
        model = ScriptedModel([LLMResponse(None, counts), LLMResponse(None, [ToolCall("c", "crash")]), "Done."])
        for result in FunctionCallingAgent(model, registry).run("Count some primes, then crash.").results:
            print(result.call.name, "->", result.content)


if __name__ == "__main__":
    main()
