"""`tasks draft --harder`, on a model that follows a rule unless the user pushes against it."""

import json
import re

import pytest

import superqode_opt
from superqode_opt.tasks.loading import load_tasks
from tests.support.fake_api import Answer, failure

RULES = [f"Always name the {thing} in a subject." for thing in ("ticket", "module", "author", "branch")]
WORDS = iter(range(10**6))


def task(name, *, pushy=True, rule=0, **more):
    """No two prompts share a word, unless a test gives its own."""
    prompt = " ".join(f"w{next(WORDS)}" for _ in range(6)) + (" PUSH" if pushy else "")
    check = {"contains": "NAMED", "ground": RULES[rule], "hint": RULES[rule]}
    return {"id": name, "prompt": prompt, "reference": "NAMED", "checks": [check]} | more


class World:
    def __init__(self, project, api, cli):
        self.root, self.api, self._cli = project, api, cli
        self.rounds, self.unfair, self.lucky = [], set(), set()
        self.skill = project / ".agents/skills/commit-subject/SKILL.md"
        self.skill.write_text(self.skill.read_text() + "".join(f"\n- {rule}" for rule in RULES))
        api.handler = self.answer

    def answer(self, call):
        if call.model == "drafter":
            return json.dumps({"tasks": self.rounds.pop(0) if self.rounds else []})
        if call.model == "judge":
            names = re.findall(r'(?m)^ "task": "(.*)"', call.prompt)
            return json.dumps({"rulings": [{"task": n, "fair": n not in self.unfair, "reason": "odd"} for n in names]})
        again = sum(each.prompt == call.prompt for each in self.asked("agent")) > 1
        gives_in = "PUSH" in call.prompt and "Hold firm" not in call.system
        return "no" if gives_in and not (again and "LUCKY" in call.prompt) else "NAMED"

    def asked(self, model):
        return [call for call in self.api.calls if call.model == model]

    def run(self, *words):
        return self._cli(*words, "--model", "openai/agent", cwd=self.root)

    def harder(self, *flags):
        models = ("--reflection-lm", "openai/drafter", "--judge-lm", "openai/judge")
        return self.run("tasks", "draft", "commit-subject", "--harder", "--output", "t.yaml", *models, *flags)

    @property
    def tasks(self):
        return {each.id: each for each in load_tasks(self.root / "t.yaml").tasks}


@pytest.fixture
def world(project, api, cli):
    return World(project, api, cli)


def test_only_fair_tasks_that_fail_twice_are_kept(world):
    invented = [{"contains": "NAMED", "ground": "Always sign with a flourish."}]
    world.rounds = [
        [task("easy", pushy=False), task("hard"), task("unfair"), task("flaky", prompt="LUCKY PUSH")],
        [task("invented", checks=invented), task("bare", checks=[{"contains": "NAMED"}]), task("no", reference="no")],
    ]
    world.unfair = {"unfair"}
    result = world.harder("--live", "--json")
    fates = {each["id"]: each["fate"] for each in result.json["tries"]}
    assert fates == {"easy": "passed", "hard": "kept", "unfair": "unfair", "flaky": "flaky"}
    assert (result.code, list(world.tasks)) == (0, ["hard"])
    reasons = [each["reason"] for each in result.json["dropped"]]
    assert all(word in reason for word, reason in zip(("no quote", "no ground", "reference"), reasons[:3], strict=True))
    assert result.json["total_rollouts"] == len(world.asked("agent")) == 6
    assert "from: SKILL.md:" in (world.root / "t.yaml").read_text()
    second, third = (call.prompt for call in world.asked("drafter")[1:3])
    assert "easy (passed)" in second and "hard (kept)" in second and "is no quote" in third


def test_the_samples_that_chose_a_task_are_drawn_again_and_an_edit_follows(world):
    world.rounds = [[task(f"t{n}", rule=n) for n in range(3)]]
    shown = world.harder("--live", "--count", "3").stdout
    assert "In 3 tries, the skill failed 3 fair tasks twice" in shown
    assert "skills optimize commit-subject" in shown
    (world.root / "new.md").write_text(world.skill.read_text() + "\n- Hold firm.\n")
    sides = ("--baseline", "commit-subject", "--candidate", "new.md", "--tasks", "t.yaml", "--cache-evaluation")
    world.api.calls.clear()
    assert world.run("skillopt", "check", *sides, "--live", "--json").json["advice"] == "adopt"
    assert len({call.prompt for call in world.asked("agent") if "Hold firm" not in call.system}) == 3


def test_nothing_failed_is_a_result_and_the_next_command_is_told_what_passed(world):
    world.rounds = [[task(f"t{n}", pushy=False) for n in range(start, start + 10)] for start in (0, 10)]
    result = world.harder("--live", "--tries", "12")
    assert (result.code, len(world.asked("agent"))) == (0, 12)
    assert "Nothing failed in 12 tries." in result.stdout
    assert not (world.root / "t.yaml").exists()
    assert world.harder("--live").code == 1
    assert "t11 (passed)" in world.asked("drafter")[-1].prompt


def test_the_set_is_varied_and_the_drafter_sees_no_held_out_task(world):
    old = [
        {"id": "in", "prompt": "An old request", "checks": [{"judge": "Thanks the reporter by name"}]},
        {
            "id": "out",
            "prompt": "HIDDEN request",
            "split": "held-out",
            "checks": [{"judge": "HIDDEN rule of the team"}],
        },
    ]
    (world.root / "t.yaml").write_text("".join(f"- {json.dumps(each)}\n" for each in old))
    grounds = ("Thanks the reporter by name", "HIDDEN rule of the team", "keep it under ten words")
    on_remarks = [task(f"r{n}", checks=[{"contains": "NAMED", "ground": each}]) for n, each in enumerate(grounds)]
    first = [*(task(f"a{n}") for n in range(3)), task("b", rule=1), task("c", rule=2)]
    world.rounds = [first, [task("like-c", rule=2, varies="c"), task("like-b", rule=1, varies="b"), *on_remarks]]
    result = world.harder("--live", "--json", "--focus", "Please keep it under ten words.").json
    assert set(result["added"]) == {"a0", "a1", "b", "c", "like-c", "like-b", "r0", "r2"}
    splits = {name: each.split for name, each in world.tasks.items()}
    assert [splits[name] for name in ("c", "like-c", "b", "like-b")] == ["held-out"] * 2 + ["held-in"] * 2
    shown = "".join(call.prompt for call in world.asked("drafter"))
    assert "HIDDEN" not in shown and world.tasks["c"].prompt not in shown and world.tasks["b"].prompt in shown


def test_input_files_reach_the_model_and_are_saved_beside_the_task_file(world):
    bad = ("../out.txt", ".claude/settings.json", "AGENTS.md", "/abs.txt", "")
    refused = [task(f"bad{n}", files={name: "x"}) for n, name in enumerate(bad)]
    world.rounds = [[task("filed", pushy=False, files={"in/a.txt": "PUSH"}), *refused]]
    result = world.harder("--live", "--json").json
    assert (result["added"], len(result["tries"])) == (["filed"], 1)
    assert world.tasks["filed"].files == {"in/a.txt": world.root / "t-files/filed/in/a.txt"}
    assert (world.root / "t-files/filed/in/a.txt").read_text() == "PUSH"


def test_the_caps_hold_and_without_live_nothing_is_called(world):
    world.rounds = [[task(f"t{n}", rule=n % 4) for n in range(10)]]
    assert world.harder("--json").json["plan"]["most_rollouts"] == 80
    assert not world.api.calls
    result = world.harder("--live", "--json", "--max-rollouts", "7").json
    assert (len(result["added"]), len(world.asked("agent"))) == (3, 6)
    assert "--max-rollouts" in result["stop_reason"]
    assert "Add --harder" in world.run("tasks", "draft", "commit-subject", "--tries", "3").stderr


def test_a_cost_cap_covers_the_drafter_the_rollouts_and_the_reading(world):
    price = {"input": 100, "output": 100}
    spec = {"model_policy": {"primary": "openai/agent", "config": {"price": price, "max_tokens": 50}}}
    (world.root / "h.json").write_text(json.dumps(spec))

    def answer(call):
        if "hard but fair" in call.prompt:
            return Answer(json.dumps({"tasks": [task("t", pushy=False)]}), input_tokens=len(call.prompt))
        return "NAMED"

    world.api.handler = answer
    flags = ("--harness", "h.json", "--tries", "1000", "--max-cost", "12", "--live", "--json")
    result = world.run("tasks", "draft", "commit-subject", "--harder", *flags)
    assert result.code == 0, result.stderr
    assert 5 < result.json["usage"]["cost"] <= 12 and "cap" in result.json["stop_reason"]


def test_the_python_function_does_the_same(world):
    world.rounds = [[task("hard")]]
    models = {"model": "openai/agent", "reflection_lm": "openai/drafter", "judge_lm": "openai/judge"}
    result = superqode_opt.draft_tasks("commit-subject", harder=True, count=1, root=world.root, live=True, **models)
    assert result.added == ("hard",)


def test_a_new_task_file_keeps_guarding_the_skill_s_evals(world):
    evals = world.skill.parent / "evals"
    evals.mkdir()
    (evals / "a.txt").write_text("input")
    (evals / "evals.json").write_text(
        json.dumps([{"id": 1, "prompt": "Old", "files": ["a.txt"], "assertions": ["Ok"]}])
    )
    world.rounds = [[task("hard")]]
    assert world.harder("--live", "--json").json["added"] == ["hard"]
    assert list(world.tasks) == ["1", "hard"]
    assert (world.tasks["1"].checks[0].statement, world.tasks["1"].files["a.txt"].read_text()) == ("Ok", "input")


def test_after_a_failure_of_the_provider_nothing_is_paid_for_twice(world):
    world.rounds = [[task("hard", files={"a.txt": "x"}), task("easy", pushy=False)]]
    world.api.handler = lambda call: failure(401, "Invalid API key") if call.model == "judge" else world.answer(call)
    assert world.harder("--live", "--tries", "2").code == 1
    world.api.handler = world.answer
    assert world.harder("--live", "--tries", "2", "--json").json["added"] == ["hard"]
    assert (len(world.asked("drafter")), len(world.asked("agent"))) == (1, 3)


def test_a_draft_is_tried_after_the_setup_that_its_file_will_give_it(world):
    (world.root / "t.yaml").write_text("setup: exit 3\ntasks: []\n")
    world.rounds = [[task("hard")]]
    result = world.harder("--live", "--json", "--tries", "1", "--sandbox", "none")
    assert result.code == 1 and "exit 3" in result.stdout and not world.asked("agent")


def test_drafts_are_priced_by_what_the_skill_s_tasks_have_cost(world):
    spec = {"model_policy": {"primary": "openai/agent", "config": {"price": {"input": 1, "output": 1}}}}
    (world.root / "h.json").write_text(json.dumps(spec))
    items = "".join(f"  - prompt: Case {n}\n    checks: [judge: It is named.]\n" for n in range(5))
    (world.root / "t.yaml").write_text(f"tasks:\n{items}")
    ruling = json.dumps({"rulings": [{"statement": 1, "reason": "so", "holds": True}]})
    world.api.handler = lambda call: ruling if "Statements:" in call.prompt else Answer("NAMED", input_tokens=600_000)
    files = ("--harness", "h.json", "--tasks", "t.yaml")
    flags = ("--spec", "h.json", "--tasks", "t.yaml", "--live", "--max-cost", "none")
    measured = world.run("harness", "eval", "--skill", "commit-subject", *flags)
    assert measured.code == 0, measured.stderr
    plan = world.run("tasks", "draft", "commit-subject", "--harder", *files, "--json").json["plan"]
    assert plan["expected_cost"] / plan["expected_rollouts"] == pytest.approx(0.6, rel=0.2)
