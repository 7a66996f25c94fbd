"""An assistant inside an existing FastAPI service. A refund waits for approval, across restarts, and runs at most once.

    uvicorn --app-dir examples/order_service --factory app:create_app
    curl localhost:8000/ask -H 'Authorization: Bearer demo-1' --json '{"prompt": "Refund 500 cents of order 1"}'
    curl localhost:8000/runs/RUN -H 'Authorization: Bearer demo-1' --json '{"answers": {"KEY": true}}'

ORDERS_DB names the database. FCALL_MODEL names the model; without it, a script stands in for one.
"""

import itertools
import os
import re
import secrets
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from orders import Orders, User
from pydantic import StrictBool

from fcall import FunctionCallingAgent, FunctionRegistry, Request, RunResult, RunStopped, ToolCall
from fcall.models import model_from
from fcall.testing import ScriptedModel


class StoppedRuns:
    """Runs that wait for their user. Each is stored under a new ticket, and a ticket can be claimed once."""

    def __init__(self, orders: Orders) -> None:
        self._transaction = orders.transaction
        with self._transaction() as db:
            db.execute("CREATE TABLE IF NOT EXISTS runs (ticket TEXT PRIMARY KEY, user_id, claimed, json)")

    def store(self, user: User, run: RunResult) -> str:
        ticket = secrets.token_urlsafe()
        with self._transaction() as db:
            db.execute("INSERT INTO runs VALUES (?, ?, 0, ?)", [ticket, user.id, run.to_json()])
        return ticket

    def claim(self, user: User, ticket: str) -> RunResult | None:
        """One statement checks the owner and takes the run, so of any number of requests only one gets it."""
        with self._transaction() as db:
            mine = "ticket = ? AND user_id = ?"
            if not db.execute(f"UPDATE runs SET claimed = 1 WHERE {mine} AND NOT claimed", [ticket, user.id]).rowcount:
                return None
            return RunResult.from_json(db.execute("SELECT json FROM runs WHERE ticket = ?", [ticket]).fetchone()[0])


def create_app() -> FastAPI:
    app, orders = FastAPI(), Orders(os.environ.get("ORDERS_DB", "orders.db"))
    runs = StoppedRuns(orders)
    registry = FunctionRegistry()
    registry.register(orders.list_orders, inject="user")
    registry.register(orders.refund, inject="user", approval=True)
    name = os.environ.get("FCALL_MODEL")
    model = model_from(name) if name else ScriptedModel(itertools.repeat(script))

    def current_user(bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> User:
        if user := orders.user(bearer.credentials):
            return user
        raise HTTPException(401, "Unknown token.")

    def agent_for(user: User) -> FunctionCallingAgent:
        tools = registry.subset(["list_orders", "refund"] if user.may_refund else ["list_orders"])
        return FunctionCallingAgent(model, tools, instructions="You help customers with their orders.")

    def reply(user: User, go: Callable[[], RunResult]) -> dict[str, Any]:
        try:
            return {"answer": go().output}
        except RunStopped as stop:  # Also after a failed request: going on from there repeats no refund.
            pending = [{"key": call.key, "tool": call.name, "arguments": call.arguments} for call in stop.run.pending]
            return {"stopped": type(stop).__name__, "run": runs.store(user, stop.run), "pending": pending}

    @app.post("/ask")
    def ask(prompt: Annotated[str, Body(embed=True)], user: Annotated[User, Depends(current_user)]) -> dict[str, Any]:
        return reply(user, lambda: agent_for(user).run(prompt, context={"user": user}))

    @app.post("/runs/{ticket}")
    def resume(
        ticket: str,
        answers: Annotated[dict[str, StrictBool | str], Body(embed=True)],
        user: Annotated[User, Depends(current_user)],
    ) -> dict[str, Any]:
        if run := runs.claim(user, ticket):
            return reply(user, lambda: agent_for(user).resume(run, context={"user": user}, approve=answers))
        raise HTTPException(404, "No such run is waiting for you.")

    return app


def script(request: Request) -> str | ToolCall:
    last = request.messages[-1]
    if last["role"] == "tool":
        return last["content"]
    if asked := re.search(r"(\d+) cents of order (\d+)", last["content"]):
        return ToolCall("", "refund", {"cents": int(asked[1]), "order_id": int(asked[2])})
    return ToolCall("", "list_orders", {})
