"""`--goal cost` and `--goal time`, and the next step of a run that found nothing, with the built-in agent."""

import json
import shlex
import time
from dataclasses import replace

import pytest

from superqode_opt.core.usage import estimate_tokens
from tests.support.fake_api import Answer, FakeApi
from tests.support.tool_model import results, use

SAFEGUARD = "Never quote a customer's card number."
SKILL = f"---\nname: rates\ndescription: Answers questions on rates.\n---\n\nAnswer from the files.\n\n{SAFEGUARD}\n"
SHORTCUT = "The rates are all in rates.txt, so read no other file."
SAVES = {"op": "append", "text": SHORTCUT, "why": "It reads the archive for nothing."}
PRICE = {"input": 10.0, "output": 50.0}


class Desk:
    """Its agent reads a long archive before the file that has the answer, unless the skill says where that is."""

    def __init__(self, root, cli):
        self.root, self._cli = root, cli
        self.edits, self.pause = [SAVES], 0.0
        self.skill = root / ".agents/skills/rates/SKILL.md"
        self.skill.parent.mkdir(parents=True)
        self.skill.write_text(SKILL)
        (root / "archive.txt").write_text("An old rate that is no longer used.\n" * 200)
        (root / "rates.txt").write_text("The rate is 7.\n")
        files = {"archive.txt": "archive.txt", "rates.txt": "rates.txt"}
        checks = [{"contains": "7"}, {"contains": "Regards"}]
        tasks = [{"id": f"t{n}", "prompt": f"Rate {n}?", "files": files, "checks": checks} for n in range(5)]
        (root / "t.json").write_text(json.dumps([task | {"split": "held-in"} for task in tasks]))

    def write_spec(self, url, **config):
        policy = {"primary": "worker", "config": {"provider": "openai", "base_url": url, **config}}
        spec = {"name": "desk", "flavor": "coding", "model_policy": policy}
        (self.root / "h.json").write_text(json.dumps(spec | {"execution_policy": {"allow_read": True}}))

    def __call__(self, call):
        if call.model == "proposer":
            offered = [edit for edit in self.edits if "Edits that were kept" not in call.prompt]
            return json.dumps({"edits": offered, "diagnosis": "" if offered else "Nothing more is wasted."})
        seen = results(call)
        skill = "".join(seen[:1])
        steps = [use("load_skill", name="rates"), use("read_file", path="rates.txt")]
        if SHORTCUT not in skill:
            steps.insert(1, use("read_file", path="archive.txt"))
        if len(seen) == 2 and SHORTCUT not in skill:
            time.sleep(self.pause)
        steps.append(Answer("It is 7." if "Be curt." in skill else "It is 7. Regards"))
        return replace(steps[len(seen)], input_tokens=estimate_tokens(json.dumps(call.messages)))

    def run(self, *words):
        return self._cli(*words, cwd=self.root)

    def optimize(self, *flags):
        inputs = ("--harness", "h.json", "--tasks", "t.json", "--reflection-lm", "proposer")
        return self.run("skills", "optimize", "rates", *inputs, "--live", *flags)


@pytest.fixture
def desk(tmp_path, cli):
    desk = Desk(tmp_path, cli)
    with FakeApi(desk) as desk.api:
        desk.write_spec(desk.api.url, price=PRICE)
        yield desk


def test_a_wasted_read_is_found_and_its_saving_is_proved_and_adopted(desk):
    report = desk.optimize("--goal", "cost", "--json").json
    assert (report["goal"], report["advice"], report["held_in"]["broken"]) == ("cost", "adopt", [])
    share = 1 - report["cost_after"] / report["cost_before"]
    low, high = report["saving"]["interval"]
    assert 0.5 < low <= share == pytest.approx(report["saving"]["share"]) and share <= high
    assert report["seconds_before"] > 0 and report["seconds_after"] > 0
    assert report["advice_reason"].startswith("It saves $") and "untested on new tasks" in report["advice_reason"]
    asked = next(call.prompt for call in desk.api.calls if call.model == "proposer")
    assert 'Step 2: read_file {"path": "archive.txt"} wrote 6 tokens and got 1,800 back' in asked
    assert desk.run(*shlex.split(report["advice_command"])[1:], "--yes").code == 0
    assert SHORTCUT in desk.skill.read_text()


def test_time_is_saved_on_a_model_with_no_price(desk):
    desk.write_spec(desk.api.url)
    refused = desk.optimize("--goal", "cost")
    assert (refused.code, desk.api.calls) == (1, []) and "--goal time" in refused.stderr
    desk.pause = 1.0
    report = desk.optimize("--goal", "time", "--max-metric-calls", 5, "--json").json
    assert (report["advice"], report["saving"]["of"], report["cost_before"]) == ("adopt", "time", None)
    assert report["seconds_before"] > report["seconds_after"]


def test_a_saving_that_loses_a_check_is_not_staged(desk):
    desk.edits = [SAVES | {"text": f"{SHORTCUT} Be curt."}]
    report = desk.optimize("--goal", "cost", "--max-metric-calls", 20, "--json").json
    assert (report["advice"], report["edits"]) == ("keep", [])
    assert report["candidates"][1]["reason"].startswith("it lost a check")
    assert [job["kind"] for job in report["next_jobs"]] == ["shrink", "harder"]


def test_a_saving_that_drops_an_untested_rule_is_not_advised(desk):
    desk.edits = [SAVES | {"op": "replace", "anchor": SAFEGUARD}]
    report = desk.optimize("--goal", "cost", "--json").json
    assert report["advice"] == "measure" and SAFEGUARD in report["advice_reason"]


def test_a_run_with_nothing_to_fix_leads_on_and_each_of_its_commands_plans(desk):
    ended = desk.optimize()
    report = desk.run("skills", "review", "latest", "--json").json
    assert [job["kind"] for job in report["next_jobs"]] == ["harder", "cost", "shrink"]
    assert report["advice_command"] == report["next_jobs"][0]["command"] and report["advice_command"] in ended.stdout
    assert (report["goal"], report["cost_after"]) == ("score", report["cost_before"])
    desk.api.calls.clear()
    for job in report["next_jobs"]:
        assert job["command"] in ended.stdout
        planned = desk.run(*shlex.split(job["command"])[1:])
        assert (planned.code, desk.api.calls) == (0, []), planned.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [(("--goal", "cost", "--reflection-lm", "none"), "needs a proposer"), (("--cut-untested",), "goes with --goal")],
)
def test_flags_that_cannot_work_together_are_refused_with_nothing_spent(desk, flags, message):
    refused = desk.optimize(*flags)
    assert (refused.code, desk.api.calls) == (1, []) and message in refused.stderr


def test_a_reworded_saving_is_proved_as_a_saving(desk):
    desk.optimize("--goal", "cost")
    (desk.root / "mine.md").write_text(f"{SKILL}Note: {SHORTCUT}\n")
    revised = desk.run("skills", "revise", "latest", "--from", "mine.md", "--live", "--json").json
    assert (revised["goal"], revised["advice"], revised["saving"]["standing"]) == ("cost", "adopt", "shown")
