"""The loop from OpenAI's guide, with ready-made schemas and no validation."""

import json
from collections.abc import Callable
from typing import Any

from openai import OpenAI

from fcall import FunctionRegistry


def runner(functions: list[Any], url: str, model: str) -> Callable[[], Any]:
    client, schemas = OpenAI(base_url=url, api_key="none"), FunctionRegistry(functions).schemas()
    by_name = {function.__name__: function for function in functions}

    def run() -> Any:
        messages: list[Any] = [{"role": "user", "content": "Go"}]
        while True:
            message = client.chat.completions.create(model=model, messages=messages, tools=schemas).choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message)
            for call in message.tool_calls:
                result = by_name[call.function.name](**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    return run
