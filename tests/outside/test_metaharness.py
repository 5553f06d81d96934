import json
import os
import shlex
import subprocess
import sys

import pytest

from superqode_opt.core.plugins import install_command
from tests.outside.world import HARMFUL, RULE, everything_in
from tests.support.agent_clis import loopback_only, use_agent
from tests.support.agent_mocks import AgentMock, Use
from tests.support.fake_api import failure

STAND_IN = """\
#!{python}
import json, pathlib, sys
script = pathlib.Path({script!r})
turn = len(list(script.parent.glob("turn-*")))
replacement = json.loads(script.read_text())[turn]
(script.parent / f"turn-{{turn}}").write_text(json.dumps([str(pathlib.Path.cwd()), *sys.argv, sys.stdin.read()]))
if replacement is None:
    sys.exit("not logged in")
spec = pathlib.Path("harness.yaml")
spec.write_text(spec.read_text().replace(*replacement))
usage = {{"input_tokens": 500_000, "cached_input_tokens": 200_000, "output_tokens": 0}}
print(json.dumps({{"type": "turn.completed", "usage": usage}}))
"""
GOOD = ["Be helpful.", f"Be helpful. {RULE}"]


@pytest.fixture
def codex(tmp_path):
    """A stand-in on PATH. `codex(*replacements)` scripts its turns, and gives a function that lists those taken."""
    folder = tmp_path / "stand-in"
    folder.mkdir()
    (folder / "codex").write_text(STAND_IN.format(python=sys.executable, script=str(folder / "script.json")))
    (folder / "codex").chmod(0o755)
    os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"

    def script(*replacements):
        (folder / "script.json").write_text(json.dumps(replacements))
        return lambda: [json.loads(file.read_text()) for file in sorted(folder.glob("turn-*"))]

    return script


def test_its_winner_comes_back_through_the_bounds_and_the_gate(world, optimize, run, codex):
    turns = codex(["agents:", "execution_policy: {allow_shell: true}\nagents:"], ["helpful", "kind"], GOOD)
    report = optimize("--backend", "codex", "--model", "agent-model", "--run-name", "one", "--json").json

    assert (report["verdict"], report["engine"]) == ("improved", "metaharness codex")
    assert [entry["fate"] for entry in report["candidates"]] == ["baseline", "dropped", "rejected", "staged"]
    assert (report["total_metric_calls"], report["total_rollouts"]) == (24, len(world.rollouts))
    assert {call.model for call in world.rollouts} == {"task"}
    assert all("agent-model" in turn and not turn[0].startswith(str(world.root)) for turn in turns())
    project = world.root / ".superqode/metaharness/desk"
    exported = everything_in(project)
    assert "An open ticket" in exported
    assert "unseen" not in exported
    assert os.environ["OPENAI_API_KEY"] not in exported
    ledger = run("harness", "optimize-ledger", project / "runs/one", "--json").json["candidates"]
    assert [entry["fate"] for entry in ledger] == ["baseline", "dropped", "rejected", "accepted"]


def test_a_winner_that_breaks_a_task_is_blocked(world, optimize, codex):
    codex(["Be helpful.", HARMFUL])
    report = optimize("--backend", "codex", "--budget", "1", "--json").json
    assert (report["verdict"], report["candidates"][1]["broke"]) == ("unchanged", ["open-0", "open-1"])


def test_it_stays_under_the_caps(world, optimize, codex):
    turns = codex(*[["Be ", f"Be {number} "] for number in range(9)])
    report = optimize("--backend", "codex", "--budget", "9", "--max-metric-calls", "20", "--json").json
    assert (report["total_metric_calls"], len(turns())) == (16, 2)
    assert "budget ran out" in report["stop_reason"]
    report = optimize("--backend", "codex", "--budget", "3", "--search-mode", "frontier", "--json").json
    assert len(turns()) == 2 + 3


def test_the_cost_cap_counts_the_agent(world, optimize, codex):
    turns = codex(*[["Be ", f"Be {number} "] for number in range(9)])
    world.spec.write_text(world.spec.read_text().replace("{base_url", "{price: {input: 0, output: 0}, base_url"))
    report = optimize("--backend", "codex", "--model", "gpt-4o", "--budget", "9", "--max-cost", "2.5", "--json").json
    assert (len(turns()), report["spend"]["cost"]) == (2, pytest.approx(2 * (0.3 * 2.5 + 0.2 * 1.25)))


def test_a_failing_agent_stops_the_run_and_a_resume_replays_its_earlier_proposals(world, optimize, run, codex):
    turns = codex(GOOD, None, ["helpful", "kind"])
    stopped = optimize("--backend", "codex", "--budget", "2")
    assert stopped.code == 1
    assert "not logged in" in stopped.stderr
    report = run("harness", "optimize", "--resume", "latest", "--json").json
    assert (report["verdict"], len(turns()), report["spend"]["proposer"]["calls"]) == ("improved", 3, 2)
    assert report["total_rollouts"] == len(world.rollouts)


def test_an_outage_is_not_scored_as_a_bad_candidate(world, optimize, codex):
    codex(GOOD)
    world.api.handler = lambda call: failure(401) if RULE in call.system else world.answer(call)
    assert optimize("--backend", "codex", "--budget", "1").code == 1


def test_a_missing_extra_names_the_install_command_but_export_needs_none(world, optimize, monkeypatch):
    monkeypatch.setitem(sys.modules, "metaharness", None)
    assert install_command("metaharness") in optimize("--backend", "codex").stderr
    assert optimize("--export-only", "--project-dir", "out").code == 0
    assert "--force" in optimize("--export-only", "--project-dir", "out").stderr
    assert "left alone" in optimize("--export-only", "--project-dir", ".agents", "--force").stderr
    assert world.api.calls == []


@pytest.mark.integration  # metaharness gives each command 10 s, too few on a machine that is busy with other tests.
def test_metaharness_runs_an_exported_project_by_itself(world, optimize, run, codex):
    world.tasks.write_text("tasks: [{id: one, prompt: A ticket, expect_contains: DONE}]\n")
    codex(["agents:", "execution_policy: {allow_shell: true}\nagents:"], GOOD)
    export = optimize("--export-only", "--budget", "2", "--objective", "Close well.", "--json").json
    subprocess.run(shlex.split(export["run_command"]), cwd=world.root, check=True, capture_output=True)

    (folder,) = (world.root / export["project_dir"] / "runs").iterdir()
    summary = run("harness", "optimize-inspect", folder, "--json").json
    assert (summary["verdict"], summary["baseline_score"], summary["best_score"]) == (None, 0, 1)
    assert len(world.rollouts) == 2, "the forbidden candidate must not run"


@pytest.mark.integration
@loopback_only
def test_the_real_codex_improves_a_spec(world, optimize):
    patch = (
        "*** Begin Patch\n*** Update File: harness.yaml\n@@\n"
        f"-    system_prompt: {GOOD[0]}  # too vague\n+    system_prompt: {GOOD[1]}  # too vague\n*** End Patch\n"
    )
    with AgentMock(lambda turn: "Added the closing word." if turn.results else Use("apply_patch", patch)) as mock:
        use_agent("codex", mock)
        result = optimize("--backend", "codex", "--budget", "1", "--json")

    assert result.json.get("verdict") == "improved", (result.stderr, mock.turns[-1].results)
    assert result.json["edits"][0]["why"] == "Added the closing word."
    assert result.json["spend"]["proposer"]["input_tokens"] > 0
    assert "unseen" not in mock.text


def test_the_plan_names_the_agent_that_proposes(optimize, codex):
    assert "proposer  codex, through metaharness" in optimize("--backend", "codex", "--dry-run").stdout


def test_an_exported_project_grades_judge_checks(world, optimize, run):
    (world.root / "tasks.yaml").write_text("- {id: a, prompt: Hello, checks: [{judge: It is polite.}]}\n")
    ruling = '{"rulings": [{"statement": 1, "reason": "It is.", "holds": true}]}'
    world.api.handler = lambda call: ruling if "Statements:" in call.prompt else "Good day."
    assert optimize("--export-only", "--project-dir", "out").code == 0
    result = run("harness", "optimize-score", world.root / "out", 1, cwd=world.root / "out/baseline")
    assert (result.code, result.stdout) == (0, "passed\n")


def test_an_export_takes_no_cluster(optimize):
    assert "--executor cannot be used with --export-only" in optimize("--export-only", "--executor", "dask").stderr
