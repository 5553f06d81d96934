"""Leaving each edit out, to learn which tasks it fixes and to prune those that earn nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from superqode_opt.search.engine import Finalist, Problem
from superqode_opt.search.results import Results
from superqode_opt.skill.candidate import Candidate, Edit

_WAVE = 6
_MOST_TASKS = 24


@dataclass(frozen=True, slots=True)
class Evidence:
    fixes: tuple[str, ...] = ()
    """Tasks that do worse without the edit."""
    tested: int = 0
    """Tasks that were run without it. With none, `fixes` holds those that improved when the search added it."""


def prune(problem: Problem, finalist: Finalist, *, keep: int = 0) -> tuple[Candidate, Mapping[Edit, Evidence]]:
    """Spends what the search has left, less `keep`. An edit that cannot be tested stays."""
    whole = candidate = finalist.candidate
    scorer, results, evidence = problem.scorer, Results(problem), {}
    results.add(whole, results.root)
    failed = [t for t in results.baseline if t not in scorer.solved and t not in whole.examples]
    failed.sort(key=lambda task_id: not any(each.passed for each in scorer.samples(whole.snapshot, task_id)))
    size = max(1, min(_WAVE, (scorer.remaining - keep) // (2 * len(whole.edits) + 1)))

    def without(edit: Edit, task_ids: Sequence[str]) -> Evidence | None:
        """Stops at the first wave that needs the edit. None where the budget ends before that."""
        version = candidate.without([edit])
        results.add(version, whole)
        for start in range(0, len(task_ids), size):
            if scorer.remaining - keep < 2 * size:
                return None
            wave = [t for t in results.run(whole, task_ids[start : start + size]) if results.own(whole)[t][0].score]
            if fixes := results.confirm_losses(version, results.own(whole), results.run(version, wave)):
                return Evidence(tuple(sorted(fixes)), len(results.own(version)))
        return Evidence((), len(results.own(version)))

    # One at a time, and the longest first: of two edits that do the same job, each looks idle beside the other.
    for edit in sorted(whole.edits, key=lambda edit: -len(edit.text)):
        if len(candidate.edits) < 2 or not scorer.admits(candidate.without([edit]).snapshot):
            continue
        credited = finalist.credit.get(edit, ())
        found = without(edit, list(dict.fromkeys([*credited, *failed]))[:_MOST_TASKS])
        if found and found.fixes:
            evidence[edit] = found
        elif found and found.tested and (credited or len(failed) <= _MOST_TASKS):
            candidate = candidate.without([edit])
    if candidate != whole:
        problem.ledger.record(candidate, "accepted", "pruned of edits that fixed nothing", parents=[whole])
    return candidate, evidence
