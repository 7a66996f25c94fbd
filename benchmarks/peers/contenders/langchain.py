import json
from collections.abc import Callable
from typing import Any

from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool


def define(functions: list[Any]) -> tuple[Any, list[Any]]:
    tools = {function.__name__: tool(function, parse_docstring=True) for function in functions}
    return tools, [convert_to_openai_tool(each) for each in tools.values()]


def caller(tools: Any, name: str) -> Callable[[str], Any]:
    return lambda text: tools[name].invoke(json.loads(text))


def runner(functions: list[Any], url: str, model: str) -> Callable[[], Any]:
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    agent = create_agent(ChatOpenAI(model=model, base_url=url, api_key="none"), list(define(functions)[0].values()))
    return lambda: agent.invoke({"messages": [("user", "Go")]}, {"recursion_limit": 500})["messages"][-1].content
