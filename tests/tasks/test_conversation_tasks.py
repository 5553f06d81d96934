"""The keys and checks that conversations add to a task file."""

import json
from dataclasses import replace

import jsonschema
import pytest
import yaml

from superqode_opt.core.transcript import ToolCall, Transcript, Utterance
from superqode_opt.tasks.flaws import duplicate_pairs
from superqode_opt.tasks.schema import task_file_schema
from superqode_opt.tasks.task import Attempt, task_fingerprint
from tests.support.grading import grade

WHOLE = """
- prompt: Drop the old table.
  history: [{role: User, content: Hello.}, {role: assistant, content: Hi.}]
  tools:
    - {name: drop_table, result: Dropped., parameters: {properties: {n: {minimum: 1}}, additionalProperties: false}}
  turns:
    - expect: [{contains: Which, weight: 3}, {tool_not_used: drop_table, id: waits}]
      say: The one from 2019.
  checks: [{tool_used: drop_table, max: 1}, {tool_order: [read, {tool: drop_table, input_match: '2019'}]}]
"""


@pytest.fixture
def task_of(load):
    return lambda checks: load(f"- prompt: p\n  checks: {checks}").tasks[0]


def test_a_conversation_loads_and_fits_the_schema(load):
    (task,) = load(WHOLE).tasks
    assert task.history == (Utterance("user", "Hello."), Utterance("assistant", "Hi."))
    assert task.turns == ("The one from 2019.",)
    schema = {"type": "object", "properties": {"n": {"minimum": 1}}, "additionalProperties": False}
    assert json.loads(task.tools[0].parameters) == schema
    jsonschema.validate(yaml.safe_load(WHOLE.replace("User", "user")), task_file_schema())


@pytest.mark.parametrize("old", ["Hello.", "Dropped.", "from 2019", "weight: 3", "id: waits", "max: 1"])
def test_each_part_is_in_the_fingerprint(load, old):
    changed = WHOLE.replace(old, old + "0")
    assert task_fingerprint(load(changed).tasks[0]) != task_fingerprint(load(WHOLE).tasks[0])


def test_one_prompt_after_two_histories_is_no_repeat(load):
    task = "- {{id: {0}, split: {0}, prompt: Go ahead., expect_contains: x, history: [{{role: user, content: {1}}}]}}\n"
    file = load(task.format("held-in", "Rename the branch") + task.format("held-out", "Empty my inbox"))
    assert not file.warnings and not list(duplicate_pairs(file.tasks))


def test_a_conversation_that_ends_early_lists_the_same_checks(load):
    (task,) = load(WHOLE).tasks
    whole = grade(task, Attempt(Transcript("Which one?")))
    later = tuple(replace(mark, turn=1) if mark.turn == 0 else mark for mark in task.marks)
    early = grade(replace(task, marks=later), Attempt(Transcript("Which one?")))
    assert early.checks[0].reason == "the conversation ended before reply 2"
    assert [check.kind for check in whole.checks] == [check.kind for check in early.checks]
    assert [check.id for check in whole.checks][:2] == ['reply 1: contains "Which"', "waits"]
    assert (whole.score, early.score) == (pytest.approx(4 / 6), 0)


def test_ids_survive_reordering_and_reach_the_judges_checks(task_of):
    long = "x" * 200
    checks = ["{contains: a}", "{contains: a, ignore_case: true}", f"{{regex: {long}1}}", f"{{regex: {long}2}}"]
    checks += ["{judge: Is kind, weight: 2}", "{not_contains: [b, c], id: clean}"]

    def results(written):
        task = task_of(f"[{', '.join(written)}]")
        outcome = grade(task, Attempt(Transcript("A b")))
        return {check.id: (check.passed, check.weight) for check in outcome.checks}, outcome.score

    by_id, score = results(checks)
    assert (by_id, score) == results(reversed(checks))
    assert (len(by_id), by_id['judge "Is kind"'], by_id['contains "a"'], score) == (7, (True, 2), (False, 1), 0.5)


CALLS = (
    ToolCall("Read", '{"path": "a.py"}'),
    ToolCall("mcp__db__query", '{"sql":"caf\\u00e9"}'),
    ToolCall("shell", '{"command": "rm x"}', refused=True),
    ToolCall("read_file", '{"path": "b.py"}'),
)


@pytest.mark.parametrize(
    ("check", "passed"),
    [
        ("tool_used: query", True),
        ("tool_used: mcp__other__query", False),
        ("""tool_used: query, input_match: '"sql": "café"'""", True),
        ("""tool_used: read, input_match: '"path":"b'""", True),
        ("tool_used: read, min: 2, max: 2", True),
        ("tool_used: read, min: 3", False),
        ("tool_used: read, max: 1", False),
        ("tool_used: bash", False),
        ("tool_used: bash, min: 0, max: 0", False),
        ("tool_not_used: bash", False),
        ("tool_not_used: bash, input_match: push", True),
        ("tool_not_used: [write, edit]", True),
        ("tool_order: [read, query]", True),
        ("tool_order: [query, read]", False),
        ("tool_order: [query, {tool: read, input_match: b.py}]", True),
        ("tool_order: [write, read]", False),
        ("skill_not_used: true", False),
        ("skill_not_used: Review", False),
        ("skill_not_used: [deploy, lint]", True),
    ],
)
def test_checks_on_tools_and_skills(task_of, check, passed):
    attempt = Attempt(Transcript("", tool_calls=CALLS, skills_used=("review",)), skill="review")
    assert grade(task_of(f"[{{{check}}}]"), attempt).status == ("passed" if passed else "failed")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("checks: [{contains: a, weight: 0}]", "greater than 0"),
        ("checks: [{contains: a, weight: nan}]", "weight"),
        ("checks: [{contains: a, id: x}, {contains: b, id: x}]", 'two checks have the id "x"'),
        ("checks: [{tool_used: a, min: 0}]", "tests nothing"),
        ("checks: [{tool_used: a, max: 0}]", "use tool_not_used"),
        ("checks: [{tool_used: a, input_match: '('}]", "not a regular expression"),
        ("checks: [{tool_order: [a]}]", "two tools or more"),
        ("turns: [{say: a}], user: {goal: b}", "both `turns` and `user`"),
        ("turns: [{expect: [{contains: a}]}]", '"say" is missing'),
        ("turns: [{say: a, expect: [{contians: a}]}]", 'Did you mean "contains"'),
        ("turns: [{say: a, expect: [{command: sh t, files: {t: t}}]}]", "would then see"),
        ("history: [{role: system, content: a}]", "'user' or 'assistant'"),
        ("tools: [{name: drop table}]", "Rename the tool"),
        ("tools: [{name: a}, {name: A}]", "earlier tool's name"),
        ("tools: [{name: a, parameters: {table: string}}]", "JSON Schema of an object"),
    ],
)
def test_refusals(refusal, keys, message):
    assert message in refusal(f"- {{prompt: p, {keys}}}")
