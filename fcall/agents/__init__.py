"""The loop, chat, and the patterns built on the loop."""

from typing import TYPE_CHECKING

from fcall.deferred import on_demand

if TYPE_CHECKING:
    from fcall.agents.active import ActiveRun, current_run
    from fcall.agents.agent import FunctionCallingAgent
    from fcall.agents.answer import AnswerTool
    from fcall.agents.chat import Chat
    from fcall.agents.judged import Verdict, verdicts
    from fcall.agents.loop import Continue, Finish
    from fcall.agents.plan_solve import PlanSolveAgent
    from fcall.agents.react import ReActAgent, ReActStep, react_steps
    from fcall.agents.reflection import ReflectionAgent
    from fcall.agents.simple import SimpleAgent
else:
    __getattr__, __dir__ = on_demand(
        __name__,
        {
            "active": ["ActiveRun", "current_run"],
            "agent": ["FunctionCallingAgent"],
            "answer": ["AnswerTool"],
            "chat": ["Chat"],
            "judged": ["Verdict", "verdicts"],
            "loop": ["Continue", "Finish"],
            "plan_solve": ["PlanSolveAgent"],
            "react": ["ReActAgent", "ReActStep", "react_steps"],
            "reflection": ["ReflectionAgent"],
            "simple": ["SimpleAgent"],
        },
    )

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
