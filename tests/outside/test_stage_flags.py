import json
import shlex
import subprocess

import pytest

from tests.outside.world import HARMFUL, RULE, SKILL
from tests.review.project import results_in

INPUTS = ("--harness", "harness.yaml", "--tasks", "tasks.yaml")


@pytest.fixture
def stage(world, run):
    def stage(addition, *flags):
        (world.root / "mine.md").write_text(f"{SKILL}{addition}\n")
        return run("skillopt", "stage", "--baseline", "desk", "--candidate", "mine.md", *INPUTS, *flags)

    return stage


@pytest.mark.parametrize(
    ("addition", "live", "gate", "first_task"),
    [(RULE, True, "passed", "passed"), (HARMFUL, True, "failure", "failure"), (RULE, False, "skipped", None)],
)
def test_the_ci_files_agree_with_the_gate(world, stage, addition, live, gate, first_task):
    stage(addition, "--junit", "j.xml", "--summary", "s.md", *["--live"] * live)
    (cases,) = results_in(world.root / "j.xml").values()
    assert (cases["gate"], cases.get("open-0")) == (gate, first_task)
    summary = (world.root / "s.md").read_text()
    assert "desk" in summary and "search" not in summary


def test_held_in_skips_the_proof_and_held_out_is_refused(world, stage):
    refused = stage(RULE, "--live", "--split", "Held Out")
    assert (refused.code, world.api.calls) == (1, []) and "held-in tasks first" in refused.stderr
    report = stage(RULE, "--live", "--split", "train", "--json").json
    assert (report["verdict"], report["held_out"]) == ("inconclusive", None)
    assert not any("unseen" in call.prompt for call in world.api.calls)


def test_a_baseline_from_git_is_gated_and_resumed(world, run, stage):
    for words in ("init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm first"):
        subprocess.run(["git", *words.split()], cwd=world.root, check=True)
    assert stage(RULE, "--baseline", "git:HEAD").code == 0  # An untracked copy is compared with its namesake.
    world.skill.write_text(f"{SKILL}{RULE}\n")
    report = stage(RULE, "--baseline", "git:HEAD", "--candidate", "desk", "--live", "--json").json
    assert (report["verdict"], report["baseline_text"], report["adopt_command"]) == ("improved", SKILL, None)
    assert run("skillopt", "stage", "--resume", "latest", "--live", "--json").json["verdict"] == "improved"


def test_a_harmless_candidate_is_not_called_blocked(stage, run):
    said = stage("Be brief.", "--live").stdout + run("skills", "review", "latest").stdout
    assert "Nothing is broken" in said and "blocked" not in said and "search" not in said


def test_a_regressed_run_gives_the_command_that_allows_it_and_keeps_its_time(world, stage, run):
    answer = world.answer
    world.api.handler = lambda call: (
        "DONE" if RULE in call.system and call.prompt.endswith("unseen ticket, 0") else answer(call)
    )
    result = stage(RULE, "--live", "--output", "out")
    file = world.root / "out/report.json"
    (command,) = (line.strip() for line in result.stdout.splitlines() if line.endswith("--allow-regressions"))
    assert result.code == 2 and command in run("skills", "review", "out").stdout
    assert all(command in (world.root / "out" / name).read_text() for name in ("report.md", "report.html"))
    record = json.loads(file.read_text())
    assert (record["report_json_path"], record["metadata"]["heldout_gate"]["accepted"]) == (str(file), False)
    record["spend"]["seconds"] = 700
    file.write_text(json.dumps(record))
    allowed = run(*shlex.split(record["allow_command"])[1:], "--json").json
    assert (allowed["verdict"], allowed["allow_command"]) == ("improved", None) and allowed["spend"]["seconds"] >= 700


def test_inspect_does_not_suggest_adopting_what_is_adopted(stage, run):
    stage(RULE, "--live")
    assert run("harness", "optimize-inspect", "latest", "--json").json["adopt_command"]
    run("skills", "adopt", "latest", "--yes")
    assert run("harness", "optimize-inspect", "latest", "--json").json["adopt_command"] is None
