import sqlite3

db = sqlite3.connect(":memory:")


def query():
    return db.execute("select 7").fetchone()[0]
