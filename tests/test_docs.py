"""Every Python block in the manual runs: those of one page in order, in one process, in an empty folder."""

import re

import pytest
from support import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.M | re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    script = tmp_path / "page.py"
    script.write_text("\n".join(BLOCK.findall(page.read_text("utf-8"))) + "\nprint('reached the end')", "utf-8")
    monkeypatch.chdir(tmp_path)
    assert run_python("import runpy; runpy.run_path('page.py', run_name='__main__')").endswith("reached the end\n")
