import json

import pytest

from tests.outside.world import HARMFUL, RULE
from tests.support.fake_api import failure
from tests.support.tool_model import offered, results, use

PROPOSER = ("--reflection-lm", "proposer")


@pytest.fixture
def no_hints(world):
    """So that the proposer has to find the rule."""
    world.tasks.write_text(world.tasks.read_text().replace(f"    hint: {RULE}\n", ""))


def test_a_poor_system_prompt_is_improved_and_its_comments_survive(world, optimize, run, no_hints):
    before = world.spec.read_text()
    world.edits = [{"op": "replace", "anchor": "Be helpful.", "text": f"Be helpful. {RULE}", "why": "It is missing."}]
    report = optimize(*PROPOSER, "--objective", "Mind the closing word.", "--json").json

    assert (report["verdict"], report["kind"], report["best_score"], report["applied"]) == (
        "improved",
        "harness",
        1,
        False,
    )
    staged = (world.root / report["staged_skill_path"]).read_text()
    assert staged == before.replace("Be helpful.", f"Be helpful. {RULE}")
    assert world.spec.read_text() == before
    assert report["total_rollouts"] == len(world.rollouts)
    assert "Mind the closing word." in world.told_the_proposer
    assert "unseen" not in world.told_the_proposer

    summary = run("harness", "optimize-inspect", "latest", "--json").json
    assert (summary["verdict"], summary["held_out_best_score"], summary["fates"]) == ("improved", 1, {"staged": 1})
    assert "20% to 100%" in run("harness", "optimize-inspect", "latest").stdout
    ledger = run("harness", "optimize-ledger", "latest").stdout
    assert "#1 staged, 100%, from #0" in ledger
    assert f"+ system_prompt: Be helpful. {RULE}" in ledger


def test_hints_alone_improve_a_spec_and_apply_can_be_rolled_back(world, optimize, run):
    before = world.spec.read_text()
    result = optimize("--reflection-lm", "none", "--apply", "--run-name", "first")
    assert result.code == 0, result.stderr
    assert RULE in world.spec.read_text()
    assert "# too vague" in world.spec.read_text()
    assert run("harness", "optimize-inspect", "first").code == 0
    assert run("skills", "rollback", "desk", "--yes").code == 0
    assert world.spec.read_text() == before


def test_apply_changes_nothing_where_the_only_gain_breaks_a_task(world, optimize, no_hints):
    before, world.edits = world.spec.read_text(), [{"op": "append", "text": HARMFUL}]
    result = optimize(*PROPOSER, "--apply", "--budget", "2")
    assert (result.code, world.spec.read_text()) == (0, before)
    assert "--apply changed nothing" in result.stdout


def test_an_invalid_or_forbidden_candidate_costs_no_rollout(world, optimize, no_hints):
    world.edits = [
        {"op": "replace", "anchor": "Be helpful.", "text": "[unclosed"},
        {"op": "append", "text": "execution_policy: {allow_shell: true}"},
    ]
    report = optimize(*PROPOSER, "--budget", "2", "--json").json
    reasons = [entry["reason"] for entry in report["candidates"] if entry["fate"] == "dropped"]
    assert "not a valid spec" in reasons[0]
    assert "execution_policy.allow_shell" in reasons[1]
    assert {call.system for call in world.rollouts} == {world.rollouts[0].system}
    assert report["spend"]["proposer"]["calls"] == 2


@pytest.mark.parametrize(
    ("optimization", "refusal"),
    [
        ("{editable_surfaces: [agents.tools]}", None),
        ("{}", "needs `agents.tools` in optimization.editable_surfaces"),
        ("{editable_surfaces: [agents], protected_surfaces: [agents.tools]}", "protected_surfaces"),
    ],
)
def test_a_missing_tool_is_added_only_where_tools_are_editable(world, optimize, optimization, refusal):
    spec = world.spec.read_text().replace("skills: [desk]", "tools: [list_files]")
    world.spec.write_text(f"{spec}optimization: {optimization}\n")
    tasks = []
    for number in range(14):
        (world.root / f"{number}.txt").write_text(f"code {number}!")
        task = {"prompt": f"What is in note {number}?", "expect_contains": f"code {number}!"}
        tasks.append(task | {"files": {"note.txt": f"{number}.txt"}, "split": "in" if number < 6 else "out"})
    world.tasks.write_text(json.dumps(tasks))
    world.edits = [{"op": "replace", "anchor": "[list_files]", "text": "[list_files, read_file]"}]

    def answer(call):
        if call.model == "proposer":
            return world.answer(call)
        if "read_file" not in offered(call):
            return "I cannot read files."
        return results(call)[0] if results(call) else use("read_file", path="note.txt")

    world.api.handler = answer
    report = optimize(*PROPOSER, "--budget", "2", "--json").json
    assert "read_file" in world.told_the_proposer
    if refusal:
        assert report["verdict"] == "unchanged"
        assert refusal in report["candidates"][1]["reason"]
        assert not any("read_file" in offered(call) for call in world.rollouts)
    else:
        assert (report["verdict"], report["held_out"]["baseline_score"], report["held_out"]["best_score"]) == (
            "improved",
            0,
            1,
        )


def test_routing_moves_to_a_model_of_the_spec_and_survives_one_that_is_gone(world, optimize, no_hints):
    world.spec.write_text(
        world.spec.read_text().replace("  config:", "  fallbacks: [openai/gone, openai/large]\n  config:")
    )

    turns = iter(["gone", "large"])

    def answer(call):
        if call.model == "proposer":
            line = f"    model: openai/{next(turns, 'large')}"
            return json.dumps({"edits": [{"op": "insert_after", "anchor": "skills: [desk]", "text": line}]})
        return {"gone": failure(404, "no such model"), "large": "Hello. DONE"}.get(call.model, "Hello.")

    world.api.handler = answer
    report = optimize(*PROPOSER, "--json").json
    assert report["verdict"] == "improved"
    assert [edit["text"] for edit in report["edits"]] == ["    model: openai/large\n"]
    assert any(call.model == "gone" for call in world.rollouts)


def test_an_eval_result_is_evidence_without_its_held_out_rows(world, optimize, run, no_hints):
    result = run("harness", "eval", "--spec", "harness.yaml", "--tasks", "tasks.yaml", "--live", "--json").json
    for row in result["variants"][0]["tasks"]:
        row |= {"split": "held-in", "reason": f"seen before in {row['id']}"}
    (world.root / "eval.json").write_text(json.dumps(result))
    report = optimize(*PROPOSER, "--eval-result", "eval.json", "--json").json
    assert "seen before in open-5" in world.told_the_proposer
    assert "unseen" not in world.told_the_proposer
    assert report["spend"]["rollouts"]["baseline"] == 12


def test_a_stopped_run_resumes_without_paying_twice(world, optimize, run, no_hints):
    world.api.handler = lambda call: failure(401) if "unseen" in call.prompt else world.answer(call)
    stopped = optimize(*PROPOSER, "--objective", "Close well.", "--budget", "4", "--run-name", "again")
    assert stopped.code == 1
    world.api.handler, world.api.calls = world.answer, []
    result = run(*stopped.stderr.split("superqode-opt ")[-1].split(), "--json")
    assert result.json["verdict"] == "improved"
    paid = result.json["spend"]["rollouts"]
    assert sum("unseen" not in call.prompt for call in world.api.calls) == paid["confirm"]


def test_a_dry_run_calls_nothing_and_writes_nothing(world, optimize):
    result = optimize("--dry-run")
    assert "22, with 10 held out" in result.stdout
    assert optimize("--dry-run", "--export-only", "--json").json["exported"] is False
    assert (result.code, world.api.calls, (world.root / ".superqode").exists()) == (0, [], False)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--oss"], "--oss cannot be used without a metaharness"),
        (["--backend", "codex", "--use-merge"], "--use-merge cannot be used with metaharness"),
        (["--backend", "nope"], "The backends are"),
        (["--backend", "codex"], "not on the PATH"),
        (["--export-only", "--max-cost", "1"], "runs nothing"),
        (["--export-only", "--apply"], "runs nothing"),
        (["--eval-result", "tasks.yaml"], "is not a result of `harness eval"),
        (["--output", "better.yaml"], "names the run's folder"),
        (["--trace-evidence", "tasks.yaml"], "held-out task"),
        (["--reflection-lm", "none", "--objective", "Be better."], "has no proposer"),
    ],
)
def test_bad_flags_are_refused_before_any_spend(world, optimize, flags, message):
    result = optimize(*flags)
    assert (result.code, world.api.calls) == (1, [])
    assert message in result.stderr
