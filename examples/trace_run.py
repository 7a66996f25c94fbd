"""Record a run, and print the path of its page: `python examples/trace_run.py [FOLDER]`.

The model is scripted, so no key is needed. The run has parallel calls, a garbled call that is mended, a failure and a
nested agent.
"""

import sys
import time

from fcall import FunctionCallingAgent, LLMResponse, ToolCall, ToolError, Usage, tool
from fcall.testing import ScriptedModel
from fcall.trace import TraceLogger


def reply(text, *calls, tokens):
    def after_a_moment(request):
        time.sleep(0.06)
        return LLMResponse(text, [ToolCall("", *call) for call in calls], Usage(*tokens))

    return after_a_moment


@tool(parallel=True)
def get_weather(city: str, days: int = 1) -> dict:
    """The forecast for a city."""
    time.sleep(0.1 if city == "上海" else 0.07)
    return {"city": city, "high": 24 if city == "上海" else 11, "sky": "clear" if city == "上海" else "rain"}


def search_trains(start: str, end: str) -> list:
    """Trains between two cities."""
    time.sleep(0.05)
    return [{"train": "G7", "leaves": "09:00", "yuan": 662}]


def find_hotel(city: str) -> str:
    """A hotel with a free room."""
    time.sleep(0.03)
    raise ToolError("The booking service is closed until 08:00.")


def plan_travel(task: str) -> str:
    """Ask the travel agent."""
    script = [
        reply(None, ("search_trains", {"start": "Beijing", "end": "Shanghai"}), tokens=(184, 27)),
        reply("Take the G7 at 09:00, for 662 yuan.", tokens=(246, 18)),
    ]
    return FunctionCallingAgent(ScriptedModel(script), [search_trains]).run(task).output


model = ScriptedModel(
    [
        reply(
            "I'll compare the forecasts first.",
            ("get_weather", '{"city": "北京", "days": 2}'),
            ("get_weather", "{'city': '上海', days: '2',}"),
            tokens=(412, 58),
        ),
        reply(
            "Shanghai is warmer.",
            ("plan_travel", {"task": "Beijing to Shanghai on Saturday morning"}),
            ("find_hotel", {"city": "Shanghai"}),
            tokens=(561, 64),
        ),
        reply("Go to Shanghai: 24 °C and clear. Take the G7 at 09:00.", tokens=(698, 41)),
    ]
)
logger = TraceLogger(sys.argv[1] if len(sys.argv) > 1 else "traces")
agent = FunctionCallingAgent(model, [get_weather, plan_travel, find_hotel], listeners=[logger])
print(logger.page(agent.run("Beijing or Shanghai this weekend? Pick the warmer one and plan the trip.")))
