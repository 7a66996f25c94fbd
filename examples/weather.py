"""Two lookups and a calculation.

python examples/weather.py
FCALL_MODEL=openai:MODEL python examples/weather.py     (or deepseek:MODEL, ollama:MODEL, or a base URL)
"""

import json
import os
import sys
from typing import Literal

from fcall import FcallError, FunctionCallingAgent, Request, ToolCall, tool
from fcall.cli.terminal import printable
from fcall.events import Event, ToolFinished
from fcall.testing import ScriptedModel
from fcall.toolkits import calculate

QUESTION = "What is the weather in Beijing and in Shanghai, and how much warmer is Shanghai?"
SAMPLE_WEATHER = {"beijing": (18, "sunny"), "shanghai": (24, "cloudy")}


@tool
def get_weather(city: str, unit: Literal["celsius", "fahrenheit"] = "celsius") -> dict[str, object]:
    """Current weather of a city.

    :param city: The city's name in English.
    """
    if (found := SAMPLE_WEATHER.get(city.split(",")[0].strip().lower())) is None:
        raise ValueError(f"There is no data for {city}. Try Beijing or Shanghai.")
    celsius, sky = found
    return {"city": city, "degrees": celsius if unit == "celsius" else celsius * 1.8 + 32, "unit": unit, "sky": sky}


def scripted_model() -> ScriptedModel:
    """Stands in for a model. Its second and third replies are made from the tools' results."""

    def results(request: Request) -> list:
        return [json.loads(message["content"]) for message in request.messages if message["role"] == "tool"]

    def subtract(request: Request) -> ToolCall:
        beijing, shanghai = results(request)
        return ToolCall("3", "calculate", {"expression": f"{shanghai['degrees']} - {beijing['degrees']}"})

    def answer(request: Request) -> str:
        *cities, difference = results(request)
        reports = [f"{city['city']} is {city['sky']} at {city['degrees']} C." for city in cities]
        return f"{' '.join(reports)} Shanghai is {difference} degrees warmer."

    lookups = [ToolCall("1", "get_weather", {"city": "Beijing"}), ToolCall("2", "get_weather", {"city": "Shanghai"})]
    return ScriptedModel([lookups, subtract, answer])


def show(event: Event) -> None:
    if isinstance(event, ToolFinished):
        print(printable(f"call    {event.name}({event.result.call.text})\nresult  {event.result.content}"))


if __name__ == "__main__":
    model = os.environ.get("FCALL_MODEL")
    if not model:
        print("FCALL_MODEL is not set, so a scripted model plays its part. Schemas, tools and loop are the real ones.")
    print(f"ask     {QUESTION}")
    try:
        run = FunctionCallingAgent(model or scripted_model(), [get_weather, calculate], listeners=[show]).run(QUESTION)
    except FcallError as error:
        sys.exit(printable(f"stopped {error}"))
    print(printable(f"answer  {run.output}"))
