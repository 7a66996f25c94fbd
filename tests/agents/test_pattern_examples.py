import runpy

import pytest
from support import ROOT


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("patterns", ["[717000, 292000]", "Observation: 292000", "Reflection: 1,009,000", "solve: 1,009,000"]),
        ("agent_as_tool", ["Approving refund", "order 7 of customer-12", "150 tokens"]),
        ("limits", ["tool_calls=3", "Page 4", "The rate limit of fetch", "p95 ms"]),
        ("long_conversation", ["80 messages", "summaries served 40 requests"]),
    ],
)
def test_an_example_runs_without_a_key(name, shown, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [name])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    printed = capsys.readouterr().out
    assert [words for words in shown if words not in printed] == []
