"""Property-test tools in one line."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, get_args

from fcall import DefinitionError, FunctionCallingAgent, FunctionRegistry, Tool
from fcall.testing.examination import Examination
from fcall.testing.findings import CheckFailed, Finding, Rule

Function = Callable[..., Any] | Tool
Waivers = Mapping[str, str | Collection[str]] | Collection[str]

TIMEOUT = 5.0


def check(
    target: Function | FunctionRegistry | FunctionCallingAgent[Any] | Iterable[Function],
    *,
    run: bool = False,
    context: Mapping[str, Any] | None = None,
    examples: int = 100,
    waive: Waivers = (),
    timeout: float = TIMEOUT,
) -> None:
    """Return quietly, or raise an `AssertionError` that lists every finding.

    Each tool is tried on up to `examples` inputs, the same on every run. It is called only with `run=True`, and never
    if it needs approval; a call hangs if it takes longer than the tool's own timeout, or else `timeout` seconds.
    `waive` maps a tool's name to the rules that it may break. A plain list of rules holds for all tools.
    """
    __tracebackhide__ = True
    registry, called = _registry_of(target)
    findings = []
    for tool, done in examine(registry, run, context, examples, waive, timeout):
        if done.is_vacuous and not done.findings:
            warnings.warn(f"Tool {tool.name!r}: {done.notes[0]}.", stacklevel=2)
        findings += [replace(one, reproduce=_python_line(one, called, bool(context))) for one in done.findings]
    if findings:
        raise CheckFailed(findings)


def examine(
    registry: FunctionRegistry,
    run: bool,
    context: Mapping[str, Any] | None,
    examples: int,
    waive: Waivers,
    timeout: float,
) -> Iterator[tuple[Tool, Examination]]:
    if type(examples) is not int or examples < 1:
        raise DefinitionError(f"examples takes a whole number above 0, not {examples!r}.")
    if not 0 < timeout < 10**6:
        raise DefinitionError(f"timeout takes seconds above 0, not {timeout!r}.")
    given = waive if isinstance(waive, Mapping) else dict.fromkeys((tool.name for tool in registry), waive)
    waived = {registry[name].name: [rules] if isinstance(rules, str) else rules for name, rules in given.items()}
    for rule in (rule for rules in waived.values() for rule in rules if rule not in get_args(Rule)):
        raise DefinitionError(f"There is no rule {rule!r} to waive. The rules are: {', '.join(get_args(Rule))}.")
    for tool in registry:
        examination = Examination(registry, tool.name, waived.get(tool.name, ()))
        examination.carry_out(run, context, examples, timeout)
        yield tool, examination


def _registry_of(target: Any) -> tuple[FunctionRegistry, str]:
    """With the expression that stands for it in a line of Python."""
    if isinstance(target, FunctionRegistry):
        return target, "registry"
    if isinstance(target, FunctionCallingAgent):
        return target.registry, "agent.registry"
    if callable(target) or isinstance(target, Tool):
        name = getattr(target, "__name__", "")
        return FunctionRegistry([target]), f"FunctionRegistry([{name if name.isidentifier() else 'tool'}])"
    if not isinstance(target, Iterable) or isinstance(target, (str, Mapping)):
        raise DefinitionError(f"check takes a tool, a list of tools, a registry or an agent, not {target!r}.")
    return FunctionRegistry(target), "FunctionRegistry(tools)"


def _python_line(finding: Finding, registry: str, has_context: bool) -> str:
    tool = f"{registry}[{finding.tool!r}]"
    if finding.is_static:
        single = re.fullmatch(r"FunctionRegistry\(\[(\w+)\]\)", registry)
        return f"check({single[1] if single else tool}{', run=True' * (finding.rule == 'context')})"
    if finding.rule in ("hidden-rule", "narrow-schema"):
        return f"{tool}.validate({finding.input!r})"
    call = f"{registry}.call({finding.tool!r}, {finding.input!r}{', context=context' * has_context})"
    return call + (".content" if finding.rule == "no-json" else ".unwrap()")
