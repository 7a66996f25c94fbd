"""A notebook for any MCP client. Needs the mcp extra.

fcall serve examples/mcp_server.py            # stdio; `python examples/mcp_server.py` does the same
fcall serve examples/mcp_server.py --http     # http://127.0.0.1:8000/mcp
"""

import sqlite3

from fcall import FunctionRegistry, tool

db = sqlite3.connect(":memory:")
db.execute("create table notes (text)")


def add_note(text: str) -> int | None:
    """Keep a note, and give its number."""
    return db.execute("insert into notes values (?)", [text]).lastrowid


def list_notes() -> dict[int, str]:
    """All notes, by number."""
    return dict(db.execute("select rowid, text from notes"))


@tool(approval=True)
def erase_notes() -> int:
    """Erase every note, and give how many there were."""
    return db.execute("delete from notes").rowcount


registry = FunctionRegistry([add_note, list_notes, erase_notes])

if __name__ == "__main__":
    from fcall.mcp import serve

    serve(registry, name="notebook")
