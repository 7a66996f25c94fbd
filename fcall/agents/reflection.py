"""Do the task, judge the answer, and improve it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from fcall.agents.agent import whole_number
from fcall.agents.judged import Judged, State
from fcall.agents.loop import Continue
from fcall.agents.pattern import PatternOptions, Tools
from fcall.agents.runs import T
from fcall.models.protocol import Model

if TYPE_CHECKING:
    from typing_extensions import Unpack

DEPTH_OF_A_ROUND = 12


class ReflectionAgent(Judged[T]):
    """Gives the first answer that passes the model's own verdict, or else the last of `max_rounds`."""

    PROMPTS: ClassVar[Mapping[str, str]] = {
        "judge": (
            "Review your last answer as a strict critic. Is it correct and complete, and does it do all that the task"
            " asks? Call submit_verdict with `passed` (true or false) and `feedback`."
        ),
        "improve": (
            "The answer did not pass the review:\n{feedback}\n\nImprove it, with tools if need be. Then give the whole"
            " answer again, with no remark on the review."
        ),
    }

    def __init__(
        self,
        model: Model | str,
        tools: Tools = (),
        *,
        max_rounds: int = 3,
        output_type: type[T] | None = None,
        **options: Unpack[PatternOptions],
    ) -> None:
        self.max_rounds = whole_number("max_rounds", max_rounds)
        options.setdefault("max_depth", DEPTH_OF_A_ROUND * max_rounds)
        super().__init__(model, tools, output_type=output_type, **options)

    def _try_again(self, state: State, feedback: str) -> Continue | None:
        return Continue(self.prompt("improve", feedback=feedback)) if len(state["verdicts"]) < self.max_rounds else None
