"""The `run_python` tool."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from fcall import Caller, DefinitionError, FunctionRegistry, Injected, Tool, ToolError
from fcall.toolkits.bridge import by_function_name, signature
from fcall.tools.steps import Steps, adrive, drive

if TYPE_CHECKING:
    from fcall.toolkits.sandbox import Bounds

_ABOUT = (
    "Run Python code in a sandbox, and get what it prints and the value of its last expression. Nothing is kept "
    "between runs. There are no files, network or packages, and only part of the standard library, such as math, "
    "statistics, decimal, json, re, datetime, collections and itertools. "
    "The limits are {0.seconds:g} s and {0.megabytes} MB."
)
_FUNCTIONS = (
    "The code can call these functions, with no import. They return text or JSON data (dicts and lists), and raise "
    "RuntimeError on failure. Call them in loops or comprehensions, not through map(), key= or asyncio."
)

Hides = Callable[[str], bool]
_running: ContextVar[tuple[int, ...]] = ContextVar("fcall_sandboxes", default=())


class Python:
    """`run_python` for `registry.include`. It needs the `sandbox` extra.

    Args:
        registry: The tools that the code can call. It may be the registry that `run_python` is added to.
        timeout: Seconds for one run of code, with its sleep and its tool calls, and without waits for approval.
        max_memory_mb: The most memory for one run.
        max_calls: The most tool calls in one run.
    """

    def __init__(
        self,
        registry: FunctionRegistry | Iterable[Callable[..., Any] | Tool] | None = None,
        *,
        timeout: float = 10,
        max_memory_mb: int = 128,
        max_calls: int = 1000,
    ) -> None:
        from fcall.toolkits.sandbox import Bounds

        whole = all(type(number) is int and 0 < number < 2**31 for number in (max_memory_mb, max_calls))
        if not (whole and isinstance(timeout, (int, float)) and 0 < timeout < 2**31):
            raise DefinitionError(
                "Python: timeout= takes seconds above 0; max_memory_mb= and max_calls=, an int above 0."
            )
        if not isinstance(registry, FunctionRegistry):
            registry = FunctionRegistry(() if registry is None else registry)
        self.run_python: Tool = _Listing(
            _RunPython(registry, Bounds(timeout, max_memory_mb, max_calls)), name="run_python"
        )


@dataclass(frozen=True, eq=False)
class _RunPython:
    registry: FunctionRegistry
    bounds: Bounds
    hidden_by: tuple[Hides, ...] = ()
    """The subsets that this was taken from. They still hold when it is added to another registry."""

    def __call__(self, code: str, caller: Injected[Caller]) -> Any:
        return drive(self._run(code, caller))

    async def __acall__(self, code: str, caller: Caller) -> Any:
        return await adrive(self._run(code, caller))

    def functions(self, *hidden_by: Hides) -> dict[str, Tool]:
        named = by_function_name(tool for tool in self.registry if not isinstance(tool.fn, _RunPython))
        subsets = *self.hidden_by, *hidden_by
        return {name: tool for name, tool in named.items() if not any(hides(tool.name) for hides in subsets)}

    def _run(self, code: str, caller: Caller) -> Steps[Any]:
        from fcall.toolkits.sandbox import Execution

        outer = _running.get()
        if id(self.bounds) in outer:
            raise ToolError("run_python cannot be called from its own code.")
        _running.set((*outer, id(self.bounds)))
        try:
            execution = Execution(self.registry, self.functions(caller.hides), caller, self.bounds)
            return (yield from execution.run(_unwrapped(code)))
        finally:
            _running.set(outer)


class _Listing(Tool):
    """A tool whose description names the functions that there are now."""

    fn: _RunPython
    _given: str | None = None
    _exported: tuple[object, dict[Any, Any]]

    def with_options(self, **options: Any) -> _Listing:
        return _Listing(self, **options)

    def shown_without(self, hides: Hides) -> Tool:
        if not any(hides(tool.name) for tool in self.fn.registry):
            return self
        return _Listing(replace(self.fn, hidden_by=(*self.fn.hidden_by, hides)), **self.options)

    @property
    def description(self) -> str:
        if self._given is not None:
            return self._given
        lines = [signature(name, tool) for name, tool in self.fn.functions().items()]
        about = self.options.get("description") or _ABOUT.format(self.fn.bounds)
        return "\n".join([about, "", _FUNCTIONS, *lines]) if lines else about

    @description.setter
    def description(self, text: str) -> None:
        self._given = text

    @property
    def exports(self) -> dict[Any, Any]:
        """They hold the description, so they last only until the functions change."""
        if self._exported[0] is not self.fn.registry.tools:
            self.exports = {}
        return self._exported[1]

    @exports.setter
    def exports(self, exports: dict[Any, Any]) -> None:
        self._exported = self.fn.registry.tools, exports


def _unwrapped(code: str) -> str:
    """Code as models send it: in a fence, or indented as a whole."""
    code = code.removeprefix("\ufeff").replace("\r\n", "\n")
    if fenced := re.fullmatch(r"```\w*\n(.*)```", code.strip(), re.S):
        code = fenced[1]
    return textwrap.dedent(code) if code.lstrip("\n").startswith((" ", "\t")) else code
