"""Give a model exact arithmetic. It runs with no key; or name a model: python examples/calculator.py openai:MODEL"""

import sys

from fcall import FunctionCallingAgent, ToolCall
from fcall.testing import ScriptedModel
from fcall.toolkits import calculate

scripted = ScriptedModel(
    [
        ToolCall("1", "calculate", {"expression": "round(2500 * (1 + 4.5/100)^12, 2)"}),
        lambda request: f"It grows to {request.messages[-1]['content']}.",
    ]
)

agent = FunctionCallingAgent(sys.argv[1] if len(sys.argv) > 1 else scripted, [calculate])
print(agent.run("What does 2500 grow to in 12 years at 4.5%?").output)

for expression in "9**9**9", "__import__('os').getcwd()":
    print(expression, "->", agent.registry.call("calculate", {"expression": expression}).content)
