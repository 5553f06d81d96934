import json
import os
import signal

from tests.tui.driver import OPTIMIZE, driving


def is_gone(pid):
    try:
        os.killpg(pid, 0)
    except ProcessLookupError:
        return True
    return False


async def test_optimize_stop_resume_review_adopt_and_roll_back(referee, cli):
    served = referee(held_in=20, held_out=10)
    baseline = served.skill_path.read_bytes()
    served.faults(kind="hang", after=30)
    async with driving(served.root) as tui:
        await tui.enter(OPTIMIZE)
        await tui.sees("● Trying edits", "rollouts  best")
        await tui.until(lambda: served.stats()["faults"])

        await tui.enter("skills runs")
        await tui.sees("A command is still running")
        await tui.press("ctrl+c")
        await tui.sees("unfinished", "^r resume")
        assert "skills optimize --resume house-style-" in tui.output

        served.faults()
        await tui.press("ctrl+r")
        await tui.sees("✓ done", "⏎ review")
        record = json.loads(next(served.root.glob(".superqode/*/*/report.json")).read_text())
        assert served.stats()["rollouts"] == record["total_rollouts"]
        edits = [edit["text"].strip() for edit in record["edits"]]

        await tui.press("enter")
        await tui.sees(record["advice"], f"{len(edits)} of {len(edits)} ticked", "Evidence")
        await tui.press("space", "a")
        await tui.sees("spends rollouts", "Gate and adopt")
        assert served.stats()["rollouts"] == record["total_rollouts"]
        assert served.skill_path.read_bytes() == baseline
        await tui.press("y")
        await tui.sees("adopted")
        assert served.stats()["rollouts"] > record["total_rollouts"]
        assert [text in served.skill_path.read_text() for text in edits] == [False] + [True] * (len(edits) - 1)

        await tui.press("enter")
        await tui.sees("u roll back")
        await tui.press("u")
        await tui.sees("y  Roll back")
        await tui.press("y")
        await tui.until(lambda: "Rolled" in tui.output)
    assert served.skill_path.read_bytes() == baseline


async def test_a_typed_adoption_shows_its_diff_and_only_a_yes_writes(project):
    live = project / ".agents/skills/house-style/SKILL.md"
    baseline, staged = live.read_text(), next(project.glob(".superqode/*/*/staged/*")).read_text()
    async with driving(project, (160, 50)) as tui:
        tui.type(":superqode-opt skills adopt latest\r")
        await tui.sees("y  Adopt", "+ " + staged.splitlines()[-1][:40])
        await tui.press("enter")
        await tui.until(lambda: "y  Adopt" not in tui.screen)
        assert tui.app.child is None
        assert live.read_text() == baseline

        await tui.press("colon", "up", "enter")
        await tui.sees("y  Adopt")
        await tui.press("y")
        await tui.sees("adopted")
        assert live.read_text() == staged

        live.write_text(staged + "Mine.\n")
        await tui.enter("skills rollback house-style")
        await tui.sees("✗ failed (exit 1)")
        assert "changed after it was adopted" in tui.output
        assert live.read_text() == staged + "Mine.\n"


async def test_quitting_asks_and_leaves_no_process(referee):
    served = referee(held_in=20, held_out=10)
    served.faults(kind="hang", after=5)
    async with driving(served.root) as tui:
        await tui.enter(OPTIMIZE)
        await tui.sees("5/")
        pid = tui.app.child.pid
        await tui.press("q")
        await tui.sees("Stop it and quit")
        await tui.press("n")
        assert not is_gone(pid)
        await tui.enter("q")
        await tui.sees("Stop it and quit")
        await tui.press("y")
    assert tui.app.return_code == 0
    assert is_gone(pid)


async def test_mistakes_and_crashes_leave_it_running(project):
    (project / "click.py").write_text("raise SystemExit('the project shadowed a package')")
    async with driving(project) as tui:
        await tui.enter("skils list")
        await tui.sees("No such command 'skils'", "✗ failed (exit 1)")
        await tui.enter("skills adopt 'latest")
        await tui.sees("No closing quotation")
        await tui.enter("help nothing")
        await tui.sees("There is no command `nothing`")
        await tui.enter(OPTIMIZE)
        await tui.until(lambda: tui.app.child)
        os.kill(tui.app.child.pid, signal.SIGKILL)
        await tui.sees("ended by signal 9")
        await tui.enter("skills list")
        await tui.sees("✓ done", "house-style/SKILL.md")
