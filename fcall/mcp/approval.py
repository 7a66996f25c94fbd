"""Ask the MCP client's user whether a call may run. With nobody to ask, it may not."""

from __future__ import annotations

import json
import logging
import secrets
from typing import Any

from cachetools import TTLCache
from mcp import MCPError, types
from mcp.server import ServerRequestContext

from fcall import PendingCall

log = logging.getLogger("fcall")

MOST_OPEN, SECONDS_OPEN = 10_000, 3600
NOBODY_TO_ASK = "this call needs approval, and the MCP client cannot be asked for it."
_FORMS = types.ClientCapabilities(elicitation=types.ElicitationCapability(form=types.FormElicitationCapability()))
_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Run this call"}},
    "required": ["approve"],
}


def can_ask(request: ServerRequestContext[Any]) -> bool:
    return request.session.check_client_capability(_FORMS)


async def ask_now(request: ServerRequestContext[Any], call: PendingCall) -> bool | str:
    """Before protocol 2026-07-28, the server sends a request of its own while the call waits."""
    if not (can_ask(request) and request.session.can_send_request):
        return NOBODY_TO_ASK
    try:
        return is_yes(await request.session.elicit_form(_question(call), _FORM, request.request_id))
    except (MCPError, ValueError):
        log.warning("The MCP client gave no answer about a call to %r", call.name, exc_info=True)
        return NOBODY_TO_ASK


class OpenQuestions:
    """From 2026-07-28, the question is the call's result, and the client sends the call again with the answer.

    The call's id goes with it as a ticket. A ticket is good once, and for that very call.
    """

    def __init__(self) -> None:
        self._keys: TTLCache[str, str] = TTLCache(MOST_OPEN, SECONDS_OPEN)

    def ask(self, call: PendingCall) -> types.InputRequiredResult:
        self._keys[call.call.id] = call.key
        form = types.ElicitRequestFormParams(message=_question(call), requested_schema=_FORM)
        questions: Any = {"approval": types.ElicitRequest(params=form)}
        return types.InputRequiredResult(input_requests=questions, request_state=call.call.id)

    def answers(self, params: types.CallToolRequestParams) -> tuple[str, dict[str, bool | str]]:
        """An id for the call, and the answer that came with it, by key."""
        ticket = params.request_state
        if ticket and (key := self._keys.pop(ticket, None)):
            return ticket, {key: is_yes((params.input_responses or {}).get("approval"))}
        return secrets.token_hex(16), {}


def is_yes(answer: object) -> bool:
    accepted = isinstance(answer, types.ElicitResult) and answer.action == "accept" and answer.content
    return bool(accepted and accepted.get("approve") is True)


def _question(call: PendingCall) -> str:
    """Nothing of the arguments is cut, and none of their characters can hide or reorder the others."""
    text = f"Run {call.name} with {call.text}?"
    return text if text.isprintable() else "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)
