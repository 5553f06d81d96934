"""A spec and the user's flags, as something that runs tasks."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

from superqode_opt.core.errors import InputError, RolloutError
from superqode_opt.core.files import digest
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.policy import Policy
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.text import ANY_SKILL, same_skill
from superqode_opt.core.usage import PriceQuote
from superqode_opt.harness.conversation import Conversation, UserPlayer
from superqode_opt.harness.exhibit import work_digest
from superqode_opt.harness.judge import Judge
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.preparing import PREPARED
from superqode_opt.harness.prompts import (
    AgentBriefing,
    attachments_of,
    forbids_loading,
    invocation,
    media_taken,
    only_asks_what_loads,
    out_of_reach,
    read_briefing,
    user_message,
)
from superqode_opt.harness.routing import choose_agent_model, choose_model
from superqode_opt.harness.runner import Grader, Readiness, Runner
from superqode_opt.harness.runtimes.base import Assignment, Installed, Runtime, Workflow
from superqode_opt.harness.runtimes.mcp_servers import McpServer
from superqode_opt.harness.runtimes.model_loop import DEFAULT_ITERATIONS, ModelRuntime
from superqode_opt.harness.runtimes.programs import AgentCliRuntime, CommandRuntime
from superqode_opt.harness.runtimes.tools import granted_tools
from superqode_opt.harness.spec.schema import Agent, Spec
from superqode_opt.harness.workspaces import Workspaces
from superqode_opt.models.agents.registry import AGENTS
from superqode_opt.models.base import Model, Request
from superqode_opt.models.connect import Connection
from superqode_opt.models.providers import require_provider
from superqode_opt.sandbox.process import Activity
from superqode_opt.sandbox.shell import Shell
from superqode_opt.sandbox.workspace import remove_abandoned
from superqode_opt.skill.discovery import project_skills
from superqode_opt.skill.links import TokenCount
from superqode_opt.skill.skill import Skill, skill_body
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task, task_fingerprint
from superqode_opt.tasks.tool_checks import SkillChosen, SkillUsed
from superqode_opt.tasks.workspace_checks import Command


@dataclass(frozen=True, slots=True)
class Obstacle:
    """Why no skill could make a task pass on a harness. The plan warns of each, and the audit calls it a fault."""

    kind: Literal["absent_tool", "unseen_file", "unloadable_skill"]
    task_id: str
    message: str


class Harness(Runner):
    """A Runner whose snapshot is the skill under test; an empty one runs without that skill.

    `build_harness` makes one, and adds what its tasks need. It keeps neither the spec nor the flags, since it travels.
    """

    judge: Judge | None = None
    player: UserPlayer | None = None
    traits: tuple[str, ...] = ()
    """What else its tasks' outcomes depend on."""
    obstacles: tuple[Obstacle, ...] = ()
    reaches: tuple[str, ...] = ()
    """The hosts and the unconfined programs that it uses."""

    def __init__(
        self, spec: Spec, options: HarnessOptions, skill: Skill | None, bounded: bool, rivals: Sequence[Skill] | None
    ) -> None:
        self.name = spec.name
        self.kind = (options.runtime or spec.runtime.backend).strip().lower()
        """The runtime's name."""
        self.skill_name = skill.name if skill else None
        self.blockers: tuple[str, ...] = ()
        """Why it cannot run live."""
        self._rollout_timeout = options.rollout_timeout
        self._activity = Activity()
        has_servers = "flavor" not in spec.model_fields_set and bool(spec.runtime.config.stdio_servers)
        is_agent = spec.flavor == "coding" or self.kind in (*AGENTS, "command") or has_servers
        agents = spec.running_agents
        briefings = [read_briefing(agent, spec.context, options.root, skill, not is_agent) for agent in agents]
        self.warnings = tuple(text for briefing in briefings for text in briefing.warnings)
        self.policy = Policy()
        self.workspaces: Workspaces | None = None
        self.servers: tuple[McpServer, ...] = ()
        self.steps: tuple[Command, ...] = ()
        """The spec's own checks."""
        if is_agent:
            self._equip(spec, options)
            listed = [each for briefing in briefings for each in briefing.skills]
            if rivals is None:
                rivals = project_skills(options.root.resolve(), spec.context.skills_dir)
            self.workspaces = Workspaces.of(options, self.policy, self.kind, skill, listed, rivals)
        self.tools = {name for agent in agents for name in granted_tools(self.policy, agent.tools)}
        """Those of the built-in agent's that at least one agent has."""
        self.models = [self._model_of(spec, agent, options) for agent in agents]
        self.model = self.models[0]
        declared = spec.model_policy.config.inputs if self.kind == "builtin" else ()  # A program reads its own files.
        self.media = frozenset.intersection(*(media_taken(model, declared) for model in self.models))
        """What all its models take besides text."""
        self.runtime = self._runtime_of(spec, options, bounded, briefings)
        """None where a model is missing."""

    def _equip(self, spec: Spec, options: HarnessOptions) -> None:
        """Take from the spec what only an agent in a workspace has."""
        self.policy = Policy(**spec.execution_policy.model_dump(include=set(Policy.__dataclass_fields__)))
        if options.sandbox:
            self.policy = replace(self.policy, sandbox=options.sandbox.strip().lower())
        for step in spec.checks.active_steps:
            self.steps += (Command(step.command, timeout=step.timeout or spec.checks.timeout_seconds),)
        if self.kind == "command":
            return
        # `flavor: coding` or `--runtime claude` alone must be enough for a task that edits a file.
        if "execution_policy" not in spec.model_fields_set:
            self.policy = replace(self.policy, allow_write=True)
        for name, server in spec.runtime.config.stdio_servers.items():
            command = (server.command or "", *server.args)
            self.servers += (McpServer(name, command, server.env, options.root.absolute()),)

    def _model_of(self, spec: Spec, agent: Agent, options: HarnessOptions) -> Model | None:
        if self.kind in AGENTS:
            return choose_agent_model(self.kind, spec, agent, options)  # It has providers of its own.
        if options.provider:
            require_provider(options.provider)
        try:
            return choose_model(spec, agent, options)
        except InputError as error:
            if self.kind == "builtin":
                self.blockers += (str(error),)
            return None

    def _runtime_of(
        self, spec: Spec, options: HarnessOptions, bounded: bool, briefings: Sequence[AgentBriefing]
    ) -> Runtime | None:
        settings = spec.model_policy
        sampling = Request("", (), settings.temperature, settings.config.max_tokens, settings.reasoning)
        members = []
        member: Runtime
        for agent, briefing, model in zip(spec.running_agents, briefings, self.models, strict=True):
            system = briefing.instructions_message()
            iterations = agent.max_iterations or settings.config.max_iterations
            if self.kind == "command":
                listed = next((skill.name for skill in briefing.skills), None)
                member = CommandRuntime(system, spec.runtime.config.command, options.root.absolute(), model, listed)
            elif model is None:
                return None
            elif self.kind in AGENTS:
                most_cost = settings.config.max_rollout_cost
                member = AgentCliRuntime(system, model, agent.tools, iterations, self.servers, bounded, most_cost)
            else:
                connection = Connection(model, options.model_timeout, options.max_workers)
                tools = granted_tools(self.policy, agent.tools) if self.workspaces else None
                limits = (self.policy.allowed_commands, iterations or DEFAULT_ITERATIONS)
                member = ModelRuntime(connection, briefing, sampling, bounded, tools, *limits, self.servers)
            members.append((agent.id, member))
        return Workflow(spec.workflow.mode == "chain", tuple(members)) if len(members) > 1 else member

    @property
    def label(self) -> str:
        """The models or the agent, for the plan."""
        label = ", ".join(dict.fromkeys(str(model or "no model") for model in self.models))
        if self.kind != "builtin" and not label.startswith(self.kind):
            label = self.kind
        if self.player:
            return f"{label} (the user is played by {self.player})"
        return label

    def readiness(self, snapshot: Snapshot) -> Readiness:
        warnings = self.warnings
        if self.skill_name and not self.workspaces:
            warnings += tuple(out_of_reach(self.skill_name, snapshot))
        tools = "The model has no tools to read files or run commands."
        if self.kind != "builtin":
            tools = f"The agent runs as `{self.kind}`, with that program's own tools."
        elif names := [*sorted(self.tools), *(f"those of the MCP server {server.name}" for server in self.servers)]:
            tools = f"The agent works in a folder. Its tools: {', '.join(names)}."
        return Readiness(warnings, self.blockers, str(self.judge) if self.judge else None, tools, self.reaches)

    @property
    def token_count(self) -> TokenCount:
        return TokenCount(with_linked_files=self.workspaces is None)

    @property
    def confines_scripts(self) -> bool:
        """A skill's scripts run in a sandbox, or not at all."""
        return self.workspaces is None or (self.kind != "command" and self.policy.for_checks().sandboxed)

    @property
    def runs_project_code(self) -> bool:
        return self.kind == "command"

    def require_descriptions(self) -> None:
        """Raises where tuning a description could change nothing."""
        if self.kind in AGENTS and AGENTS[self.kind].hides_all_descriptions():
            raise InputError(AGENTS[self.kind].why_undescribed())

    @property
    def fingerprint(self) -> str:
        parts = [*self._of_the_agent, repr(self.steps), str(self.skill_name is not None)]
        if self.player:
            parts.append(self.player.fingerprint)
        of_rollouts = digest(*parts, *self.traits)
        return digest(of_rollouts, self.judge.fingerprint) if self.judge else of_rollouts

    @property
    def price_key(self) -> str:
        """The files of a workspace change with every commit, and the price of a task does not."""
        models = (part.fingerprint if part else "" for part in (self.runtime, self.judge, self.player))
        return digest(self.kind, repr(self.steps), str(self.workspaces is None), *models)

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

    def open(self) -> None:
        """Raises on a blocker, a missing key or a missing program, and spends nothing."""
        self._activity.closed = False
        self._runtime().open()
        for helper in filter(None, (self.judge, self.player)):
            helper.connection.open()
        if self.workspaces:
            remove_abandoned(self.workspaces.parent)

    def close(self) -> None:
        self._activity.close()
        if self.runtime:
            self.runtime.close()
        for helper in filter(None, (self.judge, self.player)):
            helper.connection.close()
        PREPARED.discard()

    def quote(self, snapshot: Snapshot, task: Task) -> PriceQuote | None:
        if self.runtime is None:
            return None
        try:
            parts = [self.runtime.quote(self._assignment(snapshot, task)), self.grader(snapshot, task).quote()]
        except RolloutError:
            return PriceQuote()  # That rollout ends as an error before any call.
        if self.player and task.user:
            parts.append(self.player.quote(task.user))
        return None if None in parts else sum(filter(None, parts), PriceQuote())

    def roll_out(self, snapshot: Snapshot, task: Task) -> Rollout:
        runtime = self._runtime()
        workspace = self.workspaces.furnished(snapshot, task) if self.workspaces else nullcontext()
        working_dir = self.workspaces.working_dir if self.workspaces else None
        try:
            with self._activity.at_work(), workspace as shell:
                assignment = self._assignment(snapshot, self.with_steps(task), shell)
                conversation = Conversation(assignment, self.player, working_dir)
                rollout = conversation.hold(runtime, reports_steps=self.kind != "command")
        except RolloutError as error:
            return Rollout.failed(error)
        rollout = rollout.without_secrets(keep=f"{task!r} {task.prompt} {snapshot.text}")
        return replace(rollout, work=work_digest(rollout, self.skill_name))

    def grader(self, snapshot: Snapshot, task: Task) -> Grader:
        furnish = partial(self.workspaces.furnished, snapshot, task) if self.workspaces else None
        return Grader(self.with_steps(task), self.skill_name, self.judge, furnish)

    def grade(self, snapshot: Snapshot, task: Task, rollout: Rollout) -> Outcome:
        with self._activity.at_work():
            outcome = self.grader(snapshot, task).grade(rollout)
        # `skill_loaded` stays None where the agent had no choice, was not meant to load it, or does not say.
        name = self._loadable(snapshot)
        may_be_anothers = any(isinstance(check, SkillChosen) for check in task.checks)
        if name is None or rollout.error or may_be_anothers or forbids_loading(task, name):
            return outcome
        return replace(outcome, skill_loaded=any(same_skill(name, each) for each in rollout.transcript.skills_used))

    def with_steps(self, task: Task) -> Task:
        """A task that only asks which skill is loaded has no work to check."""
        if not self.steps or only_asks_what_loads(task):
            return task
        return replace(task, checks=(*task.checks, *self.steps))

    def _loadable(self, snapshot: Snapshot) -> str | None:
        """The name of the skill under test, where the agent is offered it and says whether it loads it."""
        tested = self.workspaces.under_test if self.workspaces else None
        if tested and snapshot.text and not tested.always_in_prompt and self.kind != "command":
            return tested.name
        return None

    def _assignment(self, snapshot: Snapshot, task: Task, shell: Shell | None = None) -> Assignment:
        tested = snapshot if self.skill_name else Snapshot()  # Without one, it holds only the skills that compete.
        attached = attachments_of(task, self.media)
        prompt = task.prompt if self.workspaces else user_message(task, [each.name for each in attached])
        assignment = Assignment(task, prompt, task.history, self._activity, self.skill_name, tested, attached)
        if self.workspaces is None:
            return assignment
        skills = self.workspaces.skills(snapshot, task, shell.workspace if shell else Path())
        assignment = replace(assignment, skills=skills, shell=shell, deadline=time.monotonic() + self._rollout_timeout)
        name = self._loadable(tested)
        manual_only = self.kind in AGENTS and AGENTS[self.kind].is_manual_only(tested)
        if name and (words := invocation(task, name, tested.text, manual_only=manual_only)):
            return replace(assignment, prompt=words, invoked=True)
        if self.workspaces.under_test and self.workspaces.under_test.always_in_prompt:
            assignment = replace(assignment, instructions=skill_body(tested.text))
        return replace(assignment, stop_when_used=self._decisive(task, skills))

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

    def _runtime(self) -> Runtime:
        if self.blockers or self.runtime is None:
            raise InputError("\n".join(self.blockers))
        return self.runtime
