import os
import re
import subprocess
import sys

import pytest
from support import ROOT

SAMPLE = ROOT / "tests/data/typed_usage.py"


@pytest.mark.parametrize(
    "checker",
    [["mypy", "--config-file", SAMPLE.with_name("mypy.ini")], ["pyright", "--pythonpath", sys.executable]],
    ids=["mypy", "pyright"],
)
def test_a_tool_keeps_its_type_and_options_are_typed(checker):
    command = [sys.executable, "-m", *checker, SAMPLE]
    offline = os.environ | {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}  # or it looks for a newer release
    report = subprocess.run(command, env=offline, cwd=ROOT, capture_output=True, text=True, check=False)
    wrong = {number for number, line in enumerate(SAMPLE.read_text().splitlines(), 1) if line.endswith("# wrong")}
    found = re.findall(r"typed_usage\.py:(\d+):.{0,8}error", report.stdout)
    assert set(map(int, found)) == wrong, report.stdout + report.stderr
