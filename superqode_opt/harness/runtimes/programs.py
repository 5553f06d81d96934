"""Agents that are programs of their own: the agent CLIs, and any command."""

import json
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from superqode_opt.core.errors import CallError, FatalError, InputError, RolloutError
from superqode_opt.core.files import digest
from superqode_opt.core.policy import Policy
from superqode_opt.core.secrets import hide_keys, last_words
from superqode_opt.core.text import safe_name
from superqode_opt.core.transcript import ToolCall, Transcript
from superqode_opt.core.usage import GRANT, PriceQuote, Usage
from superqode_opt.harness.runtimes import tool_server
from superqode_opt.harness.runtimes.base import Assignment, Runtime
from superqode_opt.harness.runtimes.mcp_servers import McpServer, script_in, texts_of_scripts
from superqode_opt.models.agents.registry import AGENTS
from superqode_opt.models.agents.request import AgentRequest, Thread
from superqode_opt.models.base import Model, Request, gradable
from superqode_opt.models.prices import quote, quote_agent_rollout
from superqode_opt.sandbox.process import run_process

_STUB_SERVER = "task"


@dataclass(frozen=True)
class AgentCliRuntime(Runtime):
    system: str
    model: Model
    tools: tuple[str, ...] | None
    max_iterations: int | None
    servers: tuple[McpServer, ...] = field(default=(), repr=False)
    bounded: bool = field(default=False, repr=False)
    """A cost cap is in force, so each rollout needs a limit."""
    max_rollout_cost: float | None = field(default=None, repr=False)

    @property
    def fingerprint(self) -> str:
        return digest(repr(self), *(server.fingerprint for server in self.servers))

    def open(self) -> None:
        AGENTS[self.model.provider].program()
        for server in self.servers:
            server.require()

    def quote(self, assignment: Assignment) -> PriceQuote | None:
        whole = quote_agent_rollout(self.model)
        if whole is None:
            return None
        ceiling = self.max_rollout_cost or whole.ceiling
        if assignment.stop_when_used:
            whole = quote(self.model, Request(self.system, ())) or whole
        return PriceQuote(min(whole.expected, ceiling), ceiling, whole.seconds)

    def run(self, assignment: Assignment) -> Transcript:
        site = assignment.site
        name = assignment.skill_name
        tools = assignment.state_of(self, partial(_AgentTools, self.model.provider, self.servers))
        most_cost = self.max_rollout_cost
        if self.bounded and (quoted := self.quote(assignment)) and quoted.ceiling:
            most_cost = min(quoted.ceiling, GRANT.get())
        request = AgentRequest(
            prompt=assignment.prompt if tools.thread.usage.calls else assignment.prompt_with_history,
            workspace=site.workspace,
            system=assignment.after(self.system),
            model=self.model.name or None,
            policy=Policy(site.policy.sandbox) if self.tools == () else site.policy,
            tools=self.tools or (),
            skill=name,
            timeout=assignment.seconds_left(),
            max_iterations=self.max_iterations,
            stop_when_used=assignment.stop_when_used,
            invoked=safe_name(name) if name and assignment.invoked else None,
            thread=tools.thread if assignment.task.most_replies > 1 else None,
            servers=tools.commands,
            private=site.private,
            price=self.model.price,
            most_cost=most_cost,
        )
        try:
            reply = AGENTS[self.model.provider].run(request)
        except CallError as error:
            tools.require_started(error.usage)  # That is the cause, where the agent will not run without a server.
            raise
        tools.require_listed(reply.usage)
        reply = replace(reply, tool_calls=tuple(map(tools.renamed, reply.tool_calls)))
        return gradable(reply, None, "Raise the limit in the agent's own settings.")


class _AgentTools:
    """Gives an agent CLI the task's stubs and the spec's MCP servers for one rollout, and reads its calls of them."""

    def __init__(self, agent: str, servers: Sequence[McpServer], assignment: Assignment) -> None:
        self._agent = agent
        self._stubs = assignment.task.tools
        # It lies outside the workspace, where the agent cannot write.
        self._folder = Path(assignment.cleanup.enter_context(TemporaryDirectory(prefix="superqode-opt-agent-")))
        self.thread = Thread(self._folder)
        self.commands: dict[str, tuple[str, ...]] = {}
        self._servers = {}
        for server in servers:
            # Only Claude Code can be told to leave out the user's servers; the others would merge two of one name.
            alias = server.name if agent == "claude" else f"spec_{server.name.replace('-', '_')}"
            self._servers[alias] = server
            self._add(alias, command=server.arguments(), env=server.environment(), cwd=str(assignment.site.workspace))
        served = []
        for stub in self._stubs:
            tool = {"name": stub.name, "description": stub.description, "inputSchema": json.loads(stub.parameters)}
            served.append({"tool": tool, **stub.model_dump(include={"result", "cases"})})
        if served:
            self._add(f"{_STUB_SERVER}_tools" if _STUB_SERVER in self._servers else _STUB_SERVER, stubs=served)

    def _add(self, alias: str, **settings: object) -> None:
        home = self._folder / alias
        home.mkdir()
        (home / "server.json").write_text(json.dumps(settings), encoding="utf-8")
        self.commands[alias] = (sys.executable, "-I", tool_server.__file__, str(home))

    def require_started(self, paid: Usage) -> None:
        for alias, server in self._servers.items():
            home = self._folder / alias
            if (home / "ended").exists() and not (home / "listed").exists():
                raise server.start_failure((home / "log").read_text(encoding="utf-8", errors="replace"), paid)

    def require_listed(self, paid: Usage) -> None:
        """After each run of the agent. One that lacked its tools gave no answer that is fair to grade."""
        self.require_started(paid)
        for alias in self.commands:
            if not (self._folder / alias / "listed").exists():
                server = self._servers.get(alias)
                what = f"the tools of the MCP server {server.name}" if server else "the task's stub tools"
                raise RolloutError(f"{self._agent} went ahead without {what}.", paid)
            for mark in ("listed", "ended"):
                (self._folder / alias / mark).unlink(missing_ok=True)

    def renamed(self, call: ToolCall) -> ToolCall:
        """As the built-in agent would report it: a stub by its name, a server's tool as `mcp__SERVER__TOOL`."""
        for alias in sorted(self.commands, key=len, reverse=True):
            tool = call.name.removeprefix(f"{alias}_" if self._agent == "opencode" else f"mcp__{alias}__")
            if tool == call.name:
                continue
            if server := self._servers.get(alias):
                return replace(call, name=f"mcp__{server.name}__{tool}", result=server.without_secrets(call.result))
            names = (stub.name for stub in self._stubs if tool in (stub.name, stub.name.replace("-", "_")))
            return replace(call, name=next(names, call.name))
        return call


@dataclass(frozen=True)
class CommandRuntime(Runtime):
    system: str
    command: tuple[str, ...]
    root: Path
    model: Model | None
    listed_skill: str | None = None
    """The first that the spec lists, which stands in where no skill is under test."""

    @property
    def fingerprint(self) -> str:
        scripts = texts_of_scripts(self.root, self.command)
        return digest(self.system, str(self.model), str(self.listed_skill), *self.command, *scripts)

    def open(self) -> None:
        program = self.command[0]
        if not shutil.which(self.root / program if os.sep in program else program):
            raise InputError(f"runtime.config.command: {program} is not a program. Check its path, and chmod +x it.")

    def run(self, assignment: Assignment) -> Transcript:
        workspace = assignment.site.workspace
        program = self.command[0]
        args = [str(self.root / program) if os.sep in program else program]
        for word in self.command[1:]:
            args.append(word if os.path.lexists(workspace / word) else str(script_in(self.root, word) or word))
        system_file = workspace.with_name("system.md")
        system_file.write_text(assignment.after(self.system), encoding="utf-8", errors="replace")
        name = assignment.skill_name or self.listed_skill
        skill = next((str(each.file) for each in assignment.skills if each.skill.name == name), "")
        env = dict(os.environ, PWD=str(workspace), SUPERQODE_SKILL_FILE=skill, SUPERQODE_SYSTEM_FILE=str(system_file))
        if self.model:
            env.update(SUPERQODE_PROVIDER=self.model.provider, SUPERQODE_MODEL=self.model.name)
        timeout = assignment.seconds_left()
        try:
            ran = run_process(args, cwd=workspace, env=env, stdin=assignment.prompt_with_history, timeout=timeout)
        except OSError as error:
            raise FatalError(f"{program} cannot be started: {error.strerror}.") from None
        if ran.timed_out:
            raise RolloutError(f"{program} did not finish in time. Raise --timeout if it is only slow.")
        if ran.code:
            raise RolloutError(f"{program} exited {ran.code}: {last_words(ran.stderr or ran.stdout)}")
        return Transcript(hide_keys(ran.stdout), Usage(calls=1))  # The command has the user's environment.
