"""Outcomes kept across runs, for `--cache-evaluation`."""

from functools import cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from superqode_opt.core.files import digest
from superqode_opt.core.outcome import Outcome
from superqode_opt.experiment.arm import Order
from superqode_opt.harness.cache_key import cache_key
from superqode_opt.harness.runner import Runner
from superqode_opt.tasks.task import task_fingerprint

CACHE_VERSION = 1


@cache
def _codec() -> TypeAdapter[Outcome]:
    return TypeAdapter(Outcome)


class OutcomeCache:
    """One file an outcome, named for all that can change it. Runs may share it, and anyone may delete it."""

    def __init__(self, root: Path, capped: bool = False, *, reruns: bool = False) -> None:
        """`capped` says that a cost cap limits the replies. `reruns` suits a gate that has chosen nothing by them."""
        self._root, self._capped, self._reruns = root, capped, reruns
        self._folder = root / ".superqode" / f"cache-v{CACHE_VERSION}"
        self._of_runners: dict[Runner, str] = {}
        self._of_tasks: dict[tuple[Runner, str], str] = {}
        """The tasks of two skills may share an id."""

    def keeps(self, rollout: Order) -> bool:
        return self._reruns or rollout.cacheable

    def get(self, rollout: Order) -> Outcome | None:
        try:
            return _codec().validate_json(self._path(rollout).read_bytes())
        except (FileNotFoundError, ValidationError):
            return None

    def put(self, rollout: Order, outcome: Outcome) -> None:
        path = self._path(rollout)
        if not path.parent.is_dir():
            path.parent.mkdir(parents=True, exist_ok=True)
            (self._folder / ".gitignore").write_text("*\n")
        path.write_bytes(_codec().dump_json(outcome))

    def _path(self, rollout: Order) -> Path:
        runner, task = rollout.arm.runner, rollout.task
        if runner not in self._of_runners:
            self._of_runners[runner] = cache_key(runner, self._root, capped=self._capped)
        if (runner, task.id) not in self._of_tasks:
            self._of_tasks[runner, task.id] = task_fingerprint(task)
        name = digest(rollout.arm.snapshot.digest, *rollout.key[1:], self._of_tasks[runner, task.id])
        return self._folder / self._of_runners[runner] / f"{name}.json"
