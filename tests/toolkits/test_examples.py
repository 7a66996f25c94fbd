import pytest
from support import ROOT, run_python


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("edit_config.py", r"""b'HOST = "localhost"\r\nPORT = 8080\r\n"""),
        ("calculator.py", "It grows to 4239.7.\n9**9**9 -> Error (failed): A number is too large"),
        ("chain_in_python.py", "Approved: order {'part': 'nut', 'count': 46}\nI ordered 46 of nut."),
    ],
    ids=["files", "calculate", "python"],
)
def test_an_example_runs_with_no_key(name, printed):
    assert printed in run_python(f"import runpy; runpy.run_path({str(ROOT / 'examples' / name)!r})")


def test_only_the_sandbox_needs_its_extra(tmp_path):
    code = """
        import sys
        sys.modules["pydantic_monty"] = None
        from fcall.toolkits import Files, Python, calculate
        assert "simpleeval" not in sys.modules and "asyncio" not in sys.modules
        print(calculate("1 + 1"), Files(sys.argv[1]).search_files("a+", regex=True))
        try:
            Python()
        except ImportError as error:
            print(error)
    """
    printed = run_python(code, tmp_path)
    assert printed.startswith("2 No matches.")
    assert 'pip install ".[sandbox]"' in printed
