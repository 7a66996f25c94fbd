import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from searching import Meanings, catalogue, names
from support import ROOT, run_python

from fcall.search import HistoryError, Mistake, ToolSearch


def execute(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


@pytest.fixture
def path(tmp_path):
    execute(path := tmp_path / "s.db", (ROOT / "tests/data/search-1.sql").read_text())
    return path


def test_a_version_1_file_opens(path):
    search = ToolSearch(catalogue(), path=path)
    assert names(search.find("piggybank")) == ["transfer"]
    report = search.report()["transfer"]
    assert (report.calls, report.errors) == (3, {"invalid_arguments": 2})
    assert report.mistakes == (Mistake("amount", "invalid", 2),)


def test_a_new_file_is_private_and_is_used_again_after_close(tmp_path):
    search = ToolSearch(catalogue(), path=(path := tmp_path / "new folder" / "s.db"))
    search.close()
    search.learn("piggybank", "transfer")
    assert os.name != "posix" or {file.stat().st_mode & 0o777 for file in path.parent.iterdir()} == {0o600}
    assert names(ToolSearch(catalogue(), path=path).find("piggybank")) == ["transfer"]


@pytest.mark.parametrize("embed", [None, Meanings("a")])
def test_deleting_the_closed_file_forgets_everything(path, embed):
    search = ToolSearch(catalogue(), embed, path=path)
    assert search.find("Empty my piggybank")[0].name == "transfer"
    search.close()
    path.unlink()
    search.learn("kumquat", "book_flight")
    assert search.report() == {}
    assert "transfer" not in names(search.find("Empty my piggybank"))
    assert search.find("kumquat")[0].name == "book_flight"


@pytest.mark.parametrize("damage", ["x'010203'", "'text'", "7", "x'00000000'", f"x'{'0000c07f' * 6}'"])
def test_damaged_vectors_are_made_again_once(path, damage):
    found = names(ToolSearch(catalogue(), Meanings("a"), path=path).find("cash"))
    execute(path, f"UPDATE vectors SET vector = {damage}")
    for _ in range(2):
        assert names(ToolSearch(catalogue(), embed := Meanings("a"), path=path).find("cash")) == found
    assert embed.texts == ["cash"]


def test_processes_share_a_file_from_its_creation_and_lose_nothing(tmp_path):
    code = """
        import sys
        from searching import catalogue
        from fcall.search import ToolSearch

        registry = catalogue(listeners=[lambda event: search.listener(event)])
        search = ToolSearch(registry, path=sys.argv[1])
        for _ in range(50):
            registry.call("transfer", "{")
        search.learn("chore " + sys.argv[2], "transfer")
    """
    with ThreadPoolExecutor() as pool:
        done = [pool.submit(run_python, code, tmp_path / "s.db", n) for n in (101, 102, 103)]
        search = ToolSearch(catalogue(), path=tmp_path / "s.db")
        search.find("weather")
    assert [one.result() for one in done] == [""] * 3
    assert search.report()["transfer"].calls == 150
    assert all(names(search.find(str(n))) == ["transfer"] for n in (101, 102, 103))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_loses_nothing_when_its_parent_lets_go(path):
    code = """
        import os, sys
        from searching import catalogue
        from fcall.search import ToolSearch

        search, down, up = ToolSearch(catalogue(), path=sys.argv[1]), os.pipe(), os.pipe()
        if not os.fork():
            search.learn("kumquat", "transfer")
            os.write(up[1], b"x")
            os.read(down[0], 1)
            search.learn("papaya", "transfer")
            os._exit(0)
        os.close(up[1])
        os.read(up[0], 1)
        search.close()
        os.write(down[1], b"x")
        os.wait()
    """
    run_python(code, path)
    search = ToolSearch(catalogue(), path=path)
    assert names(search.find("kumquat")) == names(search.find("papaya")) == ["transfer"]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path: execute(path, "PRAGMA user_version = 2"), "newer release"),
        (lambda path: execute(path, "PRAGMA application_id = 0; PRAGMA user_version = 0"), "something else"),
        (lambda path: execute(path, "UPDATE tools SET requests = '[1]'"), "damaged"),
        (lambda path: execute(path, "UPDATE tools SET counts = '{'"), "damaged"),
        (lambda path: execute(path, "DROP TABLE tools"), "no such table"),
        (lambda path: path.write_text("notes\n" * 100), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
    ],
)
def test_a_newer_or_damaged_file_gets_a_clear_error_and_keeps_its_data(path, spoil, words):
    spoil(path)
    data = path.read_bytes()[100:]
    with pytest.raises(HistoryError, match=words) as refused:
        ToolSearch(catalogue(), path=path)
    assert "s.db" in str(refused.value)
    assert path.read_bytes()[100:] == data


def test_a_folder_is_no_file(tmp_path):
    with pytest.raises(HistoryError, match="cannot be used"):
        ToolSearch(catalogue(), path=tmp_path)


def test_the_file_is_bounded(path, monkeypatch):
    monkeypatch.setattr("fcall.search.store.MOST_TOOLS", 5)
    monkeypatch.setattr("fcall.search.store.MOST_VECTOR_BYTES", 10 * 1024)
    search = ToolSearch(catalogue(), Meanings("a"), path=path)
    for n in range(200):
        search.learn(f"chore {n} " * 1000, f"widget_{n % 10}")
    assert search.find("rain")[0].name == "get_weather"
    with closing(sqlite3.connect(path)) as db:
        tools, longest = db.execute("SELECT count(*), max(length(requests)) FROM tools").fetchone()
        assert (tools, *db.execute("SELECT count(*) FROM vectors").fetchone()) == (5, 10)
    assert longest < 16 * 510
