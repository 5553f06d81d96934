"""One harness on several models, for a run whose tasks each name theirs."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace

from superqode_opt.core.files import digest
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.usage import Quote
from superqode_opt.harness.grader import Grader
from superqode_opt.harness.runner import Readiness, Runner
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task


@dataclass(frozen=True, eq=False)
class AcrossModels(Runner):
    runners: Mapping[str, Runner]
    """By a task's `model`, which is empty for the first."""

    @property
    def fingerprint(self) -> str:
        return digest(*(runner.fingerprint for runner in self.runners.values()))

    def readiness(self, snapshot: Snapshot) -> Readiness:
        ready = [runner.readiness(snapshot) for runner in self.runners.values()]
        warnings = tuple(text for each in ready for text in each.warnings)
        return replace(ready[0], warnings=warnings, blockers=tuple(text for each in ready for text in each.blockers))

    def open(self) -> None:
        for runner in self.runners.values():
            runner.open()

    @property
    def runs_project_code(self) -> bool:
        return any(runner.runs_project_code for runner in self.runners.values())

    def rollout_key(self, snapshot: Snapshot, task: Task) -> str:
        return self.runners[task.model].rollout_key(snapshot, task)

    def roll_out(self, snapshot: Snapshot, task: Task) -> Rollout:
        return self.runners[task.model].roll_out(snapshot, task)

    def grader(self, snapshot: Snapshot, task: Task) -> Grader:
        return self.runners[task.model].grader(snapshot, task)

    def grade(self, snapshot: Snapshot, task: Task, rollout: Rollout) -> Outcome:
        """A reason names the model, or the proposer would see one prompt both pass and fail."""
        outcome = self.runners[task.model].grade(snapshot, task, rollout)
        return (
            replace(outcome, reason=f"on {task.model}: {outcome.reason}") if task.model and outcome.reason else outcome
        )

    def quote(self, snapshot: Snapshot, task: Task) -> Quote | None:
        return self.runners[task.model].quote(snapshot, task)

    def close(self) -> None:
        with ExitStack() as stack:
            for runner in self.runners.values():
                stack.callback(runner.close)
