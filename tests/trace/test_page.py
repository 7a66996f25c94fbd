import shutil
from pathlib import Path

import pytest
from support import calls

from fcall import ApprovalRequired, FunctionCallingAgent, FunctionRegistry, LLMResponse, ToolError, Usage, tool
from fcall.testing import ScriptedModel
from fcall.trace import TraceLogger, render

VERSION_1 = Path(__file__).with_name("version-1.jsonl")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def tab():
    api = pytest.importorskip("playwright.sync_api", reason="the browser tests need playwright")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("the browser tests need chromium on PATH")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=[*OFFLINE, "--disable-gpu"])
        yield browser.new_page()
        browser.close()


@pytest.fixture
def show(tab):
    """Opens a page, and fails the test if it has a script error, a dialog or any request."""
    noise = []
    watchers = {
        "pageerror": lambda error: noise.append(error),
        "console": lambda message: noise.append(message.text),
        "dialog": lambda dialog: (noise.append(dialog.message), dialog.dismiss()),
        "request": lambda request: request.url.endswith(".html") or noise.append(request.url),
    }
    for name, watcher in watchers.items():
        tab.on(name, watcher)

    def show(page, width=1100):
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(page.as_uri())
        return tab

    yield show
    for name, watcher in watchers.items():
        tab.remove_listener(name, watcher)
    assert noise == []


@pytest.fixture
def saved(tmp_path):
    def saved(lines=None):
        (tmp_path / "a.jsonl").write_bytes(VERSION_1.read_bytes() if lines is None else lines)
        (tmp_path / "a.html").write_text(render(tmp_path / "a.jsonl"), "utf-8")
        return tmp_path / "a.html"

    return saved


def traced(folder, replies, tools, prompt="Go.", **options):
    logger = TraceLogger(folder)
    return logger.page(FunctionCallingAgent(ScriptedModel(replies), tools, listeners=[logger], **options).run(prompt))


def outline(tab):
    each = "r => '-'.repeat(r.style.getPropertyValue('--depth')) + r.querySelector('.name').textContent"
    return tab.eval_on_selector_all(".row:not([hidden])", f"rows => rows.map({each})")


def totals(tab):
    return dict(zip(tab.locator("dt").all_inner_texts(), tab.locator("dd").all_inner_texts(), strict=True))


def test_the_page_shows_turns_calls_nested_runs_and_totals(show, saved):
    tab = show(saved())
    nested = ["-ask", "--Agent", "---Turn 1"]
    assert outline(tab) == [
        *("Prompt", "Instructions", "Turn 1", "-weather", *nested, "-book"),
        *("Turn 2", "-pay", "Paused", "Resumed", "Turn 3"),
    ]
    figures = totals(tab)
    assert figures.pop("Time").endswith(" ms"), "the hour of the pause is left out"
    assert list(figures.values()) == ["4", "4", "1", "1", "650", "65"]
    text = tab.inner_text("main")
    for part in (
        "{city: '上海'}",
        '{"city":"上海"}',
        "上海：晴",
        "No rooms.",
        "100 in · 10 out",
        "paid",
        "after 60.0 min",
    ):
        assert part in text
    assert "needs approval" not in text


def test_the_filter_keeps_matches_and_the_rows_around_them(show, saved):
    tab = show(saved())
    tab.keyboard.press("/")
    tab.keyboard.type("G7 TAKE")
    assert outline(tab) == ["Turn 1", "-ask", "--Agent", "---Turn 1"]
    tab.fill("#filter", "(.*")
    assert outline(tab) == []
    assert tab.is_visible("#nothing")
    tab.fill("#filter", "")
    tab.click("button[value=errors]")
    assert outline(tab) == ["Turn 1", "-book"]
    tab.click("button[value=mended]")
    tab.click(".call:not([hidden]) summary")
    assert "quoted bare keys" in tab.locator(".call[open] pre").nth(2).inner_text()


def test_a_trace_that_stops_early_says_where(show, saved):
    lines = VERSION_1.read_bytes().splitlines(keepends=True)
    tab = show(saved(b"".join(lines[:4]) + lines[4][:50]))
    for part in "unfinished", "no result yet", "not started", "cut off":
        assert part in tab.inner_text("body")
    pause = next(number for number, line in enumerate(lines, 1) if b'"paused"' in line)
    assert "needs approval" in show(saved(b"".join(lines[:pause]))).inner_text("main")
    assert show(saved(b"")).inner_text("h1") == "An empty trace"


def test_markup_stays_text_and_long_text_stays_on_a_narrow_screen(show, tmp_path):
    markup = "</script><script>alert(1)</script><!--<script><img src=x.png onerror=alert(2)></title>&amp;" + "W" * 300

    @tool(name="<b>" + "echo" * 20)
    def echo(text: str) -> str:
        raise ToolError(text)

    reply = calls(("<b>" + "echo" * 20, {"text": markup}), (markup, markup))
    page = traced(tmp_path, [reply, LLMResponse(markup, usage=Usage(1, 1))], [echo], markup, instructions=markup)
    tab = show(page, width=340)
    tab.click("#expand")
    tab.fill("#filter", "<")
    assert tab.locator("body img, body b, body script:not([type])").count() == 0
    assert sum(markup in text for text in tab.locator("pre").all_text_contents()) == 6
    assert tab.inner_text("h1") == markup
    assert tab.evaluate("document.documentElement.scrollWidth") <= 340


def test_numbers_keep_their_digits_and_long_results_open_in_full(show, tmp_path):
    def fetch(id: int, city: str) -> str:
        return "x" * 50_000 + " needle"

    sent = '{"id": 123456789012345678901234567890, "city": "\\u4e0a\\u6d77, {a: [b]}"}'
    tab = show(traced(tmp_path, [calls(("fetch", sent)), "Done."], [fetch]))
    tab.fill("#filter", "needle 上海")
    tab.click(".call summary")
    tab.click("text=Show all 50,007 characters")
    arguments, result = tab.locator(".call pre").all_text_contents()
    assert arguments == '{\n  "id": 123456789012345678901234567890,\n  "city": "\\u4e0a\\u6d77, {a: [b]}"\n}'
    assert result.endswith("needle")


def test_a_registry_s_calls_show_with_what_they_start(show, tmp_path):
    def inner() -> str:
        return FunctionCallingAgent(ScriptedModel([LLMResponse("Hi.", usage=Usage(7, 3))])).run("Hi.").output

    def outer() -> str:
        return registry.call("inner").content

    registry = FunctionRegistry([inner, outer], listeners=[TraceLogger(tmp_path)])
    registry.call("outer")
    registry.call("outer")
    tab = show(next(tmp_path.glob("*.html")))
    assert outline(tab) == ["outer", "-inner", "--Agent", "---Turn 1"] * 2
    assert (tab.inner_text("h1"), totals(tab)["Tokens in"]) == ("Tool calls", "14")


def test_a_run_resumed_away_from_its_first_part_still_shows_its_prompt_and_calls(show, tmp_path):
    @tool(approval=True)
    def pay(amount: int) -> str:
        return "paid"

    agent = FunctionCallingAgent(ScriptedModel([calls(("pay", {"amount": 5})), "Done."]), [pay])
    with pytest.raises(ApprovalRequired) as stop:
        agent.run("Pay five.")
    agent.listeners.append(logger := TraceLogger(tmp_path))
    tab = show(logger.page(agent.resume(stop.value.run, approve=lambda call: True)))
    assert (tab.inner_text("h1"), outline(tab)) == ("Pay five.", ["Resumed", "pay", "Turn 1"])
