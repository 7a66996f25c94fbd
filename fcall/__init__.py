"""Let a language model call ordinary Python functions."""

from typing import TYPE_CHECKING

from fcall.deferred import on_demand
from fcall.errors import (
    ApprovalRequired,
    ArgumentError,
    DefinitionError,
    FcallError,
    LimitExceeded,
    MaxDepthExceeded,
    ModelError,
    RunStopped,
    SavedRunError,
    ToolError,
)
from fcall.formats.reply import LLMResponse, Usage
from fcall.registry.functions import FunctionRegistry, Turn
from fcall.tools.call import Caller, PendingCall, ToolCall
from fcall.tools.mark import tool
from fcall.tools.result import ErrorCode, Media, ToolOutput, ToolResult
from fcall.tools.signature import Injected
from fcall.tools.tool import Tool

if TYPE_CHECKING:
    from fcall.agents.agent import FunctionCallingAgent
    from fcall.agents.chat import Chat
    from fcall.agents.runs import RunResult
    from fcall.models.protocol import Request
else:
    __getattr__, __dir__ = on_demand(
        __name__, {"agents": ["Chat", "FunctionCallingAgent"], "agents.runs": ["RunResult"], "models": ["Request"]}
    )

__all__ = [
    "ApprovalRequired",
    "ArgumentError",
    "Caller",
    "Chat",
    "DefinitionError",
    "ErrorCode",
    "FcallError",
    "FunctionCallingAgent",
    "FunctionRegistry",
    "Injected",
    "LLMResponse",
    "LimitExceeded",
    "MaxDepthExceeded",
    "Media",
    "ModelError",
    "PendingCall",
    "Request",
    "RunResult",
    "RunStopped",
    "SavedRunError",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolOutput",
    "ToolResult",
    "Turn",
    "Usage",
    "tool",
]
