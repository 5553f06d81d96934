"""What is asked of an agent CLI, and what keeps it to its workspace."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from superqode_opt.core.errors import FatalError
from superqode_opt.core.files import repository_of
from superqode_opt.core.policy import Policy, tool_kind
from superqode_opt.core.secrets import is_secret_name, keys_in
from superqode_opt.core.usage import Usage
from superqode_opt.models.agents.user_settings import claude_home, codex_home
from superqode_opt.models.base import Price
from superqode_opt.sandbox.shell import Shell, sandbox_problem, toolchains
from superqode_opt.sandbox.workspace import inside, remove

OUTSIDE = "That path is outside the workspace."

_DATA_FOLDERS = ("/tmp", "/home", "/Users", "/mnt", "/media", "/Volumes", "/srv")
_LOGINS = (
    *(".claude.json", ".local/share/opencode/auth.json", ".pi/agent/auth.json", ".config/anthropic"),
    *(".aws", ".azure", ".config/gcloud", ".config/gh", ".docker/config.json", ".git-credentials", ".kube"),
    *(".netrc", ".ssh"),
)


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
    """Besides the home folder, what a command must never see."""
    price: Price | None = None
    """The spec's own."""
    most_cost: float | None = None
    """US dollars for the whole conversation. The agent is stopped after the call that reaches it."""

    @property
    def access(self) -> Access:
        def listed(*kinds: str) -> bool:
            return not self.tools or any(tool_kind(tool) in kinds for tool in self.tools)

        return Access(
            read=self.policy.allow_read and listed("read_file", "list_files", "search"),
            write=self.policy.allow_write and listed("write_file", "edit_file"),
            shell=self.policy.allow_shell and listed("bash"),
            web=self.policy.allow_network and listed("web_fetch", "web_search"),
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

    def hidden(self) -> list[Path]:
        """What an agent's own sandbox must hide, as ours does. Other rollouts lie in the temporary folders."""
        projects = [repository_of(path) or path for path in self.private]
        places = [Path.home(), *projects, *logins(), *map(Path, (tempfile.gettempdir(), *_DATA_FOLDERS))]
        paths = {path.resolve() for path in places if path.exists()} - {Path("/")}
        return sorted(path for path in paths if not paths.intersection(path.parents))

    def shown(self, *own: Path) -> list[Path]:
        """What a command may read all the same: the installations on PATH, and the agent's `own` files."""
        paths = [*own, *toolchains(self.private)]
        return list(dict.fromkeys([*paths, *(path.resolve() for path in paths)]))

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
    set_aside: tuple[str, ...] = ()
    """Files of the workspace that the agent must not find, since it would take them for its settings."""


def secret_variables(variables: Mapping[str, str]) -> list[str]:
    """The names that an agent keeps from its commands."""
    return [name for name, value in variables.items() if is_secret_name(name) or keys_in({name: value})]


def logins() -> list[Path]:
    """Where agents and the usual tools keep their logins."""
    paths = [Path.home() / name for name in _LOGINS]
    for folder in (Path.home() / ".claude", claude_home()):
        paths += [folder / name for name in (".credentials.json", "settings.json", ".claude.json")]
    for folder in (Path.home() / ".codex", codex_home()):
        paths += [folder / "auth.json", folder / "config.toml"]
    return [path for path in dict.fromkeys(paths) if os.path.exists(path)]  # noqa: PTH110 (never raises)


def skill_files(*folders: Path) -> list[Path]:
    """Each file once, under the first path that reaches it."""
    files = []
    seen = set()
    for top in folders:
        for folder, below, names in os.walk(top, followlinks=True):
            if (real := os.path.realpath(folder)) in seen:
                below.clear()
                continue
            seen.add(real)
            below[:] = sorted(name for name in below if name not in (".git", "node_modules"))
            if "SKILL.md" in names:
                files.append(Path(folder, "SKILL.md"))
    return files


@contextmanager
def set_aside(workspace: Path, settings: Sequence[str], skills_folder: str) -> Iterator[None]:
    """Give these settings other names for a while. One that the agent writes anew takes the old one's place.

    So too with instructions that lead out of the workspace. An agent reads those outside any sandbox, and a command
    of an earlier turn may have linked one to a login.
    """
    read = [workspace / name for name in ("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", ".claude/CLAUDE.md")]
    read += skill_files(workspace / skills_folder)
    files = [workspace / name for name in settings] + [file for file in read if not inside(workspace, str(file))]
    moved = {}
    for file in files:
        if os.path.lexists(file) and file.parent.resolve().is_relative_to(workspace):
            moved[file] = file.replace(file.with_name(f"{file.name}.unused"))
    try:
        yield
    finally:
        for file, aside in moved.items():
            with suppress(OSError):  # The agent removed it.
                if os.path.lexists(file):
                    remove(aside)
                else:
                    aside.rename(file)
