"""All the rules, applied to one tool."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from fcall import DefinitionError, FunctionRegistry, Tool, ToolError
from fcall.testing.definition import definition_faults
from fcall.testing.drawing import Drawer
from fcall.testing.edges import Tour, size
from fcall.testing.findings import Finding
from fcall.testing.hints import typed_parameters
from fcall.testing.inputs import valid_inputs
from fcall.testing.shrinking import shrink
from fcall.testing.strategies import Arguments, space_of
from fcall.testing.trials import Faults, Runner, validation_faults
from fcall.tools.refusal import show_path

MOST_SHRUNK = 10


class Examination:
    """`findings` has what was found, and `notes` what could not be tried."""

    def __init__(self, registry: FunctionRegistry, name: str, waived: Collection[str]) -> None:
        self._entry, self._waived = registry.catalog.require(name), waived
        self.findings: list[Finding] = []
        self.notes: list[str] = []
        self.is_vacuous = False

    def carry_out(self, run: bool, context: Mapping[str, Any] | None, examples: int, timeout: float) -> None:
        try:
            tool = self._entry.tool.resolved()
            tool.validator  # noqa: B018
            parameters = list(typed_parameters(tool))
            self._tour = tour = Tour(space_of(tool, parameters), Drawer(wide=not run))
        except (DefinitionError, ToolError) as error:
            self._add(Finding(self._entry.tool.name, "schema", str(error), _parameter_in(error)))
            return
        for finding in [*definition_faults(tool, parameters, tour), *_narrow_schema(tool, tour)]:
            self._add(finding)
        inputs = valid_inputs(tool, parameters, tour, examples)
        if not inputs:
            self.is_vacuous = True
            self.notes.append("no valid input could be drawn; give the hard parameter `examples`")
        passed = self._search(inputs, partial(validation_faults, tool))
        if run and tool.options.get("approval"):
            self.notes.append("not run, as it needs approval")
        elif run and not any(finding.rule == "params" for finding in self.findings):
            runner = Runner(tool, self._entry.middleware, context, timeout)
            try:
                self._search(passed, runner.faults, runner.confirms)
            except DefinitionError as error:
                self._add(Finding(tool.name, "context", f"It was not run. {error}", _parameter_in(error)))
            if passed and not runner.has_succeeded and not self.findings:
                self.notes.append("no call succeeded, so no result was checked; give the parameters `examples`")

    def _add(self, finding: Finding) -> None:
        if finding.rule not in self._waived:
            self.findings.append(finding)

    def _search(
        self,
        inputs: list[Arguments],
        trial: Callable[[Arguments], Faults],
        confirms: Callable[[object, Arguments], bool] = lambda key, sent: True,
    ) -> list[Arguments]:
        """Report each way in which the trial fails, and give the inputs on which it does not."""
        known: dict[str, Faults] = {}

        def faults(sent: Arguments) -> Faults:
            if (text := json.dumps(sent)) not in known:
                known[text] = trial(sent)
            return known[text]

        failing: dict[object, list[Arguments]] = {}
        passed = []
        for sent in inputs:
            passed += [] if faults(sent) else [sent]
            for key in faults(sent):
                failing.setdefault(key, []).append(sent)
            if "hang" in failing:
                break
        reported = [key for key, found in failing.items() if faults(found[0])[key].rule not in self._waived]
        for index, key in enumerate(sorted(reported, key=lambda key: key == "hang")):

            def fails(sent: Arguments, key: object = key) -> bool:
                return key in faults(sent)

            drawn = min(failing[key], key=size)
            smallest = shrink(self._tour, drawn, fails) if index < MOST_SHRUNK else drawn
            smallest = smallest if smallest == drawn or confirms(key, smallest) else drawn
            finding = faults(smallest)[key]
            blamed = finding.parameter or self._blame(smallest, passed, fails, key == "hang")
            finding = replace(finding, parameter=blamed, input=smallest)
            if finding not in self.findings:
                self.findings.append(finding)
        return passed

    def _blame(
        self, sent: Arguments, passed: list[Arguments], fails: Callable[[Arguments], bool], is_costly: bool
    ) -> str | None:
        """The parameters of which another value is enough to avoid the fault."""
        listed = self._tour.space.schema.get("properties", ())

        def matters(key: str) -> bool:
            changes = [
                sent | {key: other[key]} for other in passed if key in other and other[key] != sent.get(key, ...)
            ]
            changes = [{k: v for k, v in sent.items() if k != key}, *changes[:4]]
            return any(self._tour.space.root.allows(changed) and not fails(changed) for changed in changes)

        keys = [] if is_costly else dict.fromkeys(key for one in (sent, *passed) for key in one if key in listed)
        return ", ".join([key for key in keys if matters(key)] or sent) or None


def _narrow_schema(tool: Tool, tour: Tour) -> Iterator[Finding]:
    """What the schema refuses and validation takes, with no repair: one for each parameter."""
    seen = set()
    for spot, sent in tour.misses():
        with suppress(Exception):
            tool.validate(json.dumps(sent))
            if spot.path[:1] not in seen and not _is_mended(tool, sent):
                seen.add(spot.path[:1])
                text = "The schema refuses this input, but validation allows it."
                yield Finding(tool.name, "narrow-schema", text, show_path(spot.path) if spot.path else None, sent)


def _is_mended(tool: Tool, sent: Arguments) -> bool:
    with suppress(ToolError):
        return bool(tool.validator.validate(json.dumps(sent))[2])
    return False


def _parameter_in(error: Exception) -> str | None:
    named = re.search(r"parameter '(.+?)':", str(error))
    return named[1] if named else None
