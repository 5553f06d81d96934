"""`evals.json` and trigger sets as task files."""

import json
import re
import shutil

import pytest

from superqode_opt.core.errors import InputError
from superqode_opt.tasks.loading import load_tasks
from tests.support.fake_api import FakeApi
from tests.support.shared import shared
from tests.support.tool_model import offered, steps, use

COUNTS = {
    "evals/NVIDIA--data-designer/evals.json": 1,
    "evals/NVIDIA--deepstream-generate-pipeline/evals.json": 5,
    "evals/NVIDIA--dicom-series-preflight/evals.json": 3,
    "evals/NVIDIA--dynamo-interconnect-check/evals.json": 6,
    "evals/adobe--appbuilder-cicd-pipeline/evals.json": 4,
    "evals/adobe--commerce-app-business-config/evals.json": 3,
    "evals/daymade--claude-switch-models-setup/trigger-evals.json": 21,
    "evals/mongodb--mongodb-natural-language-querying/trigger-eval.json": 20,
    "evals/mongodb--mongodb-query-optimizer/evals.json": 8,
    "superqode/evals/local_dynamic_workflow_smoke.yaml": 1,
    "superqode/evals/local_recursive_smoke.yaml": 1,
    "superqode/evals/omni-release.yaml": 5,
    "superqode/evals/omni-tiny.yaml": 2,
}


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(data if isinstance(data, str) else json.dumps(data, indent=1))
    return path


def model(call):
    if '"rulings"' in call.system:
        count = len(re.findall(r"(?m)^\d+\. ", call.prompt.rpartition("Statements:")[2]))
        return json.dumps({"rulings": [{"holds": True}] * count})
    return steps(use("write_file", path=".gitlab-ci.yml", content="aio app build"))(call) if offered(call) else "hello"


def evaluate(cli, folder, *flags):
    with FakeApi(model) as api:
        args = ("harness", "eval", "--skill", folder, "--model", "openai/m", "--live", "--json", *flags)
        return cli(*args, cwd=folder.parent, env={"OPENAI_BASE_URL": api.url}), api.calls


@pytest.mark.parametrize(("name", "count"), COUNTS.items())
def test_each_sample_loads(name, count):
    tasks = load_tasks(shared("samples", name)).tasks
    assert len(tasks) == count
    assert all(task.checks and task.reference is None for task in tasks)


@pytest.mark.parametrize(
    ("name", "passed", "judged"),
    [
        ("NVIDIA--deepstream-generate-pipeline", 0, 0),
        ("adobe--appbuilder-cicd-pipeline", 0, 0),
        ("mongodb--mongodb-query-optimizer", 8, 8),
    ],
)
def test_a_sample_skill_runs_on_the_evals_beside_it_with_only_a_model(cli, tmp_path, name, passed, judged):
    shutil.copytree(shared("samples", "skills", name), tmp_path / name)
    shutil.copytree(shared("samples", "evals", name), tmp_path / name / "evals")
    result, _ = evaluate(cli, tmp_path / name)
    (variant,) = result.json["variants"]
    assert (result.code, variant["errors"], len(variant["tasks"])) == (0, 0, COUNTS[f"evals/{name}/evals.json"])
    assert (variant["passed"], len(result.json["model_graded"])) == (passed, judged)
    assert any(task["score"] for task in variant["tasks"])


def test_input_files_reach_the_model_and_a_missing_one_stops_the_run(cli, tmp_path):
    folder = write(tmp_path / "sums/SKILL.md", "Add up.").parent
    case = {"task": "Sum it.", "input_files": ["evals/files/a.csv"], "expected_output": "Says three.", "level": 2}
    write(folder / "evals/evals.json", {"evals": [case]})
    result, calls = evaluate(cli, folder)
    assert (result.code, calls) == (1, [])
    assert "evals/files/a.csv" in result.stderr
    write(folder / "evals/files/a.csv", "1,2")
    result, (answer, judgement) = evaluate(cli, folder)
    assert "File a.csv:\n```\n1,2" in answer.prompt
    assert "Says three." in judgement.prompt
    assert "Says three." not in json.dumps(answer.body)
    assert "These keys of the evals are not used: level." in result.json["plan"]["warnings"]


@pytest.mark.parametrize(
    ("assertion", "kind"),
    [
        ("Is brief", "judge"),
        ({"text": "Is brief"}, "judge"),
        ({"type": "contains_phrase", "phrase": "a|b", "text": "Has it"}, "contains"),
        ({"Type": "Output_Contains", "Pattern": "a|b"}, "regex"),
        ({"type": "output_contains", "pattern": "print("}, "contains"),
        ({"type": "contains", "value": 1.5}, "contains"),
        ({"type": "not_contains_pattern", "pattern": "a+"}, "not_regex"),
        ({"type": "file_exists", "path": "a"}, "file_exists"),
        ({"type": "file_contains", "path": "a", "pattern": "x.*y"}, "file_contains"),
        ({"type": "command", "command": "make test"}, "judge"),
    ],
)
def test_an_assertion_becomes_a_check(tmp_path, assertion, kind):
    (task,) = load_tasks(write(tmp_path / "evals.json", [{"prompt": "p", "assertions": [assertion]}])).tasks
    assert [check.kind for check in task.checks] == [kind]
    assert tmp_path.resolve() / "evals.json" in task.withheld.answers


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"id": "b", "expectations": ["x"]}, r'line 9, task "b": has no prompt'),
        ({"query": "q", "should_trigger": "often"}, r"line 11, .*should_trigger: must be true or false"),
        ({"prompt": "q", "assertions": [{"type": "contains"}]}, r"assertions\[1\]: says nothing to check"),
        ({"prompt": "q", "assertions": [{"type": "regex", "pattern": "("}]}, r"line 9, .*not a regular expression"),
    ],
)
def test_a_fault_names_its_place(tmp_path, case, message):
    with pytest.raises(InputError, match=message):
        load_tasks(write(tmp_path / "evals.json", {"evals": [{"prompt": "p", "expectations": ["x"]}, case]}))


def test_a_task_file_is_not_taken_for_evals(tmp_path):
    with pytest.raises(InputError, match='unknown key "expected_output"'):
        load_tasks(write(tmp_path / "t.json", [{"prompt": "p", "expect_contains": "x", "expected_output": "y"}]))


def test_the_gate_finds_the_evals_beside_the_candidate(cli, tmp_path):
    write(tmp_path / "sums/evals.json", [{"question": "p", "expectations": ["x"]}])
    sides = ["--baseline", write(tmp_path / "old.md", "a\n"), "--candidate", write(tmp_path / "sums/SKILL.md", "b\n")]
    with FakeApi(model) as api:
        args = ("skillopt", "check", *sides, "--model", "openai/m", "--live")
        result = cli(*args, cwd=tmp_path, env={"OPENAI_BASE_URL": api.url})
    assert result.code == 0
    assert "model-graded, by openai/m" in result.stdout


def test_evals_can_be_exported_as_a_task_file(cli, tmp_path):
    write(tmp_path / "sums/SKILL.md", "Add up.")
    write(tmp_path / "sums/evals/files/a.csv", "1,2")
    case = {"id": 1, "prompt": "Sum it.", "files": ["a.csv"], "expected_output": "Three.", "expectations": ["Adds"]}
    evals = write(tmp_path / "sums/evals/evals.json", {"evals": [case]})
    assert cli("skillopt", "export", "./sums", "--tasks", evals, "--project", "out", cwd=tmp_path).code == 0
    (task,) = load_tasks(tmp_path / "out/eval-tasks.yaml").tasks
    assert (task.checks, task.files["a.csv"].read_text()) == (load_tasks(evals).tasks[0].checks, "1,2")
