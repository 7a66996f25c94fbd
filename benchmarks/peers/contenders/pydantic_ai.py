from collections.abc import Callable
from typing import Any

from pydantic_ai import Agent, RunContext, RunUsage, Tool


def define(functions: list[Any]) -> tuple[Any, list[Any]]:
    tools = {function.__name__: Tool(function) for function in functions}
    return tools, [
        {"name": each.name, "description": each.description, "parameters": each.parameters_json_schema}
        for each in (tool.tool_def for tool in tools.values())
    ]


def caller(tools: Any, name: str) -> Callable[[str], Any]:
    """It has no public call outside an agent. These are the two steps that its agent takes, without the rest."""
    schema, context = tools[name].function_schema, RunContext(deps=None, model=None, usage=RunUsage())

    async def call(text: str) -> Any:
        return await schema.call(schema.validator.validate_json(text), context)

    return call


def runner(functions: list[Any], url: str, model: str) -> Callable[[], Any]:
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    agent = Agent(OpenAIChatModel(model, provider=OpenAIProvider(base_url=url, api_key="none")), tools=functions)

    async def run() -> Any:
        return (await agent.run("Go")).output

    return run
