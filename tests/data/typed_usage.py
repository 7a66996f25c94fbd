"""Read by mypy and pyright, never run. Each must report the lines marked "wrong", and no others."""

from typing_extensions import assert_type

from fcall import FunctionCallingAgent, FunctionRegistry, Injected, RunResult, Tool, tool

registry = FunctionRegistry(timeout=5)


@tool
def plain(city: str, days: int = 1) -> list[str]:
    return [city] * days


@tool(name="other", approval=lambda values: values["n"] > 1)
async def with_options(n: int, user: Injected[str]) -> float:
    assert_type(user, str)
    return n


@registry.register(retries=2)
def registered(n: int) -> bytes:
    return bytes(n)


class Service:
    @tool
    def method(self, n: int) -> str:
        return str(n)


async def use() -> None:
    assert_type(plain("Oslo", days=2), list[str])
    assert_type(await with_options(1, "me"), float)
    assert_type(registered(1), bytes)
    assert_type(Service().method(1), str)
    assert_type(registry.register(Tool(plain)), Tool)
    assert_type(FunctionCallingAgent("openai:m", [plain]).run("Hi").output, str)
    assert_type(FunctionCallingAgent("openai:m", output_type=list[int]).run("Hi"), RunResult[list[int]])
    plain(1)  # wrong
    await with_options(1, user=2)  # wrong
    Service().method("1")  # wrong
    Tool(plain, timeout="1")  # wrong
    FunctionRegistry(cache=True)  # wrong
    FunctionCallingAgent("openai:m").run("Hi", histroy=[])  # wrong
