"""Leaving each edit out, to learn which tasks it fixes and to prune those that earn nothing."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from superqode_opt.artifacts.candidate import Candidate, Edit
from superqode_opt.core.outcome import Outcome
from superqode_opt.search.engine import Finalist, Problem
from superqode_opt.search.words import WordIndex

_TASKS_PER_EDIT = 6
_TASKS_BEFORE_PRUNING = 20
_FIXES_THAT_MAY_BE_CHANCE = 2


@dataclass(frozen=True, slots=True)
class Evidence:
    fixes: tuple[str, ...] = ()
    """Tasks that do worse without the edit."""
    tested: int = 0
    """Tasks that were run without it. With none, `fixes` holds those that improved when the search added it."""


@dataclass(frozen=True)
class Pruned:
    candidate: Candidate
    evidence: Mapping[Edit, Evidence]


def prune(problem: Problem, finalist: Finalist, *, keep: int = 0) -> Pruned:
    """Spends what the search has left, less `keep`. An edit that cannot be tested stays."""
    ablation, candidate = _Ablation(problem, finalist, keep), finalist.candidate
    if len(candidate.edits) < 2:
        return Pruned(candidate, ablation.from_credit())
    share = max(1, min(_TASKS_PER_EDIT, (problem.scorer.remaining - keep) // (2 * len(candidate.edits))))
    evidence = ablation.from_credit() | ablation.leave_out(candidate, candidate.edits, share)
    # One at a time, and the longest first: of two edits that do the same job, each looks idle beside the other.
    for edit in sorted(candidate.edits, key=lambda edit: -len(edit.text)):
        if evidence[edit].fixes or len(candidate.edits) == 1:
            continue
        found = ablation.leave_out(candidate, [edit], _TASKS_BEFORE_PRUNING).get(edit)
        if found and not found.fixes:
            candidate = candidate.without([edit])
        elif found:
            evidence[edit] = found
    if candidate != finalist.candidate:
        reason = "pruned of edits that fixed nothing"
        problem.ledger.record(candidate, "accepted", reason, parents=[finalist.candidate])
    return Pruned(candidate, evidence)


class _Ablation:
    def __init__(self, problem: Problem, finalist: Finalist, keep: int) -> None:
        self._problem, self._finalist, self._keep = problem, finalist, keep
        baseline = problem.scorer.baseline
        failed = {
            task.id: f"{task.prompt} {(outcome := baseline.typical(task.id)).output} {outcome.reason}"
            for task in problem.tasks
            if baseline.status(task.id) != "passed" and task.id not in finalist.candidate.examples
        }
        self._failed, self._index = list(failed), WordIndex(failed)

    def from_credit(self) -> dict[Edit, Evidence]:
        return {edit: Evidence(self._finalist.credit.get(edit, ())) for edit in self._finalist.candidate.edits}

    def leave_out(self, candidate: Candidate, edits: Sequence[Edit], count: int) -> dict[Edit, Evidence]:
        """Each edit's evidence from up to `count` tasks that the finalist does better on than the baseline."""
        scorer, whole = self._problem.scorer, self._finalist.candidate.snapshot
        versions = {edit: candidate.without([edit]).snapshot for edit in edits}
        likely = {e: self._likely_tasks(e)[:count] for e in edits if not self._problem.artifact.violations(versions[e])}
        turns = [(edit, tasks[rank]) for rank in range(count) for edit, tasks in likely.items() if rank < len(tasks)]
        half = self._keep + max(0, scorer.remaining - self._keep) // 2
        scorer.run(scorer.affordable(dict.fromkeys((whole, task_id) for _, task_id in turns), keep=half))
        pairs = {(versions[edit], task_id): edit for edit, task_id in turns if self._gain(task_id) > 0}
        affordable = scorer.affordable(pairs, keep=self._keep)
        outcomes = dict(zip(affordable, scorer.run(affordable), strict=True))
        # A lone task that did worse may have failed by chance, and would keep an idle edit alive.
        worse = [pair for pair, outcome in outcomes.items() if self._needs_the_edit(outcome)]
        counts = Counter(pairs[pair] for pair in worse)
        doubted = [pair for pair in worse if counts[pairs[pair]] <= _FIXES_THAT_MAY_BE_CHANCE]
        doubted = doubted[: max(0, scorer.remaining - self._keep)]
        outcomes |= zip(doubted, scorer.run(doubted, fresh=True), strict=True)
        evidence: dict[Edit, Evidence] = {}
        for pair, outcome in outcomes.items():
            if outcome.status != "error":
                old = evidence.get(pairs[pair], Evidence())
                fixes = (*old.fixes, outcome.task_id) if self._needs_the_edit(outcome) else old.fixes
                evidence[pairs[pair]] = Evidence(fixes, old.tested + 1)
        # Finding no use for an edit proves little unless the tasks that it was added for were among those tried.
        tried = set(affordable)
        return {
            edit: found
            for edit, found in evidence.items()
            if found.fixes or found.tested >= 3 or any((versions[edit], t) in tried for t in self._credited(edit))
        }

    def _needs_the_edit(self, without: Outcome) -> bool:
        with_it = self._problem.scorer.samples(self._finalist.candidate.snapshot, without.task_id)[-1]
        return without.status != "error" and without.score < with_it.score

    def _credited(self, edit: Edit) -> list[str]:
        return [task_id for task_id in self._finalist.credit.get(edit, ()) if task_id in self._failed]

    def _gain(self, task_id: str) -> float:
        """Of the finalist over the baseline, or 0 where it is not measured."""
        scorer = self._problem.scorer
        samples = scorer.samples(self._finalist.candidate.snapshot, task_id)
        return samples[-1].score - scorer.baseline.mean_score(task_id) if samples else 0.0

    def _likely_tasks(self, edit: Edit) -> list[str]:
        scorer, whole = self._problem.scorer, self._finalist.candidate.snapshot
        ranked = dict.fromkeys([*self._credited(edit), *self._index.affinity(f"{edit.text} {edit.why}", self._failed)])
        return [task_id for task_id in ranked if not scorer.samples(whole, task_id) or self._gain(task_id) > 0]
