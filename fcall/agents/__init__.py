"""The loop, chat, and the patterns built on the loop."""

from fcall.agents.active import ActiveRun, current_run
from fcall.agents.agent import FunctionCallingAgent
from fcall.agents.answer import AnswerTool
from fcall.agents.chat import Chat
from fcall.agents.loop import Continue, Finish

__all__ = ["ActiveRun", "AnswerTool", "Chat", "Continue", "Finish", "FunctionCallingAgent", "current_run"]
