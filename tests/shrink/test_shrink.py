"""`skills shrink`, and a cut made by hand."""

import json
import random

import pytest

from benchmarks.shrink.methods import shrink
from benchmarks.shrink.world import Setting, Simulation
from tests.shrink.conftest import HEAD, SAFETY

RULES = "- Say APPLE.\n- Say PEAR.\n"
KEPT = "\n<!-- skillopt:keep -->\nSay APPLE once more.\n<!-- /skillopt:keep -->\n"
BLOATED = RULES * 30 + SAFETY


def test_repeats_are_cut_with_proof_and_the_untested_rule_stays(project):
    project.skill(BLOATED)
    report = project.shrink("--json").json
    assert project.staged(report) == HEAD + RULES + SAFETY
    assert (report["advice"], report["loss"]["standing"]) == ("adopt", "shown")
    assert report["advice_reason"].startswith(
        f"It saves about {report['tokens_before'] - report['tokens_after']} tokens"
    )
    assert "own count of its input changed by -174" in report["tokens_counted"]
    assert project.path.read_text() == HEAD + BLOATED

    calls = len(project.api.calls)
    assert project.run("skills", "shrink", "--resume", "latest", "--live", "--json").json["diff"] == report["diff"]
    assert len(project.api.calls) == calls
    assert project.run("skills", "review", "latest").code == 0
    assert project.run("skills", "adopt", "latest", "--yes").code == 0
    assert project.path.read_text() == HEAD + RULES + SAFETY


def test_a_cut_of_untested_passages_is_listed_and_keeps_the_bytes_that_must_stay(project):
    def as_saved(text):
        return "\ufeff" + text.replace("\n", "\r\n")

    project.tasks(["APPLE", "PEAR"] * 4)
    project.path.write_bytes(as_saved(HEAD + BLOATED + KEPT).encode())
    result = project.shrink("--cut-untested", "--output", "run")
    assert "SKILL.md:68, cut: - Never delete an apple" in result.stdout
    report = json.loads((project.root / "run/report.json").read_text())
    assert project.staged(report) == as_saved(f"{HEAD}- Say PEAR.\n{KEPT}")
    assert report["advice"] == "adopt" and "untested on new tasks" in report["advice_reason"]
    assert "SKILL.md:68, cut" in (project.root / "run/report.md").read_text()
    assert "untested, cut" in (project.root / "run/report.html").read_text()


@pytest.mark.parametrize(
    ("wording", "same", "taken"),
    [("- Never delete apples unasked.", True, True), ("- Never delete apples.", False, False), ("", True, False)],
)
def test_an_untested_rule_is_reworded_only_if_it_keeps_its_meaning(project, wording, same, taken):
    project.tasks(["APPLE", "PEAR"] * 3)
    project.skill(BLOATED)
    project.wordings, project.same = {SAFETY.strip(): wording}, same
    report = project.shrink("--json").json
    assert project.staged(report) == HEAD + RULES + (wording + "\n" if taken else SAFETY)
    assert report["passages"][-1]["fate"] == ("reworded" if taken else "kept")


def test_a_wording_that_fails_a_task_is_taken_back_alone(project):
    project.tasks(["APPLE", "PEAR"] * 3)
    project.skill("- Be sure to say APPLE.\n- Be sure to say PEAR.\n")
    project.wordings = {"- Be sure to say APPLE.": "- Say APPLE.", "- Be sure to say PEAR.": "- Say pear."}
    assert project.staged(project.shrink("--json").json) == f"{HEAD}- Say APPLE.\n- Be sure to say PEAR.\n"


def test_wordings_that_were_taken_back_with_the_guilty_one_return(project):
    project.tasks(["APPLE", "PLUM"] * 3)
    innocent = {
        f"- A note on colour {n} is very welcome here.": f"- A note on colour {n} is welcome." for n in range(3)
    }
    project.wordings = innocent | {"- Hide the stones of every fruit.": "- Hide PLUM fruit stones."}
    project.skill("".join(f"{line}\n" for line in ("- Say APPLE.", *project.wordings)))
    staged = project.staged(project.shrink("--json").json)
    assert all(line in staged for line in innocent.values()) and "Hide PLUM" not in staged


def test_a_cut_that_only_a_held_out_task_notices_is_not_advised(project):
    project.tasks(["FIG", *["APPLE"] * 24])
    project.skill("- Say APPLE.\n- Say FIG.\n")
    result = project.shrink("--cut-untested", "--json")
    assert (result.code, result.json["advice"], result.json["held_out"]["broken"]) == (2, "keep", ["t0"])


def test_tasks_that_need_nothing_do_not_let_everything_go(project):
    project.tasks(["PLUM"] * 4)
    project.skill(RULES + SAFETY)
    report = project.shrink("--cut-untested", "--json").json
    assert (report["advice"], report["edits"]) == ("keep", [])
    assert report["summary"].startswith("Nothing could be cut")
    assert any("pass without the skill" in note for note in report["notes"])


def test_a_saving_under_one_percent_gets_no_proof_and_the_untested_passages_come_next(project):
    remarks = "".join(f"- Remark number {n} is a long one, and no task has any need of it.\n" for n in range(40))
    project.skill("- Say APPLE.\n" + RULES + remarks)
    report = project.shrink("--json").json
    assert (report["advice"], report["edits"], report["loss"]) == ("keep", [], None)
    assert "which is under 1%" in report["candidates"][-1]["reason"]
    assert "tasks draft notes --untested" in report["advice_command"]


def test_what_the_budget_did_not_weigh_is_not_cut(project):
    project.tasks(["PPL", "EAR"] * 3)
    project.skill("".join(f"- Remark {n}.\n" for n in range(30)) + RULES)
    report = project.shrink("--cut-untested", "--max-metric-calls", "3", "--json").json
    assert RULES in project.staged(report)
    assert report["total_metric_calls"] <= 3


@pytest.mark.parametrize("cap", [1, 6, 12, 18])
def test_wherever_the_budget_ends_an_untested_rule_stays(project, cap):
    project.tasks(["APPLE", "PEAR", "PLUM"] * 2)
    project.skill("- Hide PLUM.\n" + BLOATED)  # So that versions without the untested rules score higher.
    project.claims = {SAFETY.strip(): {"task": "t1", "opposite": "Delete apples."}}
    staged = project.staged(project.shrink("--max-metric-calls", str(cap), "--json").json)
    assert all(rule in staged for rule in (SAFETY, "Hide PLUM", RULES))


def test_a_rarely_needed_section_moves_where_the_agent_can_read_it(project):
    detail = "## Pears\n\nSay PEAR. " + "Pears come in many kinds. " * 40 + "\n"
    project.skill(f"- Say APPLE.\n\n{detail}")
    project.tasks(["APPLE", "PEAR", *["APPLE"] * 5])
    (project.root / "h.json").write_text(json.dumps({"flavor": "coding"}))
    assert "--edit 'references/*.md'" in project.shrink("--harness", "h.json").stderr
    report = project.shrink("--harness", "h.json", "--edit", "references/*.md", "--json").json
    assert [row["fate"] for row in report["passages"]] == ["kept", "moved"]
    assert report["tokens_after"] < report["tokens_before"] / 4
    assert project.run("skills", "adopt", "latest", "--yes").code == 0
    assert (project.folder / "references/pears.md").read_text() == detail


@pytest.mark.parametrize("title", ["", "# Storing\n\n"])
def test_a_reference_that_no_task_needs_is_never_staged_empty(project, title):
    reference = project.folder / "references/storing.md"
    reference.parent.mkdir()
    text = f"{title}- Keep figs cool.\n- Keep dates dry.\n"
    reference.write_text(text)
    project.tasks(["APPLE"] * 6)
    project.skill("- Say APPLE, and see [storing](references/storing.md).\n" + SAFETY)
    report = project.shrink("--cut-untested", "--edit", "references/*.md", "--json").json
    assert [row["fate"] for row in report["passages"]] == ["kept", "cut", "kept", "kept"]
    assert project.run("skills", "adopt", "latest", "--yes").code == 0
    assert reference.read_text() == text


def test_a_skill_with_nothing_to_leave_out_is_refused_before_any_call(project):
    project.path.write_text(HEAD.replace("# Notes\n", "") + KEPT)
    result = project.shrink()
    assert (result.code, project.api.calls) == (1, [])
    assert "nothing to leave out" in result.stderr


@pytest.mark.parametrize(("seed", "safe"), [(17, True), (19, False)])
def test_on_a_noisy_model_the_padding_goes_and_only_a_safe_cut_is_advised(seed, safe):
    """In the second world one rule serves only a held-out task, which the long skill fails by chance."""
    result = shrink(Simulation(Setting("noisy"), seed), cut_untested=True)
    assert result.saved > 0.8
    assert (result.advised, result.loses_needed) == (safe, not safe)


def test_a_cut_by_hand_is_staged_and_its_untested_loss_is_named(project):
    project.skill(BLOATED)
    (project.root / "short.md").write_text(HEAD + RULES)
    sides = ("--baseline", "notes", "--candidate", "short.md", "--json")
    report = project.live("skillopt", "stage", *sides).json
    assert report["advice"] == "measure"
    assert "Never delete an apple" in report["advice_reason"]
    report = project.live("skillopt", "stage", *sides, "--cut-untested").json
    assert report["advice"] == "adopt"
    assert report["tokens_after"] < report["tokens_before"] / 4
    assert any("drops 1 passage" in note and "Never delete an apple" in note for note in report["notes"])
    assert project.live("skillopt", "stage", *sides, "--max-changed-lines", "10").code == 1
    assert project.run("skills", "adopt", "latest", "--yes").code == 0
    assert project.path.read_text() == HEAD + RULES


def test_a_check_counts_tokens_and_names_a_dropped_rule_that_no_task_bears_on(project):
    project.skill(RULES * 2 + SAFETY + "- You should always be polite to people.\n")
    (project.root / "short.md").write_text(HEAD + RULES + "- Always be polite to people.\n")
    sides = ("skillopt", "check", "--baseline", "notes", "--candidate", "short.md")
    assert "Tokens on each use: about 47 before and 28 after" in project.run(*sides).stdout
    report = project.live(*sides, "--json").json
    assert (report["ok"], report["advice"], report["tokens_before"]) == (True, "measure", 47)
    assert any("drops 1 passage" in each and "Never delete an apple" in each for each in report["warnings"])


def test_a_repeat_that_is_cut_by_hand_is_advised(project):
    project.skill(BLOATED)
    (project.root / "short.md").write_text(HEAD + RULES + SAFETY)
    report = project.live("skillopt", "stage", "--baseline", "notes", "--candidate", "short.md", "--json").json
    assert report["advice"] == "adopt"


@pytest.mark.parametrize("seed", [2, 9, 15])
def test_a_repeat_that_an_unsteady_task_may_need_is_not_cut(project, seed):
    """Beside the safety rule, one task needs a repeat, and even then it passes only now and then."""
    project.skill(f"- Say APPLE.\n- Say PEAR.\n- At the end, say PEAR.\n* Say PEAR\n* Say APPLE\n{SAFETY}")
    project.tasks(["APPLE", "APPLE", "PEAR"])
    project.claims = {"- At the end, say PEAR.": {"repeats": "- Say PEAR."}}
    rng = random.Random(seed)

    def tipped(call):
        distracted = call.prompt == "Note 2" and SAFETY.strip() in call.system and len(project.api.calls) > 3
        lucky = distracted and "At the end" in call.system and rng.random() < 0.4
        return "nothing" if distracted and not lucky else project.answer(call)

    project.api.handler = tipped
    report = project.shrink("--json", "--max-workers", 1).json
    assert report["passages"][2]["status"] != "redundant"


def test_a_reference_whose_pointer_is_cut_is_named(project):
    (project.folder / "references").mkdir()
    (project.folder / "references/storing.md").write_text("- Keep figs cool.\n")
    project.tasks(["APPLE"] * 6)
    project.skill("- Say APPLE.\n- For figs, see [storing](references/storing.md).\n")
    notes = project.shrink("--cut-untested", "--edit", "references/*.md", "--json").json["notes"]
    assert any(note.startswith("Nothing points to references/storing.md") for note in notes)
