import pytest

from superqode_opt.extras.tui.command_line import complete
from tests.tui.driver import driving


@pytest.mark.parametrize(
    ("typed", "line"),
    [
        ("skills opt", "skills optimize "),
        ("help skills ado", "help skills adopt "),
        ("qu", "quit "),
        ("skills optimize --seed 1 rev", "skills optimize --seed 1 review "),
        ("skills optimize x --harn", "skills optimize x --harness "),
        ("skills optimize --live --liv", "skills optimize --live --liv"),
        ("skills optimize --resume l", "skills optimize --resume latest "),
        ("skills adopt --force l", "skills adopt --force latest "),
        ("harness eval --split h", "harness eval --split held-"),
        ("harness eval --split held-o", "harness eval --split held-out "),
        ("harness eval --split=held-o", "harness eval --split held-out "),
        ("harness eval --tasks ", "harness eval --tasks "),
        ("harness eval --root ", "harness eval --root 'my tasks/'"),
        ("harness eval --tasks 'my tasks/'", "harness eval --tasks 'my tasks/a.csv' "),
        ('harness eval --tasks "my t', "harness eval --tasks 'my tasks/'"),
        ("harness eval --tasks my\\", "harness eval --tasks 'my tasks/'"),
        ("harness eval --tasks .h", "harness eval --tasks .hidden "),
        ("harness eval --tasks missing/", "harness eval --tasks missing/"),
        ("harness eval --tasks odd", "harness eval --tasks odd"),
        ("nonsense ", "nonsense "),
    ],
)
def test_completion(typed, line, tmp_path, monkeypatch):
    for name in ("my tasks/a.csv", "spec.yaml", ".hidden", "odd\x1b[2J", ".agents/skills/review/SKILL.md"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("Be brief.")
    monkeypatch.chdir(tmp_path)
    assert complete(typed)[0] == line


async def test_the_line_has_completions_help_and_a_history(tmp_path):
    async with driving(tmp_path) as tui:
        tui.type(":hx\x7fa\tev\t--spl\th\t")
        await tui.sees("held-in   held-out")
        assert tui.app.entry.value == "harness eval --split held-"
        await tui.press("escape")
        await tui.enter("help")
        await tui.sees("Keys")
        await tui.press("end")
        await tui.sees(":clear", "Empty the output.")
        await tui.press("escape")
        await tui.enter("help loop eval")
        await tui.sees("Usage: :loop eval", "Score a candidate")
        await tui.press("colon", "x", "up", "up")
        assert tui.app.entry.value == "help"
        await tui.press("down", "down")
        assert tui.app.entry.value == "x"


async def test_the_projects_runs_and_skills_complete(project):
    (run,) = project.glob(".superqode/*/house-style-*")
    async with driving(project) as tui:
        tui.type(":skills optimize h\t--resume h\t")
        await tui.until(lambda: tui.app.entry.value == f"skills optimize house-style --resume {run.name} ")
