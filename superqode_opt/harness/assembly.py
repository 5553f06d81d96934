"""Reading a spec and the flags as runtimes and workspaces, with what stands in their way."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import repository_of
from superqode_opt.core.policy import Policy, tool_kind
from superqode_opt.core.text import listing, skill_key
from superqode_opt.core.transcript import Medium
from superqode_opt.harness.needs import Abilities
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.prompts import AgentBriefing, media_taken, read_briefing
from superqode_opt.harness.routing import choose_agent_model, choose_model
from superqode_opt.harness.runtimes.base import Runtime, Workflow
from superqode_opt.harness.runtimes.mcp_servers import McpServer
from superqode_opt.harness.runtimes.model_loop import DEFAULT_ITERATIONS, BuiltInAgent, Chat
from superqode_opt.harness.runtimes.programs import AgentCliRuntime, CommandRuntime
from superqode_opt.harness.runtimes.tools import PERMISSIONS, granted_tools
from superqode_opt.harness.spec.schema import Agent, Spec
from superqode_opt.harness.workspaces import Workspaces
from superqode_opt.models.agents.registry import AGENTS
from superqode_opt.models.base import Model, Request
from superqode_opt.models.connect import Connection
from superqode_opt.models.providers import require_provider
from superqode_opt.sandbox.shell import sandbox_problem
from superqode_opt.sandbox.workspace import workspaces_folder
from superqode_opt.skill.discovery import project_skills
from superqode_opt.skill.links import linked_scripts
from superqode_opt.skill.skill import Skill

AGENT_RUNTIMES = (*AGENTS, "command")
_USE_COMMAND = "To measure it, wrap it in a script and use the `command` runtime."


class Assembly:
    def __init__(
        self,
        spec: Spec,
        options: HarnessOptions,
        skill: Skill | None,
        bounded: bool,
        rivals: Sequence[Skill] | None = None,
    ) -> None:
        self._rivals = rivals
        self._spec = spec
        self._options = options
        self._skill = skill
        self._bounded = bounded
        self.kind = (options.runtime or spec.runtime.backend).strip().lower()
        if options.provider and self.kind in ("builtin", "command"):  # An agent CLI has providers of its own.
            require_provider(options.provider)
        servers = spec.runtime.config.stdio_servers
        implied = self.kind in AGENT_RUNTIMES or (servers and "flavor" not in spec.model_fields_set)
        self._flavor = "coding" if implied else spec.flavor
        self.servers = tuple(
            McpServer(name, (server.command or "", *server.args), server.env, options.root.absolute())
            for name, server in servers.items()
            if self._flavor == "coding" and self.kind != "command"
        )
        self._agents = spec.agents if spec.workflow.mode != "single" and spec.agents else (spec.lead_agent,)
        inline = self._flavor != "coding"
        self._briefings = [read_briefing(each, spec.context, options.root, skill, inline) for each in self._agents]
        self.policy = self._policy() if self._flavor == "coding" else Policy()
        self.workspaces = self._workspaces() if self._flavor == "coding" else None
        self.blockers = self._unsupported()
        self.models = [self._model(agent) for agent in self._agents]
        if self.workspaces and self.kind == "builtin":
            self.blockers += self._builtin_blockers(self.workspaces.parent)

    def runtime(self) -> Runtime | None:
        """None where a model is missing."""
        if self.kind != "command" and None in self.models:
            return None
        members = [self._member(*each) for each in zip(self._agents, self._briefings, self.models, strict=True)]
        names = (agent.id for agent in self._agents)
        chained = self._spec.workflow.mode == "chain"
        return Workflow(chained, tuple(zip(names, members, strict=True))) if len(members) > 1 else members[0]

    @property
    def tools(self) -> set[str]:
        """Those of the built-in agent's that at least one agent has."""
        return {name for agent in self._agents for name in granted_tools(self.policy, agent.tools)}

    @property
    def media(self) -> frozenset[Medium]:
        """What all its models take besides text. An agent that is a program reads its own files."""
        declared = self._spec.model_policy.config.inputs if self.kind == "builtin" else ()
        return frozenset.intersection(*(media_taken(model, declared) for model in self.models))

    @property
    def abilities(self) -> Abilities:
        return Abilities(self.kind, self.workspaces, self.tools, [server.name for server in self.servers], self.media)

    def warnings(self) -> list[str]:
        own = [f"Harness {self._spec.name}{text}" for text in self._without_effect()]
        if self.workspaces:
            own += self.workspaces.warnings()
        return [*self._spec.warnings, *(text for briefing in self._briefings for text in briefing.warnings), *own]

    def _member(self, agent: Agent, briefing: AgentBriefing, model: Model | None) -> Runtime:
        settings = self._spec.model_policy
        options = self._options
        iterations = agent.max_iterations or settings.config.max_iterations
        if self.kind == "command" or model is None:
            command = self._spec.runtime.config.command
            listed = next((skill.name for skill in briefing.skills), None)
            return CommandRuntime(briefing.instructions_message(), command, options.root.absolute(), model, listed)
        if self.kind in AGENTS:
            return AgentCliRuntime(
                briefing.instructions_message(),
                model,
                agent.tools,
                iterations,
                self.servers,
                self._bounded,
                settings.config.max_rollout_cost,
            )
        connection = Connection(model, options.model_timeout, options.max_workers)
        sampling = Request("", (), settings.temperature, settings.config.max_tokens, settings.reasoning)
        if self.workspaces is None:
            return Chat(connection, briefing, sampling, self._bounded)
        return BuiltInAgent(
            connection,
            briefing,
            sampling,
            self._bounded,
            granted_tools(self.policy, agent.tools),
            self.policy.allowed_commands,
            iterations or DEFAULT_ITERATIONS,
            self.servers,
        )

    def _model(self, agent: Agent) -> Model | None:
        if self.kind in AGENTS:
            return choose_agent_model(self.kind, self._spec, agent, self._options)
        try:
            return choose_model(self._spec, agent, self._options)
        except InputError as error:
            if self.kind == "builtin":
                self.blockers.append(str(error))
            return None

    def _policy(self) -> Policy:
        given = self._spec.execution_policy
        flag = self._options.sandbox
        policy = Policy(
            sandbox=flag.strip().lower() if flag else given.sandbox,
            allow_read=given.allow_read,
            allow_write=given.allow_write,
            allow_shell=given.allow_shell,
            allow_network=given.allow_network,
            allowed_commands=given.allowed_commands,
        )
        # `flavor: coding` or `--runtime claude` alone must be enough for a task that edits a file.
        unstated = self.kind != "command" and "execution_policy" not in self._spec.model_fields_set
        return replace(policy, allow_write=True) if unstated else policy

    def _workspaces(self) -> Workspaces:
        root = self._options.root.resolve()
        working_dir = self._options.working_dir
        listed = {_key(skill): skill for briefing in self._briefings for skill in briefing.skills}
        taken = {*listed, *([_key(self._skill)] if self._skill else [])}
        others = project_skills(root, self._spec.context.skills_dir) if self._rivals is None else self._rivals
        rivals = {_key(skill): skill for skill in others if _key(skill) not in taken}
        return Workspaces(
            parent=workspaces_folder(root),
            root=root,
            policy=self.policy,
            working_dir=working_dir.resolve() if working_dir else None,
            skills_folder=AGENTS[self.kind].skills_folder if self.kind in AGENTS else ".agents/skills",
            under_test=_anchored(self._skill) if self._skill else None,
            listed=tuple(map(_anchored, listed.values())),
            rivals=tuple(rivals.values()),
            lists_skills_itself=self.kind == "builtin",
            is_repository=bool(working_dir and repository_of(working_dir.resolve())),
            fills_in_variables=self.kind in ("builtin", "claude"),
        )

    def _unsupported(self) -> list[str]:
        spec = self._spec
        parts = []
        if self.kind not in ("builtin", *AGENT_RUNTIMES):
            parts.append(f"the {self.kind} runtime")
        elif self._flavor == "decision":
            parts.append("the decision flavor")
        if spec.workflow.mode not in ("single", "chain", "parallel"):
            parts.append(f"the {spec.workflow.mode} workflow")
        found = [f"Harness {spec.name} uses {part}, which superqode-opt cannot run. {_USE_COMMAND}" for part in parts]
        if self.kind == "command" and not spec.runtime.config.command:
            found.append(f"Harness {spec.name} has no command to run. Add runtime.config.command, a list of arguments.")
        return found

    def _builtin_blockers(self, parent: Path) -> list[str]:
        found = [
            f"{model} cannot call the built-in agent's tools. Use a served model, `--runtime`, or `flavor: no_tool`."
            for model in self.models
            if model and model.provider in ("embedded", *AGENTS)
        ]
        has_shell = "bash" in self.tools
        return [*found, problem] if has_shell and (problem := sandbox_problem(self.policy, parent)) else found

    def _without_effect(self) -> list[str]:
        spec = self._spec
        options = self._options
        found = []
        if spec.workflow.mode == "single" and len(spec.agents) > 1:
            found.append(f": a single workflow runs only its first agent, {spec.lead_agent.id}.")
        need_a_workspace = {
            "agents.tools": spec.lead_agent.tools,
            "checks.custom_steps": spec.checks.active_steps,
            "--working-dir": options.working_dir,
            "--sandbox": options.sandbox,
        }
        if self._flavor == "no_tool" and (given := _given(need_a_workspace)):
            found.append(f" is no_tool and has no workspace, so it does not use {given}.")
        started = {server.name for server in self.servers}
        if idle := [name for name in spec.runtime.config.mcp_servers or () if name not in started]:
            need = "A server needs a `command`, `flavor: coding` and a runtime other than `command`."
            found.append(f" does not start these MCP servers: {listing(idle)}. {need}")
        if self.policy.sandbox not in (None, "none", "agent", "bubblewrap", "bwrap"):
            found.append(f": bubblewrap takes the place of the {self.policy.sandbox} sandbox.")
        if spec.model_policy.config.max_rollout_cost and self.kind not in AGENTS:
            found.append(": only an agent CLI uses max_rollout_cost.")
        if self.workspaces and (given := _given(self._not_passed_on())):
            found.append(f": the {self.kind} runtime does not use {given}.")
        if self.workspaces and self.kind != "command":
            found += self._not_permitted()
        return found

    def _not_permitted(self) -> Iterator[str]:
        if self._skill and not self.policy.allow_shell and (scripts := linked_scripts(self._skill.snapshot)):
            yield f" has no shell to run {listing(scripts)}. Set `allow_shell: true` under execution_policy."
        for agent in self._agents:
            for name in agent.tools or ():
                key = PERMISSIONS.get(tool_kind(name))
                if key and not getattr(self.policy, key):
                    yield f": the tool {name} needs `{key}: true` under execution_policy."

    def _not_passed_on(self) -> dict[str, object]:
        settings = self._spec.model_policy
        agents = self._agents
        if self.kind == "builtin":
            return {
                f"the tool {name}": tool_kind(name) not in ("load_skill", *PERMISSIONS) and not self.servers
                for agent in agents
                for name in agent.tools or ()
            }
        own = {
            key: getattr(settings.config, key)
            for key in ("base_url", "headers", "service_tier", "max_tokens", "inputs")
        }
        own |= {"temperature": settings.temperature is not None, "reasoning": settings.reasoning}
        if self.kind == "command":
            own["price"] = settings.config.price
            own["agents.tools"] = any(agent.tools for agent in agents)
            own["max_iterations"] = settings.config.max_iterations or any(agent.max_iterations for agent in agents)
        return own


def _given(settings: Mapping[str, object]) -> str:
    return ", ".join(name for name, value in settings.items() if value)


def _key(skill: Skill) -> str:
    return skill_key(skill.name)


def _anchored(skill: Skill) -> Skill:
    return replace(skill, path=skill.path.absolute()) if skill.path else skill
