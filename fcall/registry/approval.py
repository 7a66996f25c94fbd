"""Decide which calls may run. Only `True` approves."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fcall.errors import ApprovalRequired, DefinitionError, ToolError
from fcall.tools.call import PendingCall
from fcall.tools.outcome import Raised
from fcall.tools.result import ErrorCode, ToolResult
from fcall.tools.running import Job
from fcall.tools.steps import Steps, settled

Answer = bool | str | None
Approve = Callable[[PendingCall], Answer | Awaitable[Answer]] | Mapping[str, Answer] | None
"""A callback, or answers by `.key`. `True` approves; a string denies, and is passed on as the reason."""


def denials(jobs: Sequence[Job], context: Mapping[str, Any], approve: Approve) -> Steps[dict[int, ToolResult]]:
    """The result of each job that must not run, by its `id`. Raises `ApprovalRequired` if an answer is missing."""
    refused: dict[int, ToolResult] = {}
    questions: list[tuple[Job, PendingCall]] = []
    for job in jobs:
        rule = job.tool.options["approval"]
        try:
            needed = (yield from settled(rule(job.pending(context).arguments))) if callable(rule) else rule
        except (Exception, SystemExit) as error:
            refused[id(job)] = job.conclude(Raised(error))
        else:
            if needed:
                questions.append((job, job.pending(context)))
    if approve is not None and not callable(approve) and not isinstance(approve, Mapping):
        raise DefinitionError(f"approve= takes a callback or a mapping from .key to an answer, not {approve!r}.")
    if not callable(approve) and any(call.key not in (approve or ()) for _, call in questions):
        names = ", ".join(dict.fromkeys(call.name for _, call in questions))
        raise ApprovalRequired(f"Approval is needed for: {names}.", [replace(c, context={}) for _, c in questions])
    for job, call in questions:
        answer = (yield from settled(approve(call))) if callable(approve) else (approve or {})[call.key]
        if answer is not True:
            reason = f" Reason: {answer}" if isinstance(answer, str) and answer else ""
            text = f"The call was not approved, and did not run.{reason}"
            refused[id(job)] = job.conclude(Raised(ToolError(text), code=ErrorCode.DENIED))
    return refused
