import json
from collections.abc import Callable
from typing import Any

from toolregistry import ToolRegistry


def define(functions: list[Any]) -> tuple[Any, list[Any]]:
    registry = ToolRegistry()
    for function in functions:
        registry.register(function)
    return registry, registry.get_schemas()


def caller(tools: Any, name: str) -> Callable[[str], Any]:
    return lambda text: tools.invoke(name, json.loads(text)).result
