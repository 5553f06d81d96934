"""Outcomes kept across runs, for `--cache-evaluation`."""

from functools import cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from superqode_opt.core.files import digest
from superqode_opt.core.outcome import Outcome
from superqode_opt.experiment.journal import RolloutKey
from superqode_opt.tasks.task import Task, task_fingerprint

CACHE_VERSION = 1


@cache
def _codec() -> TypeAdapter[Outcome]:
    return TypeAdapter(Outcome)


class OutcomeCache:
    """One file an outcome, named for all that can change it. Runs may share it, and anyone may delete it."""

    def __init__(self, root: Path, runner_fingerprint: str) -> None:
        self._folder = root / ".superqode" / f"cache-v{CACHE_VERSION}" / digest(runner_fingerprint)
        self._fingerprints: dict[str, str] = {}

    def get(self, key: RolloutKey, task: Task) -> Outcome | None:
        try:
            return _codec().validate_json(self._path(key, task).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def put(self, key: RolloutKey, task: Task, outcome: Outcome) -> None:
        if not self._folder.is_dir():
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder.parent / ".gitignore").write_text("*\n")
        self._path(key, task).write_bytes(_codec().dump_json(outcome))

    def _path(self, key: RolloutKey, task: Task) -> Path:
        if task.id not in self._fingerprints:
            self._fingerprints[task.id] = task_fingerprint(task)
        return self._folder / f"{digest(*key, self._fingerprints[task.id])}.json"
