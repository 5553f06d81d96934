"""No flag that names an output destroys what the user had."""

import pytest

from tests.pipeline.project import behave, is_task
from tests.support.fake_api import failure


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("flag", ["--summary", "--junit"])
@pytest.mark.parametrize("target", ["style/SKILL.md", "tasks.json", "harness.yaml", "link"])
def test_a_ci_file_replaces_no_input(project, flag, target):
    (project.root / "link").symlink_to(project.skill)
    before = contents(project.root)
    words = ["harness", "eval", "--spec", "harness.yaml", "--skill", "style", "--tasks", "tasks.json", "--live"]
    run = project.run(*words, flag, target)
    assert run.code == 1 and "other than an earlier result" in run.stderr
    assert contents(project.root) == before and not project.api.calls


def test_a_saved_scorecard_does_not_make_a_folder_a_run(project):
    out = project.root / "out"
    (out / "baseline").mkdir(parents=True)
    (out / "baseline/mine.txt").write_text("mine")
    scorecard = project.run("harness", "eval", "--spec", "harness.yaml", "--tasks", "tasks.json", "--json")
    (out / "report.json").write_text(scorecard.stdout)
    before = contents(out)
    assert "left alone" in project.optimize("--output", "out", "--force").stderr
    assert contents(out) == before


def test_force_keeps_the_earlier_run_until_the_new_one_has_finished(project):
    out = project.root / "out"
    project.optimize("--output", "out")
    before = contents(out)

    project.api.handler = lambda call: failure(401)
    run = project.optimize("--output", "out", "--force")
    assert run.code == 1 and "is as it was" in run.stderr and "--resume" not in run.stderr
    assert contents(out) == before

    project.api.handler = lambda call: behave(call) if is_task(call) else failure(401)
    for _ in range(2):
        run = project.optimize("--output", "out", "--force")
        assert run.code == 1 and (out / "earlier-run/report.json").read_bytes() == before[out / "report.json"]

    project.api.handler = behave
    assert project.follow(run.stderr).code == 0
    assert contents(out).keys() == before.keys() and not (out / "earlier-run").exists()


def test_a_stopped_run_advises_no_resume_that_the_cure_would_rule_out(project):
    project.api.handler = lambda call: failure(404)
    run = project.optimize("--output", "out")
    assert "run the command again, with --force." in run.stderr and "--resume" not in run.stderr

    project.api.handler = lambda call: behave(call) if is_task(call) else failure(404)
    run = project.optimize("--output", "out", "--force")
    assert "the harness spec or a model takes a new run" in " ".join(run.stderr.split())
    project.api.handler = behave
    assert project.follow(run.stderr).code == 0


def test_force_spares_the_users_drafts(project):
    out = project.root / "out"
    project.optimize("--output", "out")
    for number in (1, 2):
        (out / "draft").mkdir()
        (out / "draft/SKILL.md").write_text(f"My wording {number}.")
        assert project.optimize("--output", "out", "--force").code == 0
    assert [file.read_text() for file in sorted(out.glob("*draft*/*"))] == ["My wording 1.", "My wording 2."]
    assert not (out / "draft").exists(), "the new run must not take it for a draft of its own"
