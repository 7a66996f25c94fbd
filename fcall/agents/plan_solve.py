"""Plan, carry out each step, verify, and plan again on failure."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from annotated_types import MinLen

from fcall.agents.agent import whole_number
from fcall.agents.answer import AnswerTool
from fcall.agents.judged import Judged, State
from fcall.agents.loop import Continue, Finish
from fcall.agents.pattern import PatternOptions, Tools
from fcall.agents.runs import T
from fcall.errors import LimitExceeded
from fcall.models.protocol import Model, Request
from fcall.tools.refusal import shorten

if TYPE_CHECKING:
    from typing_extensions import Unpack

DEPTH_OF_A_PLAN = 35


@dataclass(frozen=True)
class Plan:
    steps: Annotated[list[str], MinLen(1)]


class PlanSolveAgent(Judged[T]):
    """Raises `LimitExceeded` if none of `max_plans` plans leads to an answer that passes the model's own verdict."""

    PROMPTS: ClassVar[Mapping[str, str]] = {
        "plan": (
            "Do not solve the task yet. Plan it first: call submit_plan with `steps`, a short list of plain sentences,"
            " one for each thing to do. You will then carry them out one at a time, with these tools:\n{tools}"
        ),
        "step": (
            "Carry out step {number} of {count}, and no other: {step}\n"
            "Use tools as needed. Then say briefly what came of it, or why it failed."
        ),
        "answer": "That was the last step. Give the final answer to the task, from what the steps have shown.",
        "judge": (
            "Verify your last answer. Is the whole task done, and do the tools' results bear the answer out? Call"
            " submit_verdict with `passed` (true or false) and `feedback`."
        ),
        "replan": (
            "The answer did not pass:\n{feedback}\n\nMake a new plan for what is left to do. Do not repeat what has"
            " already taken effect."
        ),
    }
    FIRST_PHASE = "plan"
    FORMS: ClassVar[Mapping[str, AnswerTool]] = {
        **Judged.FORMS,
        "plan": AnswerTool(Plan, "submit_plan", "Give the steps that will solve the task, in order.", "Plan noted."),
    }

    def __init__(
        self,
        model: Model | str,
        tools: Tools = (),
        *,
        max_plans: int = 3,
        output_type: type[T] | None = None,
        **options: Unpack[PatternOptions],
    ) -> None:
        self.max_plans = whole_number("max_plans", max_plans)
        options.setdefault("max_depth", DEPTH_OF_A_PLAN * max_plans)
        super().__init__(model, tools, output_type=output_type, **options)

    def _after(self, state: State, value: Any) -> Finish | Continue:
        if state["phase"] == "judge":
            return super()._after(state, value)
        if state["phase"] == "plan":
            state.setdefault("plans", []).append(list(value.steps))
            state.update(phase="step", step=0)
        steps = state["plans"][-1]
        if state["step"] == len(steps):
            state["phase"] = "answer"
            return Continue(self.prompt("answer"))
        state["step"] += 1
        return Continue(self.prompt("step", number=state["step"], count=len(steps), step=steps[state["step"] - 1]))

    def _try_again(self, state: State, feedback: str) -> Continue:
        state.update(phase="plan", failures=state.get("failures", 0) + 1)
        return Continue(self.prompt("replan", feedback=feedback))

    def _brief(self, request: Request, state: State) -> Request:
        if state["phase"] != "plan":
            return request
        if state.get("failures", 0) >= self.max_plans:
            state["failures"] = 0
            feedback = shorten(state["verdicts"][-1]["feedback"], 300)
            raise LimitExceeded(f"No answer passed within max_plans={self.max_plans}. {feedback}".strip())
        lines = [f"- {tool.wire_name}: {shorten(' '.join(tool.description.split()), 200)}" for tool in request.tools]
        return self.instruct(request, self.prompt("plan", tools="\n".join(lines) or "(none)"))
