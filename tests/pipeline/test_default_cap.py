"""The cap that every run has, and the estimate that it comes from."""

import json
import os
import pty
import re
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.pipeline.project import behave, result_of, rule
from tests.support.fake_api import Answer
from tests.support.tool_model import Use, results

PRICE = {"input": 1.0, "output": 10.0}
OWN_MODEL = ("--reflection-lm", "worker")
CHECK = shlex.split("skillopt check --baseline style/SKILL.md --candidate new.md --harness harness.yaml")
CHECK += ["--tasks", "tasks.json", "--json"]


class Billed:
    """Each rollout reports so many tokens, whatever the plan guessed."""

    def __init__(self, project, sent=100, written=400):
        self.sent, self.written, self.cost, self.limits = sent, written, 0.0, set()
        project.api.handler = self
        project.write_spec(price=PRICE)
        project.write_tasks(held_in=2, held_out=0)
        (project.root / "new.md").write_text(f"{project.skill.read_text()}{rule('unit')}\n")

    def __call__(self, call):
        self.limits.add(call.body.get("max_tokens") or call.body.get("max_completion_tokens"))
        sent, written = self.sent, self.written
        if '"edits"' in call.prompt:
            call.body["model"] = "proposer"
            sent, written = 1_000, 400
        self.cost += (sent * PRICE["input"] + written * PRICE["output"]) / 1e6
        return Answer(behave(call), False, sent, written)


def test_a_model_that_thinks_stops_at_the_default_cap_and_goes_on_to_the_same_result(project):
    model = Billed(project, written=20_000)
    stopped = project.optimize(*OWN_MODEL)
    assert stopped.code == 1 and "default cap of $2.00" in stopped.stderr and "past its cap" in stopped.stderr
    assert 1.7 < model.cost <= 2
    resumed = project.follow(stopped.stderr)
    assert resumed.json["spend"]["cost"] == pytest.approx(model.cost)
    assert resumed.json["total_rollouts"] == project.rollouts and model.limits == {None}
    assert result_of(resumed) == result_of(project.optimize(*OWN_MODEL, "--max-cost", "None"))


def test_a_check_goes_on_with_the_command_that_it_prints_and_pays_for_nothing_twice(project):
    Billed(project, written=20_000)
    stopped = project.run(*CHECK, "--live")
    assert stopped.code == 1 and "default cap" in stopped.stderr
    assert project.follow(stopped.stderr).json["advice"] == "adopt"
    in_two_goes = project.rollouts
    assert project.run(*CHECK, "--live", "--max-cost", "none").json["total_rollouts"] == in_two_goes


def test_a_terminal_asks_at_the_default_cap(project):
    model = Billed(project, written=20_000)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "superqode_opt", *CHECK, "--live"]
    with subprocess.Popen(command, cwd=project.root, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE) as process:
        os.close(theirs)
        os.write(ours, b"y\n" * 3)
        shown = b""
        with suppress(OSError):  # Linux raises it once the other end has closed.
            while chunk := os.read(ours, 4096):
                shown += chunk
        printed = process.stdout.read()
    os.close(ours)
    assert shown.count(b"Go on, up to $") == 1 and model.cost > 2
    assert json.loads(printed)["advice"] == "adopt"


def test_a_plan_goes_by_stored_rollouts_once_there_are_some(project):
    Billed(project, written=20_000)
    guess = project.run(*CHECK).json["plan"]
    assert not guess["measured"] and guess["max_cost"] == 2 and guess["expected_seconds"] > 0
    assert project.run(*CHECK, "--max-cost", "none").json["plan"]["max_cost"] is None
    project.run(*CHECK, "--live", "--max-cost", "none")
    plan = project.run(*CHECK).json["plan"]
    assert plan["measured"] and plan["expected_cost"] == pytest.approx(0.2001 * plan["expected_rollouts"])
    assert plan["max_cost"] == pytest.approx(2 * plan["expected_cost"], abs=0.01)
    assert plan["expected_seconds"] < guess["expected_seconds"]


def test_a_cap_pays_for_an_agent_whose_ceiling_is_far_above_its_cost(project):
    model = Billed(project, sent=87_000)
    spec = json.loads(project.spec.read_text()) | {"flavor": "coding"}
    project.spec.write_text(json.dumps(spec))
    run = project.optimize(*OWN_MODEL, "--max-cost", 6)
    assert run.code == 0 and any('"edits"' in call.prompt for call in project.api.calls) and model.cost <= 6


@pytest.mark.parametrize("cap", [1, 4])
def test_a_cap_cuts_short_an_agent_that_costs_far_more_than_the_ones_before_it(project, cap):
    """Each call costs $0.10. The first task takes one, and the others would take twenty each."""
    Billed(project)
    project.write_spec(price=PRICE, max_tokens=10_000)
    project.spec.write_text(json.dumps(json.loads(project.spec.read_text()) | {"flavor": "coding"}))

    def agent(call):
        if "date number 0" in json.dumps(call.messages) or len(results(call)) == 19:
            return Answer("well done", False, 1, 10_000)
        return Use("list_files", False, 1, 10_000, {"glob": "*"})

    project.api.handler = agent
    files = ("--spec", "harness.yaml", "--tasks", "tasks.json")
    run = project.run("harness", "eval", *files, "--live", "--max-cost", cap, "--max-workers", 3)
    assert run.code == 1 and "past --max-cost" in run.stderr
    assert cap / 2 < 0.1 * len(project.api.calls) <= cap + 3 * 0.1


def test_a_cap_that_cannot_pay_for_a_search_says_so_with_the_cap_that_can(project):
    model = Billed(project, sent=87_000)
    stopped = project.optimize(*OWN_MODEL, "--max-cost", 2)
    assert stopped.code == 1 and "cannot pay for a search" in stopped.stderr and project.rollouts == 6
    report = project.follow(stopped.stderr).json
    assert report["advice"] == "adopt" and report["spend"]["cost"] == pytest.approx(model.cost)


def test_the_second_estimate_says_what_a_proof_would_take(project):
    billed = Billed(project, written=2_000)
    project.write_tasks(held_in=1, held_out=0)
    project.skill.write_text(f"{project.skill.read_text()}{rule('link')}\n")
    run = project.optimize(*OWN_MODEL, "--max-cost", "none")
    rollouts, dollars = re.search(
        r"it can take (\d+) rollouts \(about \$([\d.]+)", " ".join(run.stderr.split())
    ).groups()
    assert run.json["advice"] == "adopt"
    assert run.json["total_rollouts"] <= int(rollouts) and billed.cost <= float(dollars)


def test_a_search_model_without_a_price_is_named(project):
    Billed(project)
    files = ("style/SKILL.md", "--tasks", "tasks.json", "--harness", "harness.yaml")
    plan = project.run("skills", "optimize", *files, "--search-model", "unheard-of", "--json").json["plan"]
    assert any("unheard-of has no known price" in warning for warning in plan["warnings"])


def test_a_proposer_without_a_price_hides_no_known_cost(project):
    project.write_spec(price=PRICE)
    project.optimize()
    report = project.run("skills", "review", "latest", "--json").json
    assert report["spend"]["cost"] is None
    assert "for the calls that have a known price" in Path(report["report_md_path"]).read_text()
