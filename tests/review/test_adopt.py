import json
import os
import pty
import shlex
import shutil

import pytest

from tests.review.project import SKILL
from tests.support.fake_api import failure

STAGED = SKILL + "- Say RED.\n- Say GREEN.\n- Say BLUE.\n"


@pytest.fixture
def run(project):
    record = project.optimize()
    assert [edit["text"] for edit in record["edits"]] == ["- Say RED.\n", "- Say GREEN.\n", "- Say BLUE.\n"]
    project.api.calls.clear()
    return record


def adopt(project, *args, **options):
    return project("skills", "adopt", "latest", *args, **options)


def test_adopt_then_roll_back(project, run):
    assert project.skill.read_text() == SKILL
    assert "+- Say RED." in adopt(project, "--yes").stdout
    assert project.skill.read_text() == STAGED
    assert "adopted" in project("skills", "runs").stdout
    assert "This run was adopted" in project("skills", "review", "latest").stdout
    assert "already adopted" in adopt(project, "--yes").stderr
    assert project("skills", "rollback", "notes", "--yes", "--json").json["state"] == "rolled_back"
    assert project.skill.read_text() == SKILL
    assert project("skills", "runs", "--json").json["runs"][0]["adopted"] is False
    assert "nothing to roll back" in project("skills", "rollback", "notes", "--yes").stderr


def test_a_check_that_the_task_file_gained_since_the_run_is_named(project, run):
    assert "has not faced" not in project("skills", "review", "latest").stderr
    project("skills", "comment", "latest", "red-1", "--say", "It is signed.", "--yes")
    assert "has not faced, in red-1." in " ".join(project("skills", "review", "latest").stderr.split())
    result = adopt(project, "--yes")
    assert "has not faced, in red-1." in " ".join(result.stderr.split())
    assert (result.code, project.skill.read_text()) == (0, STAGED)


def test_a_subset_is_gated_on_held_in_tasks_and_adopted(project, run):
    result = adopt(project, "--edits", "3, 1", "--live", "--yes", "--json")
    assert (result.code, result.json["edits"]) == (0, [1, 3])
    assert result.stderr.index("Plan for 2 of 3 edits") < result.stderr.index("The gate passed")
    assert project.skill.read_text() == SKILL + "- Say RED.\n- Say BLUE.\n"
    assert {call.prompt for call in project.api.calls} == {t["prompt"] for t in run["tasks"] if t["split"] == "held-in"}
    assert "Roll back the adoption of" in adopt(project, "--yes").stderr


@pytest.mark.parametrize("extra", [(), ("--force",)])
def test_a_subset_that_breaks_a_task_exits_2(project, run, extra):
    result = adopt(project, "--edits", "1,2", "--live", "--yes", *extra)
    assert (result.code, project.skill.read_text()) == (2, SKILL)
    assert "greeting" in result.stderr


def test_a_subset_that_cannot_be_measured_is_not_adopted(project, run):
    project.api.handler = lambda call: failure(400)
    assert adopt(project, "--edits", "1", "--live", "--yes").code == 1
    assert project.skill.read_text() == SKILL


def test_a_subset_needs_the_gate_or_force_and_every_edit_needs_neither(project, run):
    result = adopt(project, "--edits", "2", "--yes")
    assert (result.code, project.skill.read_text()) == (1, SKILL)
    assert "Plan for" in result.stdout and "--live" in result.stderr
    assert adopt(project, "--edits", "1,2,3", "--yes").code == 0
    assert adopt(project, "--edits", "2", "--force", "--yes").code == 0
    assert (project.skill.read_text(), project.api.calls) == (SKILL + "- Say GREEN.\n", [])


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (("--edits", "4"), "has no edit 4"),
        (("--edits", "0"), "has no edit 0"),
        (("--edits", ""), "no edit to adopt"),
        (("--edits", "one"), "such as 1,3"),
        (("--live",), "Give --edits"),
    ],
)
def test_bad_edit_lists(project, run, args, message):
    result = adopt(project, *args, "--yes", "--force")
    assert (result.code, project.skill.read_text()) == (1, SKILL)
    assert message in result.stderr


def test_nothing_is_spent_on_a_subset_that_could_not_be_adopted(project, run):
    assert "--yes" in adopt(project, "--edits", "1", "--live").stderr
    project.skill.write_text(SKILL + "- Mine.\n")
    assert "changed since" in adopt(project, "--edits", "1", "--live", "--yes").stderr
    assert project.api.calls == []


def test_a_subset_of_another_kind_of_run_takes_force(project, run):
    record = project.root / run["output_dir"] / "report.json"
    record.write_text(json.dumps(run | {"kind": "text"}))
    assert "`skills optimize`. Use --force" in adopt(project, "--edits", "1", "--live", "--yes").stderr
    assert adopt(project, "--edits", "1", "--force", "--yes").code == 0


def test_a_regressed_run_needs_force(project):
    project.write_tasks("GREEN", greeting_split="held-out")
    assert project.optimize()["verdict"] == "regressed"
    assert adopt(project, "--yes").code == 2
    assert adopt(project, "--yes", "--force").code == 0


def test_later_changes_are_kept_unless_forced(project, run):
    staged = project.root / run["staged_skill_path"]
    staged.write_text(STAGED + "- Ungated.\n")
    assert "edited after the gate" in adopt(project, "--yes").stderr
    staged.write_text(STAGED)
    adopt(project, "--yes")
    project.skill.write_text(STAGED + "- Mine.\n")
    assert project("skills", "rollback", "notes", "--yes").code == 1
    assert project("skills", "rollback", "notes", "--yes", "--force").code == 0
    assert "- Mine." in (project.root / ".superqode/adoptions.json").read_text()


def test_a_copied_project_gates_and_adopts_its_own_files_from_any_folder(project, run, tmp_path):
    copy = shutil.copytree(project.root, tmp_path / "copy")
    (project.root / "tasks.json").unlink()
    folder = copy / ".superqode/skill-optimizations" / run["name"]
    result = project("skills", "adopt", folder, "--edits", "1", "--live", "--yes", cwd=tmp_path)
    live = copy / project.skill.relative_to(project.root)
    assert (live.read_text(), project.skill.read_text()) == (SKILL + "- Say RED.\n", SKILL)
    undo = shlex.split(result.stdout.splitlines()[-1])[1:]
    assert project(*undo, "--yes", cwd=tmp_path).code == 0
    assert live.read_text() == SKILL


def test_an_open_pipe_is_not_waited_on(project, run, spawn):
    reader, writer = os.pipe()
    process = spawn("skills", "adopt", "latest", cwd=project.root, stdin=reader)
    assert "--yes" in process.communicate(timeout=60)[1]
    assert (process.returncode, project.skill.read_text()) == (1, SKILL)
    os.close(reader), os.close(writer)


@pytest.mark.parametrize(("answer", "text"), [(b"y\n", STAGED), (b"\n", SKILL)], ids=["yes", "default"])
def test_a_terminal_is_asked(project, run, spawn, answer, text):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    process = spawn("skills", "adopt", "latest", cwd=project.root, stdin=terminal)
    asked = process.communicate(timeout=60)[1]
    assert "Adopt this into" in asked and "SKILL.md? [y/N]" in asked and asked.count("?") == 1
    assert project.skill.read_text() == text
    os.close(keyboard), os.close(terminal)
