"""The first release wrote the journal beside this file, on a folder and with a simulated proposer."""

import json
from pathlib import Path

import pytest

from tests.folders.conftest import WRONG


@pytest.fixture
def resume(project):
    project.write("references/closing.md", WRONG)
    (project.root / "t.json").write_text(json.dumps([{"id": "t0", "prompt": "Note", "expect_contains": "DONE"}]))
    runtime = {"backend": "command", "config": {"command": ["sh", "-c", "cat $SUPERQODE_SKILL_FILE"]}}
    (project.root / "h.json").write_text(json.dumps({"runtime": runtime}))
    journal = (Path(__file__).parent / "first_release_journal.jsonl").read_text()
    (project.root / "run").mkdir()
    (project.root / "run/journal.jsonl").write_text(journal.replace("/project", str(project.root)))
    return lambda: project.run("skills", "optimize", "--resume", "run", "--live", "--json")


def test_its_run_goes_on_and_draws_again_the_rollouts_that_may_not_apply(project, resume):
    """It knew nothing of the skill's other files. What it paid for stays in the spend."""
    first = resume()
    assert first.code == 0 and "rollouts are drawn again" in " ".join(first.stderr.split())
    assert first.json["spend"]["rollouts"]["baseline"] == 2
    assert resume().json["total_rollouts"] == first.json["total_rollouts"]


def test_its_run_does_not_go_on_with_a_changed_skill(project, resume):
    project.write("SKILL.md", "---\nname: notes\ndescription: Writes notes.\n---\nOther rules.\n")
    assert "cannot be resumed: the skill changed" in resume().stderr
