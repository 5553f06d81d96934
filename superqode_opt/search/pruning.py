"""Leaving each edit out, to learn which tasks it fixes and to prune those that earn nothing."""

from collections.abc import Sequence

from superqode_opt.search.engine import Finalist, Problem
from superqode_opt.search.results import Results
from superqode_opt.skill.candidate import Candidate

_WAVE = 6
_MOST_TASKS = 24


def prune(problem: Problem, finalist: Finalist, *, keep: int = 0) -> Finalist:
    """Spends what the search has left, less `keep`. An edit that cannot be tested stays."""
    whole = finalist.candidate
    scorer = problem.scorer
    results = Results(problem)
    results.add(whole, results.root)
    failed = [t for t in results.baseline if t not in scorer.solved and t not in whole.examples]
    failed.sort(key=lambda task_id: not any(each.passed for each in scorer.samples(whole.snapshot, task_id)))
    size = max(1, min(_WAVE, (scorer.remaining - keep) // (2 * len(whole.edits) + 1)))

    def lost_by(version: Candidate, task_ids: Sequence[str]) -> list[str] | None:
        """Stops at the first wave in which it does worse. None where it was not tested to the end."""
        results.add(version, whole)
        for start in range(0, len(task_ids), size):
            if scorer.remaining - keep < 2 * size:
                return None
            wave = [t for t in results.run(whole, task_ids[start : start + size]) if results.own(whole)[t][0].score]
            if lost := results.confirm_losses(version, results.own(whole), results.run(version, wave)):
                return lost
        return [] if results.own(version) else None

    pruned = whole
    credit = dict(finalist.credit)
    # One at a time, and the longest first: of two edits that do the same job, each looks idle beside the other.
    for edit in sorted(whole.edits, key=lambda edit: -len(edit.text)):
        shorter = pruned.without([edit])
        if not shorter.edits or not scorer.admits(shorter.snapshot):
            continue
        credited = finalist.credit.get(edit, ())
        lost = lost_by(shorter, list(dict.fromkeys([*credited, *failed]))[:_MOST_TASKS])
        if lost:
            credit[edit] = tuple(sorted(lost))
        elif lost is not None and (credited or len(failed) <= _MOST_TASKS):
            pruned = shorter
    if pruned != whole:
        problem.ledger.record(pruned, "accepted", "pruned of edits that fixed nothing", parents=[whole])
    return Finalist(pruned, credit)
