"""Running an agent CLI on one request."""

import json
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from superqode_opt.backends.agents.base import AgentRequest, Launch
from superqode_opt.backends.agents.failures import error_of, scrub
from superqode_opt.backends.agents.session import Event, Session
from superqode_opt.backends.failures import Refusal
from superqode_opt.core.errors import FatalError, InputError, RolloutError
from superqode_opt.core.transcript import Transcript
from superqode_opt.sandbox.process import ProcessResult, run_process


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

    def require(self) -> None:
        self._program()

    def run(self, request: AgentRequest) -> Transcript:
        """Raises RolloutError, UnavailableError or FatalError where there is no answer to grade."""
        request = replace(request, workspace=request.workspace.resolve())
        session = Session()

        def on_line(line: str) -> bool:
            self._follow(line, session)
            return _has_answer(request, session) or self._is_hopeless(session)

        with TemporaryDirectory(prefix="superqode-opt-agent-") as scratch:
            result = self._start(request, self.launch(request, Path(scratch)), on_line)
        if not _has_answer(request, session):
            self._raise_if_failed(request, session, result)
        return session.transcript()

    def _program(self) -> Path:
        if found := shutil.which(self.name):
            return Path(found).absolute()
        raise InputError(f"{self.name} is not on PATH. Install it with `npm install -g {self.package}`, and log in.")

    def _start(self, request: AgentRequest, launch: Launch, on_line: Callable[[str], bool]) -> ProcessResult:
        try:
            return run_process(
                [str(self._program()), *launch.arguments],
                cwd=request.workspace,
                # OpenCode follows PWD, not the working directory.
                env={**os.environ, "PWD": str(request.workspace), "NO_COLOR": "1", **launch.variables},
                stdin=launch.stdin,
                timeout=request.timeout,
                on_line=on_line,
                max_output=4_000,
            )
        except OSError as error:
            raise FatalError(f"{self.name} cannot be started: {error.strerror}.") from None

    def _follow(self, line: str, session: Session) -> None:
        try:
            event = json.loads(scrub(line))
        except (ValueError, RecursionError):
            return  # Wrappers and plug-ins print lines of their own.
        if not isinstance(event, dict):
            return
        try:
            self.read(event, session)
        except (LookupError, TypeError, AttributeError) as error:
            raise RolloutError(
                f"{self.name} sent a {event.get('type')!r} event of an unknown shape ({error!r}). "
                "docs/agents.md names the versions that are known to work."
            ) from None

    def _is_hopeless(self, session: Session) -> bool:
        """Some agents retry a bad key for minutes."""
        return session.failure is not None and isinstance(error_of(self.name, session.failure), FatalError)

    def _raise_if_failed(self, request: AgentRequest, session: Session, result: ProcessResult) -> None:
        # The stream outranks the exit code: pi exits 0 after a 401.
        if session.failure:
            raise error_of(self.name, session.failure)
        if result.timed_out:
            raise RolloutError(f"{self.name} did not finish in {request.timeout:g} s.")
        if result.code or not session.finished:
            words = result.stderr.strip()[-500:] or "it gave no reason"
            raise error_of(self.name, Refusal(0, f"exit code {result.code} before its turn was over: {words}"))


def _has_answer(request: AgentRequest, session: Session) -> bool:
    """Whether the rollout is graded as it stands, with no more from the agent."""
    if request.max_iterations is not None and len(session.steps) > request.max_iterations:
        session.reply, session.truncated = "", True
        return True
    return request.stop_when_used in session.skills
