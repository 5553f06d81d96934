"""What is asked of an agent CLI, and what each one's module answers with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from superqode_opt.core.errors import FatalError
from superqode_opt.core.policy import Policy, tool_kind
from superqode_opt.core.usage import Usage

_READERS = {"read_file", "list_files", "search"}
_WRITERS = {"write_file", "edit_file"}
_SHELLS = {"bash"}
_FETCHERS = {"web_fetch", "web_search"}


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

    def refuse_allowed_commands(self, agent: str) -> None:
        if self.access.shell and self.policy.allowed_commands:
            raise FatalError(
                f"{agent} cannot keep to execution_policy.allowed_commands. "
                "Remove the list, or use the claude, opencode or builtin runtime."
            )


@dataclass(frozen=True, slots=True)
class Launch:
    """How to start an agent for one request."""

    arguments: tuple[str, ...]
    stdin: str
    variables: Mapping[str, str] = field(default_factory=dict)
    """Set on top of the user's environment."""
