"""What the pipeline needs from anything that runs tasks, and grading a rollout that may be long over."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.files import digest
from superqode_opt.core.outcome import Outcome, Preference
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.usage import PriceQuote, Usage
from superqode_opt.harness.judge import Judge
from superqode_opt.sandbox.shell import Shell
from superqode_opt.sandbox.workspace import apply_changes
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.grading import KeyedCheck, keyed_checks, outcome_of, run_checks
from superqode_opt.tasks.judge_check import Judged, needs_a_judge, statements_of
from superqode_opt.tasks.task import Attempt, Task, task_fingerprint
from superqode_opt.tasks.workspace_checks import Command, FileContains, FileExists, covers

Lack = Literal["nothing", "grades", "a rollout"]
Furnish = Callable[[], AbstractContextManager[Shell]]


@dataclass(frozen=True)
class Grader:
    """For the rollouts of one version on one task. Only the checks that one has no grade for are run."""

    task: Task
    """With the spec's own checks among its checks."""
    skill_name: str | None = None
    judge: Judge | None = None
    furnish: Furnish | None = None
    """Makes a workspace as the agent found it. None where it had none."""

    @cached_property
    def checks(self) -> list[KeyedCheck]:
        return keyed_checks(self.task, self.judge_key)

    @property
    def judge_key(self) -> str:
        """Changes with all that can change the judge's answers."""
        if self.judge is None or not needs_a_judge(self.task):
            return ""
        return self.judge.grading_key

    def quote(self) -> PriceQuote | None:
        """What the judge costs for one rollout, or None where its price is unknown."""
        if self.judge is None:
            return PriceQuote()
        return self.judge.quote(self.task, has_files=bool(self.furnish or self.task.files))

    def lacks(self, rollout: Rollout) -> Lack:
        """What it takes to get an outcome from a rollout that was kept."""
        ungraded = self._ungraded(rollout)
        if not ungraded:
            return "nothing"
        if all(self._can_be_run_later(each, rollout) for each in ungraded):
            return "grades"
        return "a rollout"

    def grade(self, rollout: Rollout) -> Outcome:
        """A judge's outage is raised."""
        if any(not isinstance(each.check, Judged) for each in self._ungraded(rollout)):
            rollout = self._with_new_checks(rollout)
        if rollout.error or rollout.faults or not statements_of(self.task):
            return outcome_of(self.task, rollout, self.checks)
        paid = Usage()
        if statements := self._ungraded(rollout):
            if self.judge is None:
                rollout = replace(rollout, error="a judge check needs a judge. Give --judge-lm.")
            else:
                rollout, paid = self.judge.rule(self.task, statements, rollout, self.skill_name)
        return replace(outcome_of(self.task, rollout, self.checks), judge_usage=paid)

    def compare(self, old: Rollout, new: Rollout) -> Preference:
        """By the task's `prefer` checks."""
        if self.judge is None:
            return Preference(error="A `prefer` check needs a judge. Give --judge-lm.")
        return self.judge.compare(self.task, old, new, self.skill_name)

    def _ungraded(self, rollout: Rollout) -> list[KeyedCheck]:
        """Nothing more is asked of a rollout that already ends in an error."""
        if rollout.error or rollout.faults:
            return []
        return [each for each in self.checks if each.key not in rollout.grades]

    def _can_be_run_later(self, keyed: KeyedCheck, rollout: Rollout) -> bool:
        """Whether this check would find in the kept rollout what it would have found at the time."""
        if isinstance(keyed.check, Judged):
            return True
        if rollout.scrubbed:
            return False
        if not keyed.needs_the_workspace:
            return True
        if keyed.mark.turn is not None or rollout.mended:
            return False
        if not rollout.unkept:
            return True
        runs_commands = any(isinstance(check, Command) for check in self.task.checks)
        if runs_commands or not isinstance(keyed.check, FileExists | FileContains):
            return False
        path = keyed.check.path
        is_glob = "*" in path or "?" in path
        return not is_glob and not any(covers([name], path) or covers([path], name) for name in rollout.unkept)

    def _with_new_checks(self, rollout: Rollout) -> Rollout:
        due = self._ungraded(rollout)
        attempt = Attempt(rollout.transcript, changes=rollout.files, skill=self.skill_name)
        if self.furnish is None or not any(each.needs_the_workspace for each in due):
            grades, faults = run_checks(due, attempt)
        else:
            # The commands run again, since one may build what a new check reads.
            due = [each for each in self.checks if each in due or (each.needs_the_workspace and each.mark.turn is None)]
            try:
                with self.furnish() as shell:
                    apply_changes(shell.workspace, rollout.files)
                    attempt = replace(attempt, workspace=shell.workspace, shell=shell.for_checks())
                    grades, faults = run_checks(due, attempt)
            except RolloutError as error:
                return replace(rollout, error=str(error))
        clean = Rollout(rollout.transcript, grades=grades).without_secrets(keep=repr(self.task)).grades
        return replace(rollout, grades={**clean, **rollout.grades}, faults=faults)


@dataclass(frozen=True, slots=True)
class Readiness:
    """What a plan says of a harness and the tasks that it was built for."""

    warnings: tuple[str, ...] = ()
    blockers: tuple[str, ...] = ()
    """`open` refuses with these."""
    judge: str | None = None
    tools: str = ""
    """What the agent can do, in a sentence for the proposer."""
    servers: tuple[str, ...] = ()
    """The hosts and the unconfined programs that it uses, each with the keys that it gets."""


class Runner(ABC):
    """Runs rollouts and grades them, from several threads at once. The defaults suit one that has no checks."""

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Changes with everything besides the artifact and the task that can change an outcome."""

    @abstractmethod
    def roll_out(self, snapshot: Snapshot, task: Task) -> Rollout:
        """One that ran and left nothing to grade has an `error`. UnavailableError and FatalError are raised."""

    @abstractmethod
    def grade(self, snapshot: Snapshot, task: Task, rollout: Rollout) -> Outcome:
        """Runs only the checks that the rollout has no grade for. A judge's outage is raised."""

    def run(self, snapshot: Snapshot, task: Task) -> Outcome:
        """Both steps at once, with nothing kept."""
        return self.grade(snapshot, task, self.roll_out(snapshot, task))

    @property
    def price_key(self) -> str:
        """Changes with what makes a task's earlier bills no guide to its next."""
        return self.fingerprint

    def rollout_key(self, snapshot: Snapshot, task: Task) -> str:
        """Changes with all that can change a rollout, and not with what only grades it."""
        return digest(self.fingerprint, snapshot.digest, task_fingerprint(task))

    def grader(self, snapshot: Snapshot, task: Task) -> Grader:
        return Grader(task)

    @property
    def runs_project_code(self) -> bool:
        """Whether it runs a program of the user's, which may import any file of the project."""
        return False

    def readiness(self, snapshot: Snapshot) -> Readiness:
        return Readiness()

    def quote(self, snapshot: Snapshot, task: Task) -> PriceQuote | None:
        """What that rollout would cost, or None where a price is unknown."""
        return None

    def open(self) -> None:  # noqa: B027 (most have nothing to open)
        """Raises where it cannot run live, and spends nothing."""

    def close(self) -> None:  # noqa: B027
        """Ends the rollouts in flight."""
