"""`skills triggers`."""

import json

import pytest

from superqode_opt.views.collisions import Mixup, SkillLoads, TriggersReport
from tests.support.fake_api import failure
from tests.support.tool_model import offered

LIVE = ("skills", "triggers", "--model", "openai/m", "--live")


@pytest.fixture
def colliding(library):
    library.skill("alpha", "For ants, bees and cats.")
    library.skill("beta", "For bees.")
    library.queries("alpha", ["ants", "asps"], ["cats", "dogs", "bees"])
    library.queries("beta", ["bees"])
    return library


def test_it_shows_who_was_wanted_and_who_loaded(colliding):
    report = colliding.run(*LIVE, "--json").json
    assert report["plan"]["warnings"] == []
    assert report["collisions"] == [
        {"wanted": "beta", "loaded": "alpha", "queries": ["bees 0", "bees 1"], "rollouts": 2}
    ]
    assert [(each["wanted"], each["loaded"]) for each in report["misses"] + report["false_loads"]] == [
        ("alpha", None),
        (None, "alpha"),
    ]
    assert (report["right"], report["total_rollouts"]) == (4, 10)
    assert len(colliding.api.calls) == 10, "each rollout ends with the choice, and a shared query runs once"
    assert "beta was wanted and alpha loaded, 2 times" in (colliding.root / report["page"]).read_text()
    shown = colliding.run(*LIVE, "beta").stdout
    assert "beta was wanted and alpha loaded, 2 times\n  - bees 0" in shown
    assert "asps" not in shown
    assert "skills optimize beta alpha --target description" in shown


def test_without_live_it_counts_tokens_and_finds_duplicate_names(colliding):
    colliding.write(".claude/skills/copy/SKILL.md", (colliding.root / ".agents/skills/alpha/SKILL.md").read_text())
    colliding.write(".claude/skills/other/SKILL.md", "---\nname: Beta\ndescription: Another.\n---\nBody\n")
    result = colliding.run("skills", "triggers", "--json")
    assert ([row["tokens"] for row in result.json["skills"]], result.json["description_tokens"]) == ([6, 3], 9)
    assert [each["paths"] for each in result.json["duplicates"]] == [
        [".agents/skills/beta/SKILL.md", ".claude/skills/other/SKILL.md"]
    ]
    assert (result.code, colliding.api.calls, (colliding.root / ".superqode").exists()) == (0, [], False)


def test_a_skill_with_no_queries_gets_drafts_with_near_misses(colliding):
    colliding.skill("gamma", "For geese.")
    colliding.write(".agents/skills/manual/SKILL.md", "---\nname: manual\ndisable-model-invocation: true\n---\nBody\n")
    drafts = [
        {"prompt": "geese fly south", "should_trigger": True},
        {"prompt": "geese feather pillow", "should_trigger": False},
    ]
    colliding.proposals.append({"tasks": drafts})
    assert colliding.run(*LIVE, "--count", 0, "--json").json["without_queries"] == ["gamma"]
    report = colliding.run(*LIVE, "--count", 2, "--json").json
    assert report["plan"]["held_in"] + report["plan"]["held_out"] == report["total_rollouts"]
    assert report["drafted"] == ["tasks/gamma-triggers.yaml"]
    assert {"wanted": None, "loaded": "gamma", "queries": ["geese feather pillow"], "rollouts": 1} in report[
        "false_loads"
    ]
    (asked,) = (call.prompt for call in colliding.api.calls if not offered(call))
    assert "beta (For bees.)" in asked
    assert colliding.run(*LIVE, "--json").json["drafted"] == []
    assert f"Spent: {report['total_rollouts']} rollouts" in colliding.run(*LIVE).stdout


def test_a_draft_that_gave_nothing_is_asked_for_anew(colliding):
    colliding.skill("gamma", "For geese.")
    assert "drafted no sound task" in colliding.run(*LIVE, "--count", 1).stderr
    colliding.proposals.append({"tasks": [{"prompt": "geese fly south", "should_trigger": True}]})
    assert colliding.run(*LIVE, "--count", 1, "--json").json["drafted"] == ["tasks/gamma-triggers.yaml"]


def test_inits_harness_takes_a_trigger_set_as_it_is(colliding):
    colliding.run("init", "beta", "--model", "openai/m")
    assert colliding.run("skills", "triggers", "--live", "--json").json["right"] == 4
    result = colliding.run(
        "harness", "eval", "--skill", "beta", "--tasks", ".agents/skills/beta/evals/trigger-evals.json", "--live"
    )
    assert "expected the agent to load the skill beta, and it loaded alpha" in result.stdout


def test_the_page_replaces_no_other_file(colliding):
    notes = colliding.write("notes.md", "Mine.")
    assert "Give another --output" in colliding.run(*LIVE, "--output", notes).stderr
    assert (notes.read_text(), colliding.api.calls) == ("Mine.", [])


def test_an_error_is_no_miss_and_text_stays_text(colliding):
    colliding.write(
        ".agents/skills/beta/evals/trigger-evals.json", json.dumps([{"query": "bees <script>", "should_trigger": True}])
    )
    colliding.api.handler = lambda call: failure(400) if call.prompt == "asps 0" else colliding.answer(call)
    result = colliding.run(*LIVE, "--json")
    assert (result.code, len(result.json["errors"]), result.json["misses"][0]["queries"]) == (1, 1, ["asps 1"])
    page = (colliding.root / result.json["page"]).read_text()
    assert "<script" not in page and "bees &lt;script&gt;" in page


def test_the_matrix_of_a_large_library_keeps_the_worst_pairs_and_every_wrong_choice():
    skills = tuple(SkillLoads(f"s{n}", "", 9, 9, hits=5, lost=1, taken=1) for n in range(500))
    pairs = tuple(Mixup(f"s{n}", f"s{(n + 250) % 500}", ("q",), 1 + (n == 499)) for n in reversed(range(500)))
    report = TriggersReport(
        skills=skills, description_tokens=0, duplicates=(), without_queries=(), right=2500, collisions=pairs
    )
    matrix = report.matrix
    assert (len(matrix.rows), matrix.counts["s499", "s249"], matrix.left_out) == (25, 2, 476)
    assert matrix.counts.total() == 501 + 24 * 5
