import inspect
import json
from collections.abc import Callable
from typing import Any

from anthropic import beta_async_tool, beta_tool


def define(functions: list[Any]) -> tuple[Any, list[Any]]:
    tools = {fn.__name__: (beta_async_tool if inspect.iscoroutinefunction(fn) else beta_tool)(fn) for fn in functions}
    return tools, [tool.to_dict() for tool in tools.values()]


def caller(tools: Any, name: str) -> Callable[[str], Any]:
    async def awaited(text: str) -> Any:
        return await tools[name].call(json.loads(text))

    if name == "records":  # It leaves making text of a result to the user.
        return lambda text: json.dumps(tools[name].call(json.loads(text)))
    return awaited if name == "awaited" else lambda text: tools[name].call(json.loads(text))
