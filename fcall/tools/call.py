"""A call as the model sent it, and as an approver or middleware sees it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jiter
from pydantic_core import to_json

from fcall.errors import ArgumentError
from fcall.tools.syntax import MAX_BYTES, Reader, check_depth, effort_for

if TYPE_CHECKING:
    from fcall.registry.approval import Approve
    from fcall.registry.functions import FunctionRegistry

RawArguments = str | Mapping[str, Any] | None


def as_bytes(raw: Any) -> bytes:
    """Arguments as UTF-8 text; a mapping is written as JSON. Raises `ArgumentError`."""
    try:
        if isinstance(raw, str):
            text = raw.encode() if len(raw) <= MAX_BYTES else None
        elif isinstance(raw, (bytes, bytearray)):
            text = raw.decode().encode()
        else:
            text = to_json(dict(raw) if isinstance(raw, Mapping) else raw)
    except Exception:
        raise ArgumentError("The arguments are not valid Unicode, are nested too deep, or have no JSON form.") from None
    if text is None or len(text) > MAX_BYTES:
        raise ArgumentError(f"The arguments are larger than {MAX_BYTES // 10**6} MB. Send less at a time.")
    return text


@dataclass(frozen=True, init=False)
class ToolCall:
    """One call that a model asked for. `arguments` is JSON text or a mapping, and is kept as `raw`."""

    id: str
    name: str
    raw: RawArguments
    origin: str = field(default="", repr=False, compare=False)
    """Where the call stands: its reply, or run and round, and its position. The registry and the agent set it."""

    def __init__(self, id: str, name: str, arguments: RawArguments = None, *, origin: str = "") -> None:
        # A frozen dataclass's own __init__ would take longer than validating a simple call.
        state = self.__dict__
        state["id"], state["name"], state["raw"], state["origin"] = id, name, arguments, origin

    @cached_property
    def text(self) -> str:
        """The arguments as a valid JSON object, fit to send back. It is `{}` if they are unreadable."""
        return self._readable or "{}"

    @cached_property
    def arguments(self) -> dict[str, Any] | None:
        """The arguments as a dict, not yet validated, or None if they are unreadable."""
        return json.loads(self._readable) if self._readable else None

    @cached_property
    def key(self) -> str:
        """A digest that is the same each time this call is seen, and is shared with no other call."""
        import hashlib

        sent = json.dumps([self.origin or self.id, self.name, self.as_sent()], sort_keys=True)
        return hashlib.sha256(sent.encode()).hexdigest()[:32]

    def as_sent(self) -> Any:
        """`raw` as plain JSON that is judged as `raw` is: text stays text, and a mapping stays one if it can."""
        if self.raw is None or isinstance(self.raw, str):
            return self.raw
        try:
            text = as_bytes(self.raw).decode()
        except ArgumentError:
            return "<unreadable>"
        return json.loads(self._readable) if self._readable == text else text

    @cached_property
    def _readable(self) -> str | None:
        try:
            text = as_bytes(self.raw)
            try:
                value = jiter.from_json(text, allow_inf_nan=False)
            except ValueError:
                value = None
            if type(value) is not dict:
                value = Reader(exact=False, effort=effort_for(len(text))).arguments(text.decode())
                text = as_bytes(value)
            if len(text) > 200:
                check_depth(value)
        except (ArgumentError, RecursionError):
            return None
        return text.decode() if type(value) is dict else None


@dataclass(frozen=True)
class PendingCall:
    """A valid call that has not run yet. `arguments` are the validated values, without the injected ones."""

    call: ToolCall
    name: str
    arguments: dict[str, Any]
    context: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """The app's context, for callbacks and middleware. It is empty in `ApprovalRequired.pending`."""
    text: str = field(default="{}", repr=False, compare=False)
    """The arguments as JSON, after repair."""

    @property
    def key(self) -> str:
        return self.call.key

    def as_json(self) -> PendingCall:
        """The same call with JSON in place of Python values, as a saved run has it."""
        call = ToolCall(self.call.id, self.call.name, self.call.as_sent(), origin=self.call.origin)
        return replace(self, call=call, arguments=json.loads(self.text), context={})


@dataclass(frozen=True)
class Caller:
    """How a call came in. A tool that calls other tools takes `Injected[Caller]`, to hold them to the same rules."""

    registry: FunctionRegistry
    """The registry or subset through which the call came."""
    context: Mapping[str, Any] = field(repr=False)
    approve: Approve

    def hides(self, name: str) -> bool:
        """Whether a subset, a run's `tools=` or a `prepare` step has left this tool out."""
        return self.registry.catalog.hides(name)
