"""The loop, chat, and the patterns built on the loop."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fcall.agents.active import ActiveRun, current_run
from fcall.agents.agent import FunctionCallingAgent
from fcall.agents.answer import AnswerTool
from fcall.agents.chat import Chat
from fcall.agents.loop import Continue, Finish

_PATTERNS = {
    "PlanSolveAgent": "plan_solve",
    "ReActAgent": "react",
    "ReActStep": "react",
    "ReflectionAgent": "reflection",
    "SimpleAgent": "simple",
    "Verdict": "judged",
    "react_steps": "react",
    "verdicts": "judged",
}

if TYPE_CHECKING:
    from fcall.agents.judged import Verdict, verdicts
    from fcall.agents.plan_solve import PlanSolveAgent
    from fcall.agents.react import ReActAgent, ReActStep, react_steps
    from fcall.agents.reflection import ReflectionAgent
    from fcall.agents.simple import SimpleAgent
else:

    def __getattr__(name: str) -> Any:
        """`import fcall` comes through here, and should not pay for the patterns."""
        if name not in _PATTERNS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_PATTERNS[name]}"), name)


__all__ = [
    "ActiveRun",
    "AnswerTool",
    "Chat",
    "Continue",
    "Finish",
    "FunctionCallingAgent",
    "PlanSolveAgent",
    "ReActAgent",
    "ReActStep",
    "ReflectionAgent",
    "SimpleAgent",
    "Verdict",
    "current_run",
    "react_steps",
    "verdicts",
]
