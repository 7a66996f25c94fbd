from collections.abc import Callable
from typing import Any

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
from agents.tool_context import ToolContext
from openai import AsyncOpenAI


def define(functions: list[Any]) -> tuple[Any, list[Any]]:
    # Its default, strict mode, refuses a dict parameter, and makes larger schemas.
    tools = {function.__name__: function_tool(function, strict_mode=False) for function in functions}
    return tools, [
        {"name": tool.name, "description": tool.description, "parameters": tool.params_json_schema}
        for tool in tools.values()
    ]


def caller(tools: Any, name: str) -> Callable[[str], Any]:
    async def call(text: str) -> Any:
        context = ToolContext(None, tool_name=name, tool_call_id="1", tool_arguments=text)
        return await tools[name].on_invoke_tool(context, text)

    return call


def runner(functions: list[Any], url: str, model: str) -> Callable[[], Any]:
    chat = OpenAIChatCompletionsModel(model, AsyncOpenAI(base_url=url, api_key="none"))
    agent = Agent("bench", model=chat, tools=list(define(functions)[0].values()))

    async def run() -> Any:
        return (await Runner.run(agent, "Go", max_turns=100)).final_output

    return run
