"""A skill that writes a web page, with nothing but a judge's preference to go by."""

import json
import re
import shlex
from itertools import count

import pytest

from tests.support.fake_api import FakeApi, failure
from tests.support.tool_model import results, use

SKILL = "---\nname: pages\ndescription: Builds a page.\nallowed-tools: Write\n---\n\nWrite the page to index.html.\n"
RULE = "Give the page one clear button."
CRITERION = "A visitor can tell what to do next."
BUSINESSES = ("bakery", "bicycle shop", "library", "dentist", "florist", "gym", "cinema")


class Studio:
    """The agent follows the skill, and the judge prefers a page with a button. Between equals it picks the first."""

    def __init__(self, root, cli):
        self.root, self._cli = root, cli
        self.numbers = count(1000)
        self.padding = ""
        self.compares = True
        self.skill = root / ".agents/skills/pages/SKILL.md"
        self.skill.parent.mkdir(parents=True)
        self.skill.write_text(SKILL)

    def __call__(self, call):
        if call.system.startswith("You compare two"):
            return self._choose(call) if self.compares else failure(400)
        if not call.body.get("tools"):
            edits = [] if RULE in call.prompt else [{"op": "append", "text": RULE, "why": "No page has one."}]
            return json.dumps({"edits": edits, "diagnosis": "" if edits else "The pages are good."})
        seen = results(call)
        action = f"<button>Visit</button>{self.padding}" if RULE in "".join(seen[:1]) else "<p>Some time, perhaps</p>"
        page = f"<h1>Welcome, visitor {next(self.numbers)}</h1>{action}"
        return (use("load_skill", name="pages"), use("write_file", path="index.html", content=page), "Built.")[
            len(seen)
        ]

    def _choose(self, call):
        text = call.prompt if isinstance(call.prompt, str) else call.prompt[0]["text"]
        first, second = (re.search(f"<work-{side}-.*?</work-{side}", text, re.DOTALL)[0] for side in "AB")
        better = "B" if "<button>" in second and "<button>" not in first else "A"
        return json.dumps({"choices": [{"criterion": 1, "reason": "It has a button.", "better": better}]})

    def run(self, *words):
        return self._cli(*words, cwd=self.root, env={"OPENAI_BASE_URL": self.api.url})

    def check(self, old, new):
        (self.root / "new.md").write_text(new)
        self.skill.write_text(old)
        return self.run("skillopt", "check", "--baseline", "pages", "--candidate", "new.md", "--live", "--json")


@pytest.fixture
def studio(tmp_path, cli):
    studio = Studio(tmp_path, cli)
    with FakeApi(studio) as studio.api:
        assert studio.run("init", "pages", "--model", "openai/small").code == 0
        tasks = [{"prompt": f"Build a page for a {each}.", "split": "held-in"} for each in BUSINESSES]
        (tmp_path / "tasks/pages.yaml").write_text(json.dumps({"checks": [{"prefer": CRITERION}], "tasks": tasks}))
        yield studio


def test_a_page_skill_goes_from_init_to_an_adopted_edit_on_a_preference_alone(studio):
    report = studio.run("skills", "optimize", "pages", "--live", "--json").json
    assert (report["baseline_score"], report["best_score"], report["advice"]) == (1, 1, "adopt")
    preference = report["held_in"]["preference"]
    assert (preference["wins"], preference["losses"], preference["ties"]) == (report["fresh"]["samples"], 0, 0)
    assert "length" not in report["advice_reason"] and report["edits"][0]["fixes"]
    compared = [row for row in report["tasks"] if row["preference"]]
    assert {(row["change"], row["preference"]["reason"]) for row in compared} == {("higher", "It has a button.")}
    asked = next(call.prompt for call in studio.api.calls if "You are improving" in str(call.prompt))
    assert CRITERION in asked and "<p>Some time, perhaps</p>" in asked

    assert f"preferred the new version in {preference['wins']} and" in studio.run("skills", "review", "latest").stdout
    shown = studio.run("skills", "review", "latest", "--task", report["tasks"][0]["id"]).stdout
    assert "It has a button." in shown and "<button>Visit</button>" in shown

    studio.api.calls.clear()
    resumed = studio.run("skills", "optimize", "--resume", "latest", "--live", "--json").json
    assert (resumed["held_in"], studio.api.calls) == (report["held_in"], [])
    assert studio.run(*shlex.split(report["advice_command"])[1:], "--yes").code == 0
    assert RULE in studio.skill.read_text()


def test_a_judge_that_picks_the_first_prefers_no_copy(studio):
    report = studio.check(SKILL, f"{SKILL}Take your time.\n").json
    assert (report["verdict"], report["advice"], report["held_in"]["preference"]["ties"]) == ("unchanged", "keep", 7)


def test_worse_work_is_a_loss_of_the_total_and_never_a_break(studio):
    refused = studio.check(f"{SKILL}{RULE}\n", SKILL)
    assert (refused.code, refused.json["held_in"]["worse"], refused.json["regressions"]) == (2, True, [])


def test_the_advice_says_when_the_preferred_work_is_the_longer(studio):
    studio.padding = "<p>More words.</p>" * 20
    report = studio.check(SKILL, f"{SKILL}{RULE}\n").json
    assert report["advice"] == "adopt" and "may only like length" in report["advice_reason"]


def test_a_judge_that_cannot_compare_passes_nothing(studio):
    studio.compares = False
    unmeasured = studio.check(SKILL, f"{SKILL}{RULE}\n")
    assert (unmeasured.code, unmeasured.json["verdict"]) == (1, None)


def test_the_same_two_works_count_once(studio):
    studio.numbers = iter(lambda: 1, None)
    report = studio.run("skills", "optimize", "pages", "--live", "--json").json
    assert (report["advice"], report["held_in"]["preference"]["wins"]) == ("keep", len(BUSINESSES))
