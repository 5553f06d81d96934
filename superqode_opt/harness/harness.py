"""A spec and the user's flags, made into something that runs tasks."""

import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial

from superqode_opt.core.errors import InputError, RolloutError
from superqode_opt.core.files import digest
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.policy import Policy
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.text import ANY_SKILL, listing, one_line, same_skill
from superqode_opt.core.transcript import Medium
from superqode_opt.core.usage import PriceQuote
from superqode_opt.harness.assembly import Assembly
from superqode_opt.harness.conversation import Conversation, Observer, UserPlayer, dialogue_of
from superqode_opt.harness.exhibit import work_digest
from superqode_opt.harness.judge import Judge
from superqode_opt.harness.needs import Obstacle, as_warnings, default_spec_for, unmet_needs
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.preparing import PREPARED
from superqode_opt.harness.prompts import (
    attachments_of,
    files_without_text,
    forbids_loading,
    invocation,
    media_taken,
    only_asks_what_loads,
    out_of_reach,
    user_message,
)
from superqode_opt.harness.routing import assistant_model
from superqode_opt.harness.runner import Grader, Readiness, Runner
from superqode_opt.harness.runtimes.base import Assignment, Dialogue, Installed, Runtime
from superqode_opt.harness.spec.schema import Spec
from superqode_opt.harness.workspaces import Workspaces
from superqode_opt.models.agents.registry import AGENTS
from superqode_opt.models.base import Model
from superqode_opt.models.connect import Connection
from superqode_opt.models.providers import describe_server
from superqode_opt.sandbox.process import end_all_processes
from superqode_opt.sandbox.workspace import remove_abandoned
from superqode_opt.skill.document import is_manual_only
from superqode_opt.skill.links import TokenCount
from superqode_opt.skill.skill import Skill, skill_body
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.judge_check import needs_a_judge
from superqode_opt.tasks.task import Task, task_fingerprint
from superqode_opt.tasks.tool_checks import SkillChosen, SkillUsed
from superqode_opt.tasks.workspace_checks import Command

_in_flight: list["Harness"] = []
"""Each harness, once for every rollout that it is running."""


@dataclass(frozen=True, eq=False)
class Harness(Runner):
    """A Runner whose snapshot is the skill under test; an empty one runs without that skill."""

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
    judge: Judge | None = None
    """None unless one of the tasks that it was built for has a judge check."""
    tools: str = ""
    """What the agent can do, in a sentence."""
    player: UserPlayer | None = None
    """None unless one of them has a played user."""
    media: frozenset[Medium] = frozenset()
    """What its models take besides text."""
    traits: tuple[str, ...] = ()
    """What else those tasks' outcomes depend on."""
    obstacles: tuple[Obstacle, ...] = ()
    servers: tuple[str, ...] = ()
    """The hosts and the unconfined programs that its own agents use."""

    def readiness(self, snapshot: Snapshot) -> Readiness:
        unreached = out_of_reach(self.skill_name, snapshot) if self.skill_name and not self.workspaces else ()
        judge = str(self.judge) if self.judge else None
        of_helpers = filter(None, (describe_server(connection.model) for connection in self._helpers))
        servers = tuple(dict.fromkeys((*self.servers, *of_helpers)))
        return Readiness((*self.warnings, *unreached), self.blockers, judge, self.tools, servers)

    @property
    def token_count(self) -> TokenCount:
        return TokenCount(with_linked_files=self.workspaces is None)

    @property
    def confines_scripts(self) -> bool:
        """A skill's scripts run in a sandbox, or not at all."""
        confined = self.kind != "command" and self.policy.for_checks().sandboxed
        return confined or self.workspaces is None

    @property
    def fingerprint(self) -> str:
        parts = [*self._of_the_agent, repr(self.steps), str(self.skill_name is not None)]
        if self.player:
            parts.append(self.player.fingerprint)
        of_rollouts = digest(*parts, *self.traits)
        if self.judge:
            return digest(of_rollouts, self.judge.fingerprint)
        return of_rollouts

    @cached_property
    def _of_the_agent(self) -> list[str]:
        return [self.kind, *(part.fingerprint if part else "" for part in (self.runtime, self.workspaces))]

    def rollout_key(self, snapshot: Snapshot, task: Task) -> str:
        """A check on which skill is loaded brings the rivals in, and may end the rollout early. No other one counts."""
        shaping = tuple(check for check in task.checks if isinstance(check, SkillUsed))
        parts = [task_fingerprint(replace(task, checks=shaping, marks=())), str(only_asks_what_loads(task))]
        if self.player and task.user:
            parts.append(self.player.fingerprint)
        return digest(*self._of_the_agent, str(self.skill_name), *sorted(self.media), snapshot.digest, *parts)

    @property
    def runs_project_code(self) -> bool:
        return self.kind == "command"

    @property
    def _tests_instructions(self) -> bool:
        return bool(self.workspaces and self.workspaces.under_test and self.workspaces.under_test.always_in_prompt)

    @property
    def _helpers(self) -> list[Connection]:
        return [helper.connection for helper in (self.judge, self.player) if helper]

    def require_descriptions(self) -> None:
        """Raises where tuning a description could change nothing."""
        if self.kind in AGENTS and AGENTS[self.kind].hides_all_descriptions():
            raise InputError(AGENTS[self.kind].why_undescribed())

    def task_blockers(self, tasks: Sequence[Task]) -> tuple[str, ...]:
        """Why these tasks cannot run live on it, besides its own `blockers`."""
        found = unmet_needs(
            [self._with_steps(task) for task in tasks], self.name, self.kind, self.workspaces, self.model
        )
        return tuple(problem for problem in found if problem not in self.blockers)

    def open(self) -> None:
        """Raises on a blocker, a missing key or a missing program, and spends nothing."""
        self._runtime().open()
        for connection in self._helpers:
            connection.open()
        if self.workspaces:
            remove_abandoned(self.workspaces.parent)

    def close(self) -> None:
        if self.runtime:
            self.runtime.close()
        for connection in self._helpers:
            connection.close()
        if self in _in_flight:  # Closing an idle harness must not end the rollouts of another.
            end_all_processes()
        if not _in_flight:
            PREPARED.discard()

    def roll_out(self, snapshot: Snapshot, task: Task) -> Rollout:
        try:
            with self._at_work():
                rollout = self._converse(snapshot, self._with_steps(task))
        except RolloutError as error:
            return Rollout.failed(error)
        rollout = rollout.without_secrets(keep=f"{task!r} {task.prompt} {snapshot.text}")
        return replace(rollout, work=work_digest(rollout, self.skill_name))

    def grader(self, snapshot: Snapshot, task: Task) -> Grader:
        grader = Grader(self._with_steps(task), self.skill_name, self.judge)
        if self.workspaces is None:
            return grader
        return replace(grader, furnish=partial(self.workspaces.furnished, snapshot, task))

    def grade(self, snapshot: Snapshot, task: Task, rollout: Rollout) -> Outcome:
        with self._at_work():
            outcome = self.grader(snapshot, task).grade(rollout)
        return replace(outcome, skill_loaded=self._skill_loaded(snapshot, task, rollout))

    def _skill_loaded(self, skill: Snapshot, task: Task, rollout: Rollout) -> bool | None:
        """None where the agent had no choice, was not meant to load it, or does not say."""
        if not (self.skill_name and skill.text and self.workspaces) or self.kind == "command" or rollout.error:
            return None
        if self._tests_instructions:
            return None
        may_be_anothers = any(isinstance(check, SkillChosen) for check in task.checks)
        if may_be_anothers or forbids_loading(task, self.skill_name):
            return None
        return any(same_skill(self.skill_name, name) for name in rollout.transcript.skills_used)

    @contextmanager
    def _at_work(self) -> Iterator[None]:
        _in_flight.append(self)
        try:
            yield
        finally:
            _in_flight.remove(self)

    def quote(self, snapshot: Snapshot, task: Task) -> PriceQuote | None:
        if self.runtime is None:
            return None
        try:
            parts = [self.runtime.quote(*self._opening(snapshot, task)), self.grader(snapshot, task).quote()]
        except RolloutError:
            return PriceQuote()  # That rollout ends as an error before any call.
        if self.player and task.user:
            parts.append(self.player.quote(task.user))
        if None in parts:
            return None
        return sum(filter(None, parts), PriceQuote())

    def _converse(self, skill: Snapshot, task: Task) -> Rollout:
        runtime = self._runtime()
        if self.workspaces is None:
            assignment, dialogue = self._opening(skill, task)
            return Conversation(task, self.player, Observer(assignment, {})).hold(runtime, assignment, dialogue)
        sources = dict(task.files)
        if self.workspaces.working_dir:
            sources.setdefault(".", self.workspaces.working_dir)
        with self.workspaces.furnished(skill, task) as (shell, skills):
            assignment, dialogue = self._opening(skill, task, skills)
            assignment = replace(assignment, shell=shell, deadline=time.monotonic() + self.rollout_timeout)
            observer = Observer(assignment, sources, reports_steps=self.kind != "command")
            return Conversation(task, self.player, observer).hold(runtime, assignment, dialogue)

    def _opening(
        self, skill: Snapshot, task: Task, skills: tuple[Installed, ...] | None = None
    ) -> tuple[Assignment, Dialogue]:
        version = skill
        if self.skill_name is None:  # The snapshot then holds only the skills that compete.
            skill = Snapshot()
        dialogue = dialogue_of(task, attachments_of(task, self.media))
        if self.workspaces is None:
            prompt = user_message(task, [each.name for each in dialogue.attachments])
            return Assignment(prompt, self.skill_name, skill), dialogue
        if skills is None:
            skills = self.workspaces.skills(version, task)
        assignment = Assignment(
            task.prompt, self.skill_name, skill, skills, stop_when_used=self._decisive(task, skills)
        )
        if self._tests_instructions:
            return replace(assignment, instructions=skill_body(skill.text)), dialogue
        name = self.skill_name if skill.text and self.kind != "command" else None
        manual_only = self.kind in AGENTS and AGENTS[self.kind].is_manual_only(skill)
        if name and (words := invocation(task, name, skill.text, manual_only=manual_only)):
            return replace(assignment, prompt=words, stop_when_used=None), replace(dialogue, invoked=True)
        return assignment, dialogue

    def _decisive(self, task: Task, skills: tuple[Installed, ...]) -> str | None:
        """The skill whose loading settles every check of the task."""
        if any(isinstance(check, SkillChosen) for check in task.checks):
            return ANY_SKILL
        if not only_asks_what_loads(task) or task.most_replies > 1:
            return None
        subjects = [check.subject(self.skill_name) or "" for check in task.checks if isinstance(check, SkillUsed)]
        for each in skills:
            if all(same_skill(subject, each.skill.name) for subject in subjects):
                return each.skill.name
        return None

    def _with_steps(self, task: Task) -> Task:
        """A task that only asks which skill is loaded has no work to check."""
        if only_asks_what_loads(task) or not self.steps:
            return task
        return replace(task, checks=(*task.checks, *self.steps))

    def _runtime(self) -> Runtime:
        if self.blockers or self.runtime is None:
            raise InputError("\n".join(self.blockers))
        return self.runtime


def build_harness(
    spec: Spec,
    options: HarnessOptions,
    *,
    skill: Skill | None = None,
    bounded: bool = False,
    tasks: Sequence[Task] = (),
    judge: Judge | None = None,
    player: UserPlayer | None = None,
    rivals: Sequence[Skill] | None = None,
) -> Harness:
    """Calls no model and needs no key. `bounded` limits each reply, so that a cost cap can hold.

    What the `tasks` need and do not get is among its blockers. Harnesses that are compared share the first's `judge`
    and `player`. `rivals` take the place of the project's other skills.
    """
    spec, notes = default_spec_for(tasks, spec, options, skill)
    parts = Assembly(spec, options, skill, bounded, rivals)
    models = ", ".join(dict.fromkeys(str(model or "no model") for model in parts.models))
    steps = spec.checks.active_steps if parts.workspaces else ()
    obstacles = parts.abilities.obstacles(tasks)
    harness = Harness(
        name=spec.name,
        kind=parts.kind,
        model=parts.models[0],
        label=models if parts.kind == "builtin" or models.startswith(parts.kind) else parts.kind,
        warnings=tuple(dict.fromkeys((*notes, *parts.warnings(), *as_warnings(obstacles)))),
        blockers=tuple(dict.fromkeys(parts.blockers)),
        policy=parts.policy,
        skill_name=skill.name if skill else None,
        runtime=parts.runtime(),
        workspaces=parts.workspaces,
        steps=tuple(Command(step.command, timeout=step.timeout or spec.checks.timeout_seconds) for step in steps),
        rollout_timeout=options.rollout_timeout,
        judge=judge,
        tools=_tools_in_words(parts),
        player=player,
        media=parts.media,
        traits=tuple(_traits(parts, skill, tasks)),
        obstacles=tuple(obstacles),
        servers=(*_servers(parts, spec), *_setups_with_network(tasks)),
    )
    harness = replace(harness, blockers=(*harness.blockers, *harness.task_blockers(tasks)))
    if not judge and (ids := [task.id for task in tasks if needs_a_judge(task)]):
        connection, blockers = _helper(
            harness, "--judge-lm", options.judge_lm, options, f"A judge must grade {listing(ids)}."
        )
        harness = replace(harness, blockers=blockers)
        if connection:
            harness = replace(harness, judge=_judge_on(connection, harness, bounded))
    if not player and (ids := [task.id for task in tasks if task.user]):
        connection, blockers = _helper(
            harness, "--user-lm", options.user_lm, options, f"It must play the user of {listing(ids)}."
        )
        harness = replace(harness, blockers=blockers)
        if connection:
            harness = replace(harness, player=UserPlayer(connection, bounded))
    if harness.player:
        harness = replace(harness, label=f"{harness.label} (the user is played by {harness.player})")
    return harness


def _judge_on(connection: Connection, harness: Harness, bounded: bool) -> Judge:
    """What the spec says that its own model takes holds for that model as the judge too."""
    media = harness.media
    if connection.model != harness.model:
        media = media_taken(connection.model, None)
    return Judge(connection, bounded, "image" in media, harness.policy.for_checks().sandboxed)


def _traits(parts: Assembly, skill: Skill | None, tasks: Sequence[Task]) -> Iterator[str]:
    if parts.media and any(media_type for task in tasks for *_, media_type in files_without_text(task)):
        yield from sorted(parts.media)
    if skill is None or parts.workspaces is None or parts.kind == "command":
        return
    if is_manual_only(skill.text) or any(invocation(task, skill.name, skill.text) for task in tasks):
        yield "invokes the skill"


def _helper(
    harness: Harness, flag: str, name: str | None, options: HarnessOptions, need: str
) -> tuple[Connection | None, tuple[str, ...]]:
    """The judge's or the played user's model, and the harness's blockers with any that this adds."""
    if harness.runtime is None and not name:
        return None, harness.blockers  # It is the harness's model, and a blocker already asks for that.
    try:
        if (model := assistant_model(flag, name, harness)) is None:
            raise InputError(f"{flag} is none. Name a model or an agent CLI.")
    except InputError as error:
        return None, (*harness.blockers, f"{error} {need}")
    return Connection(model, options.model_timeout, options.max_workers), harness.blockers


def _servers(parts: Assembly, spec: Spec) -> Iterator[str]:
    if parts.kind == "command":
        yield f"`{one_line(shlex.join(spec.runtime.config.command), 60)}`, unconfined, with all your variables"
        return
    yield from filter(None, (describe_server(model) for model in parts.models if model))
    yield from (server.describe() for server in parts.servers)
    if not parts.policy.sandboxed:
        yield "commands that no sandbox confines"


def _setups_with_network(tasks: Sequence[Task]) -> Iterator[str]:
    commands = {step.command: None for task in tasks for step in task.setup if step.network}
    if commands:
        yield f"any host, in the setup {listing([f'`{one_line(command, 40)}`' for command in commands], 3)}"


def _tools_in_words(parts: Assembly) -> str:
    if parts.kind != "builtin":
        return f"The agent runs as `{parts.kind}`, with that program's own tools."
    tools = [*sorted(parts.tools), *(f"those of the MCP server {server.name}" for server in parts.servers)]
    if parts.workspaces and tools:
        return f"The agent works in a folder. Its tools: {', '.join(tools)}."
    return "The model has no tools to read files or run commands."
