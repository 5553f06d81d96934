import shlex

from tests.logs.homes import install_logs
from tests.starting.pupil import SKILL
from tests.support.docs import assert_shown, run_page, shell_blocks

PAGE = "docs/improve.md"


def test_the_tutorial_ends_in_an_adopted_edit(project, api):
    install_logs("claude", project)
    result = run_page(PAGE, project)

    assert_shown(PAGE, result)
    assert "".join(shell_blocks(PAGE)).count("superqode-opt") <= 8
    assert "Advice: adopt" in result.stdout
    live = (project / ".agents/skills/commit-subject/SKILL.md").read_text()
    assert live.startswith(SKILL)
    assert "[VT-" in live


def test_each_step_prints_a_next_command_that_works(cli, tmp_path, api):
    skill = tmp_path / "my skill/SKILL.md"
    skill.parent.mkdir()
    skill.write_text(SKILL)
    words = ["init", "my skill", "--model", "openai/small"]
    for _ in range(4):
        result = cli(*words, cwd=tmp_path)
        assert result.code == 0, result.stderr
        *_, line = [line for line in result.stdout.splitlines() if line.startswith("  superqode-opt ")]
        words = shlex.split(line)[1:]

    assert cli(*words, "--yes", cwd=tmp_path).code == 0
    assert "[VT-" in skill.read_text()


def test_a_skill_that_starts_from_nothing_learns_from_the_logs(cli, tmp_path, api):
    root = tmp_path / "empty"
    root.mkdir()
    install_logs("claude", root)
    for line in (
        "init commit-subject --new --model openai/small",
        "tasks import commit-subject --live",
        "skills optimize commit-subject --live",
        "skills adopt latest --yes",
    ):
        result = cli(*line.split(), cwd=root)
        assert result.code == 0, result.stdout + result.stderr
    assert "[VT-" in (root / ".agents/skills/commit-subject/SKILL.md").read_text()
