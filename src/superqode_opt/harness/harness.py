"""A spec and the user's flags, made into something that runs tasks."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from superqode_opt.artifacts.skill import Skill
from superqode_opt.backends.base import Model
from superqode_opt.core.errors import InputError, RolloutError
from superqode_opt.core.files import digest
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.policy import Policy
from superqode_opt.core.usage import Quote, Usage
from superqode_opt.harness.assembly import Assembly
from superqode_opt.harness.needs import unmet_needs
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.prompts import user_message
from superqode_opt.harness.runtimes.base import Assignment, Installed, Runtime
from superqode_opt.harness.spec import Spec
from superqode_opt.harness.workspaces import Workspaces
from superqode_opt.sandbox.changes import changes_since, snapshot
from superqode_opt.sandbox.process import end_all_processes
from superqode_opt.sandbox.workspace import remove_abandoned
from superqode_opt.tasks.grading import grade
from superqode_opt.tasks.task import Attempt, Task
from superqode_opt.tasks.workspace_checks import Command, SkillUsed, same_skill

_in_flight: list["Harness"] = []
"""Each harness, once for every rollout that it is running."""


@dataclass(frozen=True, eq=False)
class Harness:
    """A Runner whose `text` is the skill under test; an empty text runs without that skill."""

    name: str
    kind: str
    """The runtime's name."""
    model: Model | None
    """The first agent's."""
    label: str
    """The models or the agent, for the plan."""
    warnings: tuple[str, ...]
    blockers: tuple[str, ...]
    """Why it cannot run live."""
    policy: Policy
    skill_name: str | None
    runtime: Runtime | None
    """None where a model is missing."""
    workspaces: Workspaces | None
    """None for `no_tool`."""
    steps: tuple[Command, ...]
    """The spec's own checks."""
    rollout_timeout: float

    @property
    def fingerprint(self) -> str:
        parts = (part.fingerprint if part else "" for part in (self.runtime, self.workspaces))
        return digest(self.kind, *parts, repr(self.steps), str(self.skill_name is not None))

    def task_blockers(self, tasks: Sequence[Task]) -> tuple[str, ...]:
        """Why these tasks cannot run live on it, besides its own `blockers`."""
        found = unmet_needs([self._with_steps(task) for task in tasks], self.name, self.kind, self.workspaces)
        return tuple(problem for problem in found if problem not in self.blockers)

    def open(self) -> None:
        """Raises on a blocker, a missing key or a missing program, and spends nothing."""
        self._runtime().open()
        if self.workspaces:
            remove_abandoned(self.workspaces.parent)

    def close(self) -> None:
        if self.runtime:
            self.runtime.close()
        if self in _in_flight:  # Closing an idle harness must not end the rollouts of another.
            end_all_processes()

    def run(self, text: str, task: Task) -> Outcome:
        _in_flight.append(self)
        try:
            if self.workspaces:
                return self._run_in_workspace(self.workspaces, text, self._with_steps(task))
            return grade(task, Attempt(self._runtime().run(self._assignment(text, task)), skill=self.skill_name))
        except RolloutError as error:
            return Outcome(task.id, "error", 0.0, str(error), usage=error.usage)
        finally:
            _in_flight.remove(self)

    def quote(self, text: str, task: Task) -> Quote | None:
        try:
            return self.runtime.quote(self._assignment(text, task)) if self.runtime else None
        except RolloutError:
            return Quote()  # That rollout ends as an error before any call.

    def _run_in_workspace(self, workspaces: Workspaces, text: str, task: Task) -> Outcome:
        runtime, paid = self._runtime(), Usage()
        try:
            with workspaces.furnished(text, task) as (shell, skills):
                before = snapshot(shell.workspace)
                deadline = time.monotonic() + self.rollout_timeout
                transcript = runtime.run(replace(self._assignment(text, task, skills), shell=shell, deadline=deadline))
                paid = transcript.usage
                changes = changes_since(before, shell.workspace)
                return grade(task, Attempt(transcript, shell.workspace, shell.for_checks(), changes, self.skill_name))
        except RolloutError as error:
            error.usage += paid
            raise

    def _assignment(self, text: str, task: Task, skills: tuple[Installed, ...] | None = None) -> Assignment:
        text = text if self.skill_name else ""
        if self.workspaces is None:
            return Assignment(user_message(task), self.skill_name, text)
        skills = self.workspaces.skills(text, task) if skills is None else skills
        return Assignment(task.prompt, self.skill_name, text, skills, stop_when_used=self._decisive(task, skills))

    def _decisive(self, task: Task, skills: tuple[Installed, ...]) -> str | None:
        """The skill whose loading settles every check of the task."""
        subjects = [check.subject(self.skill_name) if isinstance(check, SkillUsed) else None for check in task.checks]
        names = (each.skill.name for each in skills if subjects)
        return next((name for name in names if all(each and same_skill(each, name) for each in subjects)), None)

    def _with_steps(self, task: Task) -> Task:
        """A task that only asks which skill is loaded has no work to check."""
        only_triggers = task.checks and all(isinstance(check, SkillUsed) for check in task.checks)
        return task if only_triggers or not self.steps else replace(task, checks=(*task.checks, *self.steps))

    def _runtime(self) -> Runtime:
        if self.blockers or self.runtime is None:
            raise InputError("\n".join(self.blockers))
        return self.runtime


def build_harness(spec: Spec, options: HarnessOptions, *, skill: Skill | None = None, bounded: bool = False) -> Harness:
    """Calls no model and needs no key. `bounded` limits each reply, so that a cost cap can hold."""
    parts = Assembly(spec, options, skill, bounded)
    models = ", ".join(dict.fromkeys(str(model or "no model") for model in parts.models))
    steps = spec.checks.active_steps if parts.workspaces else ()
    return Harness(
        name=spec.name,
        kind=parts.kind,
        model=parts.models[0],
        label=models if parts.kind == "builtin" or models.startswith(parts.kind) else parts.kind,
        warnings=tuple(dict.fromkeys(parts.warnings())),
        blockers=tuple(dict.fromkeys(parts.blockers)),
        policy=parts.policy,
        skill_name=skill.name if skill else None,
        runtime=parts.runtime(),
        workspaces=parts.workspaces,
        steps=tuple(Command(step.command, timeout=step.timeout or spec.checks.timeout_seconds) for step in steps),
        rollout_timeout=options.rollout_timeout,
    )
