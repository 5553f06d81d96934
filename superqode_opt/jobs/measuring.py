"""The one driver of the commands that search for nothing: it measures arms and gates some, under one budget."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field, replace
from statistics import fmean

from superqode_opt.core.errors import InputError
from superqode_opt.core.outcome import Scorecard
from superqode_opt.core.plugins import load_plugin, require_extra
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.core.text import plural
from superqode_opt.core.usage import Usage
from superqode_opt.experiment.arm import Arm, Order
from superqode_opt.experiment.budget import Budget, Caps
from superqode_opt.experiment.executor import Executor, on_threads
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.journal import Journal, Phase
from superqode_opt.experiment.keeper import Keeper, Reuse
from superqode_opt.experiment.options import RunOptions
from superqode_opt.experiment.plan import (
    FEWEST_RERUNS,
    Design,
    PhaseClaim,
    Work,
    confirming,
    first_pass,
    most_reruns,
    plan_work,
    usual_reruns,
)
from superqode_opt.experiment.trials import run_trial
from superqode_opt.gate.decision import Question
from superqode_opt.gate.trial import Trial
from superqode_opt.harness.runner import Runner
from superqode_opt.jobs.project import Project
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task


def executing(runners: Sequence[Runner], options: RunOptions) -> AbstractContextManager[Executor]:
    """Opens the runners where their rollouts will run. Raises where one cannot run live, and spends nothing."""
    if options.executor == "threads":
        if options.scheduler:
            raise InputError("--scheduler is for a Dask cluster. Add --executor dask, or leave it out.")
        return on_threads(runners, options.max_workers)
    require_extra("dask", "--executor dask")
    cluster: Callable[..., AbstractContextManager[Executor]] = load_plugin("executors", options.executor)
    return cluster(runners, options.scheduler, options.max_workers)


def keeper_for(journal: Journal, options: RunOptions, reuse: Reuse) -> Keeper:
    """`reuse` is what `--cache-evaluation` means for this command."""
    if options.regrade:
        reuse = "the latest"
    elif not options.cache_evaluation:
        reuse = "nothing"
    return Keeper(options.root, journal, reuse, capped=options.firm_cap is not None)


def caps_of(design: Design, options: RunOptions) -> Caps:
    caps = Caps(options.max_rollouts, design.plan.max_cost, "firm", design.rate, design.plan.expected_rollouts)
    if options.firm_cap is not None:
        return caps
    return replace(caps, kind="default" if options.max_cost is None else "raised")


@contextmanager
def open_experiment(design: Design, options: RunOptions, monitor: Monitor) -> Iterator[Experiment]:
    """For a command that keeps no run folder. It rides out a few outages, and goes on when it is run again."""
    journal = Journal()
    with executing(design.runners, options) as executor, keeper_for(journal, options, "all") as keeper:
        experiment = Experiment(
            executor,
            Budget(design.allowance, options.firm_cap, options.max_rollouts, design.extra),
            journal,
            monitor,
            repeats=options.repeats,
            caps=caps_of(design, options),
            keeper=keeper,
            tolerated_outages=max(3, executor.slots - 1),
        )
        experiment.most_rollouts = design.plan.most_rollouts
        yield experiment


@dataclass(frozen=True, eq=False)
class Match:
    """A question about two arms."""

    baseline: Arm
    candidate: Arm
    question: Question


def on_each_model(project: Project, old: Snapshot, new: Snapshot, question: Question) -> list[Match]:
    """A gain is confirmed on the first model alone. The others are only searched for harm."""
    matches = []
    for baseline in project.arms(old):
        matches.append(Match(baseline, baseline.running(new), question))
        question = replace(question, confirm=False)
    return matches


@dataclass
class Spent:
    rollouts: int = 0
    usage: Usage = field(default_factory=Usage)
    cut_off: int = 0

    @contextmanager
    def counting(self, journal: Journal) -> Iterator[None]:
        """Adds what the journal grows by within the block."""
        rollouts = journal.paid.total()
        usage = journal.task_usage + journal.judge_usage
        cut_off = journal.cut_off
        yield
        self.rollouts += journal.paid.total() - rollouts
        self.usage += (journal.task_usage + journal.judge_usage).since(usage)
        self.cut_off += journal.cut_off - cut_off


@dataclass(frozen=True)
class Measurements:
    cards: Mapping[Arm, Scorecard]
    """The first pass of each arm that was to be scored."""
    trials: Mapping[Match, Trial]
    spent: Mapping[Match, Spent]
    total: Spent
    journal: Journal


@dataclass(frozen=True)
class Schedule:
    """Arms to score and matches to decide, planned and not yet paid for."""

    design: Design
    scored: Work
    matches: Sequence[Match]
    options: RunOptions

    @property
    def plan(self) -> Plan:
        return self.design.plan

    def run(self, monitor: Monitor, then: Callable[[Experiment], None] | None = None) -> Measurements:
        """`then` is further work under the same caps."""
        total = Spent()
        spent = {match: Spent() for match in self.matches}
        with open_experiment(self.design, self.options, monitor) as experiment, total.counting(experiment.journal):
            cards = self._score(experiment)
            trials = self._decide(experiment, spent)
            if then:
                then(experiment)
        return Measurements(cards, trials, spent, total, experiment.journal)

    def _score(self, experiment: Experiment) -> dict[Arm, Scorecard]:
        """All the arms are started together, which keeps every worker busy."""
        if not self.scored:
            return {}
        experiment.announce("measure")
        rollouts = []
        for arm, tasks in self.scored.items():
            rollouts += experiment.first_pass(arm, tasks)
        experiment.run(rollouts, "baseline")
        return {arm: experiment.measure([arm], tasks)[0] for arm, tasks in self.scored.items()}

    def _decide(self, experiment: Experiment, spent: Mapping[Match, Spent]) -> dict[Match, Trial]:
        """The matches share one pool of re-runs, and one rate of false alarms."""
        if not self.matches:
            return {}
        experiment.announce("gate")
        for match in self.matches:  # Before any re-run, so that a cost cap cannot leave a skill unmeasured.
            with spent[match].counting(experiment.journal):
                experiment.measure([match.candidate], match.question.tasks)
        experiment.to_restate = self.design

        # Each leaves what it does not need of the pool to the larger ones after it.
        smallest_first = sorted(self.matches, key=lambda match: len(match.question.tasks))
        trials = {}
        for done, match in enumerate(smallest_first):
            question = replace(match.question, comparisons=len(self.matches))
            waiting = len(self.matches) - done
            with spent[match].counting(experiment.journal):
                trials[match] = run_trial(experiment, match.baseline, match.candidate, question, sharing=waiting)
        return trials


def _stored_rollouts(work: Work, options: RunOptions) -> int:
    keeper = keeper_for(Journal(), options, "the latest")
    with closing(keeper.store):
        samples = range(options.repeats)
        return sum(keeper.has(Order(arm, task, each)) for arm in work for task in work[arm] for each in samples)


def _regrading(design: Design, work: Work, stored: int) -> Design:
    """The budget counts a stored rollout too, though only its grading is paid for."""
    drawn = design.allowance["baseline"]
    design = replace(design, allowance={**design.allowance, "baseline": drawn + stored})
    note = f"--regrade found {plural(stored, 'stored rollout')} to grade, and draws {drawn:,} more."
    design = design.showing(note, judge_calls=design.plan.judge_calls + stored if design.plan.judge else 0)
    quotes = [arm.grader(task).quote() for arm, tasks in work.items() for task in tasks]
    return design.helped(stored * fmean(quote.expected for quote in quotes if quote) if all(quotes) else None)


def schedule(
    subject: str,
    options: RunOptions,
    projects: Sequence[Project],
    *,
    scored: Work | None = None,
    matches: Sequence[Match] = (),
    warnings: Sequence[str] = (),
) -> Schedule:
    """One plan for all of it. The plan names the files that were found for the `projects`, and their warnings."""
    work: dict[Arm, Sequence[Task]] = dict(scored or {})
    for match in matches:
        work[match.baseline] = match.question.tasks
        work[match.candidate] = match.question.tasks

    stored = _stored_rollouts(work, options) if options.regrade else 0
    first = PhaseClaim(needed=first_pass(work, options).needed - stored)
    most = sum(most_reruns(match.question.tasks) for match in matches)
    fewest = min(most, FEWEST_RERUNS * len(matches))
    reruns = PhaseClaim(
        wanted=fewest, extra=most - fewest, usual=sum(usual_reruns(match.question.tasks) for match in matches)
    )
    claims: dict[Phase, PhaseClaim] = {"baseline": first, "reruns": reruns}
    for match in matches:
        if match.question.confirm:
            claims["confirm"] = confirming(match.question.tasks, options)
    design = plan_work(subject, work, claims, options)
    if options.regrade:
        design = _regrading(design, work, stored)

    found: list[str] = []
    for project in projects:
        design = design.showing(*project.task_file.warnings)
        found += project.found_files
    design = design.showing(*warnings, found_files=tuple(dict.fromkeys(found)))
    pool = design.allowance["reruns"]
    if pool < fewest:
        design = design.showing(
            f"--max-rollouts leaves {plural(pool, 're-run')}, so a task that fails by chance may block the change."
        )
    return Schedule(design, scored or {}, matches, options)
