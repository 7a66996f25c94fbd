"""A typed answer. The model gives it by calling one more tool, or writes it as text; it is never forced to call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from fcall.agents.loop import Continue, Finish
from fcall.errors import ArgumentError, DefinitionError
from fcall.models.protocol import Request
from fcall.tools.arguments import Parameters
from fcall.tools.result import ToolOutput, ToolResult
from fcall.tools.schema import Schema, definition_name
from fcall.tools.tool import Tool


@dataclass
class _Flattened:
    """The fields of an object as the tool's own parameters, which is how models like best to send them."""

    schema: Schema
    wrapped: Parameters
    reserved: frozenset[str] = frozenset()
    is_json: bool = False
    floats: bool = True
    defaults: dict[str, Any] = field(default_factory=dict)

    @property
    def build(self) -> Callable[[bytes], dict[str, Any]]:
        build = self.wrapped.build
        assert build
        return lambda text: build(b'{"answer":%b}' % text)


class AnswerTool(Tool):
    """A tool whose one valid call is a value of `output_type`. Its result is final, with that value.

    The model reads `receipt`.
    """

    def __init__(
        self,
        output_type: Any,
        name: str = "final_answer",
        description: str = "Give the final answer. Call this once, when the task is done.",
        receipt: str = "Answer accepted.",
    ) -> None:
        def give(answer: Any) -> ToolOutput:
            return ToolOutput(None if answer is None else receipt, value=answer, final=True)

        give.__annotations__["answer"] = output_type
        super().__init__(give, name=name, description=description)

    @cached_property
    def _parameters(self) -> Parameters:
        wrapped = super()._parameters
        schema, shared = wrapped.schema["properties"]["answer"], wrapped.schema.get("$defs", {})
        schema = shared.get(definition_name(schema), schema)
        return (
            _Flattened(schema | ({"$defs": shared} if shared else {}), wrapped) if "properties" in schema else wrapped
        )

    def offer(self, request: Request) -> Request:
        """A `prepare` step that adds this tool."""
        if any(tool.name == self.name for tool in request.tools):
            raise DefinitionError(f"The name of tool {self.name!r} is taken: output_type= needs it.")
        return replace(request, tools=[*request.tools, self])

    def was_called(self, result: ToolResult) -> bool:
        """Whether this is the result of a call to this tool."""
        return result.call.name.strip().casefold() in (self.name.casefold(), self.wire_name.casefold())

    def from_text(self, text: str) -> Finish | Continue:
        """The value that a reply without calls holds, or what to tell the model."""
        readings: list[Any] = [text] if isinstance(self._parameters, _Flattened) else [text, {"answer": text}]
        objection = ""
        for reading in readings if text.strip() else ():
            try:
                return Finish(self.validate(reading)["answer"])
            except ArgumentError as error:
                objection = objection or (f"\n{error}" if "{" in text else "")
        return Continue(f"Give your answer by calling {self.name}, with arguments that fit its schema.{objection}")
