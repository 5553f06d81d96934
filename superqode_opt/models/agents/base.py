"""What is asked of an agent CLI, and what each one's module answers with."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from superqode_opt.core.errors import FatalError
from superqode_opt.core.policy import Policy, tool_kind
from superqode_opt.core.secrets import is_secret_name, keys_in
from superqode_opt.core.usage import Usage
from superqode_opt.models.base import Price
from superqode_opt.sandbox.shell import Shell, sandbox_problem

OUTSIDE = "That path is outside the workspace."
_READERS = {"read_file", "list_files", "search"}
_WRITERS = {"write_file", "edit_file"}
_SHELLS = {"bash"}
_FETCHERS = {"web_fetch", "web_search"}
_CREDENTIAL_FILES = (
    *(".claude/.credentials.json", ".claude/settings.json", ".claude.json", ".codex/auth.json", ".codex/config.toml"),
    *(".local/share/opencode/auth.json", ".pi/agent/auth.json", ".config/anthropic"),
    *(".aws", ".azure", ".config/gcloud", ".config/gh", ".docker/config.json", ".git-credentials", ".kube"),
    *(".netrc", ".ssh"),
)
_MOVED_CREDENTIAL_FILES = {
    "CLAUDE_CONFIG_DIR": (".credentials.json", "settings.json", ".claude.json"),
    "CODEX_HOME": ("auth.json", "config.toml"),
}


@dataclass(frozen=True, slots=True)
class Access:
    """The kinds of tool that an agent gets."""

    read: bool
    write: bool
    shell: bool
    web: bool

    @property
    def any(self) -> bool:
        return self.read or self.write or self.shell or self.web


@dataclass(slots=True)
class Thread:
    """A conversation that lasts over several runs of an agent."""

    folder: Path
    id: str = ""
    """The agent's name for it, once it has begun."""
    usage: Usage = field(default_factory=Usage)
    """Of the runs so far."""


@dataclass(frozen=True, slots=True)
class AgentRequest:
    prompt: str
    workspace: Path
    system: str = ""
    """Added to the agent's own instructions."""
    model: str | None = None
    """As the agent names it, or None for its default."""
    policy: Policy = field(default_factory=Policy)
    tools: tuple[str, ...] = ()
    """The spec's tools. Where there are any, they narrow what the policy allows."""
    skill: str | None = None
    """The skill under test. Only the workspace's copy may reach the model, or none if it has none."""
    timeout: float = 600.0
    max_iterations: int | None = None
    stop_when_used: str | None = None
    """The run ends as soon as this skill is loaded."""
    invoked: str | None = None
    """A skill that the user calls by name with this prompt, as the folder that it is installed in."""
    thread: Thread | None = None
    """Without one, the agent saves no session."""
    servers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The command of each MCP server, all of whose tools the agent may call."""
    private: tuple[Path, ...] = ()
    """Besides the home folder, what a command in our own sandbox must never see."""
    price: Price | None = None
    """The spec's own."""
    most_cost: float | None = None
    """US dollars for the whole conversation. The agent is stopped after the call that reaches it."""

    @property
    def access(self) -> Access:
        def listed(kind: set[str]) -> bool:
            return not self.tools or any(tool_kind(tool) in kind for tool in self.tools)

        return Access(
            read=self.policy.allow_read and listed(_READERS),
            write=self.policy.allow_write and listed(_WRITERS),
            shell=self.policy.allow_shell and listed(_SHELLS),
            web=self.policy.allow_network and listed(_FETCHERS),
        )

    @property
    def plain_prompt(self) -> str:
        """The prompt, for an agent that would take a leading slash for one of its own commands."""
        return f"Task:\n{self.prompt}" if self.prompt.lstrip().startswith("/") else self.prompt

    def save_system(self, scratch: Path) -> str:
        """The path of a file that holds the system prompt, which can be too long for an argument."""
        (scratch / "system.md").write_text(self.system, encoding="utf-8", errors="replace")
        return str(scratch / "system.md")

    @property
    def confines_commands(self) -> bool:
        return self.access.shell and self.policy.sandboxed

    def confined_shell(self, scratch: Path) -> str:
        """The path of a bash that runs in our own sandbox."""
        if problem := sandbox_problem(self.policy, scratch):
            raise FatalError(problem)
        return str(Shell(self.workspace, self.policy, self.private).write_launcher(scratch))

    def confinement(self, agent: str, shell: str | None, scratch: Path) -> Path:
        """The plug-in that keeps this agent's file tools in the workspace."""
        limits = {"workspace": str(self.workspace), "shell": shell, "refusal": OUTSIDE}
        source = Path(__file__).with_name("confinement.js").read_text(encoding="utf-8")
        file = scratch / "confinement.js"
        file.write_text(f"{source}\nconst limits = {json.dumps(limits)};\nexport default {agent};\n", encoding="utf-8")
        return file

    def refuse_allowed_commands(self, agent: str) -> None:
        if self.access.shell and self.policy.allowed_commands:
            raise FatalError(
                f"{agent} cannot keep to execution_policy.allowed_commands. "
                "Remove the list, or use the claude, opencode or builtin runtime."
            )


def secret_variables(variables: Mapping[str, str]) -> list[str]:
    """The names that an agent keeps from its commands."""
    return [name for name, value in variables.items() if is_secret_name(name) or keys_in({name: value})]


def credential_files() -> list[Path]:
    """Where agents and the usual tools keep their logins. An agent's own sandbox would let a command read them."""
    paths = [Path.home() / name for name in _CREDENTIAL_FILES]
    for variable, names in _MOVED_CREDENTIAL_FILES.items():
        if folder := os.environ.get(variable):
            paths += [Path(folder, name) for name in names]
    return [path for path in paths if os.path.exists(path)]  # noqa: PTH110 (never raises)


@dataclass(frozen=True, slots=True)
class Launch:
    """How to start an agent for one request."""

    arguments: tuple[str, ...]
    stdin: str
    variables: Mapping[str, str] = field(default_factory=dict)
    """Set on top of the user's environment."""
    set_aside: tuple[str, ...] = ()
    """Files of the workspace that the agent must not find, since it would take them for its settings."""
