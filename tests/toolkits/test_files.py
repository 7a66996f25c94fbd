import os
import re
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import calls, run_python

from fcall import ApprovalRequired, DefinitionError, FunctionCallingAgent, FunctionRegistry, RunResult, ToolError
from fcall.testing import ScriptedModel
from fcall.toolkits import Files

BOM = b"\xef\xbb\xbf"


@pytest.fixture
def root(tmp_path):
    for name, text in {
        "root/config.py": "HOST = 'a'\nPORT = 3000\n",
        "root/sub/notes.txt": "the port is open\n",
        "root/.env": "SECRET port",
        "root/.git/config": "SECRET port",
        "root/sub/.key": "SECRET port",
        "root-beside/private.txt": "SECRET port",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path / "root"


def registry_of(root, **options):
    registry = FunctionRegistry()
    registry.include(Files(root, write=True, **options))
    return registry


@pytest.fixture
def call(root):
    registry = registry_of(root)

    def call(name, **arguments):
        result = registry.call(name, arguments, approve=lambda _: True)
        assert result.ok or isinstance(result.exception, ToolError)
        assert str(root.parent) not in result.content
        return result

    return call


def all_bytes(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_the_writing_tools_are_there_only_with_write(root):
    registry = FunctionRegistry()
    registry.include(Files(root))
    assert [tool.name for tool in registry] == ["read_file", "list_files", "search_files"]
    assert not hasattr(Files(root), "write_file")
    assert [tool.name for tool in registry_of(root)][3:] == ["write_file", "edit_file"]
    assert all(tool.description for tool in registry_of(root))


@pytest.mark.parametrize(
    "options", [{"write": "no"}, {"approval": "always"}, {"page_chars": 0}, {"dotfiles": [".git/config"]}]
)
def test_a_wrong_option_raises(root, options):
    with pytest.raises(DefinitionError):
        Files(root, **options)


def test_the_root_must_be_a_folder(root):
    for path in root / "none", root / "config.py", "":
        with pytest.raises(DefinitionError, match="folder"):
            Files(path)


OUT_OF_REACH = [
    *["../root-beside/private.txt", "sub/../../root-beside/new.txt", "..", "{beside}/private.txt", "{beside}"],
    *["..\\root-beside\\private.txt", "to_file", "to_folder", "to_folder/private.txt", "to_folder/new/new.txt"],
    *["dangling", "loop", "loop/../to_file", "loop/../to_folder/private.txt", "none/../to_file", "to_folder/../x"],
    *[".env", ".ENV", "./.env", "sub/../.env", "sub/.key", ".git", ".git/config", ".git/hooks/new", ".new"],
    *["to_dot", "to_git/config", "config.py\0", "a" * 300, "a/" * 3000, "fifo"],
]


@pytest.mark.parametrize("path", OUT_OF_REACH, ids=lambda path: ascii(path[:40]))
def test_nothing_out_of_reach_is_read_listed_or_written(root, call, path):
    beside = root.parent / "root-beside"
    links = {"to_file": beside / "private.txt", "to_folder": "../root-beside", "dangling": beside / "none"}
    for name, target in (links | {"loop": "loop", "to_dot": ".env", "to_git": ".git"}).items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "fifo")
    before, path = all_bytes(root.parent), path.format(beside=beside)
    results = [
        call("read_file", path=path),
        call("list_files", path=path),
        call("search_files", query="port", path=path),
        call("write_file", path=path, content="x"),
        call("edit_file", path=path, old="port", new="x"),
    ]
    assert not any(result.ok or "SECRET" in result.content for result in results)
    assert all_bytes(root.parent) == before
    assert call("list_files").content == "config.py\nsub/\nsub/notes.txt"
    assert call("search_files", query="secret").content == "No matches."


def test_a_refusal_does_not_tell_what_exists(call):
    assert call("read_file", path=".env").content == call("read_file", path=".none").content
    assert call("read_file", path="../root-beside").content == call("read_file", path="../none").content
    assert ".env" not in call("read_file", path="env").content


@pytest.mark.parametrize("swapped", ["sub", "sub/notes.txt"])
@pytest.mark.parametrize(
    ("name", "more"),
    [("read_file", {}), ("search_files", {"query": "port"}), ("edit_file", {"old": "port", "new": "x"})],
)
def test_a_link_that_appears_after_the_check_leads_nowhere(root, call, monkeypatch, swapped, name, more):
    outside = root.parent / "outside"
    (outside / "sub").mkdir(parents=True)
    (outside / "sub/notes.txt").write_text("SECRET port")
    realpath = os.path.realpath

    def swap_after(path):
        monkeypatch.undo()
        resolved = realpath(path)
        (root / swapped).rename(root / "moved")
        (root / swapped).symlink_to(outside / swapped)
        return resolved

    monkeypatch.setattr(os.path, "realpath", swap_after)
    assert not call(name, path="sub/notes.txt", **more).ok
    assert (root / swapped).is_symlink()
    assert (outside / "sub/notes.txt").read_text() == "SECRET port"


@pytest.mark.parametrize("target", ["../root-beside/private.txt", "sub/notes.txt"])
def test_a_link_that_appears_during_approval_is_not_written_through(root, target):
    def approve(_):
        (root / "config.py").unlink()
        (root / "config.py").symlink_to(target)
        return True

    before = (root / target).read_text()
    assert not registry_of(root).call("write_file", {"path": "config.py", "content": "x"}, approve=approve).ok
    assert (root / target).read_text() == before


def test_links_within_the_root_work_and_stay_links(root, call):
    (root / "alias.py").symlink_to("config.py")
    (root / "sub/up").symlink_to("..")
    assert call("edit_file", path="sub/up/alias.py", old="3000", new="1").ok
    assert (root / "alias.py").is_symlink()
    assert "PORT = 1" in (root / "config.py").read_text()
    assert call("list_files").content.split() == ["alias.py", "config.py", "sub/", "sub/notes.txt", "sub/up/"]


def test_a_write_never_reaches_a_hard_links_other_name(root, call):
    os.link(root.parent / "root-beside/private.txt", root / "hard")
    assert call("write_file", path="hard", content="x").ok
    assert (root.parent / "root-beside/private.txt").read_text() == "SECRET port"


def test_a_root_may_be_a_link_or_lie_in_a_dot_folder(root, monkeypatch):
    (root.parent / "link").symlink_to(root)
    monkeypatch.chdir(root.parent)
    files = Files("link")
    monkeypatch.chdir(root / "sub")
    for path in "./sub/notes.txt", "sub\\notes.txt", root / "sub/notes.txt", root.parent / "link/sub/notes.txt":
        assert files.read_file(str(path)) == "the port is open\n"
    assert Files(root / ".git").list_files() == "config"


def test_dot_files_can_be_allowed_by_name_or_all(root):
    some = Files(root, dotfiles=[".g*"])
    assert some.read_file(".git/config") == "SECRET port"
    assert ".env" not in some.list_files()
    with pytest.raises(ToolError, match="dot"):
        some.read_file(".env")
    assert Files(root, dotfiles=True).search_files("secret").count("SECRET") == 3
    with pytest.raises(ToolError, match="outside"):
        Files(root, dotfiles=True).list_files("..")


def test_a_missing_file_gets_the_nearest_name(call):
    assert "Did you mean 'config.py'?" in call("read_file", path="Config.PY").content
    assert "Did you mean 'sub/notes.txt'?" in call("read_file", path="SUB/notes.txt").content
    assert "list_files" in call("read_file", path="sub").content


def read_all(read, **first):
    text, place = "", {}
    while True:
        page = read(**first, **place)
        if not (note := re.search(r"\n\[[^\n]*Read on with offset=(\d+)(?:, column=(\d+))?\.\]\Z", page)):
            return text + page
        text, place = text + page[: note.start()], {"offset": int(note[1]), "column": int(note[2] or 1)}


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@given(st.text("ab城😀\n\r\x0c\u2028", max_size=40), st.integers(1, 12), st.integers(1, 4), st.booleans())
def test_pages_add_up_to_the_whole_text(scratch, text, page_chars, limit, bom):
    (scratch / "f").write_bytes(BOM * bom + text.encode())
    whole = read_all(Files(scratch, page_chars=page_chars).read_file, path="f", limit=limit)
    assert whole == text.replace("\r\n", "\n").replace("\r", "\n")


def test_long_lines_are_read_to_their_end_whatever_the_registrys_max_chars(root):
    text = "x" * 65535 + "\n" + "城a" * 150_000 + "\n" + "line\n" * 30_000
    (root / "f").write_bytes(text.replace("\n", "\r\n").encode())
    registry = FunctionRegistry(max_chars=500)
    registry.include(Files(root, page_chars=120_000))
    assert read_all(lambda **arguments: registry.call("read_file", arguments).content, path="f") == text


def test_reading_past_the_end_says_where_the_end_is(root, call):
    (root / "open").write_text("a\nb")
    for path in "config.py", "open":
        for offset in 3, 4, 10**30:
            assert "The last line is 2." in call("read_file", path=path, offset=offset).content
    assert "Line 1 ends before" in call("read_file", path="open", column=3).content


@pytest.mark.parametrize(
    "data", [b"\x89PNG\r\nport\0", "port café".encode("latin-1"), "port".encode("utf-16"), b"port \xe5\x9f"]
)
def test_what_is_not_utf8_text_is_refused_and_left_alone(root, call, data):
    (root / "f").write_bytes(data)
    for result in [
        call("read_file", path="f"),
        call("search_files", query="absent", path="f"),
        call("edit_file", path="f", old="port", new="x"),
        call("write_file", path="f", content="x"),
    ]:
        assert "binary, or text in another encoding than UTF-8" in result.content
    assert (root / "f").read_bytes() == data
    assert call("search_files", query="absent").content.endswith("binary or not UTF-8: f]")


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (BOM + b"a\r\nb\r\nc", "a\nb", "x\ny\nz", BOM + b"x\r\ny\r\nz\r\nc"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (b"a\rb\r", "b", "x\ny", b"a\rx\ry\r"),
        (b"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "A\nb\nc\nD", b"A\r\nb\nc\r\nD\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nc\n", "b\nc\n", b"b\nc\r\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a.*b  \t\n", ".*", r"\1\n", b"a\\1\\nb  \t\n"),
        (BOM + b"a", "a", "", BOM),
    ],
)
def test_an_edit_changes_nothing_else(root, call, before, old, new, after):
    (root / "f").write_bytes(before)
    (root / "f").chmod(0o751)
    assert call("edit_file", path="f", old=old, new=new).ok
    assert (root / "f").read_bytes() == after
    assert stat.S_IMODE((root / "f").stat().st_mode) == 0o751


LINES = st.lists(st.sampled_from(["a", "城", "\n", "\r\n"]), max_size=10).map("".join)


@given(LINES, LINES, LINES, LINES)
def test_the_bytes_around_an_edit_stay(scratch, before, old, new, after):
    (scratch / "f").write_bytes(f"{before}<{old}>{after}".encode())
    Files(scratch, write=True).edit_file("f", f"<{old}>".replace("\r", ""), new)
    stored = (scratch / "f").read_bytes().decode()
    assert stored.startswith(before)
    assert stored.endswith(after)
    assert stored.replace("\r", "") == (before + new + after).replace("\r", "")


@pytest.mark.parametrize(
    ("old", "cause"),
    [
        ("aa", "2 times (lines 1, 1)"),
        ("b\n", "2 times (lines 2, 3)"),
        ("", "empty"),
        ("A", "not found"),
        ("c d", "tabs"),
    ],
)
def test_an_edit_needs_exactly_one_match(root, call, old, cause):
    (root / "f").write_bytes(b"aaa\nb\r\nb\nc\td")
    assert cause in call("edit_file", path="f", old=old, new="x").content
    assert (root / "f").read_bytes() == b"aaa\nb\r\nb\nc\td"


def test_concurrent_edits_all_land(root):
    (root / "f").write_text("".join(f"<{n}>" for n in range(40)))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: Files(root, write=True).edit_file("f", f"<{n}>", "x"), range(40)))
    assert (root / "f").read_text() == "x" * 40


def test_an_edit_does_not_undo_what_another_program_wrote_meanwhile(root, call, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: (root / "config.py").write_text("theirs"))
    assert "read it again" in call("edit_file", path="config.py", old="3000", new="1").content
    assert (root / "config.py").read_text() == "theirs"


def test_a_write_that_fails_leaves_all_as_it_was(root, call, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = all_bytes(root)
    monkeypatch.setattr(os, "fsync", full)
    for path in "config.py", "new.py":
        assert "No space left" in call("write_file", path=path, content="x").content
    assert all_bytes(root) == before


def test_a_read_only_file_is_not_replaced(root, call):
    (root / "config.py").chmod(0o444)
    assert "read-only" in call("edit_file", path="config.py", old="3000", new="1").content
    assert "read-only" in call("write_file", path="config.py", content="x").content


@pytest.mark.parametrize("hard_links", [True, False])
def test_a_new_file_is_written_as_sent_with_no_approval(root, side, monkeypatch, hard_links):
    def unsupported(*_, **__):
        raise PermissionError

    if not hard_links:
        monkeypatch.setattr(os, "link", unsupported)
    assert side.call(registry_of(root), "write_file", {"path": "a/b/新.txt", "content": "x\r\ny\n"}).ok
    assert all_bytes(root / "a/b") == {root / "a/b/新.txt": b"x\r\ny\n"}
    assert (root / "a/b/新.txt").stat().st_mode == (root / "config.py").stat().st_mode


def test_replacing_a_file_pauses_the_run_and_keeps_its_bom_line_ends_and_mode(root, side):
    (root / "f").write_bytes(BOM + b"a\r\nb\r\n")
    (root / "f").chmod(0o640)
    model = ScriptedModel([calls(("write_file", {"path": "f", "content": "x\ny\n"})), "done"])
    with pytest.raises(ApprovalRequired) as paused:
        side.run(FunctionCallingAgent(model, registry_of(root)), "go")
    assert (root / "f").read_bytes() == BOM + b"a\r\nb\r\n"
    run, answers = RunResult.from_json(paused.value.run.to_json()), {paused.value.pending[0].key: True}
    assert side.resume(FunctionCallingAgent(model, registry_of(root)), run, approve=answers).output == "done"
    assert (root / "f").read_bytes() == BOM + b"x\r\ny\r\n"
    assert stat.S_IMODE((root / "f").stat().st_mode) == 0o640


def test_a_file_that_appears_after_no_approval_was_needed_is_kept(root, side):
    registry = registry_of(root)
    second = {"path": "./new", "content": "second"}
    turn = side.respond(registry, calls(("write_file", {"path": "new", "content": "first"}), ("write_file", second)))
    assert [result.ok for result in turn.results] == [True, False]
    assert (root / "new").read_text() == "first"
    assert side.call(registry, "write_file", second, approve=lambda _: True).ok


def test_a_file_that_appears_during_the_write_is_kept(root, call, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: (root / "new").write_text("theirs"))
    assert not call("write_file", path="new", content="x").ok
    assert (root / "new").read_text() == "theirs"


@pytest.mark.parametrize("default", [True, lambda values: values["path"] == "new"])
def test_a_registrys_default_approval_holds_for_new_files_too(root, default):
    files, registry = Files(root, write=True), FunctionRegistry(approval=default, timeout=5)
    registry.include(files, prefix="my_")
    for path in ("new", "config.py"):
        assert registry.call("my_write_file", {"path": path, "content": ""}, approve=lambda _: False).error == "denied"
    assert files.write_file("new", "") == "Created new."


def test_approval_can_be_asked_for_every_write_or_for_none(root):
    replace = {"path": "config.py", "content": "x"}
    with pytest.raises(ApprovalRequired):
        FunctionRegistry([Files(root, write=True).write_file]).call("write_file", replace)
    with pytest.raises(ApprovalRequired):
        registry_of(root, approval=True).call("edit_file", {"path": "config.py", "old": "3000", "new": "1"})
    with pytest.raises(ApprovalRequired):
        registry_of(root, approval=True).call("write_file", {"path": "new", "content": ""})
    assert registry_of(root, approval=False).call("write_file", replace).ok


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({"query": "port"}, ["config.py:2: PORT = 3000", "sub/notes.txt:1: the port is open"]),
        ({"query": "PORT", "case_sensitive": True}, ["config.py:2: PORT = 3000"]),
        ({"query": "port", "glob": "**/*.{py,js}"}, ["config.py:2: PORT = 3000"]),
        ({"query": "port", "glob": "sub/**/*.txt"}, ["sub/notes.txt:1: the port is open"]),
        ({"query": "port", "path": "sub"}, ["sub/notes.txt:1: the port is open"]),
        ({"query": r"^port\s*= \d{4}$", "regex": True}, ["config.py:2: PORT = 3000"]),
        ({"query": r"\Aport", "regex": True}, ["config.py:2: PORT = 3000"]),
        ({"query": "p.rt"}, ["No matches."]),
    ],
)
@pytest.mark.parametrize("style", [lambda data: data, lambda data: BOM + data.replace(b"\n", b"\r\n").rstrip()])
def test_a_search_gives_path_line_and_text(root, call, style, arguments, found):
    (root / "config.py").write_bytes(style((root / "config.py").read_bytes()))
    assert call("search_files", **arguments).content.split("\n") == found


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\n\ufeff"), min_size=1, max_size=8))
def test_any_plain_text_finds_itself(scratch, query):
    (scratch / "f").write_bytes(f"\n{query}\n".encode())
    assert Files(scratch).search_files(query, "f") == f"f:2: {query}"


@pytest.mark.parametrize("at", [0, 65530, 131069, 199990])
def test_a_match_in_a_very_long_line_is_shown_once_in_its_place(root, call, at):
    (root / "f").write_text("x" * at + "needle" + "x" * (200_000 - at) + "y\nneedle")
    first, second = call("search_files", query="needle").content.split("\n")
    assert re.fullmatch(r"f:1: …?x*needlex*y?…?", first)
    assert len(first) < 400
    assert second == "f:2: needle"
    assert call("search_files", query=r"x$|\bx+y", regex=True).content == "No matches."


@pytest.mark.parametrize(("query", "cause"), [("(", "unclosed group"), ("(?=a)", "look-around"), ("", "one line")])
def test_a_bad_pattern_is_explained(call, query, cause):
    assert cause in call("search_files", query=query, regex=True).content


def test_long_listings_and_searches_come_in_pages(root):
    for n in range(30):
        (root / f"f{n:02}.md").write_text("hit")
    files = Files(root, page_chars=100)
    for ask in lambda **more: files.list_files(glob="*.MD", **more), lambda **more: files.search_files("hit", **more):
        seen = []
        while f"offset={len(seen) + len((lines := ask(offset=len(seen)).splitlines())[:-1])}" in lines[-1]:
            seen += lines[:-1]
        assert seen
        assert [line[:6] for line in seen + lines] == [f"f{n:02}.md" for n in range(30)]


def test_a_search_that_runs_out_of_time_says_so(root):
    assert "Stopped after" in Files(root, search_seconds=1e-9).search_files("port")


def test_a_file_name_cannot_forge_a_line(root, call):
    (root / "a\nb").touch()
    assert call("list_files", glob="a*").content == '"a\\nb"'


def test_hard_patterns_and_huge_files_take_little_time_and_memory(root):
    (root / "a").write_text("a" * 5000 + "!")
    code = """
        import os, resource, sys
        from fcall import ToolError
        from fcall.toolkits import Files
        files = Files(sys.argv[1], write=True, search_seconds=60)
        for query in "(a+)+$", "(a|aa)*b", "(" * 40 + "a" + ")+" * 40 + "b", "((a?){999}){999}", "(?x)a{9 9 9}{999}":
            try:
                print(files.search_files(query, "a", regex=True))
            except ToolError as error:
                print(error)
        print(files.list_files(glob="*a" * 90 + "b"))
        with open(sys.argv[1] + "/huge", "w") as file:
            file.writelines(["x" * 10**6] * 60 + ["needle"])
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(files.read_file("huge", column=60 * 10**6), "needle" in files.search_files("needle"))
        try:
            files.edit_file("huge", "needle", "")
        except ToolError as error:
            print(error)
        os.remove(sys.argv[1] + "/huge")
        print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 1.3 * before)
    """
    printed = run_python(code, root, megabytes=200).splitlines()
    assert printed[:3] == ["No matches."] * 3
    assert all("repeat counts" in line for line in printed[3:5])
    assert printed[5:] == ["No files.", "xneedle True", "A file over 32 MB cannot be edited.", "True"]
