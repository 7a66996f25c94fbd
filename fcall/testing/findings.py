"""What `check` reports."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

Rule = Literal[
    "schema",
    "provider",
    "hidden-rule",
    "narrow-schema",
    "default",
    "docstring",
    "description",
    "params",
    "context",
    "exception",
    "return-type",
    "no-json",
    "hang",
]


@dataclass(frozen=True)
class Finding:
    tool: str
    rule: Rule
    text: str
    parameter: str | None = None
    input: dict[str, Any] | None = None
    """The smallest arguments that show it, where any are needed."""
    reproduce: str = ""

    @property
    def is_static(self) -> bool:
        """Whether no call would show it."""
        return self.input is None or self.rule == "default"

    def __str__(self) -> str:
        lines = [self.text]
        lines += [] if self.input is None else [f"input: {json.dumps(self.input, ensure_ascii=False)}"]
        lines += [f"reproduce: {self.reproduce}"] if self.reproduce else []
        where = f", parameter {self.parameter}" if self.parameter else ""
        return f"{self.tool}{where} [{self.rule}]\n" + textwrap.indent("\n".join(lines), "    ")


class CheckFailed(AssertionError):
    """Lists every finding in its text, and has them in `findings`."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        super().__init__(findings)
        self.findings = list(findings)

    def __str__(self) -> str:
        return "\n\n".join([f"{counted(len(self.findings), 'finding')}:", *map(str, self.findings)])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
