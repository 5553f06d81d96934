"""No flag that names an output destroys what the user had."""

import pytest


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
