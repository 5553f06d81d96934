"""The real gepa on the referee, a simulated model with known ground truth."""

from functools import cache
from pathlib import Path
from statistics import fmean

import pytest

from benchmarks.search.ours import optimize, run_ours
from benchmarks.search.worlds import Interfering, Opaque, Referee


def over_http(cli, served, *flags):
    files = ("--harness", "harness.yaml", "--tasks", "eval-tasks.yaml", "--reflection-lm", "openai/reflector")
    return cli("skills", "optimize", "house-style", *files, "--live", "--json", *flags, cwd=served.root).json


@cache
def lineage(world, **flags):
    record = optimize(Opaque(world, held_in=30), confirm_rollouts=0, **flags)
    return [(entry.parents, entry.change, entry.fate, entry.reason) for entry in record.candidates]


def test_the_main_job(cli, referee):
    scores = []
    for seed in range(3):
        served = referee(seed, noise=0.05)
        record = over_http(cli, served, "--max-metric-calls", "400")
        truth, stats = served.truth(Path(record["staged_skill_path"]).read_text()), served.stats()
        scores.append(truth.score)
        assert (stats["held_out_leaks"], truth.memorised_lines) == (0, 0)
        assert record["total_rollouts"] == stats["rollouts"]
        assert served.skill_path.read_text() == served.world.seed_skill
        assert stats["peak_concurrency"] <= 8
    assert fmean(scores) >= 0.85


def test_the_same_seed_and_replies_give_the_same_run_at_any_concurrency():
    assert lineage(2, max_workers=1) == lineage(2, max_workers=16)


@pytest.mark.parametrize(
    "flags",
    [
        {"seed": 1},
        {"minibatch_size": 2},
        {"candidate_selection": "current_best"},
        {"candidate_selection": "epsilon_greedy"},
        {"frontier_type": "objective"},
        {"acceptance": "improvement_or_equal"},
        {"max_merge_invocations": 1},
    ],
    ids=str,
)
def test_each_search_flag_changes_the_search(flags):
    forked = {"use_merge": True, "max_merge_invocations": 2}
    # Candidates are seldom close enough for the choice of parent to matter. In world 17 they are.
    assert any(lineage(seed, **forked) != lineage(seed, **forked | flags) for seed in range(17, 37))


@pytest.mark.parametrize(
    "flags",
    [{"candidate_selection": "top_k_pareto"}, {"frontier_type": "instance"}, {"frontier_type": "cartesian"}],
    ids=str,
)
def test_the_other_selectors_and_frontiers_find_the_gain(flags):
    simulation = Referee(1)
    assert simulation.result(optimize(simulation, **flags).candidate.text).solved > 0.8


def test_a_merge_holds_the_edits_of_both_lineages():
    entries = optimize(Referee(4), use_merge=True, max_merge_invocations=2).candidates
    merges = [entry for entry in entries if len(entry.parents) == 2]
    assert 1 <= len(merges) <= 2
    first, second = (entries[parent] for parent in merges[0].parents)
    assert first.parents == second.parents
    assert set(merges[0].change.splitlines()) <= set(second.change.splitlines())
    assert merges[0].fate == "accepted"


def test_proposals_are_capped():
    assert optimize(Referee(1), max_candidate_proposals=2).spend.proposer.calls == 2


def test_the_ledger_tells_estimates_from_scores_measured_on_every_task():
    entries = optimize(Referee(1)).candidates
    assert [entry.estimated for entry in entries if entry.fate in ("baseline", "staged")] == [False, False]
    assert next(entry for entry in entries if entry.fate == "accepted").estimated


def test_a_safe_gain_is_staged_where_edits_interfere_and_any_wording_tips_tasks():
    results = [run_ours(Interfering(seed)) for seed in range(100, 104)]
    assert sum(result.solved > 0.65 and not result.breaks for result in results) >= 3
