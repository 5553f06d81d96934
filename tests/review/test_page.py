"""The report page in real Chromium."""

import json
import shutil
from pathlib import Path

import pytest

from tests.review.project import HOSTILE, HOSTILE_AS_SHOWN, MARKUP, follow_rules

pytestmark = pytest.mark.integration
CHROMIUM = shutil.which("chromium")


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Opens a run's page. The test fails on any console message, dialog or request but the page's own."""
    context, trouble = browser.new_context(), []

    def open_page(record):
        url, page = (Path(record["output_dir"]) / "report.html").as_uri(), context.new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happening: trouble.append(str(happening)))
        page.on("request", lambda request: request.url == url or trouble.append(request.url))
        page.goto(url)
        return page

    yield open_page
    context.close()
    assert trouble == []


def ids(page):
    return page.locator(".task .id").all_text_contents()


def test_filters(project, visit):
    project.api.handler = lambda call: follow_rules(call).replace("RED", "")
    project.write_tasks("GREEN", "RED", greeting_split="held-out")
    page = visit(project.optimize())
    assert page.inner_text(".verdict") == "regressed" and not page.locator("#adopt").count()
    for change, expected in (("broken", {"greeting"}), ("still_failing", {f"red-{n}" for n in range(4)})):
        page.click(f"button[value={change}]")
        assert set(ids(page)) == expected
    assert page.is_disabled("button[value=flaky]")
    page.click("button[value=fixed]")
    page.select_option("#split", "held-out")
    assert ids(page) == ["green-2", "green-3"]
    page.fill("#search", "NOTE 03")
    assert ids(page) == ["green-3"]
    page.fill("#search", "absent")
    assert page.inner_text("#count") == "No task matches."


def test_the_keyboard_picks_edits_and_opens_a_task(project, visit):
    record = project.optimize()
    page = visit(record)
    for key in ("Tab", "Tab", "Space"):
        page.keyboard.press(key)
    assert page.text_content("#adopt") == record["adopt_command"] + " --edits 1,3 --live"
    page.focus("#search")
    for key in ("Tab", "Enter"):
        page.keyboard.press(key)
    assert page.inner_text(".before pre") == "HELLO note 02"
    assert page.inner_text(".after pre") == "RED GREEN BLUE HELLO note 02"


def test_markup_stays_text_and_fits_a_phone_in_both_schemes(project, visit):
    project.write_tasks("RED", suffix=HOSTILE)
    page = visit(project.optimize())
    page.click(".task summary")
    assert MARKUP in page.text_content(".task .id") and MARKUP in page.text_content(".evidence")
    for selector in (".asked pre", ".after pre", "ins", ".delta .ins"):
        assert HOSTILE_AS_SHOWN in page.text_content(selector), selector
    assert page.locator("img").count() == 0
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_2000_tasks_are_drawn_on_demand(project, visit):
    record = project.optimize()
    row, folder = record["tasks"][0], Path(record["output_dir"])
    record["tasks"] = [row | {"id": f"task-{number}", "prompt": "word " * 400} for number in range(2000)]
    (folder / "report.json").write_text(json.dumps(record))
    (folder / "report.html").unlink()
    project("skills", "review", "latest", "--open", env={"BROWSER": "true"})
    page = visit(record)
    assert page.inner_text("#count") == "10 of 2,000"
    assert page.locator("*").count() < 1000
    page.click("#more")
    assert len(ids(page)) == 110
    page.fill("#search", "task-1999")
    assert ids(page) == ["task-1999"]
