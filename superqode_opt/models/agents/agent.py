"""Running an agent CLI on one request."""

import json
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from superqode_opt.core.errors import CallError, FatalError, InputError, RolloutError, UnavailableError
from superqode_opt.core.secrets import hide_credentials, hide_keys, keys_in
from superqode_opt.core.text import dollars, has_loaded
from superqode_opt.core.transcript import Transcript
from superqode_opt.models.agents.base import AgentRequest, Launch
from superqode_opt.models.agents.failures import error_of, sandbox_failure
from superqode_opt.models.agents.session import Event, Session
from superqode_opt.models.agents.workspace_files import links_that_lead_out, set_aside, skill_files
from superqode_opt.models.base import Model
from superqode_opt.models.failures import Refusal
from superqode_opt.sandbox.groups import require_posix
from superqode_opt.sandbox.process import ProcessResult, run_process
from superqode_opt.skill.snapshot import Snapshot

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
