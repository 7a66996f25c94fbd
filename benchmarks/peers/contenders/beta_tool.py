import json
from collections.abc import Callable
from typing import Any

from anthropic import beta_tool


def define(functions: list[Any]) -> tuple[Any, list[Any]]:
    tools = {function.__name__: beta_tool(function) for function in functions}
    return tools, [tool.to_dict() for tool in tools.values()]


def caller(tools: Any, name: str) -> Callable[[str], Any]:
    return lambda text: tools[name].call(json.loads(text))
