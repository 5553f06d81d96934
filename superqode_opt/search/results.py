"""What the search has measured, and what it expects where it has not.

Running every candidate on every task is where plain GEPA spends most of its rollouts. Here a child is expected to do
as its parent did until it has run the task itself. That steers the search and nothing else: the gate measures.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from random import Random

from superqode_opt.core.outcome import Outcome
from superqode_opt.core.text import one_line, plural
from superqode_opt.search.engine import Problem
from superqode_opt.skill.candidate import Candidate, Edit

Outcomes = Sequence[Outcome]

_WAVE = 6
_TRIES_FOR_A_GAIN = 10
"""A child that improves nothing in so many rollouts has lost."""
_FEW_GAINS = 2
_MOST_TARGETS = 24
_MOST_WEIGHT_OF_A_LOSS = 2
"""The passing tasks are run in order of risk, so they are no fair sample of the rest."""


def mean_score(samples: Outcomes) -> float:
    """A task is run again because its first sample stood out, so that one then no longer counts."""
    counted = samples[1:] or samples
    return sum(outcome.score for outcome in counted) / len(counted)


def loses_a_check(before: Outcomes, after: Outcomes) -> bool:
    """Whether one that always passed before never passes after. An error passes nothing."""
    return not set.intersection(*map(passed_checks, before)) <= set().union(*map(passed_checks, after))


def change_in_score(before: Outcomes, after: Outcomes) -> float:
    """A fall that loses no check for good is chance, and counts as none."""
    change = round(mean_score(after) - mean_score(before), 9)
    if change < 0 and not loses_a_check(before, after):
        return 0.0
    return change


def passed_checks(outcome: Outcome) -> set[int]:
    results = [check.passed for check in outcome.checks] or [outcome.passed]
    return {number for number, passed in enumerate(results) if passed and outcome.status != "error"}


class Results:
    def __init__(self, problem: Problem) -> None:
        self._scorer = problem.scorer
        order = Random(problem.options.seed).sample([task.id for task in problem.tasks], len(problem.tasks))
        self.root = problem.candidate(problem.artifact.text)
        self.baseline = {task_id: list(self._scorer.baseline.samples[task_id]) for task_id in order}
        self.breakable = set(self._scorer.breakable)
        self.parents: dict[Candidate, Candidate] = {}
        self._measured = {self.root: self.baseline}
        self._runs: Counter[str] = Counter()
        self._losses: Counter[str] = Counter()
        self._false_alarms: Counter[str] = Counter()

    def add(self, child: Candidate, parent: Candidate) -> None:
        if child not in self._measured:
            self._measured[child] = {}
            self.parents[child] = parent

    def own(self, candidate: Candidate) -> Mapping[str, Outcomes]:
        return self._measured.get(candidate, {})

    def run(self, candidate: Candidate, task_ids: Sequence[str]) -> list[str]:
        """Make sure of one sample of each task, as far as the budget goes. Gives the tasks that have one."""
        own = self._measured[candidate]
        for task_id in task_ids:
            if task_id not in own and (paid_for := self._scorer.known(candidate.snapshot, task_id)):
                own[task_id] = [paid_for]
        self._draw(candidate, [task_id for task_id in task_ids if task_id not in own])
        return [task_id for task_id in task_ids if task_id in own]

    def resample(self, candidate: Candidate, task_ids: Iterable[str], *, up_to: int) -> None:
        """One more sample of each task that has fewer than `up_to`, as far as the budget goes."""
        own = self._measured[candidate]
        self._draw(candidate, [task_id for task_id in task_ids if len(own[task_id]) < up_to])

    def _draw(self, candidate: Candidate, task_ids: Sequence[str]) -> None:
        own = self._measured[candidate]
        affordable = [(candidate.snapshot, task_id) for task_id in task_ids[: self._scorer.remaining]]
        for outcome in self._scorer.run(affordable, anew=True):
            if outcome.task_id not in own:
                self._runs[outcome.task_id] += 1
            own.setdefault(outcome.task_id, []).append(outcome)

    def confirm_losses(self, candidate: Candidate, rival: Candidate, task_ids: Iterable[str]) -> list[str]:
        """The tasks on which it twice loses a check that the rival twice passes; thrice, after a false alarm."""
        own = self._measured[candidate]

        def still_lost(suspects: Iterable[str]) -> list[str]:
            before = self.expected(rival)
            return [task_id for task_id in suspects if loses_a_check(before[task_id], own[task_id])]

        suspects = still_lost(task_ids)
        new = {task_id for task_id in suspects if len(own[task_id]) == 1}
        self.resample(candidate, suspects, up_to=2)
        self.resample(candidate, filter(self._false_alarms.get, still_lost(suspects)), up_to=3)
        self.resample(rival, self.run(rival, still_lost(suspects)), up_to=2)
        lost = still_lost(suspects)
        self._losses.update(new.intersection(lost))
        self._false_alarms.update(set(suspects).difference(lost))
        return lost

    def expected(self, candidate: Candidate) -> Mapping[str, Outcomes]:
        return {**self.baseline, **self._since_baseline(candidate)}

    def gain(self, candidate: Candidate) -> float:
        """Over the baseline, in tasks."""
        changed = self._since_baseline(candidate).items()
        return round(sum(change_in_score(self.baseline[task_id], samples) for task_id, samples in changed), 9)

    def credit(self, candidate: Candidate) -> dict[Edit, tuple[str, ...]]:
        """For each edit in its line of descent, the tasks that rose between a run without it and the next with it."""
        found: defaultdict[Edit, dict[str, None]] = defaultdict(dict)
        latest: dict[str, Candidate] = {}
        for version in reversed(list(self._line(candidate))):
            parent = self.parents[version]
            for edit in version.without(parent.edits).edits:  # It may reword one that is gone, and do its work.
                for gone in parent.without(version.edits).edits:
                    found[edit] |= found[gone]
            for task_id, samples in self.own(version).items():
                earlier = latest.get(task_id, self.root)
                latest[task_id] = version
                if task_id not in version.examples and mean_score(samples) > mean_score(self.own(earlier)[task_id]):
                    for edit in version.without(earlier.edits).edits:
                        found[edit][task_id] = None
        return {edit: tuple(task_ids) for edit, task_ids in found.items()}

    def share_passed(self, candidate: Candidate) -> float:
        return sum(samples[-1].passed for samples in self.expected(candidate).values()) / len(self.baseline)

    def breaks(self, candidate: Candidate) -> list[str]:
        changed = self._since_baseline(candidate).items()
        return [t for t, samples in changed if t in self.breakable and loses_a_check(self.baseline[t], samples)]

    def unchecked(self, candidate: Candidate) -> list[str]:
        """The tasks that it could break and has not run, the likeliest first."""
        left = self.breakable - self.own(candidate).keys() - candidate.examples
        return self.by_risk(task_id for task_id in self.baseline if task_id in left)

    def by_risk(self, task_ids: Iterable[str]) -> list[str]:
        """A task that one edit has lost is the likeliest to be lost by the next. A flaky one tells the least."""

        def turn(task_id: str) -> int:
            history = 3 * self._losses[task_id] - 5 * self._false_alarms[task_id]
            return self._runs[task_id] - history - (task_id in self.breakable)

        return sorted(task_ids, key=turn)

    def first_to_keep(self, before: Outcomes, versions: Iterable[Candidate], parent: Candidate) -> Candidate | None:
        """The first of these children that passes, on one task, the checks that passed `before`."""
        task_id = before[0].task_id
        for version in versions:
            if version.edits and self._scorer.admits(version.snapshot):
                self.add(version, parent)
                if self.run(version, [task_id]) and not loses_a_check(before, self.own(version)[task_id]):
                    return version
        return None

    def suspects(self, candidate: Candidate, broken: str) -> list[Edit]:
        """Its edits. Last come those that others have had without breaking that task."""
        cleared: Counter[Edit] = Counter()
        for other, own in self._measured.items():
            if broken in own and not loses_a_check(self.baseline[broken], own[broken]):
                cleared.update(other.edits)
        return sorted(candidate.edits, key=cleared.__getitem__)

    def _line(self, candidate: Candidate) -> Iterator[Candidate]:
        """It, then its ancestors short of the baseline."""
        while candidate != self.root:
            yield candidate
            candidate = self.parents[candidate]

    def _since_baseline(self, candidate: Candidate) -> dict[str, Outcomes]:
        """The nearest samples in its line of descent. A worked example's own task never counts."""
        found: dict[str, Outcomes] = {}
        for each in self._line(candidate):
            shown = {task_id: self.baseline[task_id] for task_id in sorted(each.examples)}
            found = {**self._measured[each], **shown, **found}
        return found


class Race:
    """A child against its parent: first on the failures that it should fix, and then on the tasks that it could lose.

    A wrong call costs only rollouts, since the gate decides what is staged.
    """

    def __init__(self, results: Results, parent: Candidate, child: Candidate, targets: Sequence[str]) -> None:
        results.add(child, parent)
        self.parent = parent
        self.child = child
        self.ran: list[str] = []
        self.lost: list[str] = []
        """One sample never puts a task here."""
        self._results = results
        self._targets = [task_id for task_id in targets if task_id not in child.examples]
        self._weight_of_a_loss = 1.0

    @property
    def fixed(self) -> list[str]:
        return [task_id for task_id, change in self._changes().items() if change > 0]

    @property
    def summary(self) -> str:
        said = f"better on {len(self.fixed)} and worse on {len(self.lost)} of {plural(len(self.ran), 'task')} tried"
        own = self._results.own(self.child)
        errors = [own[task_id][0] for task_id in self.ran if all(each.status == "error" for each in own[task_id])]
        if errors:
            said += f"; {len(errors)} could not be graded: {one_line(errors[0].reason, 200)}"
        return said

    def seek_a_gain(self) -> None:
        """Where the targets are few, each gets a second try, so that bad luck does not drop a good edit."""
        self._aim_at(_WAVE)
        if not self.fixed:
            self._aim_at(_TRIES_FOR_A_GAIN)
        if not self.fixed:
            self._results.resample(self.child, self.ran[: _TRIES_FOR_A_GAIN - len(self.ran)], up_to=2)
        if len(self.fixed) <= _FEW_GAINS:  # The parent's failures may have been chance.
            self._results.resample(self.parent, self._results.run(self.parent, self.fixed), up_to=2)

    def seek_a_loss(self, first: Sequence[str]) -> None:
        """Of the other tasks, `first` are run first, then those that owe their pass to an edit now gone."""
        results = self._results
        guards = list(first)
        for edit, task_ids in results.credit(self.parent).items():
            if edit in self.parent.edits and edit not in self.child.edits:
                guards += task_ids[:2]
        before = results.expected(self.parent)
        guards += results.by_risk(task_id for task_id in before if any(each.score for each in before[task_id]))
        left_out = {*self.ran, *self.child.examples}
        guards = [task_id for task_id in dict.fromkeys(guards) if task_id not in left_out]
        self._run(guards[:_WAVE])
        self._weight_of_a_loss = min(max(1, len(guards) / _WAVE), _MOST_WEIGHT_OF_A_LOSS)
        self.lost = results.confirm_losses(self.child, self.parent, self.ran)
        if self.lost:  # It is a trade, so all of its gain must be on the scales.
            self._aim_at(_MOST_TARGETS)

    def lead(self, break_cost: float = 0) -> float:
        """The child's, in tasks. A break that it mends or makes counts `break_cost` tasks beside its score."""
        lead = 0.0
        for change in self._changes().values():
            lead += max(change, 0) + min(change, 0) * self._weight_of_a_loss
        mended = len(self._results.breaks(self.parent)) - len(self._results.breaks(self.child))
        return round(lead + break_cost * mended, 9)

    def _aim_at(self, count: int) -> None:
        """A failure that the parent only inherited may be gone already, and a child must get no credit for that."""
        self._run(self._targets[:count])
        self._results.run(self.parent, self.fixed)

    def _run(self, task_ids: Sequence[str]) -> None:
        self.ran += self._results.run(self.child, [task_id for task_id in task_ids if task_id not in self.ran])

    def _changes(self) -> dict[str, float]:
        before = self._results.expected(self.parent)
        after = self._results.own(self.child)
        return {task_id: change_in_score(before[task_id], after[task_id]) for task_id in self.ran}
