"""Skills against other versions of them, under one budget: the live half of `skillopt check`, and a subset's gate."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from superqode_opt.core.progress import Monitor
from superqode_opt.core.text import listing
from superqode_opt.core.usage import Usage
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.journal import Journal
from superqode_opt.experiment.options import RunOptions, SplitChoice
from superqode_opt.experiment.plan import Design, Group, design_groups
from superqode_opt.gate.comparison import Comparison
from superqode_opt.gate.decision import Decision, Question
from superqode_opt.gate.objective import Objective, fewer_tokens
from superqode_opt.jobs.inputs import Files, read_harnesses, without_answers
from superqode_opt.jobs.options import USUAL_MARGIN
from superqode_opt.jobs.running import open_experiment
from superqode_opt.runs.results import Fresh, split_totals, task_rows
from superqode_opt.search.shrinking.cuts import untested_cuts
from superqode_opt.skill.skill import Skill
from superqode_opt.skill.tokens import TokenCount
from superqode_opt.tasks.task import Task, TaskFile
from superqode_opt.tasks.usable import require_checks, tasks_in
from superqode_opt.tasks.workspace_checks import SkillUsed
from superqode_opt.views import sizes, wording
from superqode_opt.views.documents import CheckReport


@dataclass(frozen=True, eq=False)
class Pairing:
    """A baseline and a candidate, on one model."""

    model: str
    baseline: Arm
    candidate: Arm
    tasks: tuple[Task, ...]
    warnings: tuple[str, ...] = ()
    found_files: tuple[str, ...] = ()
    reworded: bool = True
    token_count: TokenCount | None = None
    """None where the arms are not two versions of one skill."""

    @property
    def objective(self) -> Objective:
        count = self.token_count
        shorter = count and count.of(self.candidate.snapshot) < count.of(self.baseline.snapshot)
        return fewer_tokens(USUAL_MARGIN, or_a_gain=True) if shorter else Objective()


@dataclass
class Spent:
    rollouts: int = 0
    usage: Usage = field(default_factory=Usage)
    cut_off: int = 0

    @contextmanager
    def counting(self, journal: Journal) -> Iterator[None]:
        paid, usage, cut_off = journal.paid.total(), journal.task_usage + journal.judge_usage, journal.cut_off
        yield
        self.rollouts += journal.paid.total() - paid
        self.usage += (journal.task_usage + journal.judge_usage).since(usage)
        self.cut_off += journal.cut_off - cut_off


@dataclass(frozen=True)
class Answer:
    decision: Decision
    spent: Spent


@dataclass(frozen=True)
class PlannedComparisons:
    design: Design
    pairings: Sequence[Pairing]
    options: RunOptions
    confirm: bool
    """Of a gain in the first pairing. The others are only searched for harm."""

    def run(self, monitor: Monitor, examples: Collection[str] = ()) -> tuple[list[Answer], Journal]:
        """An answer for each pairing, and the record of what they took. They share one rate of false alarms."""
        count, arms = len(self.pairings), self.design.arms
        sides = {pair: arms[2 * place : 2 * place + 2] for place, pair in enumerate(self.pairings)}
        spent, decisions = {pair: Spent() for pair in self.pairings}, {}
        with open_experiment(self.design, self.options, monitor) as experiment:
            experiment.announce("gate")
            for pair in self.pairings:  # Before any re-run, so that a cost cap cannot leave a skill unmeasured.
                with spent[pair].counting(experiment.journal):
                    experiment.measure(sides[pair], pair.tasks)
            # Each leaves what it does not need of the pool to the larger ones after it.
            for done, pair in enumerate(sorted(self.pairings, key=lambda pair: len(pair.tasks))):
                question = Question(
                    pair.tasks,
                    pair.objective if self.confirm else Objective(),
                    allow_regressions=self.options.allow_regressions,
                    examples=examples,
                    confirm=self.confirm and pair is self.pairings[0],
                    reworded=pair.reworded,
                    comparisons=count,
                )
                baseline, candidate = sides[pair]
                with spent[pair].counting(experiment.journal):
                    decisions[pair] = experiment.compare(baseline, candidate, question, sharing=count - done)
        return [Answer(decisions[pair], spent[pair]) for pair in self.pairings], experiment.journal


def skill_pairings(
    baseline: Skill,
    candidate: Skill,
    files: Files,
    file: TaskFile,
    split: SplitChoice,
    options: RunOptions,
    library: Sequence[Skill] | None = None,
) -> list[Pairing]:
    """One for each model. `library` is the project's skills, where they have been read already."""
    tasks = tasks_in(file, split)
    require_checks(file, tasks)
    baseline, candidate = without_answers(file, baseline, candidate)
    # Rivals that no workspace gets would still be in the cache's key, and an edit to one would cost all the others.
    contested = any(isinstance(check, SkillUsed) for task in tasks for check in task.checks)
    return [
        Pairing(
            each.label,
            Arm(each, baseline.snapshot),
            Arm(each, candidate.snapshot),
            tasks,
            file.warnings,
            files.found,
            token_count=each.token_count,
        )
        for each in read_harnesses(files.spec, options, baseline, tasks, library if contested else ())
    ]


def plan_comparisons(
    subject: str, pairings: Sequence[Pairing], options: RunOptions, *, confirm: bool = False
) -> PlannedComparisons:
    groups = [
        Group([replace(arm, name=str(place or "")) for arm in (pair.baseline, pair.candidate)], pair.tasks, gated=1)
        for place, pair in enumerate(pairings)
    ]
    model = ", ".join(dict.fromkeys(pair.model for pair in pairings))
    warnings = [warning for pair in pairings for warning in pair.warnings]
    found = tuple(dict.fromkeys(path for pair in pairings for path in pair.found_files))
    design = design_groups(subject, model, groups, options, warnings, confirm=confirm, found_files=found)
    return PlannedComparisons(design, pairings, options, confirm)


def with_size(report: CheckReport, pairing: Pairing, comparison: Comparison | None = None) -> CheckReport:
    """With the tokens as this harness takes them, and a warning of what the change drops unnoticed."""
    count, old, new = pairing.token_count, pairing.baseline.snapshot, pairing.candidate.snapshot
    if count is None:
        return report
    return replace(
        report,
        tokens_before=count.of(old),
        tokens_after=count.of(new),
        tokens_counted=sizes.counted(count, comparison),
        warnings=(*report.warnings, *sizes.dropped_untested(untested_cuts(old, new, pairing.tasks))),
    )


def with_result(report: CheckReport, pairing: Pairing, answer: Answer) -> CheckReport:
    decision = answer.decision
    comparison, verdict = decision.comparison, decision.verdict
    held_in, held_out = split_totals(decision, pairing.tasks)
    report = with_size(report, pairing, comparison)
    held = decision.gain is not None and decision.gain.standing == "shown"
    summary = wording.check_summary(verdict, held_in, held_out, gain_held=held) if verdict else unmeasured(comparison)
    if decision.loss and not decision.objection:
        summary = sizes.summary(report, held_in, held_out)
    summary = wording.with_loading(summary, comparison.candidate)
    passed = verdict not in (None, "regressed")
    return replace(
        report,
        ok=passed,
        errors=() if passed else (summary,),
        model=pairing.model,
        live=True,
        verdict=verdict,
        summary=summary,
        fresh=Fresh.of(decision.on_these_tasks),
        fragile=comparison.fragile,
        regressions=comparison.broken,
        fixed=comparison.fixed,
        flaky=comparison.flaky,
        total_rollouts=answer.spent.rollouts,
        usage=answer.spent.usage,
        cut_off=answer.spent.cut_off,
        held_in=held_in,
        held_out=held_out,
        tasks=task_rows(comparison, pairing.tasks),
    )


def unmeasured(comparison: Comparison) -> str:
    reason = comparison.failures[comparison.errors[0]][1].reason
    return f"The gate cannot pass, because {listing(comparison.errors)} could not be measured: {reason}"
