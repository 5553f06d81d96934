import click
import pytest

from superqode_opt.cli import groups
from superqode_opt.extras.tui.completion import complete
from tests.tui.driver import driving

NAMES = {"RUN": {"latest": "", "review-1": ""}, "SKILL": {"review": "", "release notes": ""}}


@pytest.mark.parametrize(
    ("typed", "lines"),
    [
        ("skills opt", ["skills optimize "]),
        ("help skills ado", ["help skills adopt "]),
        ("qu", ["quit "]),
        ("tu", []),
        ("skills optimize re", ["skills optimize review ", "skills optimize 'release notes' "]),
        ("skills optimize --seed 1 rev", ["skills optimize --seed 1 review "]),
        ("skills optimize x --harn", ["skills optimize x --harness "]),
        ("skills optimize --live --liv", []),
        ("skills optimize --resume l", ["skills optimize --resume latest "]),
        ("skills adopt --force r", ["skills adopt --force review-1 "]),
        ("harness eval --split held-o", ["harness eval --split held-out "]),
        ("harness eval --split=held-o", ["harness eval --split=held-out "]),
        ("harness eval --tasks ", ["harness eval --tasks 'my tasks/'", "harness eval --tasks spec.yaml "]),
        ("harness eval --root ", ["harness eval --root 'my tasks/'"]),
        ("harness eval --tasks 'my tasks/'", ["harness eval --tasks 'my tasks/a.csv' "]),
        ('harness eval --tasks "my t', ["harness eval --tasks 'my tasks/'"]),
        ("harness eval --tasks my\\", ["harness eval --tasks 'my tasks/'"]),
        ("harness eval --tasks .h", ["harness eval --tasks .hidden "]),
        ("harness eval --tasks missing/", []),
        ("nonsense ", []),
    ],
)
def test_completion(typed, lines, tmp_path):
    (tmp_path / "my tasks").mkdir()
    for name in ("my tasks/a.csv", "spec.yaml", ".hidden"):
        (tmp_path / name).touch()
    assert [offer.line for offer in complete(typed, groups.root, tmp_path, NAMES)] == lines


async def test_a_command_that_the_tui_never_heard_of_has_completion_and_help(tmp_path):
    @click.group("program")
    def group():
        pass

    @group.command()
    @click.option("--flavour", type=click.Choice(["mint", "plum"]), help="How it tastes.")
    def brew(flavour):
        """Make some tea."""

    async with driving(tmp_path, group=group) as tui:
        tui.type(":bx\x7f\t--f\t\t\t")
        await tui.until(lambda: tui.app.entry.value == "brew --flavour plum")
        await tui.press("escape")
        await tui.enter("help")
        await tui.sees(":brew", "Make some tea.")
        await tui.press("escape")
        await tui.enter("help brew")
        await tui.sees("Usage: :brew", "How it tastes.")
        await tui.press("colon", "x", "up", "up")
        assert tui.app.entry.value == "help"
        await tui.press("down", "down")
        assert tui.app.entry.value == "x"


async def test_the_projects_runs_and_skills_complete(project):
    (run,) = project.glob(".superqode/*/house-style-*")
    async with driving(project) as tui:
        await tui.app.workers.wait_for_complete()
        tui.type(":skills optimize h\t--resume h\t")
        await tui.until(lambda: tui.app.entry.value == f"skills optimize house-style --resume {run.name} ")
