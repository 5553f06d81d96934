"""Every command and every figure rests on the same trial."""

import json
from collections import Counter
from random import Random

import pytest

from superqode_opt import load_run
from superqode_opt.experiment import plan
from superqode_opt.views.edits import evidence_for
from tests.pipeline.project import behave, is_task, prompt, result_of, rule
from tests.support.fake_api import failure

SIDES = ("--baseline", "style/SKILL.md", "--candidate", "new.md")
INPUTS = ("--harness", "harness.yaml", "--tasks", "tasks.json", "--live", "--json")


def with_line(project, line):
    (project.root / "new.md").write_text(f"{project.skill.read_text()}{line}\n")


@pytest.mark.parametrize("line", ["Be quick.", f"Be quick. {rule('unit')}"])
@pytest.mark.parametrize("victim", [None, 1, 4])
def test_check_and_stage_give_one_verdict_and_one_exit_code(project, line, victim):
    def model(call):
        is_broken = call.prompt == prompt("date", victim) and "Be quick." in call.system
        return "sloppy" if is_broken else behave(call)

    project.api.handler = model
    with_line(project, line)
    checked, staged = (project.run("skillopt", command, *SIDES, *INPUTS) for command in ("check", "stage"))
    assert (staged.json["verdict"], staged.code) == (checked.json["verdict"], checked.code)
    assert (staged.json["verdict"] == "regressed") == (victim is not None)


def test_a_tasks_figures_are_of_all_its_samples_and_not_of_the_first(project):
    """The first samples say that unit-1 was fixed and that unit-0 still fails. All the others say the opposite."""
    project.write_tasks(held_in=3, held_out=0)
    asked = Counter()

    def model(call):
        edited = rule("unit") in call.system
        asked[call.prompt, edited] += 1
        first = asked[call.prompt, edited] == 1
        if call.prompt == prompt("unit", 0):
            return "well done" if edited and not first else "sloppy"
        if call.prompt == prompt("unit", 1):
            return "sloppy" if first and not edited else "well done"
        return behave(call)

    project.api.handler = model
    with_line(project, rule("unit"))
    report = project.run("skillopt", "stage", *SIDES, *INPUTS).json
    rows = {row["id"]: row for row in report["tasks"]}
    assert rows["unit-1"]["change"] != "fixed" and rows["unit-1"]["before"]["pass_rate"] > 0.5
    for name, row in rows.items():
        kind, number = name.split("-")
        drawn = [asked[prompt(kind, number), edited] for edited in (False, True)]
        assert [row["before"]["samples"], row["after"]["samples"]] == drawn
    assert report["held_in"]["fixed"] == [name for name, row in rows.items() if row["change"] == "fixed"]


def test_a_trade_counts_its_own_tokens(project):
    project.api.handler = lambda call: (
        "sloppy" if call.prompt == prompt("date", 1) and rule("unit") in call.system else behave(call)
    )
    with_line(project, rule("unit"))
    report = project.run("skillopt", "stage", *SIDES, *INPUTS).json
    trade = load_run(report["output_dir"]).advised()
    assert report["advice"] == "trade"
    assert trade.tokens_after - trade.tokens_before == pytest.approx(trade.edits[0].tokens, abs=1)
    assert trade.tokens_after > trade.tokens_before == report["tokens_after"]


def test_a_finished_search_is_not_replayed(project):
    expected = result_of(project.optimize())
    lines = project.journal.read_text().splitlines(keepends=True)
    project.journal.write_text("".join(line for line in lines if json.loads(line).get("type") != "proposal"))
    project.api.calls.clear()
    project.api.handler = lambda call: behave(call) if is_task(call) else failure(401)
    assert result_of(project.resume()) == expected
    assert not project.api.calls


def test_a_run_with_no_stored_finalists_goes_on_from_its_record(project):
    project.write_tasks(held_in=2, held_out=0)
    first = project.optimize("--confirm-rollouts", 2).json
    (project.journal.parent / "finalists.json").unlink()
    project.api.calls.clear()
    settled = project.follow(first["advice_command"]).json
    assert (first["advice"], settled["advice"], settled["diff"]) == ("measure", "adopt", first["diff"])
    assert all(map(is_task, project.api.calls))


def unit_rule_breaks(victim):
    return lambda call: "sloppy" if call.prompt == victim and rule("unit") in call.system else behave(call)


@pytest.mark.parametrize("victim", [1, 4])
def test_the_edit_that_breaks_a_task_is_named_and_never_called_proved(project, victim):
    project.write_tasks(held_out=6)
    project.api.handler = unit_rule_breaks(prompt("date", victim))
    text = project.skill.read_text().replace("# Style\n", f"# Style\n{rule('link')}\n")
    (project.root / "new.md").write_text(f"{text}{rule('unit')}\n")
    report = project.run("skillopt", "stage", *SIDES, *INPUTS).json
    run = load_run(report["output_dir"]).advised()
    assert [edit.breaks for edit in run.edits] == [(), (f"date-{victim}",)]
    assert [evidence_for(run, edit).label for edit in run.edits] == ["proved", "does harm"]


def test_a_lone_break_is_repaired_before_a_trade_is_confirmed(project):
    """The search has no rollouts left for a repair, and the gate is the first to see the break."""
    project.write_tasks(held_in=6, held_out=0)
    both = {"edits": [{"op": "append", "text": rule(kind), "why": kind} for kind in ("unit", "link")]}
    model = unit_rule_breaks(prompt("date", 4))
    project.api.handler = lambda call: model(call) if is_task(call) else json.dumps(both)
    report = project.optimize("--max-metric-calls", 4).json
    assert (report["advice"], [edit["why"] for edit in report["edits"]]) == ("adopt", ["link"])
    assert report["total_metric_calls"] <= 4
    assert (report["trade"]["fresh"], report["trade"]["edits"][0]["breaks"]) == (None, ["date-4"])


@pytest.mark.parametrize(
    ("noise", "flags"),
    [(0.0, ("--confirm-rollouts", 0)), (0.15, ("--confirm-rollouts", 6)), (0.15, ("--max-rollouts", 34))],
)
def test_the_command_of_measure_always_draws_something(project, noise, flags):
    project.write_tasks(held_in=2, held_out=0)
    rng = Random(1)
    project.api.handler = lambda call: "sloppy" if rng.random() < noise else behave(call)
    with_line(project, rule("unit"))
    report = project.run("skillopt", "stage", *SIDES, *INPUTS, "--max-workers", 1, *flags).json
    assert report["advice"] == "measure"
    while report["advice"] == "measure":
        spent = project.rollouts
        report = project.follow(report["advice_command"]).json
        assert project.rollouts > spent


def test_a_doubt_that_used_up_the_reruns_is_settled_by_measuring(project, monkeypatch):
    monkeypatch.setattr(plan, "rerun_pool", lambda tasks, checks: 2)
    monkeypatch.setattr(plan, "FEWEST_RERUNS", 2)
    project.write_tasks(held_in=3, held_out=0)
    project.api.handler = unit_rule_breaks(prompt("date", 1))
    with_line(project, rule("unit"))
    report = project.run("skillopt", "stage", *SIDES, *INPUTS, "--confirm-rollouts", 0).json
    assert (report["advice"], report["held_in"]["unsettled"]) == ("measure", ["date-1"])
    settled = project.follow(report["advice_command"]).json
    assert (settled["advice"], settled["held_in"]["broken"]) == ("trade", ["date-1"])
