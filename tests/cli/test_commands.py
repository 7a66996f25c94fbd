import io
import json
import shlex
import subprocess
import sys
import textwrap
from typing import get_args

import pytest
from loopback import Loopback, chat

from fcall.cli import COMMANDS, main
from fcall.formats import FormatName

SHOP = '''
    import os
    from typing import Annotated, Literal
    from pydantic import Field
    from fcall import *
    from fcall.testing import ScriptedModel

    print("loading")
    os.write(1, b"from C\\n")

    @tool
    def divide(a: int, b: int = 1) -> float:
        """Divide a by b."""
        print("dividing")
        return a / b

    @tool(approval=True)
    def refund(order: int) -> str:
        """Pay back."""
        open("refunded", "w").close()
        return "paid"

    @tool
    def echo(text: str, user: Injected[str] = "nobody") -> str:
        """Say it \\x1b[2J again."""
        return f"{user}: {text}"

    class Desk:
        @tool
        def hello(self): ...

    desk, listed, single, context = Desk(), [echo, divide], Tool(echo), {"user": "ada"}
    registry = FunctionRegistry([divide, refund, echo])
    agent = FunctionCallingAgent(ScriptedModel([ToolCall("1", "refund", {"order": 7}), "done"]), registry)
'''


@pytest.fixture(autouse=True)
def fcall(tmp_path, monkeypatch, capfd):
    """Runs the command in a folder that has shop.py, and gives its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    write("shop.py", SHOP)

    def run(line, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        try:
            code = main(shlex.split(line))
        except SystemExit as stop:
            code = stop.code
        for name, module in list(sys.modules.items()):
            if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
                del sys.modules[name]
        out, err = capfd.readouterr()
        assert "Traceback" not in out + err
        assert "\x1b" not in out + err
        return code, out, err

    return run


def write(name, code):
    with open(name, "w", encoding="utf-8") as file:
        file.write(textwrap.dedent(code))


@pytest.mark.parametrize(
    ("target", "names"),
    [
        *((target, "divide refund echo") for target in ("shop", "shop.py", "./shop.py:registry", "shop:agent")),
        ("shop:divide", "divide"),
        ("shop:single", "echo"),
        ("shop:listed", "echo divide"),
        ("shop:desk", "hello"),
        ("shop:desk.hello", "hello"),
    ],
)
def test_a_target_names_tools_and_what_it_prints_stays_out_of_the_json(fcall, target, names):
    code, out, err = fcall(f"schema {target} --format anthropic --strict")
    assert (code, [entry["name"] for entry in json.loads(out)]) == (0, names.split())
    assert "loading" in err


def test_a_file_may_be_in_a_package_or_have_the_name_of_another_module(fcall, tmp_path):
    (tmp_path / "app").mkdir()
    write("app/__init__.py", "from fcall import tool")
    write("app/tools.py", "from . import tool\n@tool\ndef inner(): ...")
    (tmp_path / "other").mkdir()
    write("other/json.py", "from fcall import tool\n@tool\ndef shadow(): ...")
    assert "inner()" in fcall("list app/tools.py")[1]
    assert "shadow()" in fcall("list other/json.py")[1]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "usage"),
        ("frobnicate", "invalid choice"),
        ("list missing.py", "no file 'missing.py'"),
        ("list missing.module", "no module"),
        ("list shop:nope", "divide"),
        ("list shop:context", "no @tool member"),
        ("list unmarked.py", "one of: add"),
        ("list broken.py", "broken.py, line 2"),
        ("schema shop --format cohere", "invalid choice"),
        ("call shop echo {} --context {user}", "not valid JSON"),
        ("check shop --waive divide", "TOOL:RULE"),
        ("check shop --waive divide:nope", "no rule 'nope'"),
        ("run shop:registry hi", "--model"),
        ("run shop:registry hi --model nope:x", "nope"),
        ("diff missing.json shop", "missing.json: No such file"),
        ("diff shop.py shop", "not what `fcall schema` prints"),
    ],
)
def test_a_mistake_exits_2_and_names_its_cause(fcall, line, words):
    write("broken.py", "x = 1\n1 / 0")
    write("unmarked.py", "def add(a, b): ...")
    code, out, err = fcall(line)
    assert (code, out) == (2, "")
    assert words in err


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_each_command_has_help(fcall, command):
    code, out, _ = fcall(f"{command} --help")
    assert code == 0
    assert out.startswith(f"usage: fcall {command}")


def test_list_shows_parameters_sizes_and_approval(fcall):
    size = len(json.dumps(json.loads(fcall("schema shop")[1])[0], separators=(",", ":")))
    out = fcall("list shop")[1]
    assert f"divide(a: integer, b: integer = 1)  [{size} bytes]\n    Divide a by b." in out
    assert "needs approval" in out


def test_a_manifest_is_a_target(fcall):
    write("tools.json", fcall("schema shop:divide --manifest")[1])
    assert fcall("""call tools.json divide '{"a": 4}'""")[:2] == (0, "4.0\n")


def test_call_prints_the_result_alone_and_tells_of_repairs(fcall):
    code, out, err = fcall("call shop divide -", stdin="{a: '6', b: 3}")
    assert (code, out) == (0, "2.0\n")
    assert "repaired" in err
    assert fcall(r"""call shop echo '{"text": "\u001b\u200f"}' --context shop:context""")[1] == "ada: \\u001b\\u200f\n"


@pytest.mark.parametrize(
    ("rest", "words"),
    [("divide '{a: 1, b: 0}'", "division by zero"), ("divide", "a: is required"), ("divde", "divide")],
)
def test_a_call_that_fails_exits_1(fcall, rest, words):
    code, out, err = fcall(f"call shop {rest}")
    assert (code, out) == (1, "")
    assert words in err


@pytest.mark.parametrize("line", ["call shop refund '{order: 7}'", "run shop pay"])
@pytest.mark.parametrize(
    ("more", "stdin", "runs"), [("", "Y\n", True), ("", "\n", False), ("", "", False), ("-y", "", True)]
)
def test_only_a_yes_approves(fcall, tmp_path, line, more, stdin, runs):
    err = fcall(f"{line} {more}", stdin)[2]
    assert (tmp_path / "refunded").exists() == runs
    assert ("Allow refund(" in err) == (not more)


def test_the_terminal_is_asked_when_standard_input_held_the_arguments(fcall, monkeypatch):
    write("keyboard", "y\n")
    monkeypatch.setattr("fcall.cli.asking._TERMINAL", "keyboard")
    assert fcall("call shop refund -", "{order: 7}")[:2] == (0, "paid\n")
    monkeypatch.setattr("fcall.cli.asking._TERMINAL", "missing")
    assert fcall("call shop refund -", "{order: 7}")[0] == 1


def test_run_shows_calls_and_prints_the_answer(fcall, monkeypatch):
    with Loopback(chat(None, ("divide", {"a": 8, "b": 2})), chat("It is \x1b[31m4.")) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        code, out, err = fcall("run shop:registry 'What is 8/2?' --model openai:small")
    assert (code, out) == (0, "It is \\u001b[31m4.\n")
    assert err.index("-> divide(") < err.index("dividing") < err.index("<- divide: 4.0")


def test_a_run_that_stops_exits_1(fcall):
    code, _, err = fcall("run shop pay --max-depth 0")
    assert code == 1
    assert "stopped" in err


def test_check_shows_progress_and_a_command_that_reproduces_each_finding(fcall, tmp_path):
    assert fcall("check shop --examples 10")[0] == 0
    code, out, err = fcall("check shop --run --examples 20")
    assert code == 1
    assert "[2/3] refund: ok; not run, as it needs approval" in err
    assert not (tmp_path / "refunded").exists()
    assert "ZeroDivisionError" in fcall(out.split("reproduce: fcall ")[1].splitlines()[0])[2]
    assert fcall("check shop:divide --run --examples 20 --waive divide:exception")[0] == 0


def test_check_tells_when_the_tool_refused_every_input(fcall):
    write("picky.py", 'def picky(code: str):\n    "Look up."\n    raise ValueError("No such code.")')
    code, _, err = fcall("check picky:picky --run --examples 5")
    assert code == 0
    assert "picky: ok; no call succeeded" in err
    assert "no call succeeded" not in fcall("check shop:single --run --examples 5")[2]


def version(parameters):
    header = "from typing import *\nfrom pydantic import *\nfrom datetime import date\nfrom fcall import tool\n"
    write("api.py", f"{header}@tool\ndef f({parameters}): ...")


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ("a: int", "a: int, b: str", "b is now required"),
        ("a: int = 1", "a: int", "a is now required"),
        ("a: int, b: bool = False", "a: int", "b is no longer accepted"),
        ("**rest: int", "b: str = '', **rest: int", "b is narrower"),
        ("a: float", "a: int", "expected integer"),
        ("a: int | None", "a: int", "got null"),
        ("a: int", "a: conint(le=10**9)", '{"a": 1000000001}'),
        ("a: str", "a: constr(max_length=2000)", "at most 2000"),
        ("a: str", "a: date", "date"),
        ("a: list[int]", "a: conlist(int, max_length=50)", "at most 50"),
        ("a: list[int]", "a: set[int]", "no item twice"),
        ("a: dict[str, list[Literal[tuple(range(99))]]]", "a: dict[str, list[Literal[tuple(range(98))]]]", "[98]"),
    ],
)
def test_diff_names_a_breaking_change_with_an_example(fcall, before, after, words):
    version(before)
    write("old.json", fcall("schema api")[1])
    version(after)
    code, out, _ = fcall("diff old.json api")
    example = json.loads(out.split("was valid: ")[1].splitlines()[0])
    assert code == 1
    assert words in out
    assert out.endswith("\n1 breaking change.\n")
    version(before)
    assert fcall(f"call api f {shlex.quote(json.dumps(example))}")[0] == 0


@pytest.mark.parametrize("strict", ["", "--strict"])
@pytest.mark.parametrize("format", get_args(FormatName))
def test_diff_reads_every_format_and_passes_what_only_widens(fcall, tmp_path, format, strict):
    version("a: conint(ge=1), b: Literal['x'] = 'x', c: set[int] = None")
    (tmp_path / "old.json").write_text(fcall(f"schema api --format {format} {strict}")[1], "utf-16")
    version("a: float, b: Literal['x', 'y'] = 'x', c: set[int] = None, d: bool = False")
    assert fcall("diff old.json api")[:2] == (0, "No breaking changes.\n")
    version("a: conint(ge=2), b: Literal['y'] = 'y', c: set[int] = None, *, d: int | None")
    out = fcall("diff old.json api")[1]
    assert "d is now required" in out
    assert "a is narrower" in out
    assert "b is narrower" in out
    assert "f: the tool was removed" in fcall("diff old.json shop")[1]


def test_python_m_fcall_keeps_output_and_logs_clean():
    command = [sys.executable, "-m", "fcall", "call", "shop.py", "divide", '{"a": 1, "b": 0}']
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "division by zero" in done.stderr
    assert "Traceback" not in done.stderr
