"""What a run keeps on each worker and on the scheduler, until its client leaves."""

import asyncio
import io
import pickle
import tarfile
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
from superqode_opt.harness.runner import Runner
from superqode_opt.sandbox.workspace import fresh_workspace, workspaces_folder
from superqode_opt.skill.snapshot import Snapshot

PACKAGE = "superqode-opt"
_MOST_IDLE_RUNNERS = 4


@dataclass(frozen=True, slots=True)
class Shipment:
    """One attempt at a rollout, or at grading it. `runner` names what the scheduler holds for the run."""

    run: str
    attempt: str
    runner: str
    work: bytes
    """The skill's text, its other files and the task."""
    may_be_unusable: bool = False
    """The runner is a candidate's own, whose missing key or server must not end the run."""
    rollouts: tuple[Rollout, ...] = ()
    """None asks for a rollout, one for its grades, and two for a comparison."""


async def try_runner(run: str, runner: bytes, dask_worker: Any) -> str | None:
    """Why this worker cannot run it. Unlike a task, this does not wait for a free slot."""
    try:
        await asyncio.to_thread(lambda: dask_worker.plugins[run].opened(runner).close())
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
    """Fetches each runner, file and parcel of files once, when a rollout first needs it."""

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
        self._skill_file = cache(lambda name: pickle.loads(self._fetch(name)))
        self._parcels: set[str] = set()
        self._closed = False

    def teardown(self, worker: Any) -> None:
        self._closed = True
        for runner in list(self._runners.values()):
            runner.close()
        self._stack.close()

    def opened(self, data: bytes) -> Runner:
        runner: Runner = self._unpacked(data)
        runner.open()
        return runner

    def run(self, shipment: Shipment) -> Rollout | Outcome | Preference:
        text, files, task = self._unpacked(shipment.work)
        snapshot = Snapshot(text, files)
        try:
            with self._using(shipment.runner) as runner:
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
    def _using(self, name: str) -> Iterator[Runner]:
        """Each version of a spec has a runner of its own, so only the latest few stay open."""
        with self._lock:
            runner = self._runners.pop(name, None) or self.opened(self._fetch(name))
            for idle in [other for other in self._runners if other not in self._busy][:-_MOST_IDLE_RUNNERS]:
                self._runners.pop(idle).close()
            self._runners[name] = runner
            self._busy.append(name)
        try:
            if self._closed:
                raise CancelledError("The run was stopped.")
            yield runner
        finally:
            self._busy.remove(name)

    def _unpacked(self, data: bytes) -> Any:
        if self._own_version != self._version:
            raise FatalError(f"{PACKAGE} is {self._own_version}, and the client has {self._version}. Install that.")
        load = self._load

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, pid: Any) -> object:
                return load(pid)

        with self._lock:
            return Unpickler(io.BytesIO(data)).load()

    def _load(self, reference: str | tuple[str | None, str]) -> object:
        """What a name in a pickle stands for: a file of a skill, or the path of a `Place`."""
        if isinstance(reference, str):
            return self._skill_file(reference)
        parcel, inner = reference
        if parcel is None:
            return self._parent
        if parcel not in self._parcels:
            with tarfile.open(fileobj=io.BytesIO(self._fetch(parcel))) as archive:
                archive.extractall(self._folder / parcel, filter="data")
            self._parcels.add(parcel)
        return self._folder / parcel / inner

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
