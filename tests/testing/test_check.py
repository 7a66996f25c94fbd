import asyncio
import os
import runpy
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest
import specimens
from pydantic import Field
from specimens import CONTEXT, FAULTY, SOUND
from support import ROOT

from fcall import DefinitionError, FunctionCallingAgent, FunctionRegistry, Tool, ToolError, tool
from fcall.testing import ScriptedModel, check


def findings(target, **options):
    with pytest.raises(AssertionError) as caught:
        check(target, **options)
    return caught.value.findings


def recorder(**options):
    seen = []

    def note(n: int, text: str = "") -> None:
        """Notes a number."""
        seen.append((n, text))

    return Tool(note, **options), seen


@pytest.mark.parametrize(("faulty", "rule", "parameter", "smallest"), FAULTY, ids=[row[0].name for row in FAULTY])
def test_a_planted_fault_is_found_and_nothing_else(faulty, rule, parameter, smallest):
    (finding,) = findings(faulty, run=True, examples=25)
    assert (finding.tool, finding.rule, finding.parameter) == (faulty.name, rule, parameter)
    assert smallest in (None, finding.input)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sound", SOUND, ids=lambda sound: sound.name)
def test_a_sound_tool_raises_no_alarm(sound):
    assert check(sound, run=True, context=CONTEXT, examples=10) is None


def test_the_error_lists_every_finding_of_every_tool_with_a_line_that_reproduces_it():
    def lookup(key: str, size: int) -> int:
        return 1 // size + {"": 1}[key]

    registry = FunctionRegistry([lookup, Tool(specimens.only_even, description="Even.")])
    with pytest.raises(AssertionError) as caught:
        check(registry, run=True, examples=30)
    text = str(caught.value)
    assert text.startswith("4 findings")
    for part in ("lookup [description]", "lookup, parameter size [exception]", "KeyError", '{"n": 1}', "must be even"):
        assert part in text
    for finding in caught.value.findings:
        with pytest.raises((AssertionError, ZeroDivisionError, KeyError, ToolError)):
            eval(finding.reproduce, {"registry": registry, "check": check})


@pytest.mark.parametrize("name", ["divide", "tool", "tools", "agent"])
def test_the_line_that_reproduces_fits_the_kind_of_target(name):
    divide = specimens.divide
    scope = {
        "divide": divide,
        "tool": Tool(divide),
        "tools": [divide],
        "agent": FunctionCallingAgent(ScriptedModel([]), [divide]),
    }
    (finding,) = findings(scope[name], run=True, examples=5, waive=["description"])
    with pytest.raises(ZeroDivisionError):
        eval(finding.reproduce, {name: scope[name], "FunctionRegistry": FunctionRegistry})


def test_a_recursion_that_is_too_deep_is_reported_with_an_input_that_fails_from_any_depth():
    def depth(n: Annotated[int, Field(ge=0, le=100_000)]) -> int:
        """Counts."""
        return n and 1 + depth(n - 1)

    (finding,) = findings(depth, run=True, examples=5)
    with pytest.raises(RecursionError):
        depth(**finding.input)


def test_nothing_is_called_without_run():
    note, seen = recorder()
    check(note, examples=10)
    assert not seen


@pytest.mark.parametrize("approval", [True, lambda values: False])
def test_a_tool_that_needs_approval_is_never_called(approval):
    note, seen = recorder()
    check(FunctionRegistry([note], approval=approval), run=True, examples=10)
    assert not seen


def test_runs_are_repeatable_and_keep_to_the_number_of_examples():
    (first, seen_first), (second, seen_second) = recorder(), recorder(cache=True)
    check(first, run=True, examples=30)
    check(second, run=True, examples=30)
    assert seen_first == seen_second
    assert len(seen_first) == 30


def test_a_rule_is_waived_for_one_tool_alone():
    registry = FunctionRegistry([specimens.only_even, specimens.weekday])
    left = findings(
        registry, examples=20, waive={"only_even": ["hidden-rule", "description"], "weekday": "description"}
    )
    assert [(finding.tool, finding.rule) for finding in left] == [("weekday", "hidden-rule")]
    check(specimens.only_even, examples=5, waive=["hidden-rule", "description"])


@pytest.mark.parametrize("options", [{"waive": {"note": ["hung"]}}, {"waive": {"nope": ["hang"]}}, {"examples": 0}])
def test_a_mistaken_option_raises(options):
    with pytest.raises(DefinitionError):
        check(recorder()[0], **options)


def test_calls_pass_the_registrys_middleware_which_may_refuse_them_or_change_their_results():
    note, seen = recorder()

    def guard(call, proceed):
        if call.arguments["n"] < 0:
            raise ToolError("no")
        return f"<result>{proceed().content}</result>"

    check(FunctionRegistry([note], middleware=[guard]), run=True, examples=20)
    assert seen
    assert all(n >= 0 for n, _ in seen)


def test_a_schema_that_a_provider_refuses_is_found():
    def weather(城市: str):
        """Weather."""

    (finding,) = findings(weather, examples=1)
    assert finding.rule == "provider"
    assert "城市" in finding.text


def test_input_that_validation_allows_against_the_schema_is_found():
    class Lax(Tool):
        def validate(self, arguments):
            return {}

    assert {finding.rule for finding in findings(Lax(recorder()[0]), examples=1)} == {"narrow-schema"}


def test_a_default_that_may_be_a_secret_is_not_shown(monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")

    def fetch(token: Annotated[str, Field(min_length=20)] = os.environ["TOKEN"]):
        """Fetch."""

    (finding,) = findings(fetch, examples=1)
    assert finding.rule == "default"
    assert "hunter2" not in str(finding)


@pytest.mark.parametrize("in_thread", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_hang_is_found(is_async, in_thread):
    released = threading.Event()

    async def sleeps():
        await asyncio.sleep(3600)

    waits = Tool(sleeps if is_async else lambda: released.wait(), name="waits", description="Waits.")
    handler = signal.getsignal(signal.SIGALRM)
    with ThreadPoolExecutor() as pool:
        found = pool.submit(findings, waits, run=True, timeout=0.05).result() if in_thread else None
    found = found or findings(waits, run=True, timeout=0.05)
    released.set()
    assert [finding.rule for finding in found] == ["hang"]
    assert signal.getsignal(signal.SIGALRM) == handler


def test_a_tool_for_which_no_input_can_be_drawn_does_not_pass_in_silence():
    schema = {"type": "string", "format": "uuid", "maxLength": 3}
    with pytest.warns(UserWarning, match="no valid input"):
        check(Tool(lambda x: None, description="Hard.", params={"x": schema}), examples=1)


def test_a_schemas_own_examples_are_tried():
    @tool
    def find(code: Annotated[str, Field(examples=["LHR-0042"])]) -> int:
        """Find."""
        return 1 // (hash(code) != hash("LHR-" + "0042".strip()))

    assert findings(find, run=True)[0].input == {"code": "LHR-0042"}


def test_check_logs_and_prints_nothing(caplog, capsys):
    findings(specimens.divide, run=True, examples=5)
    assert not caplog.records
    assert capsys.readouterr() == ("", "")


def test_the_example_runs(capsys):
    runpy.run_path(str(ROOT / "examples" / "property_tests.py"), run_name="__main__")
    assert "ZeroDivisionError" in capsys.readouterr().out
