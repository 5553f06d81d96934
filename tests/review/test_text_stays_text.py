"""Markup of every kind, in a skill, a task id and a model's output."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from superqode_opt.views.markdown import inline
from tests.review.project import HOSTILE, HOSTILE_AS_SHOWN, MARKUP, follow_rules

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
OUR_HTML = ("<details", "</details>", "<!-- superqode-opt result -->")


def assert_text_in_markdown(path):
    tokens = MARKDOWN.parse(path.read_text())
    spans = [child for token in tokens for child in token.children or ()]
    assert {span.type for span in spans} <= {"text", "code_inline"}
    assert all(span.content.startswith(("--", "report.json")) for span in spans if span.type == "code_inline")
    assert all(token.content.startswith(OUR_HTML) for token in tokens if token.type == "html_block")
    assert any(MARKUP in span.content for span in spans)
    return [token.content for token in tokens if token.type == "fence"]


def assert_text_on_terminal(result, text=HOSTILE_AS_SHOWN):
    assert text in result.stdout
    assert not {"\x1b", "\x07"} & set(result.stdout + result.stderr)


def test_a_run(project):
    project.write_tasks("RED", suffix=HOSTILE)
    record = project.optimize()
    _, diff, *_ = assert_text_in_markdown(Path(record["output_dir"]) / "report.md")
    assert HOSTILE_AS_SHOWN in diff
    assert "<img" not in (Path(record["output_dir"]) / "report.html").read_text()
    assert_text_on_terminal(project("skills", "review", "latest"))
    assert_text_on_terminal(project("skills", "review", "latest", "--task", f"red-0{MARKUP}"))
    assert_text_on_terminal(project("skills", "adopt", "latest", "--yes"))
    assert_text_on_terminal(project("skills", "rollback", "notes", "--yes"))


@pytest.mark.parametrize("command", ["check", "eval"])
def test_a_gate(project, command):
    project.write_tasks("GREEN", suffix=HOSTILE)
    project.write_spec("green.yaml", "Say GREEN")
    tasks = json.loads((project.root / "tasks.json").read_text())
    tasks["tasks"][-1]["checks"] = [{"not_contains": f"GREEN  hi{HOSTILE}"}]  # Puts it in a reason too.
    (project.root / "tasks.json").write_text(json.dumps(tasks))
    files = ("--junit", "j.xml", "--summary", "s.md")
    if command == "check":
        assert_text_on_terminal(project.gate(f"- Say GREEN. {HOSTILE}\n```\n````\n<b>bold</b>\n", *files), MARKUP)
    else:
        assert_text_on_terminal(project.evaluate("--variant", "green.yaml", "--live", *files), MARKUP)
    assert_text_in_markdown(project.root / "s.md")
    broken = ElementTree.parse(project.root / "j.xml").findall(".//testcase[failure]")[-1]
    assert broken.get("name") == f"greeting{MARKUP}"
    assert broken.find("system-out").text.endswith(HOSTILE_AS_SHOWN)


@pytest.mark.parametrize("text", ["- a", "+ a", "1. a", "1) a", "---", "# a", "> a", "[a](b)", "*a* _b_ ~~c~~", "1.5"])
def test_a_paragraph_that_starts_like_markdown(text):
    _, body, _ = MARKDOWN.parse(inline(text))
    assert [(span.type, span.content) for span in body.children] == [("text", text)]


def test_odd_line_ends_and_a_nul_reach_every_report(project):
    project.skill.write_bytes("\ufeff# Notes\r\n\r\n-- a\x0cb\rc\r\n++ d\u2028e".encode())
    project.write_tasks("GREEN")
    project.api.handler = lambda call: follow_rules(call) + " \x00"
    record = project.optimize("--max-metric-calls", "2")
    assert "-- a\\x0cb\\rc" in (Path(record["output_dir"]) / "report.html").read_text()
    assert "HELLO hi" in project("skills", "review", "latest", "--task", "greeting").stdout
    assert project.evaluate("--live", "--junit", "j.xml", "--summary", "s.md").code == 0
    assert ElementTree.parse(project.root / "j.xml").find(".//system-out").text.endswith("\\x00")
