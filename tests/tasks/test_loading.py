import json
import pickle
import re
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
import yaml

from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.schema import task_file_schema
from superqode_opt.tasks.task import task_fingerprint

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT.parent / "shared/samples/superqode/evals"
EXAMPLE = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/tasks.md").read_text(), re.DOTALL)[1]


def numbered(count):
    return "tasks:\n" + "".join(f"- {{id: t{n}, prompt: p{n}, expect_contains: x}}\n" for n in range(count))


def test_the_documented_example_loads(load, tmp_path):
    first, second = load(EXAMPLE).tasks
    assert [check.kind for check in first.checks] == ["regex", "contains", "equals"]
    assert first.checks[0].hint == "Reply with one line."
    assert first.expected_phrases == ("[VT-170]", "[VT-170] fix the parser")
    assert first.files == {"src/parser.py": tmp_path / "fixtures/parser.py"}
    assert (first.split, second.split, first.tags) == ("held-in", "held-out", ("format",))
    assert pickle.loads(pickle.dumps((first, second))) == (first, second)


def test_the_json_schema_takes_the_example_and_not_a_misspelling():
    validator = jsonschema.Draft202012Validator(task_file_schema())
    validator.validate(yaml.safe_load(EXAMPLE))
    assert not validator.is_valid(yaml.safe_load(EXAMPLE.replace("equals:", "equal:")))


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="SuperQode's sample files are not part of this repository")
def test_superqode_files_load():
    counts = {path.name: len(load_tasks(path).tasks) for path in SAMPLES.iterdir()}
    assert counts["omni-release.yaml"] == 5
    assert all(counts.values())


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("yml", "\ufeff-\r\n- ID: 7\r\n  Prompt: né, 2\r\n  Expect-Contains: [1.10]\r\n  Split: Held Out\r\n"),
        ("json", '{"tasks": [{"id": 7, "prompt": "né, 2", "expect_contains": 1.10, "split": "test"}, {}, null]}'),
        (
            "JSON",
            '\ufeff[{"id": "7", "prompt": "né, 2", "checks": [{"Contains": 1.10}], "split": "out", "tags": null}]',
        ),
        (
            "jsonl",
            '\r\n{"id": 7, "prompt": "né, 2", "expect_contains": 1.10, "split": "HELD_OUT", "tags": null}\r\n\r\n',
        ),
        ("csv", '\ufeffid,prompt,contains,split\r\n7,"né, 2",1.10,holdout\r\n,,,\r\n'),
        ("csv", "sep=;\nMy tasks;;\n;;\n;ID;Prompt;;Expect contains;Split\n\n;7;né, 2;;1.10;Test;\n"),
        ("csv", 'id, prompt, contains, split, metadata.by\r7, "né, 2", 1.10, test, me\r'),
        ("tsv", 'id\tprompt\texpect_contains\tsplit\n7\tné, 2\t["1.10"]\ttest\n'),
    ],
)
def test_every_way_of_saving_gives_the_same_tasks(load, suffix, text):
    clean = load("tasks: [{id: '7', prompt: 'né, 2', expect_contains: '1.10', split: held-out}]")
    other = load(text, suffix)
    assert (other.tasks, other.fingerprint, other.warnings) == (clean.tasks, clean.fingerprint, ())


def test_a_row_s_options_go_to_its_checks(load):
    text = 'prompt,contains,contains,json_schema,hint,ignore_case,tags\np,[A-1],b,"{""minItems"": 2}",H,TRUE,x; y\n'
    (task,) = load(text, "csv").tasks
    assert [check.hint for check in task.checks] == ["H"] * 3
    assert (task.expected_phrases, task.tags, task.checks[1].ignore_case) == (("[A-1]", "b"), ("x", "y"), True)
    assert task.checks[2].schema == {"minItems": 2}


TASK = "tasks:\n- id: fix\n  prompt: p\n"


@pytest.mark.parametrize(
    ("suffix", "text", "message"),
    [
        ("yaml", TASK + "  checks:\n  - regex: a\n  - contians: b", 'line 6, task "fix", checks[2]: unknown key "cont'),
        ("yaml", TASK + "  expect_contain: a", 'Did you mean "expect_contains"?'),
        ("yaml", TASK + "  regex: a", "goes in the task's `checks` list"),
        ("yaml", TASK + "  expect_contains: null", 'write "null" in quotes'),
        ("yaml", TASK + "  expect_contains: [a, null]", "expect_contains[2]: has no value"),
        ("yaml", TASK + "  expect_contains: ''", "tests nothing"),
        ("yaml", TASK + "  checks: [{contains: ''}]", "tests nothing"),
        ("yaml", TASK + "  checks: [{equals: [VT-1]}]", "is a list, but must be text"),
        ("yaml", TASK + "  checks: [{contains: a, regex: b}]", "has both contains and regex"),
        ("yaml", TASK + "  checks: [{hint: a}]", "no check"),
        ("yaml", TASK + "  checks: [{regex: '('}]", 'line 4, task "fix", checks[1].regex: /(/ is not a regular'),
        ("yaml", TASK + '  checks: [{regex: "\\bx"}]', "backspace"),
        ("yaml", TASK + "  checks: [{regex: '((a{999}){999}){999}'}]", "smaller counts"),
        ("yaml", TASK + "  checks: [{json_schema: {type: objekt}}]", "not a JSON Schema at $.type"),
        ("yaml", TASK + "  checks: [{json_schema: {requierd: [a]}}]", 'Did you mean "required"?'),
        ("yaml", TASK + "  checks: [{json_schema: {items: {pattern: '['}}}]", "not a regular expression"),
        ("yaml", TASK + "  checks: [{json_schema: {$ref: 'other.json'}}]", "none is fetched"),
        ("yaml", TASK + "  split: tset", 'Did you mean "test"?'),
        ("yaml", TASK + "  files: {a/../../b: c}", "not in the workspace"),
        ("yaml", TASK + "  files: {/b: c}", "not in the workspace"),
        ("yaml", TASK + "  files: {'C:\\b': c}", "not in the workspace"),
        ("yaml", TASK + "- {id: fix, prompt: q}", 'line 4, task "fix": an earlier task has the same id'),
        ("yaml", "- prompt: p\n- prompt: p", "line 2, tasks[2]: an earlier task has the same prompt"),
        ("yaml", "- id: a", '"prompt" is missing'),
        ("yaml", "# nothing", "has no tasks"),
        ("yaml", "tasks:", "has no tasks"),
        ("yaml", "words", "must be a mapping"),
        ("json", '{"tasks": [\n{"prompt": "p"},\n{"promt": "q"}]}', 'line 3, tasks[2]: unknown key "promt"'),
        ("json", '[{"prompt": "p",\n"prompt": "q"}]', 'line 2: the key "prompt" is repeated'),
        ("json", "[" * 5000 + "]" * 5000, "nested more than"),
        ("jsonl", '{"prompt": "p"}\n\n{"prompt": }', "line 3: is not valid JSON"),
        ("jsonl", '{"prompt": "p"}\n\n{"id": "b"}', 'line 3, task "b"'),
        ("csv", 'id,prompt,regex\na,"p\nq",x\nb,r,(', 'line 4, task "b"'),
        ("csv", "id,promt\na,b", 'unknown column "promt". Did you mean "prompt"?'),
        ("csv", "id,prompt\na,b,c", "line 2: cell 3 is under no column name"),
        ("csv", 'id,prompt\na,"b\nc,d', "line 2: is not valid CSV"),
        ("csv", "id,prompt,Prompt\na,b,c", "is repeated"),
        ("csv", "prompt,json_schema\na,{", "line 2, json_schema: is not valid JSON"),
        ("csv", "```csv\nprompt\np\n```", "code fence"),
        ("jsonl", '[\n{"prompt": "p"}\n]', "Name the file .json"),
        ("yaml", "- id:\xa0a\n  prompt: p", "Line 1 has a no-break space"),
        ("csv", "a,b\n", "no header row"),
    ],
    ids=lambda value: value[-24:],
)
def test_bad_input_names_the_place_and_the_fix(refusal, suffix, text, message):
    assert message in refusal(text, suffix)


@pytest.mark.parametrize(
    ("suffix", "start", "task", "end"),
    [
        ("yaml", "tasks:\n", "  - prompt: p\n", ""),
        ("json", '{"tasks": [', '{"prompt": "p"},', "{}]}"),
        ("jsonl", "", '{"prompt": "p"}\n', ""),
        ("csv", "prompt\n", "p\n", ""),
    ],
)
def test_too_many_tasks_are_refused(refusal, suffix, start, task, end):
    assert "limit of 100,000 tasks" in refusal(start + task * 100_001 + end, suffix)


def test_the_hash_split_keeps_tasks_on_their_side(load, refusal):
    assert not load(numbered(19)).in_split("held-out")
    small, large = load(numbered(20)), load(numbered(1000))
    assert small.tasks == large.tasks[:20]
    assert 260 < len(large.in_split("held-out")) < 340
    assert 450 < len(load(numbered(1000), heldout_fraction=0.5).in_split("held-out")) < 550
    assert not load(numbered(50) + "- {prompt: z, split: train}").in_split("held-out")
    assert "heldout_fraction" in refusal(numbered(1), heldout_fraction=30)


def test_a_missing_id_does_not_depend_on_the_position(load):
    assert load("- prompt: a").tasks[0].id == load("- prompt: b\n- prompt: a").tasks[1].id


def test_warnings_name_their_tasks(load):
    unchecked, repeated, missing, null = load(
        "- {id: a, prompt: Same  words, reference: null}\n"
        "- {id: b, prompt: same words, split: test, expect_contains: x}\n"
        "- {id: c, prompt: same words, split: test, expect_contains: x, files: {f: gone.txt}}\n"
    ).warnings
    assert unchecked.endswith("any reply: a.")
    assert repeated.endswith(": b (as a).")
    assert "gone.txt" in missing
    assert null.endswith(": a.")


def test_variants_are_relative_to_the_file(load, tmp_path):
    assert load(TASK + "variants: [{spec: b.yaml}]").variants == (tmp_path / "b.yaml",)


def test_fingerprints_follow_meaning_and_not_formatting(load, tmp_path):
    fixture = tmp_path / "fixtures/parser.py"
    fixture.parent.mkdir()
    fixture.write_text("one")
    first = load(EXAMPLE)
    assert load(json.dumps(yaml.safe_load(EXAMPLE)), "json").fingerprint == first.fingerprint
    for old, new in [("id: p", "id: q"), ("held-out", "in"), ("one line", "a line"), ('reference: "', 'reference: "x')]:
        assert load(EXAMPLE.replace(old, new)).fingerprint != first.fingerprint
    task = replace(first.tasks[0], files={"src": fixture.parent})
    before = task_fingerprint(task)
    assert task_fingerprint(replace(task, split="held-out")) == before
    assert task_fingerprint(replace(task, checks=task.checks[1:])) != before
    fixture.write_text("two")
    assert task_fingerprint(task) != before
    assert load(EXAMPLE).fingerprint != first.fingerprint
