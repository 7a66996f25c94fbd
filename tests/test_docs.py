"""Every Python block in the manual runs: those of one page in order, in one process, in an empty folder."""

import re

import pytest
from loopback import Events, Loopback, chat, chunk
from support import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.M | re.S)
TEXT = "It is sunny."


def plain_text(request):
    """An answer in whichever format was asked for."""
    if request.path.endswith("/responses"):
        content = [{"type": "output_text", "text": TEXT, "annotations": []}]
        message = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}
        return {"id": "r", "object": "response", "status": "completed", "output": [message]}
    if request.path.endswith("/messages"):
        message = {"id": "r", "type": "message", "role": "assistant", "content": [{"type": "text", "text": TEXT}]}
        return message | {"stop_reason": "end_turn", "usage": {"input_tokens": 1, "output_tokens": 1}}
    if "generateContent" in request.path:
        return {"candidates": [{"content": {"role": "model", "parts": [{"text": TEXT}]}, "finishReason": "STOP"}]}
    return Events([chunk(content=TEXT), chunk("stop")]) if request.body.get("stream") else chat(TEXT)


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    if page.name == "mcp.md":
        pytest.importorskip("mcp", reason="the mcp extra needs Python 3.11")
    script = tmp_path / "page.py"
    code = "\n".join(BLOCK.findall(page.read_text("utf-8")))
    tests = [f"{name}()" for name in re.findall(r"^def (test_\w+)", code, re.M)]
    script.write_text("\n".join([code, *tests, "print('reached the end')"]), "utf-8")
    monkeypatch.chdir(tmp_path)
    with Loopback(otherwise=plain_text) as server:
        for provider in ("OPENAI", "ANTHROPIC", "GEMINI", "DEEPSEEK", "GROQ", "MISTRAL", "OPENROUTER"):
            monkeypatch.setenv(f"{provider}_API_KEY", "none")
            monkeypatch.setenv(f"{provider}_BASE_URL", server.root if provider == "ANTHROPIC" else server.url)
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", server.root)
        monkeypatch.setenv("OLLAMA_HOST", server.root)
        printed = run_python("import runpy; runpy.run_path('page.py', run_name='__main__')")
    assert printed.endswith("reached the end\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_on_a_page_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)(?:#([^)]*))?\)", BLOCK.sub("", page.read_text("utf-8"))):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
