import json
from pathlib import Path

import pytest

from fcall.cli import main
from fcall.trace import TraceError, read, render

VERSION_1 = Path(__file__).with_name("version-1.jsonl")
LINES = VERSION_1.read_bytes().splitlines(keepends=True)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "run.jsonl").write_bytes(b"".join(LINES))
    return tmp_path / "run.jsonl"


def test_a_trace_of_version_1_opens():
    assert read(VERSION_1) == [json.loads(line) for line in LINES]


def test_a_bom_other_line_ends_and_blank_lines_change_nothing(file):
    file.write_bytes(b"\xef\xbb\xbf" + b"".join(LINES).replace(b"\n", b"\r\n\r\n"))
    assert render(file) == render(VERSION_1)


def test_a_trace_cut_at_any_byte_keeps_its_whole_records(file):
    whole, records = b"".join(LINES[:2]), read(VERSION_1)
    assert not whole.isascii()
    for size in range(len(whole)):
        file.write_bytes(whole[:size])
        kept = whole[: size + 1].count(b"\n")
        assert [record for record in read(file) if record["type"] != "cut"] == records[:kept]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (b"garbage", "line 3"),
        (b"\xff\xfe\xfd", "line 3"),
        (LINES[2][:40], "line 3"),
        (b"[" * 100_000, "line 3"),
        (b"[1]", "line 3: it has no format version"),
        (b'{"version":1,"messages":[]}', "line 3: it has no known type"),
        (b'{"version":1,"type":"run_started","time":"now"}', "line 3: 'time'"),
        (b'{"version":2,"type":"later"}', "version 2, from a newer fcall"),
    ],
    ids=range(8),
)
def test_damage_and_newer_versions_get_a_clear_error(file, line, words, capsys):
    file.write_bytes(b"".join([*LINES[:2], line, b"\n", *LINES[3:]]))
    with pytest.raises(TraceError, match=words):
        read(file)
    assert main(["trace", str(file)]) == 2
    assert words in capsys.readouterr().err
    assert not file.with_suffix(".html").exists()


def test_the_command_writes_the_page_beside_the_trace_and_names_it(file, capsys):
    for _ in range(2):
        assert main(["trace", str(file)]) == 0
        assert Path(capsys.readouterr().out.strip()).read_text("utf-8") == render(file)


def test_the_command_writes_where_it_is_told(file, tmp_path, capsys, monkeypatch):
    assert main(["trace", str(file), "-o", "-"]) == 0
    assert capsys.readouterr().out == render(file)
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    assert main(["trace", str(file), "--output", str(tmp_path / "new" / "a.html"), "--open"]) == 0
    assert opened == [(tmp_path / "new" / "a.html").as_uri()]
    assert (tmp_path / "new" / "a.html").read_text("utf-8") == render(file)


def test_the_command_replaces_neither_the_trace_nor_another_page(file):
    file.with_suffix(".html").write_text("<p>Mine")
    assert main(["trace", str(file)]) == main(["trace", str(file), "-o", str(file)]) == 2
    assert (file.with_suffix(".html").read_text(), file.read_bytes()) == ("<p>Mine", b"".join(LINES))


def test_the_command_names_a_missing_file(tmp_path, capsys):
    assert main(["trace", str(tmp_path / "gone.jsonl")]) == 2
    assert "gone.jsonl" in capsys.readouterr().err
