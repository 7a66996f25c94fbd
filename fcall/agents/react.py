"""Thought, action and observation (Yao et al., 2022)."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

from fcall.agents.active import ActiveRun, current_run
from fcall.agents.loop import Continue, Finish
from fcall.agents.pattern import Pattern
from fcall.agents.requests import Prepare
from fcall.agents.runs import RunResult, T
from fcall.events import Event, ModelReplied, ToolFinished
from fcall.formats.history import Message, assistant_message, result_messages
from fcall.models.protocol import Request
from fcall.registry.functions import Turn


def _label(words: str) -> str:
    """`Words:`, also as a Markdown heading or in bold."""
    return rf"(?:#{{1,6}} )?(?:\*\*{words}(?:[:：]\*\*|\*\*[:：])|{words}[:：])"


_THOUGHT = re.compile(rf"\s*{_label('thought(?: [0-9]+)?')}", re.I)
_ANSWER = re.compile(_label("final answer"), re.I)
_ANSWER_LINE = re.compile(rf"^[ \t]*{_ANSWER.pattern}", re.I | re.M)
_ACTION_LINE = re.compile(rf"^[ \t]*{_label('action(?: [0-9]+)?')}", re.I | re.M)


class ReActAgent(Pattern[T]):
    """Has the model say what it thinks before each call. `react_steps` gives the steps of an event or of a run."""

    PROMPTS: ClassVar[Mapping[str, str]] = {
        "react": (
            'Work step by step. Begin each reply with "Thought:" and a sentence or two on what you know and what to do'
            " next. Then, in the same reply, call one tool. Its result is your observation; never make one up. When"
            ' you have the answer, write it after your thought, on a new line that begins with "Final Answer:".'
        ),
        "go_on": 'No tool was called. Call one now, or write "Final Answer:" and your answer.',
    }

    def next_move(self, run: ActiveRun, turn: Turn) -> Finish | Continue:
        if not turn.results:
            _, answer = _parts(turn.text)
            if answer is None:
                return Continue(self.prompt("go_on"))
            turn = replace(turn, text=answer)
        return super().next_move(run, turn)

    def own_steps(self) -> list[Prepare]:
        return [self._guide, *super().own_steps()]

    def _guide(self, request: Request) -> Request:
        if run := current_run():
            run.state.setdefault("react", {"start": len(run.messages)})
        return self.instruct(request, self.prompt("react"))


@dataclass(frozen=True)
class ReActStep:
    kind: Literal["thought", "action", "observation", "answer"]
    text: str

    def __str__(self) -> str:
        return f"{self.kind.capitalize()}: {self.text}"


def react_steps(source: RunResult[Any] | Event) -> list[ReActStep]:
    """The steps that an event adds, or all those of a run, without the history that it began with."""
    if isinstance(source, ModelReplied):
        return list(_steps([assistant_message(source.response)]))
    if isinstance(source, ToolFinished):
        return list(_steps(result_messages([source.result])))
    if isinstance(source, Event):
        return []
    return list(_steps(source.messages[source.state.get("react", {}).get("start", len(source.messages)) :]))


def _steps(messages: Iterable[Message]) -> Iterator[ReActStep]:
    for message in messages:
        if message["role"] == "tool":
            yield ReActStep("observation", message["content"])
        elif message["role"] == "assistant":
            text, calls = message["content"] or "", message.get("tool_calls", ())
            thought, answer = (_unlabelled(text), None) if calls else _parts(text)
            if thought:
                yield ReActStep("thought", thought)
            for call in calls:
                yield ReActStep("action", f"{call['function']['name']} {call['function']['arguments']}")
            if answer is not None:
                yield ReActStep("answer", answer)


def _parts(text: str) -> tuple[str, str | None]:
    """The thought and the answer in a reply without calls. Text with no label at all is an answer."""
    thinks = _THOUGHT.match(text)
    label = _ANSWER_LINE.search(text) or (_ANSWER.search(text) if thinks else None)
    if _ACTION_LINE.search(text[: label.start()] if label else text):
        return _unlabelled(text), None  # The action was written but not made, so what follows it is made up.
    if label:
        return _unlabelled(text[: label.start()]), text[label.end() :].strip() or None
    return (_unlabelled(text), None) if thinks else ("", text)


def _unlabelled(thought: str) -> str:
    label = _THOUGHT.match(thought)
    return thought[label.end() if label else 0 :].strip()
