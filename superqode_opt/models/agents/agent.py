"""Running an agent CLI on one request."""

import json
import os
import shutil
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from superqode_opt.core.errors import CallError, FatalError, InputError, RolloutError, UnavailableError
from superqode_opt.core.policy import Policy, tool_kind
from superqode_opt.core.secrets import hide_credentials, hide_keys, is_secret_name, keys_in
from superqode_opt.core.text import dollars, has_loaded
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import Usage
from superqode_opt.models.agents.session import Event, Session
from superqode_opt.models.base import Model, Price
from superqode_opt.models.failures import Refusal, error_of, sandbox_failure
from superqode_opt.sandbox.changes import inside
from superqode_opt.sandbox.process import ProcessResult, require_posix, run_process
from superqode_opt.sandbox.shell import Shell, sandbox_problem
from superqode_opt.sandbox.workspace import remove
from superqode_opt.skill.snapshot import Snapshot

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


_lock = threading.Lock()
_hiders: Counter[Path] = Counter()
"""The agents of a parallel workflow may share a workspace."""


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


def links_that_lead_out(workspace: Path, skills_folder: str) -> list[str]:
    """An agent reads these outside any sandbox, and a command of an earlier turn may have linked one to a login."""
    files = [workspace / name for name in ("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", ".claude/CLAUDE.md")]
    files += skill_files(workspace / skills_folder)
    return [str(file.relative_to(workspace)) for file in files if not inside(workspace, str(file))]


@contextmanager
def set_aside(workspace: Path, names: Sequence[str]) -> Iterator[None]:
    """Give these files other names for a while. One that the agent writes anew takes the old one's place."""
    files = [workspace / name for name in names]
    files = [file for file in files if file.parent.resolve().is_relative_to(workspace)]
    with _lock:
        for file in files:
            _hiders[file] += 1
            if os.path.lexists(file):
                file.replace(_aside(file))
    try:
        yield
    finally:
        with _lock:
            for file in files:
                _hiders[file] -= 1
                if not _hiders[file]:
                    del _hiders[file]
                    _put_back(file)


def _aside(file: Path) -> Path:
    return file.with_name(f"{file.name}.unused")


def _put_back(file: Path) -> None:
    with suppress(OSError):  # There was no such file, or the agent removed it.
        if os.path.lexists(file):
            remove(_aside(file))
        else:
            _aside(file).rename(file)


# One 401 may only mean that a login is due for renewal, but some agents retry a bad key for minutes.
_MOST_FATAL_REFUSALS = 3

_OnLine = Callable[[str], bool]


class AgentCli(ABC):
    """A subclass says how its agent is started, and reads its events."""

    name: str
    package: str
    """Its name on npm."""
    skills_folder: str
    """Where in the workspace it looks for skills."""
    loads_when_invoked = True
    """It puts a skill that the user calls by name into the prompt, with no event to say so."""

    @abstractmethod
    def launch(self, request: AgentRequest, scratch: Path) -> Launch:
        """`scratch` is a folder outside the workspace, for files that last as long as the run."""

    @abstractmethod
    def read(self, event: Event, session: Session) -> None: ...

    def read_log(self, line: str, session: Session) -> None:  # noqa: B027 (most events say all)
        """Takes what the events leave out from a line of stderr."""

    def logged_error(self, stderr: str) -> str:
        """The last error on its stderr, for an agent that leaves causes out of its events."""
        return ""

    def own_sandbox_error(self, request: AgentRequest) -> str:
        """What the agent's own sandbox says if it cannot start, where this request would use it."""
        return ""

    def is_manual_only(self, skill: Snapshot) -> bool:
        """Whether the agent has a switch of its own, which keeps this skill for a user to call by name."""
        return False

    def hides_all_descriptions(self) -> bool:
        return False

    def undescribed(self, request: AgentRequest, scratch: Path) -> Sequence[str]:
        """After a run, the skills that the agent listed by their names alone."""
        return self.installed(request) if self.hides_all_descriptions() else ()

    def why_undescribed(self) -> str:
        """The cause, and what mends it."""
        return ""

    def installed(self, request: AgentRequest) -> list[str]:
        return [file.parent.name for file in skill_files(request.workspace / self.skills_folder)]

    def require(self) -> None:
        self.program()

    def program(self) -> Path:
        require_posix()
        if found := shutil.which(self.name):
            return Path(found).absolute()
        raise InputError(f"{self.name} is not on PATH. Install it with `npm install -g {self.package}`, and log in.")

    def run(self, request: AgentRequest) -> Transcript:
        """Raises RolloutError, UnavailableError or FatalError, with what was paid, where there is no answer."""
        request = replace(request, workspace=request.workspace.resolve())
        if words := self.own_sandbox_error(request):
            raise sandbox_failure(self.name, words)
        with TemporaryDirectory(prefix="superqode-opt-agent-") as scratch:
            launch = self.launch(request, Path(scratch))
            follower = _Follower(self, request, keys_in({**os.environ, **launch.variables}))
            try:
                transcript = follower.conclude(self.start(request, launch, follower.follow, follower.follow_log))
            except CallError as error:
                error.usage = follower.session.usage
                raise
            transcript = replace(transcript, undescribed=tuple(self.undescribed(request, Path(scratch))))
        if request.thread:
            request.thread.id = follower.session.id
            request.thread.usage += transcript.usage
        return transcript

    def start(
        self, request: AgentRequest, launch: Launch, on_line: _OnLine | None = None, on_log: _OnLine | None = None
    ) -> ProcessResult:
        # OpenCode follows PWD, not the working directory.
        variables = {**os.environ, "PWD": str(request.workspace), "NO_COLOR": "1", **launch.variables}
        hidden = (*launch.set_aside, *links_that_lead_out(request.workspace, self.skills_folder))
        try:
            with set_aside(request.workspace, hidden):
                return run_process(
                    [str(self.program()), *launch.arguments],
                    cwd=request.workspace,
                    env=variables,
                    stdin=launch.stdin,
                    timeout=request.timeout,
                    on_line=on_line,
                    on_error_line=on_log,
                )
        except OSError as error:
            raise FatalError(f"{self.name} cannot be started: {error.strerror}.") from None


class _Follower:
    """Reads one run's events, and says when to end it and what came of it."""

    def __init__(self, agent: AgentCli, request: AgentRequest, keys: list[str]) -> None:
        self._agent = agent
        self._request = request
        self._keys = keys
        self.session = Session(Model(agent.name, request.model or "", price=request.price), agent.installed(request))
        if request.thread:
            self.session.earlier = request.thread.usage
        if request.invoked and agent.loads_when_invoked:
            self.session.load_skill(request.invoked)

    def follow(self, line: str) -> bool:
        try:
            event = json.loads(hide_keys(line, self._keys))
        except (ValueError, RecursionError):
            return False  # Wrappers and plug-ins print lines of their own.
        if isinstance(event, dict):
            self._read(event)
        return self._should_stop

    def follow_log(self, line: str) -> bool:
        self._agent.read_log(line, self.session)
        return self._should_stop

    def conclude(self, result: ProcessResult) -> Transcript:
        session = self.session
        if session.sandbox_error:
            raise sandbox_failure(self._agent.name, session.sandbox_error)
        if self._has_triggered:
            return session.transcript()
        if self._is_out_of_steps:
            return replace(session.transcript(), reply="", out_of_turns=True)
        if self._is_out_of_money:
            raise RolloutError(
                f"{self._agent.name} was stopped at {dollars(self._request.most_cost)}, the most for one rollout under "
                "a cost cap. Set a higher model_policy.config.max_rollout_cost in the harness spec."
            )
        if session.failure or not session.finished:  # pi exits 0 after a 401.
            raise self._error(result)
        if result.code and not result.stopped:
            raise self._error(result)
        return session.transcript()

    def _error(self, result: ProcessResult) -> CallError:
        name = self._agent.name
        failure = self.session.failure
        stderr = hide_credentials(hide_keys(result.stderr, self._keys))
        logged = self._agent.logged_error(stderr)
        cause = error_of(name, Refusal(0, logged))
        if failure and (failure.status or not isinstance(cause, FatalError)):
            return error_of(name, failure)
        if logged and isinstance(cause, FatalError | UnavailableError):
            return cause
        if result.timed_out:
            earlier = f" Before that, {cause}" if logged else ""
            return RolloutError(f"{name} did not finish in {self._request.timeout:g} s.{earlier}")
        words = logged or _without_routine_lines(stderr)[-500:] or "it gave no reason"
        return error_of(name, Refusal(0, f"exit code {result.code} with no answer: {words}"))

    def _read(self, event: Event) -> None:
        try:
            self._agent.read(event, self.session)
        except (LookupError, TypeError, AttributeError) as error:
            raise RolloutError(
                f"{self._agent.name} sent a {event.get('type')!r} event of an unknown shape ({error!r}). "
                "docs/agents.md names the versions that are known to work."
            ) from None

    @property
    def _should_stop(self) -> bool:
        has_no_point = self._has_triggered or self._is_hopeless or bool(self.session.sandbox_error)
        return has_no_point or self._is_out_of_steps or self._is_out_of_money

    @property
    def _has_triggered(self) -> bool:
        return has_loaded(self._request.stop_when_used, list(self.session.skills))

    @property
    def _is_out_of_steps(self) -> bool:
        return self._request.max_iterations is not None and len(self.session.steps) > self._request.max_iterations

    @property
    def _is_out_of_money(self) -> bool:
        session = self.session
        if session.out_of_money:
            return True
        if self._request.most_cost is None or session.finished:
            return False
        return (session.earlier.cost or 0.0) + (session.counted.cost or 0.0) >= self._request.most_cost

    @property
    def _is_hopeless(self) -> bool:
        failure = self.session.failure
        if failure is None or self.session.refusals < _MOST_FATAL_REFUSALS:
            return False
        return isinstance(error_of(self._agent.name, failure), FatalError)


def _without_routine_lines(log: str) -> str:
    return "\n".join(line for line in log.splitlines() if " INFO " not in line).strip()
