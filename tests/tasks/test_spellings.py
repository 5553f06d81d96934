import json

import jsonschema
import pytest
import yaml

from superqode_opt.core.errors import InputError
from superqode_opt.core.policy import Policy
from superqode_opt.core.rollout import WorkFile
from superqode_opt.core.transcript import Transcript
from superqode_opt.sandbox.shell import Shell
from superqode_opt.tasks.loading import load_examples
from superqode_opt.tasks.schema import task_file_schema
from superqode_opt.tasks.task import Attempt
from tests.support.grading import grade


def task(checks):
    return f"- prompt: p\n  checks: [{checks}]"


@pytest.fixture(scope="module")
def schema():
    return jsonschema.Draft202012Validator(task_file_schema())


@pytest.fixture
def status(load, tmp_path):
    workspace = tmp_path / "workspace"
    workspace.mkdir()
    (workspace / "made.sh").write_text("nosuchprog\n")
    (workspace / "given.sh").write_text("nosuchprog\n")
    shell, changes = Shell(workspace, Policy(sandbox="none")), (WorkFile("made.sh", "added"),)
    attempt = Attempt(Transcript(""), workspace, shell, changes)
    return lambda check: grade(load(task(json.dumps(check))).tasks[0], attempt).status


@pytest.mark.parametrize(
    ("natural", "plain"),
    [
        *(
            (f"{{{kind}: [a, b], hint: h}}", f"{{{kind}: a, hint: h}}, {{{kind}: b, hint: h}}")
            for kind in ("contains", "not_contains", "regex", "file_exists", "tool_used", "judge")
        ),
        ("{contains: {text: a, ignore_case: true}}", "{contains: a, ignore_case: true}"),
        ("{file_contains: {path: f, text: a}}", "{file_contains: f, text: a}"),
        ("{command: [test, -f, 'a; b']}", "{command: \"test -f 'a; b'\"}"),
        ("{json_schema: s.json}", "{json_schema: {minItems: 1}}"),
    ],
)
def test_a_natural_spelling_gives_the_same_checks(load, tmp_path, schema, natural, plain):
    (tmp_path / "s.json").write_text('{"minItems": 1}')
    assert load(task(natural)).tasks[0].checks == load(task(plain)).tasks[0].checks
    schema.validate(yaml.safe_load(task(natural)))


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ("{contains: []}", "one text or more"),
        ("{contains: {a: b}}", 'without "text"'),
        ("{contains: {text: a, hint: b}, hint: c}", "repeats another key"),
        ("{contains: {text: a, ignorecase: b}}", 'Did you mean "ignore_case"'),
        ("{json_schema: gone.json}", "gone.json"),
    ],
)
def test_a_bad_spelling_is_explained(refusal, check, message):
    assert message in refusal(task(check))


def test_brackets_that_may_be_text_get_a_warning(load):
    assert "list of one" in load(task("{contains: [VT-1]}")).warnings[0]
    assert not load(task("{contains: ['VT-1']}")).warnings


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        *((f"{start} nosuchprog", "error") for start in ("", "cd . &&", "CI=1", "!", "env", "timeout 5")),
        *((line, "error") for line in ("nosuchprog 2>/dev/null", "nosuchprog | cat", "/no/such", "sh given.sh")),
        *((line, "failed") for line in ("./run", "cd . && bin/run", "bash run.sh", "./made.sh", "sh made.sh")),
        ("timeout 5 ./run", "failed"),
        ("python3 -S -m pytest", "error"),  # -S hides what is installed.
        ("python3 -S -m pytest 2>&1 | tail", "error"),
        ("python3 -S -m greeter", "failed"),
        ("nosuchprog || true", "passed"),
    ],
)
def test_a_missing_program_is_an_error_unless_it_is_the_agents(status, command, expected):
    assert status({"command": command}) == expected


def test_a_grader_left_beside_the_task_file_gets_a_warning(load, tmp_path):
    (tmp_path / "grade.py").touch()
    assert "files: {grade.py: grade.py}" in load(task("{command: python3 grade.py}")).warnings[0]
    assert not load(task("{command: python3 ./grade.py, files: {grade.py: grade.py}}")).warnings


def test_file_exists_takes_a_glob(status):
    found = [status({"file_exists": pattern}) for pattern in ("*.sh", "**/m?de.sh", "*.txt")]
    assert found == ["passed", "passed", "failed"]


def test_a_wrapped_dataset_is_its_list_and_csv_is_named(tmp_path):
    for indent in (None, 2):
        (tmp_path / "d.json").write_text(json.dumps({"examples": [1, 2]}, indent=indent))
        assert [example.prompt for example in load_examples(tmp_path / "d.json")] == ["1", "2"]
    (tmp_path / "d.csv").write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match="CSV"):
        load_examples(tmp_path / "d.csv")


def test_superqodes_keys_load(load, refusal, schema):
    text = """{name: n, description: d, variants: [{name: v, spec: h.yaml}], tasks: [
        {prompt: a, split: all, evaluator: {type: contains, expected: [x, y]}},
        {prompt: b, evaluator: {type: non_empty}}]}"""
    schema.validate(yaml.safe_load(text))
    tasks = load(text).tasks
    assert tasks[0].split == "held-in"
    passes = [
        [grade(each, Attempt(Transcript(reply))).status == "passed" for each in tasks] for reply in ("", "x", "xy")
    ]
    assert passes == [[False, False], [False, True], [True, True]]
    assert "`judge`" in refusal("- {prompt: a, evaluator: {type: jev_rubric, rubric: r}}")
