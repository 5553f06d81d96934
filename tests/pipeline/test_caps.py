"""Each cap, checked against what the server was asked for and billed."""

import re
import time
from dataclasses import replace
from random import Random

import pytest

from superqode_opt.core.usage import estimate_tokens
from tests.pipeline.project import behave, result_of
from tests.support.fake_api import Answer, failure

PRICE = {"input": 10.0, "output": 100.0}


class Meter:
    """A noisy model that answers as task model and proposer alike, at uneven speed, and keeps the bill."""

    def __init__(self, project, seed, noise=0.1, fill=None):
        self.seed, self.noise, self.fill, self.tasks, self.proposer = seed, noise, fill, [], []
        project.api.handler = self
        project.write_spec(price=PRICE, max_tokens=200)

    def __call__(self, call):
        rng, proposing = Random(f"{self.seed} {call.number}"), '"edits"' in call.prompt
        time.sleep(rng.random() / 500)
        text = behave(replace(call, body=call.body | {"model": "proposer"}) if proposing else call)
        limit = call.body.get("max_tokens") or call.body.get("max_completion_tokens") or 50_000
        sent, written = estimate_tokens(call.system + call.prompt), max(1, int(limit * (self.fill or rng.random())))
        (self.proposer if proposing else self.tasks).append((sent * PRICE["input"] + written * PRICE["output"]) / 1e6)
        return Answer("oops" if not proposing and rng.random() < self.noise else text, False, sent, written)

    @property
    def cost(self):
        return sum(self.tasks + self.proposer)


OWN_MODEL = ("--reflection-lm", "worker")


def least(project, flag, *flags):
    run = project.optimize(flag, "1e-6" if flag == "--max-cost" else 1, *flags)
    assert run.code == 1 and not project.api.calls
    return float(re.search(r"The least is ([\d.]+)\.", run.stderr)[1])


@pytest.mark.parametrize("seed", range(4))
def test_caps_on_rollouts_hold(project, seed):
    rng, meter = Random(seed), Meter(project, seed, noise=0.2)
    flags = (*OWN_MODEL, "--max-cost", "none", "--max-workers", rng.randint(2, 16), "--repeats", rng.randint(1, 2))
    search, whole = rng.randint(1, 30), int(least(project, "--max-rollouts", *flags)) + rng.randint(0, 30)
    report = project.optimize(*flags, "--max-metric-calls", search, "--max-rollouts", whole).json
    assert report["total_rollouts"] == len(meter.tasks) <= whole
    assert report["total_metric_calls"] <= report["metadata"]["max_metric_calls"] <= search


@pytest.mark.parametrize("seed", range(4))
def test_caps_on_cost_hold_and_the_run_finishes(project, seed):
    rng, meter = Random(seed), Meter(project, seed)
    whole, proposer = least(project, "--max-cost", *OWN_MODEL) * rng.uniform(1, 2), rng.uniform(0.1, 1)
    caps = ("--max-cost", whole, "--max-reflection-cost", proposer, "--max-workers", rng.randint(2, 16))
    report = project.optimize(*OWN_MODEL, *caps).json
    assert meter.cost <= whole and sum(meter.proposer) <= proposer
    assert report["spend"]["cost"] == pytest.approx(meter.cost)


def test_a_cost_cap_shrinks_the_search_and_the_gate_is_still_paid_for(project):
    project.write_tasks(held_in=12, held_out=12)
    meter = Meter(project, 0, noise=0, fill=1.0)
    cap = least(project, "--max-cost", *OWN_MODEL) * 1.6
    run = project.optimize(*OWN_MODEL, "--max-cost", cap, "--max-metric-calls", 500)
    assert run.code == 0 and "--max-cost may not stretch" in run.stderr
    assert meter.cost <= cap and run.json["held_out"] and run.json["edits"]


def test_a_small_cap_on_the_proposer_shortens_its_reply_before_it_refuses_it(project):
    meter = Meter(project, 0, noise=0, fill=1.0)
    report = project.optimize(*OWN_MODEL, "--max-reflection-cost", 0.2).json
    assert len(meter.proposer) == 1 and "--max-reflection-cost" in report["stop_reason"] and report["edits"]


def test_a_cap_below_the_task_count_still_yields_a_gain(project):
    project.write_tasks(held_in=10)
    report = project.optimize("--max-metric-calls", 8).json
    assert report["total_metric_calls"] <= 8 and report["best_score"] > report["baseline_score"]


@pytest.mark.parametrize("flag", ["--max-cost", "--max-reflection-cost"])
def test_a_cost_cap_with_no_known_price_is_refused(project, flag):
    run = project.optimize(flag, 5)
    assert run.code == 1 and "known price" in run.stderr and not project.api.calls


def test_the_least_that_is_named_is_the_least_that_works(project):
    reserve = int(least(project, "--max-rollouts"))
    assert project.optimize("--max-rollouts", reserve - 1).code == 1
    assert project.optimize("--max-rollouts", reserve).code == 0


def test_a_cap_changed_on_resume_stops_the_run_and_never_steers_its_search(project):
    expected = result_of(project.optimize())
    project.api.calls.clear()
    project.api.handler = lambda call: behave(call) if call.number < 5 else failure(401)
    project.optimize("--max-workers", 1)
    project.api.handler = behave
    stopped = project.resume("--max-rollouts", 14)
    assert stopped.code == 1 and "is sure to be enough" in stopped.stderr and project.rollouts <= 14 + 1
    assert re.search(r"--resume .* --max-rollouts \d+$", stopped.stderr.rstrip())
    assert result_of(project.resume("--max-rollouts", 1000)) == expected


def test_a_run_that_outspends_its_plan_stops_at_the_cap_and_goes_on_under_a_higher_one(project):
    meter = Meter(project, 0, noise=0, fill=1.0)
    project.write_tasks(held_in=10)
    project.write_spec(price=PRICE, max_tokens=8000)
    cap = least(project, "--max-cost", *OWN_MODEL)
    stopped = project.optimize(*OWN_MODEL, "--max-cost", cap)
    assert stopped.code == 1 and "past --max-cost" in stopped.stderr and meter.cost <= cap
    assert project.resume("--max-cost", 1000).json["spend"]["cost"] == pytest.approx(meter.cost)


@pytest.mark.parametrize("seed", range(2))
def test_caps_hold_in_a_gate_with_no_search(project, seed):
    meter, cap = Meter(project, seed, noise=0.3), 36 + 4 * seed
    (project.root / "new.md").write_text(project.skill.read_text().replace("date", "unit"))
    check = "skillopt check --baseline style/SKILL.md --candidate new.md --harness harness.yaml --tasks tasks.json"
    run = project.run(*check.split(), "--live", "--json", "--max-rollouts", cap)
    assert run.code == 2 and run.json["total_rollouts"] == len(meter.tasks) <= cap
    meter.fill, meter.tasks = 1.0, []
    assert project.run(*check.split(), "--live", "--max-cost", 0.8 + seed / 20).code in (1, 2)
    assert 0 < meter.cost <= 0.8 + seed / 20
