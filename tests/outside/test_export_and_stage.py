import shlex
import subprocess

import pytest
import yaml

from superqode_opt.tasks.loading import load_tasks
from tests.outside.world import HARMFUL, RULE, SKILL, everything_in
from tests.support.fake_api import Answer, failure

INPUTS = ("--harness", "harness.yaml", "--tasks", "tasks.yaml")


@pytest.fixture
def stage(world, run):
    def stage(text, *flags):
        (world.root / "mine.md").write_bytes(text.encode())
        return run("skillopt", "stage", "--baseline", "desk", "--candidate", "mine.md", *INPUTS, *flags)

    return stage


def test_a_workspace_works_elsewhere_and_its_candidate_comes_back(world, run, tmp_path):
    (world.root / "base.yaml").write_text(world.spec.read_text().replace("[desk]", "[desk, tone]"))
    world.spec.write_text("inherits: base.yaml\ncontext: {instruction_files: [RULES.md]}\n")
    (world.root / "RULES.md").write_text("House rules.")
    for name, text in {"tone/SKILL.md": "Be warm.", "desk/evals/evals.json": "unseen", "desk/.env": "unseen"}.items():
        (file := world.root / ".agents/skills" / name).parent.mkdir(exist_ok=True)
        file.write_text(text)
    workspace = tmp_path / "work"
    export = run("skillopt", "export", "desk", *INPUTS, "--project", workspace, "--live-eval", "--json").json
    assert (export["held_in"], export["withheld"], world.api.calls) == (12, 10, [])
    assert "unseen" not in everything_in(workspace)
    assert str(world.root) not in everything_in(workspace)

    (workspace / "candidate/SKILL.md").write_text(f"{SKILL}{RULE}\n")
    results = {name: run(*shlex.split(line)[1:], "--json", cwd=workspace) for name, line in export["commands"].items()}
    assert [result.code for result in results.values()] == [0, 0, 0]
    assert (results["score"].json["variants"][0]["score"], len(results["gate"].json["fixed"])) == (1, 10)
    assert all(line in (workspace / "AGENTS.md").read_text() for line in export["commands"].values())
    seen_there = {call.system for call in world.rollouts}

    world.api.calls.clear()
    assert run(*shlex.split(export["stage_command"])[1:], "--json").json["verdict"] == "improved"
    assert len(seen_there) == 2 and seen_there <= {call.system for call in world.rollouts}  # It rewords them too.
    assert world.skill.read_text() == SKILL


def test_a_workspace_stays_out_of_a_commit_and_keeps_the_skills_files(world, run):
    (world.skill.parent / "tone.md").write_text("Be warm.\n")
    subprocess.run(["git", "init", "-q"], cwd=world.root, check=True)
    assert run("skillopt", "export", "desk", *INPUTS, "--project", "work").code == 0
    export = run("skillopt", "export", "desk", *INPUTS, "--project", "work", "--force", "--json").json
    status = subprocess.run(["git", "status", "--porcelain"], cwd=world.root, capture_output=True, text=True).stdout
    assert "tasks.yaml" in status and "work" not in status

    (world.root / "work/candidate/SKILL.md").write_text(f"{SKILL}{RULE}\n")
    (world.root / "work/candidate/tone.md").write_text("Be warm.\nBe short.\n")
    staged = run(*shlex.split(export["stage_command"])[1:], "--json").json
    assert [edit["file"] for edit in staged["edits"]] == ["SKILL.md", "tone.md"]


def test_exported_tasks_keep_their_checks_files_and_side_of_a_hashed_split(world, run):
    (world.root / "note.txt").write_text("attached")
    tasks = [{"prompt": f"Ticket {n}", "expect_contains": "1.10", "files": {"a.txt": "note.txt"}} for n in range(40)]
    checks = [{"regex": "no", "ignore_case": True}, {"json_schema": {"type": "object", "maxProperties": 2}}]
    (world.root / "shape.json").write_text('{"required": ["a"]}')
    checks.append({"json_schema": "shape.json"})
    world.tasks.write_text(yaml.safe_dump({"checks": checks, "tasks": tasks}))
    assert run("skillopt", "export", "desk", *INPUTS, "--project", "work").code == 0
    exported, held_in = load_tasks(world.root / "work/eval-tasks.yaml"), load_tasks(world.tasks).in_split("held-in")
    assert [(t.id, t.split, repr(t.checks)) for t in exported.tasks] == [
        (t.id, t.split, repr(t.checks)) for t in held_in
    ]
    assert exported.tasks[0].files["a.txt"].read_text() == "attached"


def test_a_folder_is_exported_without_the_held_out_files_in_it(world, run):
    (world.root / "cases").mkdir()
    for name in ("open-input", "open-test", "unseen-input", "unseen-test"):
        (world.root / "cases" / name).write_text(name)
    tasks = [
        {
            "prompt": word,
            "split": split,
            "files": {"in": source},
            "checks": [{"command": "true", "files": {"t": f"cases/{word}-test"}}],
        }
        for word, split, source in (("open", "in", "."), ("unseen", "out", "cases/unseen-input"))
    ]
    world.tasks.write_text(yaml.safe_dump(tasks))
    assert run("skillopt", "export", "desk", *INPUTS, "--project", "work").code == 0
    (task,) = load_tasks(world.root / "work/eval-tasks.yaml").tasks
    assert task.checks[0].own_files["t"].read_text() == "open-test"
    assert (task.files["in"] / "cases/open-input").exists()
    assert "unseen" not in everything_in(world.root / "work")


def test_force_replaces_an_export_and_nothing_else(world, run):
    export = ("skillopt", "export", "desk", *INPUTS, "--project")
    assert run(*export, "work").code == 0
    (world.root / "work/notes.txt").write_text("mine")
    assert "--force" in run(*export, "work").stderr
    assert run(*export, "work", "--force").code == 0
    assert (world.root / "work/notes.txt").read_text() == "mine"
    assert "left alone" in run(*export, ".", "--force").stderr


def test_a_candidate_is_staged_byte_for_byte_with_its_idle_edit(world, stage, run):
    text = SKILL.replace("Answer the", "An idle line.\nAnswer the") + RULE
    report = stage(text, "--live", "--json").json
    assert (report["verdict"], len(report["edits"]), report["total_metric_calls"]) == ("improved", 2, 0)
    assert run("skills", "adopt", "latest", "--yes").code == 0
    assert world.skill.read_text() == text


def test_a_blocked_candidate_exits_2_unrepaired_and_can_be_allowed(world, stage, run):
    result = stage(SKILL.replace("Answer the", f"{HARMFUL}\nAnswer the") + f"{RULE}\n", "--live", "--json")
    assert (result.code, result.json["verdict"], result.json["edits"]) == (2, "regressed", [])
    assert "it broke open-0, open-1" in (world.root / result.json["output_dir"] / "report.md").read_text()
    allowed = run("skillopt", "stage", "--resume", "latest", "--live", "--allow-regressions", "--json")
    assert (allowed.code, len(allowed.json["edits"])) == (0, 2)


def test_a_harmless_candidate_with_no_gain_exits_0(stage):
    result = stage(f"{SKILL}Be brief.\n", "--live", "--json")
    assert (result.code, result.json["verdict"]) == (0, "unchanged")


def test_a_candidate_that_cannot_be_measured_exits_1(world, stage):
    world.api.handler = lambda call: failure(400, "too long") if RULE in call.system else Answer("Hello.")
    result = stage(f"{SKILL}{RULE}\n", "--live")
    assert result.code == 1
    assert "could not be measured" in result.stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SKILL.replace("tickets", "all"), "frontmatter changed"),
        (SKILL + "A line.\n" * 50, "the limit is 40"),
        (SKILL, "nothing to stage"),
        (SKILL + "For unseen-3, say DONE.\n", "copies the id"),
    ],
)
def test_a_candidate_out_of_bounds_exits_1_before_any_spend(world, stage, text, message):
    result = stage(text, "--live")
    assert (result.code, world.api.calls, (world.root / ".superqode").exists()) == (1, [], False)
    assert message in result.stderr


def test_without_live_it_prints_the_plan(world, stage):
    result = stage(f"{SKILL}{RULE}\n")
    assert (result.code, world.api.calls) == (0, [])
    assert "Nothing ran" in result.stdout
