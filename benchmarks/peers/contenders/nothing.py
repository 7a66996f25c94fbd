"""The floor of a cold start: Python and the tools' own module, with no schema and no validation."""

import inspect
import json
from collections.abc import Callable
from typing import Any


def define(functions: list[Any]) -> tuple[Any, list[Any]]:
    tools = {function.__name__: function for function in functions}
    return tools, [{"name": name, "parameters": list(inspect.signature(fn).parameters)} for name, fn in tools.items()]


def caller(tools: Any, name: str) -> Callable[[str], Any]:
    return lambda text: tools[name](**json.loads(text))
