"""A user's scoring command, as a runner."""

import os
import threading
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from superqode_opt.core.errors import CancelledError
from superqode_opt.core.files import digest
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.secrets import hide_credentials
from superqode_opt.core.text import trim
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import PriceQuote
from superqode_opt.harness.evaluator.command import require_runnable, shell_line
from superqode_opt.harness.evaluator.output import read_outcome
from superqode_opt.harness.options import EVALUATOR_TIMEOUT
from superqode_opt.harness.runner import Runner
from superqode_opt.sandbox.groups import end_all_processes
from superqode_opt.sandbox.process import run_process
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.loading import MAX_VARIABLE_BYTES
from superqode_opt.tasks.task import Task

KEPT_DIAGNOSTICS = 8_000
"""Characters."""

_MAX_OUTPUT_BYTES = 8_000_000


class EvaluatorScript(Runner):
    """Runs the command in the current folder, with the user's environment, once for each rollout.

    `file_name` names the candidate's temporary file, whose suffix a script may need. GEPA_ITERATION numbers the
    candidates in the order of their first run, from `first_iteration`.
    """

    def __init__(
        self,
        command: str,
        *,
        file_name: str = "candidate.txt",
        timeout: float = EVALUATOR_TIMEOUT,
        append_path: bool = False,
        first_iteration: int = 0,
    ) -> None:
        self._line = shell_line(command, append_path=append_path)
        self._file_name, self._timeout, self._first_iteration = Path(file_name).name, timeout, first_iteration
        self._cwd = Path.cwd()
        self._lock = threading.Lock()
        self._iterations: dict[str, int] = {}
        self._running = 0
        self._closed = False

    @property
    def fingerprint(self) -> str:
        """It cannot see into the files that the command reads."""
        return digest(self._line, self._file_name, str(self._cwd), str(self._timeout))

    @property
    def runs_project_code(self) -> bool:
        return True

    def quote(self, snapshot: Snapshot, task: Task) -> PriceQuote:
        """What an evaluator spends is not ours to see."""
        return PriceQuote()

    def open(self) -> None:
        require_runnable(self._line)
        self._closed = False

    def roll_out(self, snapshot: Snapshot, task: Task) -> Rollout:
        with self._lock:
            if self._closed:
                raise CancelledError("The run was stopped.")
            iteration = self._iterations.setdefault(snapshot.digest, self._first_iteration + len(self._iterations))
            self._running += 1
        try:
            outcome = self._run(snapshot.text, task, iteration)
        finally:
            with self._lock:
                self._running -= 1
        if outcome.status == "error":
            return Rollout(Transcript(""), error=outcome.reason)
        return Rollout(Transcript(outcome.reason), score=outcome.score)

    def grade(self, snapshot: Snapshot, task: Task, rollout: Rollout) -> Outcome:
        """On an open scale nothing passes, so a run that gave a score is `failed`."""
        if rollout.score is None:
            return Outcome(task.id, "error", 0.0, rollout.error)
        return Outcome(task.id, "failed", rollout.score, rollout.transcript.reply)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._running:
                end_all_processes()

    def _run(self, text: str, task: Task, iteration: int) -> Outcome:
        with TemporaryDirectory(prefix="superqode-opt-", ignore_cleanup_errors=True) as folder:
            file = Path(folder, self._file_name)
            file.write_bytes(text.encode(errors="replace"))
            result = run_process(
                ["/bin/sh", "-c", self._line, "evaluator", str(file)],
                cwd=self._cwd,
                env=_environment(file, text, task, iteration),
                timeout=self._timeout,
                max_output=_MAX_OUTPUT_BYTES,
            )
        outcome = read_outcome(task.id, result, self._timeout)
        # Without the folder's random name, equal failures have equal reasons.
        reason = hide_credentials(outcome.reason.replace(folder + os.sep, ""))
        return replace(outcome, reason=trim(reason, KEPT_DIAGNOSTICS))


def _environment(file: Path, text: str, task: Task, iteration: int) -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if name != "GEPA_CANDIDATE"}
    data = text.encode(errors="replace")
    if len(data) <= MAX_VARIABLE_BYTES and b"\0" not in data:
        environment["GEPA_CANDIDATE"] = os.fsdecode(data)
    example = os.fsdecode(task.prompt.encode())
    return environment | {"GEPA_CANDIDATE_FILE": str(file), "GEPA_EXAMPLE": example, "GEPA_ITERATION": str(iteration)}
