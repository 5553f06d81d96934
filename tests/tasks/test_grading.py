import re
from pathlib import Path

import pytest

from superqode_opt.core.transcript import ToolCall, Transcript
from superqode_opt.core.usage import Usage
from superqode_opt.tasks import text_checks
from superqode_opt.tasks.schema import task_file_schema
from superqode_opt.tasks.task import Attempt
from tests.support.grading import grade


@pytest.fixture
def graded(load):
    def graded(checks, reply, **details):
        (task,) = load(f"- prompt: p\n  checks: [{checks}]").tasks
        return grade(task, Attempt(Transcript(reply, **details)))

    return graded


KEYED = "{json_schema: {patternProperties: {'^a': {type: integer}, '^z': false}, additionalProperties: false}}"


@pytest.mark.parametrize(
    ("check", "good", "bad", "reason"),
    [
        ("{contains: no}", "I say no.", "NO", 'expected to contain "no"'),
        ("{contains: é}", "e\u0301", "e", 'expected to contain "é"'),
        ("{contains: ß, ignore_case: yes}", "SS", "s", 'expected to contain "ß" (in any letter case)'),
        ("{contains: a\xa0b}", "a\xa0b", "a b", r'expected to contain "a\u00a0b"'),
        ("{not_contains: TODO}", "todo", "a TODO", 'expected not to contain "TODO"'),
        ('{equals: "a\\nb\\n"}', " a\r\nb\n", "a b", 'expected exactly "a\\nb"'),
        (r"{regex: '\A[^\n]+\Z'}", "\none\n", "one\ntwo", r"expected to match /\A[^\n]+\Z/"),
        ("{regex: ^a, ignore_case: true}", "Ab", "ba", "expected to match /^a/ (in any letter case)"),
        ("{json_schema: {}}", "```json\n[1]\n```", "Sure: [1]", "expected JSON and nothing else"),
        ("{json_schema: {type: number}}", "1.5", "NaN", "expected JSON and nothing else"),
        ("{json_schema: {required: [a, b]}}", '{"a":1,"b":1}', '{"a":1}', 'expected JSON with the key "b" at $'),
        ("{json_schema: {items: {maximum: 3}}}", "[3]", "[1, 4]", "expected JSON with maximum 3 at $[]"),
        ("{json_schema: {$ref: '#/$defs/a', $defs: {a: {pattern: ^a}}}}", '"ab"', '"b"', 'pattern "^a" at $'),
        (KEYED, '{"a.": 1}', '{"a.": "1"}', 'type "integer"'),
        (KEYED, "{}", '{"b": 1}', "additionalProperties false"),
    ],
)
def test_each_check_passes_and_fails(graded, check, good, bad, reason):
    assert graded(check, good).passed
    failure = graded(check, bad)
    assert failure.status == "failed"
    assert reason in failure.reason


def test_the_score_is_the_share_passed(graded):
    outcome = graded("{contains: a}, {contains: b, hint: Say b.}, {contains: c}", " a ", usage=Usage(calls=1))
    assert (outcome.score, outcome.output, outcome.usage) == (1 / 3, " a ", Usage(calls=1))
    assert outcome.reason == 'expected to contain "b"; expected to contain "c"'
    assert outcome.checks[1].hint == "Say b."


def test_a_task_with_no_check_passes(graded):
    outcome = graded("", "")
    assert (outcome.status, outcome.score) == ("passed", 1.0)


def test_only_a_failure_mentions_truncation(graded):
    assert "cut off" in graded("{contains: b}", "a", truncated=True).reason
    assert graded("{contains: a}", "a", truncated=True).reason == ""


RUNAWAY = "'^(a|a)+$'"
BAIT = "a" * 60 + "!"


@pytest.mark.parametrize(
    ("check", "reply"),
    [
        (f"regex: {RUNAWAY}", BAIT),
        (f"json_schema: {{pattern: {RUNAWAY}}}", f'"{BAIT}"'),
        (f"json_schema: {{patternProperties: {{{RUNAWAY}: {{}}}}}}", f'{{"{BAIT}": 1}}'),
        (
            "json_schema: {$schema: 'http://json-schema.org/draft-07/schema#', items: {$ref: '#'}, "
            f"pattern: {RUNAWAY}}}",
            f'["{BAIT}"]',
        ),
    ],
)
def test_a_runaway_regex_is_an_error(graded, monkeypatch, check, reply):
    monkeypatch.setattr(text_checks, "TIMEOUT_SECONDS", 0.05)
    outcome = graded(f"{{{check}}}", reply)
    assert outcome.status == "error"
    assert "ran for over" in outcome.reason


def test_a_check_that_crashes_is_an_error(graded):
    outcome = graded("{json_schema: {$ref: '#'}}", "1")
    assert (outcome.status, outcome.output) == ("error", "1")
    assert "json_schema check crashed" in outcome.reason


def test_the_documented_plug_in_works(graded, refusal, load, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/extending.md").read_text()
    (tmp_path / "my_checks.py").write_text(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    package = tmp_path / "my_checks-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: my-checks\nVersion: 1\n")
    (package / "entry_points.txt").write_text("[superqode_opt.checks]\nmax_words = my_checks:MaxWords\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert graded("{max_words: 2}", "a b").passed
    assert graded("{max_words: 2}", "a b c").reason == "expected at most 2 words"
    assert load("prompt,max_words\np,3", "csv").tasks[0].checks[0].limit == 3
    assert "max_words: must be 1 or more" in refusal("- {prompt: p, checks: [{max_words: 0}]}")
    assert "MaxWords" in task_file_schema()["$defs"]


@pytest.mark.parametrize("kind", ["not_contains", "not_regex"])
def test_a_check_that_forbids_something_reads_the_words_beside_a_call(load, kind):
    (check,) = load(f"- {{prompt: p, checks: [{kind}: hunter2]}}").tasks[0].checks
    aside = ToolCall("bash", said="Logging in with hunter2.")
    assert not check.run(Attempt(Transcript("Done.", tool_calls=(aside,)))).passed


def test_a_rollout_that_never_finished_fails_a_task_that_has_only_a_preference(graded):
    outcome = graded("{prefer: It is easy to scan}", "", out_of_turns=True)
    assert (outcome.status, outcome.score, outcome.reason) == ("failed", 0, "the agent reached its iteration limit")
