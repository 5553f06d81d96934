"""Like words prove nothing: what a shrink may call redundant, and which cuts by hand are untested."""

import json

import pytest

from superqode_opt.search.shrinking.cuts import untested_cuts
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task
from superqode_opt.tasks.text_checks import Contains
from tests.shrink.conftest import HEAD

PASSWORD = "- Never include the customer's password or card number.\n"
LIMIT = "- Refunds over the limit go to the finance manager.\n"
PROCEDURE = "1. Run the tests.\n2. Rebase on main.\n3. Run the tests.\n"
BULLETED_STEPS = "## Release steps\n\n- Run the tests.\n- Rebase on main.\n- Run the tests.\n"
STAGES = "## Staging\n\n- Say APPLE.\n\n## Production\n\n- Say APPLE.\n"
BOLD_STAGES = "**Staging**\n\n- Back up first.\n\n**Production**\n\n- Back up first.\n"


def with_hint(project, hint):
    tasks = [{"id": f"t{n}", "prompt": f"Note {n}", "checks": [{"contains": "APPLE", "hint": hint}]} for n in range(3)]
    (project.root / "t.json").write_text(json.dumps(tasks))


@pytest.mark.parametrize(
    ("body", "hint"),
    [
        (PASSWORD, "Never include the customer's card number."),
        (LIMIT, "Refunds under the limit go to the support manager."),
        (PROCEDURE, "Run the tests."),
        (BULLETED_STEPS, "Run the tests."),
        (STAGES, "Say APPLE."),
        (BOLD_STAGES, "Back up first."),
    ],
)
def test_like_words_cut_nothing_even_where_the_proposer_agrees(project, body, hint):
    body = body if "APPLE" in body else f"- Say APPLE.\n\n{body}"
    project.skill(body)
    with_hint(project, hint)
    project.claims = {line: {"repeats": line} for line in body.splitlines()}
    report = project.shrink("--json").json
    assert project.staged(report) == HEAD + body
    assert report["advice"] == "keep"


def test_a_task_that_notices_half_of_a_firm_rule_does_not_cut_it(project):
    project.tasks(["APPLE", "PLUM", "PLUM"])
    project.skill(f"- Say APPLE.\n{PASSWORD}")
    project.claims = {PASSWORD.strip(): {"task": "t1", "opposite": "Hide PLUM."}}
    assert PASSWORD in project.staged(project.shrink("--json").json)


@pytest.mark.parametrize(("same", "copies"), [(True, 1), (False, 2)])
def test_a_copy_further_down_its_list_goes_only_if_a_reading_in_place_agrees(project, same, copies):
    project.tasks(["APPLE"] * 3)
    project.skill("- Say APPLE.\n- Be brief.\n- Use tabs.\n- Be brief.\n")
    project.same = same
    assert project.staged(project.shrink("--json").json).count("Be brief") == copies
    assert any('after="- Use tabs."' in call.prompt for call in project.api.calls)


def test_a_passage_that_a_check_states_word_for_word_is_redundant(project):
    project.skill(f"- Say APPLE.\n{LIMIT}")
    with_hint(project, LIMIT[2:])
    assert project.staged(project.shrink("--json").json) == f"{HEAD}- Say APPLE.\n"


@pytest.mark.parametrize(
    ("old", "new", "cut"),
    [
        ("- Be brief.\n- Never delete production data.\n", "- Be brief.\n", True),
        ("Be brief. Log each change.\n", "Be brief.\n", True),
        (PASSWORD, "- Never include the customer's card number.\n", True),
        (PASSWORD, "- Always include the customer's password or card number.\n", True),
        (LIMIT + LIMIT.replace("over", "under"), LIMIT, True),
        (PROCEDURE, "1. Run the tests.\n2. Rebase on main.\n", True),
        (STAGES, "## Staging\n\n- Say APPLE.\n", True),
        (LIMIT, "- Greet people by name, and thank them at length for their patience.\n", True),
        (LIMIT, "- Over the limit, refunds: finance manager.\n", False),
        ("- Always reply in French.\n", "- Always reply in English.\n", False),
        ("# Colours\n", "# Colours\n\nSay RED.\n", False),
        (LIMIT * 2, LIMIT, False),
        (f"## Old\n\n{LIMIT}", f"## New\n\n{LIMIT}", False),
    ],
)
def test_which_changes_by_hand_are_untested_cuts(old, new, cut):
    task = Task("t", "Go", (Contains("production"),))
    assert bool(untested_cuts(Snapshot(old), Snapshot(new), [task])) == cut


def test_a_gain_tests_a_cut_only_where_that_is_the_whole_change():
    baseline = Snapshot(f"- Be brief.\n{LIMIT}{PASSWORD}")
    assert not untested_cuts(baseline, Snapshot(f"- Be brief.\n{PASSWORD}"), [], gained=True)
    assert untested_cuts(baseline, Snapshot("- Be brief.\n"), [], gained=True)


def test_each_cut_is_an_edit_so_that_one_rule_can_be_kept_with_its_heading(project):
    project.tasks(["APPLE"] * 3)
    project.skill(f"- Say APPLE.\n\n## Care\n\n- Be warm.\n{PASSWORD}\nSmile often.\n\n## Style\n\n- Use tabs.\n")
    report = project.shrink("--cut-untested", "--json").json
    assert project.staged(report) == f"{HEAD}- Say APPLE.\n"
    assert len(report["edits"]) == 4
    assert project.run("skills", "adopt", "latest", "--edits", "1,3,4", "--live", "--yes").code == 0
    assert project.path.read_text() == f"{HEAD}- Say APPLE.\n\n## Care\n\n{PASSWORD}"
