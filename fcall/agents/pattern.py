"""What the patterns share: an agent's options, and prompts that users can replace."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, TypedDict

from fcall.agents.agent import FunctionCallingAgent
from fcall.agents.requests import Prepare
from fcall.agents.runs import T
from fcall.errors import DefinitionError
from fcall.events import Listener
from fcall.models.protocol import Model, Request
from fcall.registry.functions import FunctionRegistry
from fcall.tools.tool import Tool

if TYPE_CHECKING:
    from typing_extensions import Unpack

Tools = FunctionRegistry | Iterable[Callable[..., Any] | Tool]


class PatternOptions(TypedDict, total=False):
    instructions: str | None
    max_depth: int
    listeners: Iterable[Listener]
    prepare: Iterable[Prepare]
    prompts: Mapping[str, str]
    """Texts to use in place of those in the class's `PROMPTS`, by the same names."""


class Pattern(FunctionCallingAgent[T]):
    PROMPTS: ClassVar[Mapping[str, str]] = {}

    def __init__(
        self,
        model: Model | str,
        tools: Tools = (),
        *,
        output_type: type[T] | None = None,
        **options: Unpack[PatternOptions],
    ) -> None:
        others: dict[str, Any] = dict(options)
        prompts = others.pop("prompts", None) or {}
        super().__init__(model, tools, output_type=output_type, **others)
        owner, known = type(self).__name__, ", ".join(self.PROMPTS)
        if not isinstance(prompts, Mapping):
            raise DefinitionError(f"prompts= takes texts by name. The prompts of {owner} are: {known}.")
        for name, text in prompts.items():
            if name not in self.PROMPTS:
                raise DefinitionError(f"{owner} has no prompt {name!r}. Its prompts are: {known}.")
            if not isinstance(text, str) or not text.strip():
                raise DefinitionError(f"The prompt {name!r} takes a text that is not empty, not {text!r}.")
        self.prompts = {**self.PROMPTS, **prompts}

    def prompt(self, name: str, **values: object) -> str:
        """The prompt with each `{value}` filled in. Other braces stay, so a prompt may show JSON."""
        return re.sub(r"\{(\w+)\}", lambda found: str(values.get(found[1], found[0])), self.prompts[name])

    def instruct(self, request: Request, text: str) -> Request:
        """The request with `text` after the agent's instructions."""
        messages = request.messages
        if messages and messages[0]["role"] == "system" and isinstance(first := messages[0]["content"], str):
            return replace(request, messages=[messages[0] | {"content": f"{first}\n\n{text}"}, *messages[1:]])
        return replace(request, messages=[{"role": "system", "content": text}, *messages])
