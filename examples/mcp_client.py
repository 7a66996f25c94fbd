"""Give an agent the tools of an MCP server, here that of mcp_server.py. Needs the mcp extra, and no key."""

import sys
from pathlib import Path

from fcall import FunctionCallingAgent, ToolCall
from fcall.mcp import MCPConnection
from fcall.testing import ScriptedModel

model = ScriptedModel(
    [
        ToolCall("1", "book_add_note", {"text": "Buy tea"}),
        ToolCall("2", "book_erase_notes"),  # The server asks for approval. With no `elicit=`, nobody gives it.
        ToolCall("3", "book_list_notes"),
        "Noted.",
    ]
)

if __name__ == "__main__":
    agent = FunctionCallingAgent(model)
    with MCPConnection([sys.executable, Path(__file__).with_name("mcp_server.py")], agent.registry, prefix="book_"):
        for result in agent.run("Remind me to buy tea.").results:
            print(result.call.name, "->", result.content)
