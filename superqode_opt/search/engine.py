"""The engine seam: a baseline, held-in tasks and a budgeted scorer go in, and candidates come out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from traceback import walk_tb
from typing import Protocol

from superqode_opt.core.errors import BudgetError, InputError, SuperqodeOptError
from superqode_opt.core.outcome import Outcome, Preference, Scorecard
from superqode_opt.core.plugins import load_plugin, plugin_names
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.transcript import Transcript
from superqode_opt.experiment.arm import Arm, Order
from superqode_opt.experiment.budget import Budget
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.journal import Journal, ProposalEntry
from superqode_opt.gate.objective import Objective
from superqode_opt.gate.samples import Pair
from superqode_opt.search.ledger import Ledger
from superqode_opt.search.options import SearchOptions
from superqode_opt.search.proposer import Proposer
from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.document import EMPTY_SENTENCES, reworded
from superqode_opt.skill.passages import Passage, Worth
from superqode_opt.skill.skill import Artifact, Skill
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.judge_check import criteria_of
from superqode_opt.tasks.task import Task

WAS_GIVEN = "the candidate was given"
"""The stop reason of a run that had no search."""


class OutOfBoundsError(SuperqodeOptError):
    """The text may not run. Nothing was spent on it."""


class Scorer:
    """Runs held-in tasks within the search's cap. A result that the run already has is free."""

    def __init__(
        self, experiment: Experiment, arm: Arm, artifact: Artifact, tasks: Sequence[Task], baseline: Scorecard
    ) -> None:
        self._experiment = experiment
        self._artifact = artifact
        self._tasks = {task.id: task for task in tasks}
        self._within_bounds = {arm.snapshot: arm}
        self._baseline_arm = arm
        self.baseline = baseline
        self.solved = dict.fromkeys(baseline.with_status("passed")).keys()
        """By the baseline."""
        typical = map(baseline.typical, self._tasks)
        self.breakable = [each.task_id for each in typical if each.passed or any(one.passed for one in each.checks)]
        """The tasks on which the baseline passes a check."""

    @property
    def remaining(self) -> int:
        """Rollouts left. Under a cost cap, that is what the gate and the proof can spare."""
        return self._experiment.budget.affordable("search")

    def run(self, pairs: Sequence[tuple[Snapshot, str]], *, anew: bool = False) -> list[Outcome]:
        """The first sample of each version on its task, all at once. With `anew`, the first that it has not had.

        Raises BudgetError or OutOfBoundsError, with nothing run.
        """
        orders = []
        for version, task_id in pairs:
            if not self.admits(version):
                raise OutOfBoundsError(f"The candidate is out of bounds: {self._artifact.violations(version)[0]}")
            self._within_bounds[version] = self._arm(version)
            sample = 0
            while anew and self.known(version, task_id, sample):
                sample += 1
            orders.append(self._order(version, task_id, sample))
        if (needed := self._experiment.needed(orders)) > self.remaining:
            raise BudgetError(f"The search has {self.remaining} rollouts left, and {needed} are needed.")
        return self._experiment.run(orders, "search", control=self._baseline_arm)

    def run_or_borrow(self, version: Snapshot, task_id: str, sample: int, share: float) -> Outcome:
        """The search pays while it can, and then that share of what may confirm a gain. Or BudgetError."""
        experiment = self._experiment
        order = self._order(version, task_id, sample)
        if experiment.known(order) or self.remaining:
            return experiment.run([order], "search", control=self._baseline_arm)[0]
        budget = experiment.budget
        borrowed = budget.taken["confirm"]
        may_borrow = borrowed < share * (borrowed + budget.room("confirm")[1])
        if may_borrow and (outcomes := experiment.run_if_spare([order], self._baseline_arm)):
            return outcomes[0]
        raise BudgetError("No rollouts are left to spare.")

    def _order(self, version: Snapshot, task_id: str, sample: int) -> Order:
        """A skill's later samples get a harmless rewording: at temperature 0 the same words give the same reply."""
        if sample and isinstance(self._artifact, Skill):
            past_the_gates = len(EMPTY_SENTENCES) + sample  # A wording that chose an edit must not also prove it.
            version = version.with_text(reworded(version.text, "search", past_the_gates))
        return Order(self._arm(version), self._tasks[task_id], sample)

    def known(self, version: Snapshot, task_id: str, sample: int = 0) -> Outcome | None:
        return self._experiment.known(self._order(version, task_id, sample))

    def _arm(self, version: Snapshot) -> Arm:
        return self._within_bounds.get(version) or self._baseline_arm.running(version)

    def rollout_of(self, outcome: Outcome) -> Rollout | None:
        """All that was said and made. None where the store no longer has it."""
        return self._experiment.keeper.store.rollout(outcome.rollout)

    def prefer(self, pairs: Sequence[Pair]) -> list[Preference]:
        """What the judge makes of each pair. It costs no rollout."""
        return self._experiment.prefer(self._baseline_arm, [(self._tasks[new.task_id], old, new) for old, new in pairs])

    def admits(self, version: Snapshot) -> bool:
        return version in self._within_bounds or not self._artifact.violations(version)

    def first_samples(self, version: Snapshot) -> dict[str, Outcome]:
        """By task, for those that it has run."""
        return {task_id: found for task_id in self._tasks if (found := self.known(version, task_id))}

    def gains_at_a_second_try(self, version: Snapshot) -> list[str]:
        """The tasks on which a second sample of it beat every sample of the baseline."""
        gains = []
        for task_id in self._tasks:
            second = self.known(version, task_id, 1)
            before = (*self.baseline.samples[task_id], self.known(self._artifact.snapshot, task_id, 1))
            if second and all(second.score > each.score for each in before if each):
                gains.append(task_id)
        return gains

    def lead(self, version: Snapshot, rival: Scorecard) -> float:
        """In tasks, over those that it has run."""
        found = self.first_samples(version).values()
        return round(sum(outcome.score - rival.mean_score(outcome.task_id) for outcome in found), 9)

    def best_versions(self) -> list[Snapshot]:
        """Those that beat the baseline on the tasks that they have run, by the most first."""
        leads = {
            each: self.lead(each, self.baseline) for each in self._within_bounds if each != self._artifact.snapshot
        }
        return sorted((each for each in leads if leads[each] > 0), key=lambda each: -leads[each])


class Memory:
    """Keeps the answers to an engine's own model calls in the run's journal."""

    def __init__(self, journal: Journal | None = None, budget: Budget | None = None) -> None:
        self._budget = budget or Budget({})
        self._dearest = 0.0
        self._journal = journal or Journal()
        self._asked = 0

    @property
    def affords_another(self) -> bool:
        """Whether `--max-cost` has room for a call as dear as the dearest so far."""
        return self._dearest <= max(0.0, self._budget.spare_money)

    def once(self, ask: Callable[[], Transcript]) -> Transcript:
        """Calls `ask` and counts its usage. A resumed run gets the same answers, in the same order, without a call."""
        key = f"engine-{self._asked}"
        if key not in self._journal.proposals:
            self._journal.add(ProposalEntry(key, ask()))
        self._asked += 1
        transcript = self._journal.proposals[key]
        self._budget.pay_for_a_proposal(transcript.usage.cost)
        self._dearest = max(self._dearest, transcript.usage.cost or 0.0)
        return transcript


@dataclass(frozen=True)
class Problem:
    artifact: Artifact
    tasks: tuple[Task, ...]
    """The held-in tasks. An engine is never given the others."""
    scorer: Scorer
    options: SearchOptions
    proposer: Proposer | None
    ledger: Ledger
    allow_regressions: bool = False
    memory: Memory = field(default_factory=Memory)
    objective: Objective = field(default_factory=Objective)

    @property
    def prefers(self) -> bool:
        """Whether a task has a `prefer` check, so that work which passes can still be bettered."""
        return any(map(criteria_of, self.tasks))

    def score(self, text: str, task_ids: Iterable[str] | None = None, *, parent: str | None = None) -> Scorecard:
        """Run a text, by default on every held-in task, and list it in the report under `parent` or the baseline.

        Raises OutOfBoundsError or BudgetError, with nothing spent.
        """
        candidate = self.candidate(text)
        origin = self.candidate(parent or self.artifact.text)
        if task_ids is None:
            task_ids = [task.id for task in self.tasks]
        try:
            outcomes = self.scorer.run([(candidate.snapshot, task_id) for task_id in task_ids])
        except OutOfBoundsError:
            reason = f"out of bounds: {self.artifact.violations(text)[0]}"
            self.ledger.record(candidate, "dropped", reason, parents=[origin])
            raise
        card = Scorecard({outcome.task_id: (outcome,) for outcome in outcomes})
        before = self.scorer.first_samples(self.artifact.snapshot) | self.scorer.first_samples(origin.snapshot)
        score = card.score if len(card.samples) == len(self.tasks) else None
        if round(sum(outcome.score - before[outcome.task_id].score for outcome in outcomes), 9) > 0:
            self.ledger.record(candidate, "accepted", parents=[origin], score=score)
        elif text != origin.text:
            self.ledger.record(candidate, "rejected", "no gain over its parent", parents=[origin], score=score)
        return card

    def candidate(self, text: Snapshot | str, why: str = "") -> Candidate:
        """A whole text, as edits to the baseline. `why` is shown beside each of them in the report."""
        return Candidate.between(self.artifact.snapshot, self.artifact.version(text), why)


@dataclass(frozen=True)
class Finalist:
    candidate: Candidate
    credit: Mapping[Edit, tuple[str, ...]] = field(default_factory=dict)
    """For each edit, the tasks that improved when it was added."""


@dataclass(frozen=True)
class SearchResult:
    finalists: Sequence[Finalist]
    """The most promising first. Each still faces the bounds and the gate."""
    stop_reason: str
    """Ends the sentence "The search stopped because"."""
    diagnosis: str = ""
    """What the proposer says is wrong, where no edit would help."""
    passages: Mapping[Passage, Worth] = field(default_factory=dict)
    """What a shrink found each to be worth."""
    notes: tuple[str, ...] = ()


class Engine(Protocol):
    def search(self, problem: Problem) -> SearchResult | str | Iterable[str]:
        """The best text, or several with the most promising first. A SearchResult can say more about them."""


def load_engine(name: str) -> Engine:
    factory: Callable[[], Engine] | None = load_plugin("engines", name)
    if factory is None:
        raise InputError(f"--engine {name} is not installed. The engines are: {', '.join(plugin_names('engines'))}.")
    try:
        engine = factory()
    except Exception as error:
        raise InputError(f"--engine {name} could not be made with no arguments: {error}") from error
    if not callable(getattr(engine, "search", None)):
        raise InputError(f"--engine {name} has no `search` method. Point its entry point at a class that has one.")
    return engine


def run_engine(engine: Engine, problem: Problem) -> SearchResult:
    """An engine that runs into the cap or the bounds has still found something: the texts that it scored best."""
    # A command's own options name the task file, which holds the held-out tasks too.
    options = SearchOptions(**{each.name: getattr(problem.options, each.name) for each in fields(SearchOptions)})
    try:
        return _as_result(engine.search(replace(problem, options=options)), problem)
    except (BudgetError, OutOfBoundsError) as error:
        best = [Finalist(problem.candidate(text)) for text in problem.scorer.best_versions()]
        out_of_budget = isinstance(error, BudgetError)
        return SearchResult(best, "the budget ran out" if out_of_budget else "the engine scored a text out of bounds")
    except SuperqodeOptError:
        raise
    except Exception as error:
        if type(engine).__module__.startswith("superqode_opt."):
            raise
        raise SuperqodeOptError(f"The engine {options.engine} failed: {_described(error)}") from error


def _as_result(found: SearchResult | str | Iterable[str], problem: Problem) -> SearchResult:
    if isinstance(found, SearchResult):
        if any(finalist.candidate.baseline != problem.artifact.snapshot for finalist in found.finalists):
            raise TypeError("a finalist does not start from the baseline; make it with problem.candidate(text)")
        return found
    texts = list(found) if isinstance(found, Iterable) and not isinstance(found, str) else [found]
    if wrong := [type(text).__name__ for text in texts if not isinstance(text, str)]:
        raise TypeError(f"search must return texts or a SearchResult, not {wrong[0]}")
    return SearchResult([Finalist(problem.candidate(text)) for text in texts], "the engine finished")


def _described(error: Exception) -> str:
    """With the deepest place outside this package, which is where the engine's author must look."""
    place = ""
    for frame, line in walk_tb(error.__traceback__):
        if not frame.f_globals.get("__name__", "").startswith("superqode_opt."):
            place = f" ({frame.f_code.co_filename}, line {line})"
    return f"{type(error).__name__}: {error}{place}"
