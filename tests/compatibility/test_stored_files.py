"""Each folder here is a project as one release left it. Every later release must open it, so never change one.

The model was the referee, a simulation. The project's absolute path was replaced with /project.
"""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from superqode_opt import load_run
from superqode_opt.experiment.journal import Journal

SKILL = ".agents/skills/house-style/SKILL.md"


@pytest.fixture(params=sorted(path.name for path in Path(__file__).parent.glob("[0-9]*")))
def project(request, tmp_path):
    return shutil.copytree(Path(__file__).parent / request.param, tmp_path / "project")


@pytest.fixture
def run(project):
    (folder,) = (path for path in (project / ".superqode/skill-optimizations").iterdir() if path.is_dir())
    return folder


def holds(whole, part):
    """Whether `whole` has all that `part` has. A later release may add keys."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def test_a_run_opens_whole(cli, project, run):
    stored = json.loads((run / "report.json").read_text())
    assert (stored.pop("schema_version"), stored.pop("blocked_gain")) == (1, None)
    assert holds(cli("skills", "review", "latest", "--json", cwd=project).json, stored)
    assert stored["summary"] in cli("skills", "review", "latest", "--details", cwd=project).stdout
    assert load_run(run).candidate.text == (run / "staged/best_skill.md").read_text()


def test_a_journal_opens_whole(run):
    stored = json.loads((run / "report.json").read_text())
    with closing(Journal.reopen(run / "journal.jsonl")) as journal:
        assert len(journal.outcomes) == journal.paid.total() == stored["total_rollouts"]
        assert len(journal.proposals) == stored["spend"]["proposer"]["calls"]


def test_an_unfinished_run_can_be_resumed(cli, project, run):
    (run / "report.json").unlink()
    shutil.copy(run / "baseline/SKILL.md", project / SKILL)
    moved = ("house-style", "--harness", "harness.yaml", "--tasks", "eval-tasks.yaml", "--root", project)
    server = {"OPENAI_BASE_URL": "http://127.0.0.1:9/v1"}
    resumed = cli("skills", "optimize", *moved, "--resume", "latest", "--json", cwd=project, env=server)
    assert resumed.code == 0, resumed.stdout
    assert resumed.json["plan"]["held_in"] == 12
    assert not [text for text in resumed.json["plan"]["warnings"] if "drawn again" in text]


def test_an_adoption_rolls_back_and_its_run_adopts_again(cli, project, run):
    assert cli("skills", "runs", "--json", cwd=project).json["runs"][0]["adopted"]
    assert cli("skills", "rollback", "house-style", "--yes", cwd=project).code == 0
    assert (project / SKILL).read_text() == (run / "baseline/SKILL.md").read_text()
    assert cli("skills", "adopt", "latest", "--yes", cwd=project).code == 0
    assert (project / SKILL).read_text() == (run / "staged/best_skill.md").read_text()


def test_a_loop_goes_on(cli, project):
    (project / "more.txt").write_text("one two three\n")
    state = ("--state", "loop.json")
    assert cli("loop", "export", *state, cwd=project).stdout == "one two\n"
    cli("loop", "mutate", *state, "--candidate", "more.txt", cwd=project)
    cli("loop", "eval", *state, "--evaluator", "sh score.sh", cwd=project)
    status = cli("loop", "status", *state, "--json", cwd=project).json
    assert [candidate["score"] for candidate in status["candidates"]] == [1, 2, 3]


def test_a_blocked_gain_of_the_first_release_opens_as_a_trade(cli, tmp_path):
    project = shutil.copytree(Path(__file__).parent / "0.1.0", tmp_path / "project")
    (path,) = project.rglob("report.json")
    stored = json.loads(path.read_text())
    blocked = {"held_in": stored["held_in"] | {"broken": ["t1"]}, "diff": "+A bold line.\n", "command": "stage it"}
    path.write_text(json.dumps(stored | {"blocked_gain": blocked}))
    assert holds(cli("skills", "review", "latest", "--json", cwd=project).json["trade"], blocked)
    shown = cli("skills", "review", "latest", "--details", cwd=project).stdout
    assert "A bold line." in shown
