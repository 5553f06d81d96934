"""One skill against another version of it: the live half of `skillopt check`, and the gate for a subset of edits."""

from collections.abc import Collection
from dataclasses import dataclass

from superqode_opt.artifacts.skill import Skill
from superqode_opt.commands.inputs import Files, read_harness, without_answers
from superqode_opt.commands.running import open_experiment
from superqode_opt.core.progress import Monitor
from superqode_opt.core.text import listing
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.journal import Journal
from superqode_opt.experiment.options import RunOptions, SplitChoice
from superqode_opt.experiment.plan import Design, design_comparison
from superqode_opt.gate.comparison import Comparison
from superqode_opt.gate.decision import Decision, Question
from superqode_opt.tasks.task import Task
from superqode_opt.tasks.usable import require_checks, tasks_in


@dataclass(frozen=True)
class PlannedComparison:
    design: Design
    tasks: tuple[Task, ...]
    options: RunOptions
    confirm: bool

    def run(self, monitor: Monitor, examples: Collection[str] = ()) -> tuple[Decision, Journal]:
        """The decision, and the record of what it took."""
        baseline, candidate = self.design.arms
        allowed = self.options.allow_regressions
        question = Question(
            self.tasks, allow_regressions=allowed, examples=examples, confirm=self.confirm, reworded=True
        )
        with open_experiment(self.design, self.options, monitor) as experiment:
            experiment.announce("gate")
            return experiment.compare(baseline, candidate, question), experiment.journal


def plan_comparison(
    baseline: Skill, candidate: Skill, files: Files, split: SplitChoice, options: RunOptions, *, confirm: bool = False
) -> PlannedComparison:
    file = files.read_tasks()
    tasks = tasks_in(file, split)
    require_checks(file, tasks)
    baseline, candidate = without_answers(file, baseline, candidate)
    harness = read_harness(files.spec, options, baseline, tasks)
    arms = [Arm(harness, skill.snapshot) for skill in (baseline, candidate)]
    subject = f"skill {baseline.name}"
    design = design_comparison(
        subject, harness.label, arms, tasks, options, file.warnings, confirm=confirm, found_files=files.found
    )
    return PlannedComparison(design, tasks, options, confirm)


def unmeasured(comparison: Comparison) -> str:
    reason = comparison.failures[comparison.errors[0]][1].reason
    return f"The gate cannot pass, because {listing(comparison.errors)} could not be measured: {reason}"
