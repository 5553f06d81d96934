"""What a run keeps on each worker and on the scheduler, until its client leaves."""

import asyncio
import pickle
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from distributed import SchedulerPlugin, WorkerPlugin, get_worker

from superqode_opt.core.errors import CancelledError, FatalError, InputError, SuperqodeOptError
from superqode_opt.core.outcome import Outcome, Preference
from superqode_opt.core.rollout import Rollout
from superqode_opt.experiment.executor import LostError
from superqode_opt.extras.dask.packing import Place, open_parcel, unpack
from superqode_opt.harness.runner import Runner
from superqode_opt.sandbox.workspace import fresh_workspace, workspaces_folder
from superqode_opt.skill.snapshot import Snapshot

PACKAGE = "superqode-opt"
_MOST_IDLE_RUNNERS = 4


@dataclass(frozen=True, slots=True)
class Shipment:
    """One attempt at a rollout, or at grading it. `runner` and `snapshot` name what the scheduler holds for the run."""

    run: str
    attempt: str
    runner: str
    snapshot: str
    task: bytes
    may_be_unusable: bool = False
    """The runner is a candidate's own, whose missing key or server must not end the run."""
    rollouts: tuple[Rollout, ...] = ()
    """None asks for a rollout, one for its grades, and two for a comparison."""


async def try_runner(run: str, runner: bytes, dask_worker: Any) -> str | None:
    """Why this worker cannot run it. Unlike a task, this does not wait for a free slot."""
    return await asyncio.to_thread(_why_not, dask_worker.plugins[run], runner)


def _why_not(plugin: "RunOnWorker", runner: bytes) -> str | None:
    try:
        opened = plugin.unpacked(runner)
        opened.open()
        opened.close()
    except SuperqodeOptError as error:
        return str(error)
    return None


def carry_out(shipment: Shipment) -> Rollout | Outcome | Preference | SuperqodeOptError:
    """Errors are returned, since Dask would log a raised one on the worker."""
    worker: Any = get_worker()
    # Dask starts a lost worker's tasks again by itself. Only the client may decide to pay twice.
    mark = [shipment.run, "started", shipment.attempt]
    if _ask(worker, "get_metadata", keys=mark, default=False):
        return LostError()
    _ask(worker, "set_metadata", keys=mark, value=True)
    try:
        result: Rollout | Outcome | Preference = worker.plugins[shipment.run].run(shipment)
    except CancelledError:  # The worker is closing, or another run's end has ended its processes.
        return LostError()
    except (InputError, FatalError) as error:
        error.args = (f"On the worker {worker.address}: {error}",)
        return error
    except SuperqodeOptError as error:
        return error
    return result


def _ask(worker: Any, operation: str, **arguments: object) -> Any:
    """Call the scheduler from one of the worker's threads."""
    call = getattr(worker.scheduler, operation)(**arguments)
    return asyncio.run_coroutine_threadsafe(call, worker.loop.asyncio_loop).result()


class RunOnWorker(WorkerPlugin):
    """Fetches each runner, snapshot and parcel of files once, when a rollout first needs it."""

    def __init__(self, run: str) -> None:
        self.name = run
        self._version = version(PACKAGE)

    def setup(self, worker: Any) -> None:
        self._worker = worker
        self._own_version = version(PACKAGE)
        self._lock = threading.RLock()
        self._stack = ExitStack()
        self._parent = workspaces_folder(Path(worker.local_directory))
        self._folder = self._stack.enter_context(fresh_workspace(self._parent))
        self._runners: dict[str, Runner] = {}
        self._busy: list[str] = []
        self._snapshots: dict[str, Snapshot] = {}
        self._value = cache(lambda name: pickle.loads(self._fetch(name)))
        self._parcels: set[str] = set()
        self._closed = False

    def teardown(self, worker: Any) -> None:
        self._closed = True
        for runner in list(self._runners.values()):
            runner.close()
        self._stack.close()

    def unpacked(self, data: bytes) -> Any:
        if self._own_version != self._version:
            raise FatalError(f"{PACKAGE} is {self._own_version}, and the client has {self._version}. Install that.")
        with self._lock:
            return unpack(data, self._locate)

    def run(self, shipment: Shipment) -> Rollout | Outcome | Preference:
        task = self.unpacked(shipment.task)
        try:
            with self._using(shipment) as runner:
                snapshot = self._snapshots[shipment.snapshot]
                match shipment.rollouts:
                    case (rollout,):
                        return runner.grade(snapshot, task, rollout)
                    case (old, new):
                        return runner.grader(snapshot, task).compare(old, new)
                return runner.roll_out(snapshot, task)
        except (InputError, FatalError) as error:
            if shipment.rollouts or not shipment.may_be_unusable:
                raise
            return Rollout.failed(error)

    @contextmanager
    def _using(self, shipment: Shipment) -> Iterator[Runner]:
        with self._lock:
            if shipment.snapshot not in self._snapshots:
                text, files = self._value(shipment.snapshot)
                self._snapshots[shipment.snapshot] = Snapshot(text, {path: self._value(files[path]) for path in files})
            if (runner := self._runners.pop(shipment.runner, None)) is None:
                runner = self.unpacked(self._fetch(shipment.runner))
                runner.open()
            for idle in [name for name in self._runners if name not in self._busy][:-_MOST_IDLE_RUNNERS]:
                self._runners.pop(idle).close()
            self._runners[shipment.runner] = runner
            self._busy.append(shipment.runner)
        try:
            if self._closed:
                raise CancelledError("The run was stopped.")
            yield runner
        finally:
            self._busy.remove(shipment.runner)

    def _locate(self, place: Place) -> Path:
        if place.parcel is None:
            return self._parent
        if place.parcel not in self._parcels:
            open_parcel(self._fetch(place.parcel), self._folder / place.parcel)
            self._parcels.add(place.parcel)
        return self._folder / place.parcel / place.inner

    def _fetch(self, name: str) -> bytes:
        return bytes(_ask(self._worker, "get_metadata", keys=[self.name, "data", name]))


class RunOnScheduler(SchedulerPlugin):
    """Ends the run's rollouts and drops its data once the client has gone, also where that was killed."""

    def __init__(self, run: str, client: str) -> None:
        self.name = run
        self._client = client

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self._client:
            scheduler.loop.add_callback(self._clear_up, scheduler)

    async def _clear_up(self, scheduler: Any) -> None:
        scheduler.remove_plugin(self.name)
        if self.name in scheduler.worker_plugins:
            await scheduler.unregister_worker_plugin(None, self.name)
        scheduler.task_metadata.pop(self.name, None)
