"""The live half of `skillopt check`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from superqode_opt.artifacts.skill import Skill
from superqode_opt.commands.inputs import Files, choose_files, read_harness
from superqode_opt.commands.options import CheckOptions
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.core.text import listing
from superqode_opt.experiment.budget import Phase
from superqode_opt.experiment.confirmation import Gate
from superqode_opt.experiment.opening import evaluating
from superqode_opt.experiment.options import RunOptions, SplitChoice
from superqode_opt.experiment.plan import plan_comparison
from superqode_opt.gate.comparison import Comparison, Verdict
from superqode_opt.gate.statistics import GAIN_LEVEL
from superqode_opt.harness.harness import Harness
from superqode_opt.reports import wording
from superqode_opt.reports.documents import CheckReport
from superqode_opt.runs.results import Totals, task_rows
from superqode_opt.tasks.task import Split, Task
from superqode_opt.tasks.usable import require_checks, tasks_in


@dataclass(frozen=True)
class PlannedGate:
    """A comparison whose inputs are checked, and on which nothing is spent yet."""

    plan: Plan
    pots: dict[Phase, int]
    harness: Harness
    tasks: tuple[Task, ...]
    baseline: str
    candidate: str
    options: RunOptions

    def run(self, monitor: Monitor, examples: Collection[str] = ()) -> tuple[Comparison, int]:
        """The comparison, and the rollouts that it took."""
        with evaluating(self.harness, self.pots, self.options, monitor) as evaluator:
            evaluator.announce("gate")
            gate = Gate(evaluator, self.baseline, self.tasks, ("baseline",), "reruns")
            return gate.compare(self.candidate, examples), evaluator.journal.paid.total()


def plan_gate(baseline: Skill, candidate: str, files: Files, split: SplitChoice, options: RunOptions) -> PlannedGate:
    file = files.read_tasks()
    tasks = tasks_in(file, split)
    require_checks(file, tasks)
    harness = read_harness(files.spec, options, baseline, tasks)
    texts = [baseline.text, candidate]
    plan, pots = plan_comparison(
        f"skill {baseline.name}", harness.label, harness, texts, tasks, options, file.warnings, found_files=files.found
    )
    return PlannedGate(plan, pots, harness, tasks, baseline.text, candidate, options)


def gate_candidate(
    report: CheckReport, baseline: Skill, candidate: Skill, options: CheckOptions, monitor: Monitor
) -> CheckReport:
    files = choose_files(options.harness, options, baseline, candidate)
    gate = plan_gate(baseline, candidate.text, files, options.split, options)
    plan, tasks = gate.plan, gate.tasks
    monitor.planned(plan)
    if not options.live:
        return replace(report, plan=plan)

    comparison, spent = gate.run(monitor)
    held_in, held_out = (_totals(comparison, tasks, split) for split in ("held-in", "held-out"))
    verdict = _verdict(comparison, held_out, allow_regressions=options.allow_regressions)
    rows = task_rows(comparison, tasks)
    summary = wording.summary(verdict, held_in, held_out) if verdict else unmeasured(comparison)
    passed = verdict not in (None, "regressed")
    return replace(
        report,
        ok=passed,
        errors=() if passed else (summary,),
        live=True,
        plan=plan,
        verdict=verdict,
        summary=summary,
        regressions=comparison.broken,
        fixed=comparison.fixed,
        flaky=comparison.flaky,
        total_rollouts=spent,
        held_in=held_in,
        held_out=held_out,
        tasks=rows,
    )


def _totals(comparison: Comparison, tasks: Sequence[Task], split: Split) -> Totals | None:
    task_ids = [task.id for task in tasks if task.split == split]
    return Totals.of(comparison.only(task_ids)) if task_ids else None


def _verdict(comparison: Comparison, held_out: Totals | None, *, allow_regressions: bool) -> Verdict | None:
    if comparison.regressed and not allow_regressions:
        return "regressed"
    if comparison.errors:
        return None
    if held_out and held_out.p_value <= GAIN_LEVEL and not comparison.worse:
        return "improved"
    return "inconclusive" if comparison.net_gain or comparison.regressed else "unchanged"


def unmeasured(comparison: Comparison) -> str:
    first = comparison.errors[0]
    reruns = comparison.reruns.get(first)
    outcomes = (
        *comparison.baseline.samples[first],
        *comparison.candidate.samples[first],
        *(reruns.baseline + reruns.candidate if reruns else ()),
    )
    reason = next(outcome.reason for outcome in outcomes if outcome.status == "error")
    return f"The gate cannot pass, because {listing(comparison.errors)} could not be measured: {reason}"
