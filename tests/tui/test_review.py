import json
from contextlib import ExitStack, contextmanager

from tests.review.project import editor_that_replaces
from tests.review.runs import Runs
from tests.tui.driver import driving

ODD = "[red]r[/x] \x1b[2J <b>{{7*7}}|```"
SHOWN = "[red]r[/x] \\x1b[2J <b>{{7*7}}|```"


@contextmanager
def changing_record(project):
    (path,) = project.glob(".superqode/*/*/report.json")
    record = json.loads(path.read_text())
    yield record
    path.write_text(json.dumps(record))


async def test_markup_and_escapes_are_shown_as_text(project):
    for name in ("odd [red]1", "odd [red]2"):
        (project / name).touch()
    with changing_record(project) as record:
        record["summary"] = record["advice_reason"] = f"summary {ODD}"
        record["notes"] = [f"note {ODD}"]
        record["edits"][0] |= {"text": f"edit {ODD}\n", "why": f"why {ODD}"}
        record["candidates"][1] |= {"fate": "rejected", "change": f"change {ODD}", "reason": f"fate {ODD}"}
        task = record["tasks"][0]
        task |= {"id": f"id {ODD}", "prompt": f"prompt {ODD}", "change": "broken"}
        task["after"] |= {"output": f"output {ODD}", "reason": f"reason {ODD}", "checks": [], "rollout": ""}
    next(project.glob(".superqode/*/*/staged/*")).unlink()

    async with driving(project, (160, 50)) as tui:

        async def shows(*places):
            await tui.sees(*(f"{place} {SHOWN}" for place in places))
            assert "\x1b" not in tui.screen

        await tui.press("enter")
        await shows("summary", "edit", "why")
        await tui.press("right")
        await shows("id", "prompt", "output", "reason")
        assert f"─ id {SHOWN}" in tui.screen
        await tui.press("right")
        await shows("note", "change", "fate")
        await tui.press("a")
        await tui.sees("y  Adopt")
        await shows("summary", "+ edit")
        await tui.press("y")
        await tui.sees("✓ done")
        assert f"+edit {SHOWN}" in tui.output
        tui.type(":harness eval --tasks odd\t")
        await tui.sees("odd [red]1", "odd [red]2")


async def test_two_thousand_tasks_can_be_browsed_and_filtered(project):
    with changing_record(project) as record:
        row = record["tasks"][0] | {"change": "still_passing"}
        record["tasks"] = [row | {"id": f"task-{number}"} for number in range(2000)]
        record["tasks"][1500] |= {
            "change": "broken",
            "after": row["after"] | {"output": "A wrong reply", "rollout": ""},
        }
    async with driving(project) as tui:
        await tui.press("enter")
        await tui.sees("Tasks 2,000")
        await tui.press("right")
        await tui.sees("all: 2,000 tasks", "─ task-1500,", "A wrong reply")
        await tui.press("end")
        await tui.sees("─ task-1999,", "task-1998")
        await tui.press("f")
        await tui.sees("got worse: 1 task", "─ task-1500,")
        await tui.press("f")
        await tui.sees("all: 2,000 tasks")


async def test_a_damaged_run_gives_a_message(project):
    next(project.glob(".superqode/*/*/report.json")).write_text('{"schema_version": 1}')
    async with driving(project) as tui:
        await tui.sees("unreadable")
        await tui.press("enter")
        await tui.until(lambda: "is damaged" in tui.output)


async def test_no_color_draws_none_and_still_marks_the_cursor(project, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with driving(project, (160, 50)) as tui:
        await tui.press("enter")
        await tui.sees("[x] 1", "Evidence")
        marked = "".join(part.text for strip in tui.strips for part in strip if part.style and part.style.underline)
        assert "[x] 1" in marked and "[x] 2" not in marked
        styles = [segment.style for strip in tui.strips for segment in strip if segment.style]
        colours = {colour for style in styles for colour in (style.color, style.bgcolor) if colour}
        assert all(colour.is_default or len(set(colour.get_truecolor())) == 1 for colour in colours)


async def test_a_trade_is_weighed_reworded_in_the_editor_and_gated(tmp_path, monkeypatch):
    with ExitStack() as stack:
        first = Runs(tmp_path, stack)("trade")
        async with driving(first["metadata"]["root"], (160, 50)) as tui:
            await tui.press("enter")
            await tui.sees("Advice: weigh a trade", "It does better on 8 tasks", '"hi" (greeting)')
            await tui.sees("[does harm]", "Without this edit", "HELLO note 00")
            await tui.press("right", "f")
            await tui.sees("got worse: 1 task", "Tried again, the old version passed")
            await tui.press("a")
            await tui.sees("y  Adopt", "+ - Say GREEN.")
            await tui.press("n")
            monkeypatch.setenv("EDITOR", "false")
            await tui.press("e")
            await tui.until(lambda: "ended with status 1" in tui.output)
            monkeypatch.setenv("EDITOR", editor_that_replaces("GREEN.", "GREEN. Say BLUE."))
            await tui.enter("skills revise latest")
            await tui.sees("The gate spends rollouts", "y  Gate it")
            await tui.press("y")
            await tui.until(lambda: "✓ done" in tui.output)
            assert "Advice: adopt" in tui.output and "9 more reused" in tui.output


async def test_measuring_more_says_what_it_spends_first(tmp_path):
    with ExitStack() as stack:
        async with driving(Runs(tmp_path, stack)("inconclusive")["metadata"]["root"]) as tui:
            await tui.press("enter")
            await tui.sees("Advice: measure more", "It looks better")
            await tui.press("m")
            await tui.sees("This calls the model", "y  Run it")
            assert tui.app.child is None
            await tui.press("y")
            await tui.until(lambda: "Advice: adopt" in tui.output)
