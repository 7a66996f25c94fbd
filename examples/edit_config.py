"""Read config.py, set the port to 8080 and save it.

It runs with no key. To use a real model, name one: python examples/edit_config.py openai:MODEL
"""

import sys
import tempfile
from pathlib import Path

from fcall import FunctionCallingAgent, FunctionRegistry, ToolCall
from fcall.testing import ScriptedModel
from fcall.toolkits import Files

scripted = ScriptedModel(
    [
        ToolCall("1", "read_file", {"path": "config.py"}),
        ToolCall("2", "edit_file", {"path": "config.py", "old": "PORT = 3000", "new": "PORT = 8080"}),
        "The port in config.py is now 8080.",
    ]
)

with tempfile.TemporaryDirectory() as folder:
    config = Path(folder, "config.py")
    config.write_bytes(b'HOST = "localhost"\r\nPORT = 3000\r\n')

    registry = FunctionRegistry()
    registry.include(Files(folder, write=True))
    agent = FunctionCallingAgent(sys.argv[1] if len(sys.argv) > 1 else scripted, registry)

    # An edit needs no approval. Replacing the file whole would, and would be asked about here.
    run = agent.run(
        "Read config.py, set the port to 8080 and save it.",
        approve=lambda call: input(f"Replace {call.arguments['path']!r}? [y/N] ") == "y",
    )
    print(run.output)
    print(config.read_bytes())
