"""`--search-model`: the search runs on a cheap model, and the gate and the proof on the harness's."""

import json
from collections import Counter

import pytest

from tests.support.fake_api import FakeApi

SKILL = "---\nname: shop\ndescription: Answers shoppers.\n---\n\n# Shop\n\n- Be polite.\n"
RULE = "- Explain refunds."


@pytest.fixture
def run(tmp_path, cli):
    """The cheap model follows the rule. The real one answers as the test says."""
    tasks = [
        {"id": f"{topic}{n}", "prompt": f"Question {n} on {topic}", "expect_contains": "RIGHT", "split": "held-in"}
        for topic in ("refunds", "sizes")
        for n in range(3)
    ]
    (tmp_path / "SKILL.md").write_text(SKILL)
    (tmp_path / "tasks.json").write_text(json.dumps(tasks))

    def run(real, *flags, command="optimize", live=("--live",)):
        def handler(call):
            if call.model == "proposer":
                return json.dumps({"edits": [{"op": "append", "text": RULE}]})
            passes = (follows if call.model == "cheap" else real)(call.system, call.prompt)
            return "RIGHT" if passes else "No idea."

        api.handler = handler
        api.calls.clear()
        env = {"OPENAI_BASE_URL": api.url} if live else {"ANTHROPIC_BASE_URL": ""}
        files = ("SKILL.md", "--tasks", "tasks.json", "--model", "openai/real", "--search-model", "cheap")
        result = cli("skills", command, *files, *live, "--json", *flags, cwd=tmp_path, env=env)
        return result.json, Counter(call.model for call in api.calls)

    with FakeApi(lambda call: "") as api:
        yield run


def follows(system, prompt):
    return "sizes" in prompt or RULE in system


def test_a_gain_that_carries_over_is_advised_and_the_real_model_runs_no_search(run):
    report, calls = run(follows, "--reflection-lm", "proposer")
    assert report["advice"] == "adopt"
    assert calls["cheap"] == 6 + report["total_metric_calls"] == 12
    assert calls["real"] == report["total_rollouts"] - calls["cheap"]
    assert any("The search ran on openai/cheap" in note for note in report["notes"])

    resumed, calls = run(follows, "--resume", "latest")
    assert (resumed["advice"], calls) == ("adopt", {})


@pytest.mark.parametrize(
    "real",
    [lambda system, prompt: "sizes" in prompt, lambda system, prompt: "sizes" in prompt and RULE not in system],
    ids=["no gain", "a loss"],
)
def test_a_gain_that_does_not_carry_over_is_not_advised(run, real):
    report, _ = run(real, "--reflection-lm", "proposer")
    assert (report["advice"], report["edits"]) == ("keep", [])
    assert [entry["fate"] for entry in report["candidates"] if RULE in entry["change"]] == ["blocked"]


def test_nothing_is_searched_for_where_the_real_model_fails_nothing(run):
    report, calls = run(lambda system, prompt: True, "--reflection-lm", "proposer")
    assert "nothing to fix" in report["stop_reason"]
    assert calls == {"real": 6}


def test_a_cut_that_only_the_cheap_model_can_bear_is_not_advised(run, tmp_path):
    (tmp_path / "SKILL.md").write_text(SKILL + f"{RULE}\n" * 30)
    report, calls = run(lambda system, prompt: system.count(RULE) > 1, "--reflection-lm", "none", command="shrink")
    assert calls["cheap"] > 6
    assert (report["advice"], report["edits"]) == ("keep", [])
    assert "blocked" in [entry["fate"] for entry in report["candidates"]]


def test_the_plan_prices_the_search_at_the_cheap_model(run):
    def plan(search_model):
        flags = ("--model", "anthropic/claude-opus-4-1", "--search-model", search_model)
        return run(follows, *flags, live=())[0]["plan"]

    alone, cheaper = plan("claude-opus-4-1"), plan("claude-haiku-4-5")
    assert (alone["search_model"], cheaper["search_model"]) == (None, "anthropic/claude-haiku-4-5")
    assert cheaper["expected_rollouts"] == alone["expected_rollouts"] + 6
    assert cheaper["expected_cost"] < alone["expected_cost"]
