"""The exception tree, split by who reads it: the programmer or the model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from collections.abc import Sequence

    from fcall.agents.runs import RunResult
    from fcall.tools.call import PendingCall

__all__ = [
    "ApprovalRequired",
    "ArgumentError",
    "DefinitionError",
    "Fault",
    "FcallError",
    "LimitExceeded",
    "MaxDepthExceeded",
    "MissingExtraError",
    "ModelError",
    "RunStopped",
    "SavedRunError",
    "ToolError",
    "UnknownToolError",
]


class FcallError(Exception):
    """Base of every exception that fcall defines."""


class DefinitionError(FcallError):
    """The programmer's mistake. It is raised, and never sent to a model."""


class UnknownToolError(DefinitionError, KeyError):
    """The app named a tool that the registry does not have."""

    __str__ = Exception.__str__


class MissingExtraError(FcallError, ImportError):
    """A part needs packages that are not installed. The text has the command that installs them."""


class SavedRunError(FcallError, ValueError):
    """A saved run is damaged, or was written by a newer release."""


@dataclass(frozen=True)
class Fault:
    path: tuple[str | int, ...]
    """Where in the arguments. It can hold keys that the model made up."""
    kind: Literal["missing", "unknown", "invalid", "syntax"]
    text: str


class ToolError(FcallError):
    """Raise this in a tool to tell the model what went wrong. The call is not retried."""


class ArgumentError(ToolError, ValueError):
    """Arguments were refused. The text tells the model how to succeed."""

    faults: tuple[Fault, ...] = (Fault((), "syntax", ""),)
    """The first few things that were wrong."""


class RunStopped(FcallError):
    """A run ended before its answer. `agent.resume(error.run)` goes on from there.

    `run` is None outside an agent.
    """

    run: RunResult[Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        import pickle

        state = vars(self)
        try:
            pickle.loads(pickle.dumps(state))
        except Exception:
            # Tools return and raise all kinds of things; the JSON form of a run always travels.
            state = self._portable()
        return type(self), self.args, state

    def _portable(self) -> dict[str, Any]:
        return {**vars(self), "run": self.run and self.run.from_json(self.run.to_json())}


class MaxDepthExceeded(RunStopped):
    """The model asked for more rounds of calls than `max_depth` allows."""


class LimitExceeded(RunStopped):
    """A `prepare` step stopped the run."""


class ApprovalRequired(RunStopped):
    """Nothing in the reply has run. `pending` has every call in it that needs an answer."""

    def __init__(self, message: str, pending: Sequence[PendingCall] = ()) -> None:
        super().__init__(message)
        self.pending = list(pending)

    def _portable(self) -> dict[str, Any]:
        return {**super()._portable(), "pending": [call.as_json() for call in self.pending]}


class ModelError(RunStopped):
    """A request failed, or its reply cannot be used.

    `text` is what the model had written by then, and `status` the HTTP status if there was one.
    """

    def __init__(self, message: str, *, text: str = "", status: int | None = None) -> None:
        super().__init__(message)
        self.text = text
        self.status = status
