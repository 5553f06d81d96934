import json

import pytest

from tests.starting.pupil import SKILL

NAME = "commit-subject"
SIDES = f"--baseline {NAME} --candidate edited.md"
USING = f"using     harness/{NAME}.yaml, tasks/{NAME}.yaml"
EVALS = {"skill_name": NAME, "evals": [{"id": 1, "prompt": "Ticket 1", "expectations": ["It is one line."]}]}


@pytest.fixture
def run(cli, project, api):
    (project / "edited.md").write_text(SKILL + "Be brief.\n")
    assert cli("init", NAME, "--model", "openai/small", cwd=project).code == 0
    return lambda line: cli(*line.split(), cwd=project)


def write_tasks(project):
    (project / f"tasks/{NAME}.yaml").write_text("- {id: a, prompt: Ticket 7, expect_contains: VT-7}\n")


@pytest.mark.parametrize(
    "line",
    [
        f"skills optimize {NAME}",
        f"harness eval --skill {NAME}",
        f"skillopt stage {SIDES}",
        f"skillopt check {SIDES} --live --allow-untested",
        f"tasks audit --skill {NAME}",
    ],
)
def test_the_plan_names_the_files_from_init(run, project, line):
    write_tasks(project)
    result = run(line)
    assert result.code == 0, result.stderr
    assert USING in result.stdout and "openai/small" in result.stdout


def test_a_named_file_wins_and_a_static_check_stays_static(run, project):
    (project / "own.yaml").write_text("- {prompt: Ticket 7, expect_contains: VT-7}\n")
    assert run(f"skills optimize {NAME} --tasks own.yaml --json").json["plan"]["found_files"] == [
        f"harness/{NAME}.yaml"
    ]
    assert "Plan" not in run(f"skillopt check {SIDES}").stdout


def test_a_resume_keeps_the_files_that_it_started_with(run, project):
    write_tasks(project)
    spec = (project / f"harness/{NAME}.yaml").rename(project / "aside.yaml")
    assert run(f"skills optimize {NAME} --model openai/small --reflection-lm none --live").code == 0
    spec.rename(project / f"harness/{NAME}.yaml")
    result = run("skills optimize --resume latest --live")
    assert result.code == 0 and "using" not in result.stdout, result.stderr


def test_evals_outrank_the_untouched_starter_in_an_export_too(run, project):
    evals = project / f".agents/skills/{NAME}/evals/evals.json"
    evals.parent.mkdir()
    evals.write_text(json.dumps(EVALS))
    stage = run(f"skillopt export {NAME} --project out --json").json["stage_command"]
    assert "evals/evals.json" in stage and f"--harness harness/{NAME}.yaml" in stage


@pytest.mark.parametrize(
    "line",
    [
        f"skills optimize {NAME} --live",
        f"skillopt check {SIDES} --live --allow-untested",
        f"skillopt stage {SIDES} --live",
        f"skillopt export {NAME} --project out",
        f"harness eval --skill {NAME} --without-skill --live",
        f"harness optimize --spec harness/{NAME}.yaml --tasks tasks/{NAME}.yaml",
    ],
)
def test_nothing_is_spent_on_the_starter_task(run, api, line):
    result = run(line)
    assert result.code == 1 and "still has the TODO text" in result.stderr and not api.calls


def test_a_lone_eval_warns_of_the_starter_task(run):
    result = run(f"harness eval --skill {NAME}")
    assert result.code == 0 and "Warning: Task placeholder still has the TODO text" in result.stderr
