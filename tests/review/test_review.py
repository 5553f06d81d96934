import os
import pty
import re
from contextlib import suppress
from pathlib import Path

import pytest


def test_review_shows_each_edit_with_three_lines_of_context_and_its_evidence(project):
    record = project.optimize()
    shown = project("skills", "review", "latest").stdout
    assert record["advice_reason"] in shown and "improved" not in shown and record["adopt_command"] in shown
    assert "\n\n - Be kind.\n - Be clear.\n - Be exact.\n+- Say GREEN.\n\n" in shown
    assert 'did worse on fresh samples: "note 10", "note 11".' in shown
    assert "Without this edit: failed\n  | RED BLUE HELLO note 10\n" in shown
    assert "With it: passed\n  | RED GREEN BLUE HELLO note 10\n" in shown
    assert project("skills", "review", record["name"], "--json").json == record


def test_review_of_one_task(project):
    project.optimize()
    shown = project("skills", "review", "latest", "--task", "red-2").stdout
    assert "Before: failed\n  | HELLO note 02" in shown and "After: passed\n  | RED GREEN BLUE" in shown
    assert 'Did you mean "greeting"' in project("skills", "review", "latest", "--task", "greting").stderr


def test_a_blocked_gain_shows_in_every_view(project):
    project.write_tasks("GREEN")
    record = project.optimize("--max-metric-calls", "2")
    folder = Path(record["output_dir"])
    views = [(folder / name).read_text() for name in ("report.md", "report.html")]
    for view in (*views, project("skills", "review", "latest").stdout):
        assert record["trade"]["command"] in view and "Say GREEN" in view
        assert view.index("It does better on") < view.index("the new one passed 0 of")
    assert "did not pass the gate" in project("skills", "adopt", "latest", "--yes").stderr


def test_the_terminal_and_markdown_explain_a_task_that_failed_by_chance(project):
    answer, asked = project.api.handler, []

    def forgets_once(call):
        asked.append(call.prompt == "hi" and "RED" in call.system)
        return "" if asked[-1] and sum(asked) == 1 else answer(call)

    project.api.handler = forgets_once
    project.write_tasks("RED")
    (project.root / "new.md").write_text(project.skill.read_text() + "- Say RED.\n")
    flags = ("--baseline", "notes", "--candidate", "new.md", "--harness", "harness.yaml", "--tasks", "tasks.json")
    project("skillopt", "stage", *flags, "--live", "--max-workers", "1", "--output", "run")
    for view in (project("skills", "review", "run", "--details").stdout, (project.root / "run/report.md").read_text()):
        assert re.search(r"flaky\W+greeting", view)
        assert "put down to chance" in view
    assert "Tried again, the " in project("skills", "review", "run", "--task", "greeting").stdout


def test_report_md_is_ready_for_a_pull_request(project):
    record = project.optimize()
    report = (Path(record["output_dir"]) / "report.md").read_text()
    assert report.startswith("## Advice: adopt the change to notes\n")
    assert "| held-out | 6 | 0% | 100% | 6 | 0 | +100 points (" in report
    assert f"```diff\n{record['diff']}```" in report and record["adopt_command"] in report


def test_open_hands_the_page_to_the_browser_and_writes_it_if_missing(project, spawn, tmp_path):
    page = Path(project.optimize()["output_dir"]) / "report.html"
    page.unlink()
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    browser.chmod(0o755)
    spawn("skills", "review", "latest", "--open", cwd=project.root, env={"BROWSER": str(browser)}).communicate()
    assert (tmp_path / "opened").read_text().strip() == page.resolve().as_uri()
    assert page.exists()


def test_lists(project):
    assert project("skills", "list", "--json").json["skills"][0]["path"] == ".agents/skills/notes/SKILL.md"
    assert "No runs yet" in project("skills", "runs").stdout
    assert "no runs" in project("skills", "review", "latest").stderr
    record = Path(project.optimize()["output_dir"]) / "report.json"
    assert "0% to 100% held-out" in project("skills", "runs").stdout
    record.write_text(record.read_text()[:200])
    assert "unreadable" in project("skills", "runs").stdout
    assert "is damaged" in project("skills", "review", "latest").stderr
    record.unlink()
    assert "unfinished" in project("skills", "runs").stdout


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_a_terminal_gets_colour_unless_told_not_to(project, spawn, env, coloured):
    project.optimize()
    screen, terminal = pty.openpty()
    spawn("skills", "review", "latest", cwd=project.root, env={"TERM": "xterm", **env}, stdout=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError):  # Linux ends a terminal's output with an error.
        while chunk := os.read(screen, 4096):
            shown += chunk
    os.close(screen)
    assert b"Advice: adopt" in shown and (b"\x1b" in shown) == coloured
