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


def test_its_run_goes_on_with_the_rollouts_and_proposals_that_it_paid_for(project, resume):
    for _ in range(2):
        record = resume().json
        assert "+End every reply with the word DONE." in record["diff"]
        assert (record["spend"]["rollouts"]["baseline"], project.api.calls) == (1, [])


def test_its_run_does_not_go_on_with_a_changed_folder(project, resume):
    project.write("references/closing.md", "Other rules.")
    assert "cannot be resumed" in resume().stderr
