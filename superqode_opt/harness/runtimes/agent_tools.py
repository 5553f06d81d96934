"""Giving an agent CLI a task's stub tools and the spec's MCP servers, and reading its calls of them."""

import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.transcript import ToolCall
from superqode_opt.core.usage import Usage
from superqode_opt.harness.runtimes import tool_server
from superqode_opt.harness.runtimes.mcp_servers import McpServer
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
            served = [{"tool": _listed(stub), "result": stub.result, "cases": stub.cases} for stub in stubs]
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
