import os
import subprocess
import sys

from support import ROOT


def run(**environment):
    command = [sys.executable, ROOT / "examples/weather.py"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)


def test_with_no_model_it_says_so_and_answers_from_the_tools():
    lines = run(FCALL_MODEL="").stdout.splitlines()
    assert "scripted" in lines[0]
    assert [line.split()[0] for line in lines[1:]] == ["ask", *["call", "result"] * 3, "answer"]
    assert lines[-1].endswith("Shanghai is 6 degrees warmer.")


def test_a_missing_key_names_its_variable_with_no_traceback():
    done = run(FCALL_MODEL="deepseek:deepseek-chat", DEEPSEEK_API_KEY="")
    assert done.returncode == 1
    assert "DEEPSEEK_API_KEY" in done.stderr
    assert "Traceback" not in done.stderr
