"""Agents that are programs of their own: the agent CLIs, and any command."""

import json
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from superqode_opt.core.errors import CallError, CancelledError, FatalError, InputError, RolloutError
from superqode_opt.core.files import digest
from superqode_opt.core.policy import Policy
from superqode_opt.core.secrets import hide_keys, last_words
from superqode_opt.core.text import safe_name
from superqode_opt.core.transcript import ToolCall, Transcript
from superqode_opt.core.usage import GRANT, PriceQuote, Usage
from superqode_opt.harness.runtimes import tool_server
from superqode_opt.harness.runtimes.base import Assignment, Dialogue
from superqode_opt.harness.runtimes.mcp_servers import McpServer, script_in, texts_of_scripts
from superqode_opt.models.agents.registry import AGENTS
from superqode_opt.models.agents.request import AgentRequest, Thread
from superqode_opt.models.base import Model, Request, gradable
from superqode_opt.models.prices import quote, quote_agent_rollout
from superqode_opt.sandbox.process import run_process
from superqode_opt.tasks.task import Stub

_STUB_SERVER = "task"


class AgentTools:
    """For one rollout. `folder` lies outside the workspace, where the agent cannot write."""

    def __init__(
        self, agent: str, folder: Path, workspace: Path, servers: Sequence[McpServer], stubs: Sequence[Stub]
    ) -> None:
        self._agent, self._folder, self._stubs = agent, folder, stubs
        # Only Claude Code can be told to leave out the user's servers; the others would merge two of one name.
        prefix = "" if agent == "claude" else "spec_"
        self._servers = {prefix + server.name.replace("-", "_" if prefix else "-"): server for server in servers}
        self._stub_server = _STUB_SERVER + ("_tools" if _STUB_SERVER in self._servers else "")
        self.commands: dict[str, tuple[str, ...]] = {}
        for alias, server in self._servers.items():
            self._add(alias, {"command": server.arguments(), "env": server.environment(), "cwd": str(workspace)})
        if stubs:
            served = [{"tool": _listed(stub), **stub.model_dump(include={"result", "cases"})} for stub in stubs]
            self._add(self._stub_server, {"stubs": served})

    def _add(self, alias: str, settings: dict[str, object]) -> None:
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
            home, server = self._folder / alias, self._servers.get(alias)
            if not (home / "listed").exists():
                what = f"the tools of the MCP server {server.name}" if server else "the task's stub tools"
                raise RolloutError(f"{self._agent} went ahead without {what}.", paid)
            for mark in ("listed", "ended"):
                (home / mark).unlink(missing_ok=True)

    def renamed(self, call: ToolCall) -> ToolCall:
        """As the built-in agent would report it: a stub by its name, a server's tool as `mcp__SERVER__TOOL`."""
        for alias in sorted(self.commands, key=len, reverse=True):
            prefix = f"{alias}_" if self._agent == "opencode" else f"mcp__{alias}__"
            if not call.name.startswith(prefix):
                continue
            tool = call.name.removeprefix(prefix)
            if server := self._servers.get(alias):
                return replace(call, name=f"mcp__{server.name}__{tool}", result=server.without_secrets(call.result))
            names = (stub.name for stub in self._stubs if tool in (stub.name, stub.name.replace("-", "_")))
            return replace(call, name=next(names, call.name))
        return call


def _listed(stub: Stub) -> dict[str, object]:
    return {"name": stub.name, "description": stub.description, "inputSchema": json.loads(stub.parameters)}


@dataclass
class _Program:
    system: str

    def __post_init__(self) -> None:
        self._closed = False

    def open(self) -> None:
        self._closed = False

    def quote(self, assignment: Assignment, dialogue: Dialogue) -> PriceQuote | None:
        return None

    def close(self) -> None:
        self._closed = True

    def _require_open(self) -> None:
        if self._closed:  # A worker that outlives a stopped run must not start an agent and spend.
            raise CancelledError("The run was stopped.")


@dataclass
class AgentCliRuntime(_Program):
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
        super().open()
        AGENTS[self.model.provider].program()
        for server in self.servers:
            server.require()

    def quote(self, assignment: Assignment, dialogue: Dialogue) -> PriceQuote | None:
        whole = quote_agent_rollout(self.model)
        if whole is None:
            return None
        expected = whole.expected
        if assignment.stop_when_used and (one_call := quote(self.model, Request(self.system, ()))):
            expected = one_call.expected
        ceiling = self.max_rollout_cost or whole.ceiling
        return PriceQuote(min(expected, ceiling), ceiling, 0.0 if assignment.stop_when_used else whole.seconds)

    def _most_cost(self, assignment: Assignment, dialogue: Dialogue) -> float | None:
        if not self.bounded:
            return self.max_rollout_cost
        quoted = self.quote(assignment, dialogue)
        return min(quoted.ceiling, GRANT.get()) if quoted and quoted.ceiling else self.max_rollout_cost

    def run(self, assignment: Assignment, dialogue: Dialogue) -> Transcript:
        self._require_open()
        policy = assignment.site.policy
        name = assignment.skill_name
        thread, tools = dialogue.kept.state_of(self, lambda: self._begin(assignment, dialogue))
        request = AgentRequest(
            prompt=assignment.prompt if thread.usage.calls else dialogue.quoting_history(assignment.prompt),
            workspace=assignment.site.workspace,
            system=assignment.after(self.system),
            model=self.model.name or None,
            policy=Policy(policy.sandbox) if self.tools == () else policy,
            tools=self.tools or (),
            skill=name,
            timeout=assignment.seconds_left(),
            max_iterations=self.max_iterations,
            stop_when_used=assignment.stop_when_used,
            invoked=safe_name(name) if name and dialogue.invoked else None,
            thread=thread if dialogue.most_replies > 1 else None,
            servers=tools.commands,
            private=assignment.site.private,
            price=self.model.price,
            most_cost=self._most_cost(assignment, dialogue),
        )
        try:
            reply = AGENTS[self.model.provider].run(request)
        except CallError as error:
            tools.require_started(error.usage)  # That is the cause, where the agent will not run without a server.
            raise
        tools.require_listed(reply.usage)
        reply = replace(reply, tool_calls=tuple(map(tools.renamed, reply.tool_calls)))
        return gradable(reply, None, "Raise the limit in the agent's own settings.")

    def _begin(self, assignment: Assignment, dialogue: Dialogue) -> tuple[Thread, AgentTools]:
        folder = Path(dialogue.kept.enter_context(TemporaryDirectory(prefix="superqode-opt-agent-")))
        workspace = assignment.site.workspace
        return Thread(folder), AgentTools(self.model.provider, folder, workspace, self.servers, dialogue.stubs)


@dataclass
class CommandRuntime(_Program):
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
        super().open()
        program = self.command[0]
        if not shutil.which(self.root / program if os.sep in program else program):
            raise InputError(f"runtime.config.command: {program} is not a program. Check its path, and chmod +x it.")

    def run(self, assignment: Assignment, dialogue: Dialogue) -> Transcript:
        self._require_open()
        workspace = assignment.site.workspace
        program = self.command[0]
        args = [str(self.root / program) if os.sep in program else program]
        args += [
            word if os.path.lexists(workspace / word) else str(script_in(self.root, word) or word)
            for word in self.command[1:]
        ]
        env, timeout = self._environment(assignment), assignment.seconds_left()
        prompt = dialogue.quoting_history(assignment.prompt)
        try:
            ran = run_process(args, cwd=workspace, env=env, stdin=prompt, timeout=timeout)
        except OSError as error:
            raise FatalError(f"{program} cannot be started: {error.strerror}.") from None
        if ran.timed_out:
            raise RolloutError(f"{program} did not finish in time. Raise --timeout if it is only slow.")
        if ran.code:
            words = last_words(ran.stderr or ran.stdout)
            raise RolloutError(f"{program} exited {ran.code}: {words}")
        return Transcript(hide_keys(ran.stdout), Usage(calls=1))  # The command has the user's environment.

    def _environment(self, assignment: Assignment) -> dict[str, str]:
        workspace = assignment.site.workspace
        system_file = workspace.with_name("system.md")
        system_file.write_text(assignment.after(self.system), encoding="utf-8", errors="replace")
        name = assignment.skill_name or self.listed_skill
        skill = next((str(each.file) for each in assignment.skills if each.skill.name == name), "")
        own = {"PWD": str(workspace), "SUPERQODE_SKILL_FILE": skill, "SUPERQODE_SYSTEM_FILE": str(system_file)}
        model = {"SUPERQODE_PROVIDER": self.model.provider, "SUPERQODE_MODEL": self.model.name} if self.model else {}
        return {**os.environ, **own, **model}
