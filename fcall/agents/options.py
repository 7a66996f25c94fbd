"""The options of one run, declared once."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypedDict

from fcall.registry.approval import Approve
from fcall.registry.functions import Context
from fcall.tools.tool import Tool


class TurnOptions(TypedDict, total=False):
    context: Context
    """Values for `Injected` parameters, by name."""
    approve: Approve
    tools: Iterable[str | Callable[..., Any] | Tool] | None
    """Narrows the run to these of the agent's tools. Resuming never widens it."""


class RunOptions(TurnOptions, total=False):
    history: Iterable[Any] | None
    """Earlier messages. The list is not changed, and calls in it that have no result are answered `not_run`."""
