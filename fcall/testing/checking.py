"""Property-test tools in one line."""

from __future__ import annotations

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
    is_single = callable(target) or isinstance(target, Tool)
    source: Any = [target] if is_single else target.registry if isinstance(target, FunctionCallingAgent) else target
    registry = source if isinstance(source, FunctionRegistry) else FunctionRegistry(source)
    findings = []
    for tool, done in examine(registry, run, context, examples, waive, timeout):
        if done.is_vacuous and not done.findings:
            warnings.warn(f"Tool {tool.name!r}: {done.notes[0]}.", stacklevel=2)
        name = getattr(tool.fn, "__name__", "")
        single = (name if callable(target) and name.isidentifier() else "tool") if is_single else None
        findings += [replace(one, reproduce=_python_line(one, single, context)) for one in done.findings]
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


def _python_line(finding: Finding, single: str | None, context: Mapping[str, Any] | None) -> str:
    """`single` is what the target is called, unless it is a registry."""
    tool = f"Tool({single})" if single else f"registry[{finding.tool!r}]"
    if finding.input is None or finding.rule == "default":
        return f"check({single or tool}{', run=True' * (finding.rule == 'context')})"
    if finding.rule in ("hidden-rule", "narrow-schema"):
        return f"{tool}.validate({finding.input!r})"
    registry = f"FunctionRegistry([{single}])" if single else "registry"
    return f"{registry}.call({finding.tool!r}, {finding.input!r}{', context=context' * bool(context)}).unwrap()"
