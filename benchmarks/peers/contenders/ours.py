from collections.abc import Callable
from typing import Any

from fcall import FunctionRegistry, tool


def define(functions: list[Any]) -> tuple[Any, list[Any]]:
    registry = FunctionRegistry([tool(function) for function in functions])
    return registry, registry.schemas()


def caller(tools: Any, name: str) -> Callable[[str], Any]:
    async def awaited(text: str) -> Any:
        return (await tools.acall(name, text)).content

    return awaited if name == "awaited" else lambda text: tools.call(name, text).content


def runner(functions: list[Any], url: str, model: str) -> Callable[[], Any]:
    from fcall import FunctionCallingAgent
    from fcall.models import OpenAIChat

    agent = FunctionCallingAgent(OpenAIChat(model, base_url=url, api_key="none"), functions, max_depth=100)
    return lambda: agent.run("Go").output
