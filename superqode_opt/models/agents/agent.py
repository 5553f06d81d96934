"""Running an agent CLI on one request."""

import json
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from superqode_opt.core.errors import FatalError, InputError, RolloutError, SuperqodeOptError, UnavailableError
from superqode_opt.core.names import has_loaded
from superqode_opt.core.secrets import hide_credentials, hide_keys, keys_in
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import Usage
from superqode_opt.models.agents.base import AgentRequest, Launch
from superqode_opt.models.agents.failures import error_of
from superqode_opt.models.agents.session import Event, Session
from superqode_opt.models.agents.workspace_files import set_aside
from superqode_opt.models.failures import Refusal
from superqode_opt.sandbox.groups import require_posix
from superqode_opt.sandbox.process import ProcessResult, run_process

# One 401 may only mean that a login is due for renewal, but some agents retry a bad key for minutes.
_MOST_FATAL_REFUSALS = 3


@dataclass(frozen=True, slots=True)
class AgentCli:
    name: str
    package: str
    """Its name on npm."""
    skills_folder: str
    """Where in the workspace it looks for skills."""
    launch: Callable[[AgentRequest, Path], Launch]
    """Takes a folder outside the workspace too, for files that last as long as the run."""
    read: Callable[[Event, Session], None]
    logged_error: Callable[[str], str] = lambda _: ""
    """The last error on its stderr, for an agent that leaves causes out of its events."""
    loads_when_invoked: bool = True
    """It puts a skill that the user calls by name into the prompt, with no event to say so."""

    def require(self) -> None:
        self._program()

    def run(self, request: AgentRequest) -> Transcript:
        """Raises RolloutError, UnavailableError or FatalError where there is no answer to grade."""
        request = replace(request, workspace=request.workspace.resolve())
        with TemporaryDirectory(prefix="superqode-opt-agent-") as scratch:
            launch = self.launch(request, Path(scratch))
            # OpenCode follows PWD, not the working directory.
            variables = {**os.environ, "PWD": str(request.workspace), "NO_COLOR": "1", **launch.variables}
            follower = _Follower(self, request, keys_in(variables))
            try:
                with set_aside(request.workspace, launch.set_aside):
                    result = run_process(
                        [str(self._program()), *launch.arguments],
                        cwd=request.workspace,
                        env=variables,
                        stdin=launch.stdin,
                        timeout=request.timeout,
                        on_line=follower.follow,
                    )
            except OSError as error:
                raise FatalError(f"{self.name} cannot be started: {error.strerror}.") from None
        transcript = follower.conclude(result)
        if request.thread:
            request.thread.id = follower.session_id
            request.thread.usage += transcript.usage
        return transcript

    def _program(self) -> Path:
        require_posix()
        if found := shutil.which(self.name):
            return Path(found).absolute()
        raise InputError(f"{self.name} is not on PATH. Install it with `npm install -g {self.package}`, and log in.")


class _Follower:
    """Reads one run's events, and says when to end it and what came of it."""

    def __init__(self, agent: AgentCli, request: AgentRequest, secrets: list[str]) -> None:
        self._agent, self._request, self._secrets = agent, request, secrets
        self._session = Session(earlier=request.thread.usage if request.thread else Usage())
        if request.invoked and agent.loads_when_invoked:
            self._session.load_skill(request.invoked)

    @property
    def session_id(self) -> str:
        return self._session.id

    def follow(self, line: str) -> bool:
        try:
            event = json.loads(hide_keys(line, self._secrets))
        except (ValueError, RecursionError):
            return False  # Wrappers and plug-ins print lines of their own.
        if isinstance(event, dict):
            self._read(event)
        return self._has_triggered or self._is_out_of_steps or self._is_hopeless

    def conclude(self, result: ProcessResult) -> Transcript:
        session = self._session
        if self._has_triggered:
            return session.transcript()
        if self._is_out_of_steps:
            return replace(session.transcript(), reply="", out_of_turns=True)
        if session.failure or result.code or not session.finished:  # pi exits 0 after a 401.
            raise self._error(result)
        return session.transcript()

    def _error(self, result: ProcessResult) -> SuperqodeOptError:
        name, failure = self._agent.name, self._session.failure
        stderr = hide_credentials(hide_keys(result.stderr, self._secrets))
        logged = self._agent.logged_error(stderr)
        cause = error_of(name, Refusal(0, logged))
        if failure:
            told = error_of(name, failure)
            return cause if isinstance(cause, FatalError) and not failure.status else told
        if logged and isinstance(cause, FatalError | UnavailableError):
            return cause
        if result.timed_out:
            earlier = f" Before that, {cause}" if logged else ""
            return RolloutError(f"{name} did not finish in {self._request.timeout:g} s.{earlier}")
        words = logged or stderr.strip()[-500:] or "it gave no reason"
        return error_of(name, Refusal(0, f"exit code {result.code} with no answer: {words}"))

    def _read(self, event: Event) -> None:
        try:
            self._agent.read(event, self._session)
        except (LookupError, TypeError, AttributeError) as error:
            raise RolloutError(
                f"{self._agent.name} sent a {event.get('type')!r} event of an unknown shape ({error!r}). "
                "docs/agents.md names the versions that are known to work."
            ) from None

    @property
    def _has_triggered(self) -> bool:
        return has_loaded(self._request.stop_when_used, list(self._session.skills))

    @property
    def _is_out_of_steps(self) -> bool:
        return self._request.max_iterations is not None and len(self._session.steps) > self._request.max_iterations

    @property
    def _is_hopeless(self) -> bool:
        failure = self._session.failure
        if failure is None or self._session.refusals < _MOST_FATAL_REFUSALS:
            return False
        return isinstance(error_of(self._agent.name, failure), FatalError)
