"""The formats that e78e836 was the first to store: rulings, the uses of held-out tasks, and coverage maps.

The models were scripted. Each project's absolute path was replaced with /project.
"""

import json
import shutil
from pathlib import Path

from benchmarks.referee.server import write_project
from tests.support.fake_api import FakeApi

RULE = "End with DONE."
SKILL = ".agents/skills/house-style/SKILL.md"
FILES = ("house-style", "--harness", "harness.yaml", "--tasks", "eval-tasks.yaml")


def copy_of(name, tmp_path):
    project = shutil.copytree(Path(__file__).parent / name, tmp_path / "project")
    for stored in project.rglob("*.json*"):
        stored.write_text(stored.read_text().replace('"/project', f'"{project}'))
    (run,) = (path for path in (project / ".superqode/skill-optimizations").iterdir() if path.is_dir())
    return project, run


def test_a_stored_ruling_still_counts_in_the_audit(cli, tmp_path):
    project, _ = copy_of("ruled-trade-e78e836", tmp_path)
    (agreement,) = cli("tasks", "audit", "--tasks", "tasks.json", "--json", cwd=project).json["judge_agreement"]
    assert (agreement["rulings"], agreement["too_strict"]) == (1, ["kind"])


def test_a_ruled_run_goes_on_with_its_ruling_and_its_rollouts(cli, tmp_path):
    project, run = copy_of("ruled-trade-e78e836", tmp_path)
    assert cli("skills", "adopt", "latest", "--yes", cwd=project).code == 1

    def model(call):
        if call.model == "proposer":
            return json.dumps({"edits": [{"op": "append", "text": RULE, "why": "It is asked for."}]})
        if call.model == "judge":
            return json.dumps({"rulings": [{"holds": "DONE" not in call.prompt}]})
        return "ok DONE" if RULE in call.system else "ok"

    with FakeApi(model) as api:
        words = ("skills", "optimize", "--resume", run.name, "--live", "--json")
        # The run belongs to the address that it was made on, so the model stands in as a proxy.
        servers = {"OPENAI_BASE_URL": "http://model.test/v1", "HTTP_PROXY": api.url.removesuffix("/v1")}
        report = cli(*words, cwd=project, env=servers).json
        rollouts = sum(call.model == "m" for call in api.calls)
    assert report.get("advice") == "trade", report
    assert report["trade"]["held_in"]["broken"] == ["warm"]
    assert rollouts < report["total_rollouts"] / 2


def test_a_stored_use_of_the_held_out_tasks_is_counted(cli, tmp_path, referee):
    project, run = copy_of("0.1.0-e78e836", tmp_path)
    shutil.rmtree(run)
    world = referee(held_in=12, held_out=8)
    write_project(world.world, project, world.base_url)
    flags = ("--reflection-lm", "reflector", "--live", "--json")
    report = cli("skills", "optimize", *FILES, *flags, cwd=project, env={"OPENAI_BASE_URL": world.base_url}).json
    assert report["metadata"]["heldout_gate"]["earlier_runs"] == 1


def test_a_stored_coverage_map_guides_a_draft(cli, tmp_path):
    project, run = copy_of("0.1.0-e78e836", tmp_path)
    shutil.copy(run / "baseline/SKILL.md", project / SKILL)
    planned = cli("tasks", "draft", *FILES, "--untested", cwd=project)
    assert planned.code == 0, planned.stderr
