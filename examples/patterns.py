"""One task, done by each of the four patterns. Give "provider:model" as an argument to use a real model."""

import sys

from fcall import LLMResponse, ToolCall
from fcall.agents import PlanSolveAgent, ReActAgent, ReflectionAgent, SimpleAgent, react_steps, verdicts
from fcall.testing import ScriptedModel

TASK = "How many people live in Oslo and Bergen together?"


def population(city: str) -> int:
    """The number of people who live in a city."""
    return {"Oslo": 717_000, "Bergen": 292_000}[city]


def model(*script):
    return sys.argv[1] if len(sys.argv) > 1 else ScriptedModel(script)


def show(event):
    for step in react_steps(event):
        print(" ", step)


oslo, bergen = (ToolCall(city, "population", {"city": city}) for city in ("Oslo", "Bergen"))
passed = ToolCall("verdict", "submit_verdict", {"passed": True})

run = SimpleAgent(model([oslo, bergen]), [population]).run(TASK)
print("Simple:", [result.value for result in run.results])

print("ReAct:")
script = [
    LLMResponse("Thought: I need Oslo first.", [oslo]),
    LLMResponse("Thought: Now Bergen.", [bergen]),
    "Thought: I can add them.\nFinal Answer: 1,009,000",
]
ReActAgent(model(*script), [population], listeners=[show]).run(TASK)

failed = ToolCall("verdict", "submit_verdict", {"passed": False, "feedback": "Bergen is missing."})
run = ReflectionAgent(model(oslo, "717,000", failed, bergen, "1,009,000", passed), [population]).run(TASK)
print("Reflection:", run.output, "after", [verdict.feedback or verdict.passed for verdict in verdicts(run)])

plan = ToolCall("plan", "submit_plan", {"steps": ["Look up Oslo", "Look up Bergen"]})
run = PlanSolveAgent(model(plan, oslo, "717,000", bergen, "292,000", "1,009,000", passed), [population]).run(TASK)
print("Plan and solve:", run.output, "by", run.state["pattern"]["plans"][-1])
