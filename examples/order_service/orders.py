"""The service as it was before it had an assistant. It does not import fcall."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

DEMO = """
CREATE TABLE IF NOT EXISTS users (id INTEGER PRIMARY KEY, token TEXT UNIQUE, may_refund INTEGER);
CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, user_id INTEGER, item TEXT, cents INTEGER);
CREATE TABLE IF NOT EXISTS refunds (order_id INTEGER, cents INTEGER);
INSERT OR IGNORE INTO users VALUES (1, 'demo-1', 1), (2, 'demo-2', 1), (3, 'demo-3', 0);
INSERT OR IGNORE INTO orders VALUES (1, 1, 'kettle', 4000), (2, 2, 'lamp', 2500), (3, 3, 'mug', 900);
"""


@dataclass(frozen=True)
class User:
    id: int
    may_refund: bool


class Orders:
    def __init__(self, path: str) -> None:
        self._path = path
        with self.transaction() as db:
            db.executescript(DEMO)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path, timeout=30)) as db, db:
            db.row_factory = sqlite3.Row
            db.execute("BEGIN IMMEDIATE")
            yield db

    def user(self, token: str) -> User | None:
        with self.transaction() as db:
            row = db.execute("SELECT id, may_refund FROM users WHERE token = ?", [token]).fetchone()
        return User(row["id"], bool(row["may_refund"])) if row else None

    def list_orders(self, user: User) -> list[dict[str, Any]]:
        """List the customer's orders, with the cents paid and refunded."""
        with self.transaction() as db:
            return _orders(db, user)

    def refund(self, user: User, order_id: int, cents: int) -> str:
        """Pay back part or all of an order.

        :param order_id: The order's id, from list_orders.
        :param cents: How much to pay back.
        """
        with self.transaction() as db:
            order = next((order for order in _orders(db, user) if order["id"] == order_id), None)
            if order is None:
                raise ValueError(f"You have no order {order_id}.")
            if not 0 < cents <= order["cents"] - order["refunded"]:
                raise ValueError(f"Between 1 and {order['cents'] - order['refunded']} cents can be refunded.")
            db.execute("INSERT INTO refunds VALUES (?, ?)", [order_id, cents])
        return f"Refunded {cents} cents of order {order_id}."


def _orders(db: sqlite3.Connection, user: User) -> list[dict[str, Any]]:
    query = """SELECT id, item, cents, (SELECT coalesce(sum(cents), 0) FROM refunds WHERE order_id = id) AS refunded
               FROM orders WHERE user_id = ?"""
    return [dict(row) for row in db.execute(query, [user.id])]
