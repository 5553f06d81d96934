"""The advice, from the command line to the live file."""

import json
import re
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from tests.pipeline.project import behave, is_task, prompt, rule
from tests.support.fake_api import failure

CHECK = ("skillopt", "check", "--baseline", "style/SKILL.md", "--candidate", "new.md")
INPUTS = ("--harness", "harness.yaml", "--tasks", "tasks.json", "--live")


def check(project, added, *flags):
    (project.root / "new.md").write_text(f"{project.skill.read_text()}{added}\n")
    return project.run(*CHECK, *INPUTS, *flags)


def under_the_unit_rule(victim, answer="sloppy"):
    return lambda call: answer if call.prompt == victim and rule("unit") in call.system else behave(call)


def add_check(project, text):
    file = json.loads(project.tasks.read_text())
    for task in file["tasks"]:
        task["expect_contains"] = [task["expect_contains"], text]
    project.tasks.write_text(json.dumps(file))


def test_a_small_file_is_advised_on_fresh_samples_and_no_request_is_made_twice(project):
    project.write_tasks(held_in=2, held_out=0)
    report = project.optimize().json
    assert (report["verdict"], report["advice"], report["fresh"]["held"]) == ("inconclusive", "adopt", True)
    assert "untested on new tasks" in report["advice_reason"] and report["advice_command"] == report["adopt_command"]
    assert sorted(edit["fixes"] for edit in report["edits"]) == [["link-0", "link-1"], ["unit-0", "unit-1"]]
    assert max(Counter((call.system, call.prompt) for call in project.api.calls if is_task(call)).values()) == 1


def test_a_gain_that_only_the_choosing_samples_show_is_not_advised(project):
    project.write_tasks(held_in=2, held_out=0)
    seen = Counter()

    def lucky_once(call):
        seen[call.prompt] += rule("unit") in call.system
        return behave(call) if seen[call.prompt] < 2 or "unit" not in call.prompt else "sloppy unit"

    project.api.handler = lucky_once
    (project.root / "new.md").write_text(f"{project.skill.read_text()}{rule('unit')}\n")
    report = project.run("skillopt", "stage", *CHECK[2:], *INPUTS, "--json").json
    assert (report["held_in"]["fixed"], report["advice"]) == ([], "keep")
    assert (report["edits"][0]["fixes"], report["edits"][0]["fresh"]["held"]) == ([], False)


def test_measure_gives_a_command_that_settles_it(project):
    project.write_tasks(held_in=2, held_out=0)
    report = project.optimize("--confirm-rollouts", 2, "--max-rollouts", 400).json
    assert report["advice"] == "measure"
    promised = int(re.search(r"Going on takes at most (\d+) rollouts", report["advice_reason"])[1])
    settled = project.follow(report["advice_command"]).json
    assert (settled["advice"], settled["total_metric_calls"]) == ("adopt", report["total_metric_calls"])
    assert settled["total_rollouts"] == project.rollouts <= report["total_rollouts"] + promised


def test_a_check_that_ran_out_gives_a_command_that_settles_it(project):
    project.write_tasks(held_in=2, held_out=0)
    report = check(project, rule("unit"), "--json", "--max-rollouts", 12).json
    assert (report["ok"], report["advice"], report["total_rollouts"]) == (True, "measure", 12)
    assert project.follow(report["advice_command"]).json["advice"] == "adopt"


@pytest.mark.parametrize(("victim", "code"), [(1, 1), (8, 2)])
def test_a_trade_is_proved_staged_and_adopted_for_nothing_more(project, victim, code):
    project.write_tasks(held_out=9)
    project.api.handler = under_the_unit_rule(prompt("date", victim))
    baseline = project.skill.read_text()
    (project.root / "new.md").write_text(f"{baseline}{rule('unit')}\n")
    run = project.run("skillopt", "stage", *CHECK[2:], *INPUTS, "--json")
    report, trade = run.json, Path(run.json["output_dir"]) / "trade/best_skill.md"
    assert (report["verdict"], report["advice"], report["trade_skill_path"]) == ("regressed", "trade", str(trade))
    traded = report["trade"] or report
    assert [row["id"] for row in traded["tasks"] if row["change"] == "broken"] == [f"date-{victim}"]
    assert traded["held_out"]["tasks"] == 27 and "breaks 1 task" in report["advice_reason"]
    assert (Path(report["staged_skill_path"]).read_text() == baseline) == (victim == 1)
    project.api.calls.clear()
    refused = project.run("skills", "adopt", "latest", "--yes")
    assert (refused.code, project.skill.read_text()) == (
        code,
        baseline,
    ) and "--allow-regressions" in refused.stderr
    assert project.follow(report["advice_command"], "--yes").code == 0
    assert (project.skill.read_text(), project.api.calls) == (trade.read_text(), [])
    assert rule("unit") in project.skill.read_text()


@pytest.mark.parametrize(("fixed", "advice"), [(3, "trade"), (1, "keep")])
def test_a_winner_whose_proof_shows_a_held_in_break_is_not_staged(project, fixed, advice):
    project.write_tasks(held_in=3, held_out=0)
    seen = Counter()

    def lucky_at_the_gate(call):
        if rule("unit") not in call.system:
            return behave(call)
        seen[call.prompt] += 1
        is_first = seen[call.prompt] == 1
        if call.prompt in (prompt("date", 0), prompt("date", 2)):
            return "well done" if is_first else f"sloppy {seen.total()}"
        if call.prompt == prompt("date", 1):
            return "sloppy" if is_first else f"well done {seen.total()}"
        if call.prompt in [prompt("unit", number) for number in range(fixed, 3)]:
            return "sloppy unit"
        return f"{behave(call)} {seen.total()}"

    project.api.handler = lucky_at_the_gate
    baseline = project.skill.read_text()
    (project.root / "new.md").write_text(f"{baseline}{rule('unit')}\n")
    report = project.run("skillopt", "stage", *CHECK[2:], *INPUTS, "--json").json
    assert Path(report["staged_skill_path"]).read_text() == baseline
    assert (report["advice"], report["candidates"][-1]["fate"]) == (advice, "blocked")
    assert project.run("skills", "adopt", "latest", "--yes").code != 0


def test_two_edits_that_each_break_a_task_are_both_named(project):
    project.write_tasks(held_in=3, held_out=0)
    harmful = ("Be quick.", "Be loud.")

    def sloppy_under_either(call):
        is_hurt = call.prompt == prompt("date", 0) and any(line in call.system for line in harmful)
        return "sloppy" if is_hurt else behave(call)

    project.api.handler = sloppy_under_either
    sections = "".join(f"\n## Part {n}\n\nNote {n}.\n{{}}" for n in range(4))
    baseline = project.skill.read_text()
    project.skill.write_text(baseline + sections.format("", "", "", ""))
    lines = (harmful[0], rule("unit"), harmful[1], rule("link"))
    (project.root / "new.md").write_text(baseline + sections.format(*(f"{line}\n" for line in lines)))
    report = project.run("skillopt", "stage", *CHECK[2:], *INPUTS, "--json").json
    assert [edit["breaks"] for edit in report["trade"]["edits"]] == [["date-0"], [], ["date-0"], []]


def test_the_held_out_tasks_see_one_candidate_where_there_is_a_winner_and_a_trade(project):
    project.write_tasks(held_in=4, held_out=6)
    project.api.handler = under_the_unit_rule(prompt("date", 1))
    report = project.optimize().json
    unseen = {call.system for call in project.api.calls if is_task(call) and int(call.prompt.split()[-1]) >= 4}
    assert (report["advice"], report["trade"]["held_out"]) == ("adopt", None)
    assert not any(rule("unit") in system for system in unseen)


def test_a_candidate_that_alone_cannot_be_measured_is_not_adoptable(project):
    project.api.handler = under_the_unit_rule(prompt("link", 4), failure(400))
    report = project.optimize().json
    assert (report["advice"], report["adopt_command"]) == ("keep", None) and "alone" in report["advice_reason"]
    assert project.run("skills", "adopt", "latest", "--yes").code == 2


def test_a_lost_check_is_named_and_stored_with_its_reruns(project):
    project.write_tasks(held_in=2, held_out=2)
    add_check(project, "never said")
    project.api.handler = lambda call: "sloppy" if "Be quick." in call.system else "well done"
    run = check(project, "Be quick.", "--json", "--allow-regressions")
    assert (run.code, len(run.json["regressions"])) == (2, 12) and '(lost contains "well done")' in run.json["summary"]
    row = run.json["tasks"][0]
    assert [(each["before"], each["after"], each["lost"]) for each in row["checks"]] == [(1, 0, True), (0, 0, False)]
    assert {(each["side"], len(each["failed_checks"])) for each in row["reruns"]} == {("baseline", 1), ("candidate", 2)}


def test_a_gain_in_checks_alone_is_shown(project):
    add_check(project, "never said")
    report = project.optimize().json
    assert report["verdict"] == "improved" and "their checks from 17% to 50%" in report["summary"]
    assert all(edit["fixes"] for edit in report["edits"])


def test_a_task_that_wording_tips_passes_only_where_wording_tips_the_baseline_too(project):
    def tipped(call):
        exact = call.system.startswith("# Style") and call.system.endswith("Thanks.")
        return "sloppy" if exact and call.prompt == prompt("date", 0) else behave(call)

    def also_the_baseline(call):
        reworded = not call.system.startswith("# Style")
        return "sloppy" if reworded and call.prompt == prompt("date", 1) else tipped(call)

    project.api.handler = tipped
    assert check(project, "Thanks.", "--json").json["regressions"] == ["date-0"]
    project.api.handler = also_the_baseline
    run = check(project, "Thanks.")
    assert run.code == 0 and re.search(r"Tipped by any change of wording: .*\(date-0\)", run.stdout)
    assert "Advice: keep the old version" in run.stdout


def test_one_prompt_under_many_ids_is_not_improved(project):
    task = {"prompt": prompt("unit", 0), "split": "held-out", "expect_contains": "well done"}
    project.tasks.write_text(json.dumps([task | {"id": f"t{number}"} for number in range(8)]))
    assert check(project, rule("unit"), "--json").json["verdict"] == "inconclusive"


@pytest.mark.parametrize("spare", [0, 7, 60])
def test_the_extra_samples_shrink_to_fit_a_cap(project, spare):
    project.write_tasks(held_in=2, held_out=0)
    rng = Random(spare)
    project.api.handler = lambda call: "sloppy unit" if is_task(call) and rng.random() < 0.3 else behave(call)
    cap = 2 * 6 + 32 + 50 + spare
    report = project.optimize("--max-rollouts", cap, "--max-workers", 1).json
    assert report["total_rollouts"] == project.rollouts <= cap and report["metadata"]["max_metric_calls"] == 50


def test_an_eval_says_that_its_score_leaves_out_errors(project):
    project.api.handler = lambda call: failure(400) if call.prompt == prompt("unit", 0) else behave(call)
    run = project.run("harness", "eval", "--spec", "harness.yaml", *INPUTS[2:])
    assert "leaves out 1 task in error, and is over the other 17" in run.stdout


def test_where_only_more_tasks_can_settle_it_the_advice_says_how_many(project):
    project.write_tasks(held_out=10)
    helped = {prompt("unit", number) for number in range(6)}
    project.api.handler = lambda call: behave(call) if call.prompt in helped or "date" in call.prompt else "sloppy"
    report = check(project, rule("unit"), "--json").json
    assert report["advice"] == "measure" and report["advice_command"].startswith("superqode-opt tasks draft ")
    assert "about 20 more with `split: held-out`, which adds 40 rollouts" in report["advice_reason"]


def test_a_given_candidate_is_staged_whole_though_one_edit_does_nothing(project):
    text = project.skill.read_text().replace("# Style\n", "# Style\n\nBe patient.\n") + f"{rule('unit')}\n"
    (project.root / "new.md").write_text(text)
    report = project.run("skillopt", "stage", *CHECK[2:], *INPUTS, "--json").json
    assert (len(report["edits"]), Path(report["staged_skill_path"]).read_text()) == (2, text)


def test_a_keep_says_that_the_held_out_tasks_did_not_run(project):
    project.api.handler = lambda call: "well done"
    report = project.optimize().json
    assert report["advice"] == "keep" and any("did not run your 9 held-out tasks" in note for note in report["notes"])
