"""The client's side: each slot is a thread that hands a rollout to the cluster and waits for it."""

import itertools
import pickle
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, cast

from distributed import KilledWorker

from superqode_opt.core.errors import CancelledError, FatalError, InputError, RolloutError, SuperqodeOptError
from superqode_opt.core.outcome import Outcome, Preference
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.text import one_line
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.executor import Executor, LostError, Site, ThreadExecutor
from superqode_opt.extras.dask.connecting import NO_WORKER_SECONDS, connected, no_worker
from superqode_opt.extras.dask.packing import Packer
from superqode_opt.extras.dask.worker import RunOnScheduler, RunOnWorker, Shipment, carry_out, try_runner
from superqode_opt.harness.runner import Runner
from superqode_opt.harness.spec.artifact import SpecRunner
from superqode_opt.skill.snapshot import File, Snapshot
from superqode_opt.tasks.task import Task, Withheld

_LOOK_FOR_WORKERS_SECONDS = 5.0


@contextmanager
def dask_executor(runners: Sequence[Runner], address: str | None, slots: int) -> Iterator[Executor]:
    """Raises, with nothing spent, where a worker cannot open the runner. The client itself never opens it."""
    with connected(address, slots) as client:
        cluster = _Cluster(client)
        executor = ThreadExecutor(slots, cluster)
        try:
            cluster.open(runners)
            yield executor
        finally:
            executor.close()
            cluster.close()


class _Cluster(Site):
    def __init__(self, client: Any) -> None:
        self._client = client
        self._address = client.scheduler.address
        self._run = f"superqode-opt-{uuid.uuid4().hex}"
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._packer = Packer(self._send)
        self._runners: dict[tuple[Runner, str, Withheld], str] = {}
        self._snapshots: dict[Snapshot, str] = {}
        self._files: dict[File, str] = {}
        self._closed = False

    def open(self, runners: Sequence[Runner]) -> None:
        with self._failures():
            self._client.register_plugin(RunOnScheduler(self._run, self._client.id))
            self._client.register_plugin(RunOnWorker(self._run))
            for runner in runners:
                packed = self._packer.pack(runner.baseline if isinstance(runner, SpecRunner) else runner, None)
                for worker, problem in self._client.run(try_runner, self._run, packed, on_error="return").items():
                    if problem and not isinstance(problem, OSError):  # That is a worker which has just left.
                        raise InputError(f"On the worker {worker}: {problem}")

    def roll_out(self, arm: Arm, task: Task) -> Rollout:
        try:
            return cast(Rollout, self._ask(arm, task))
        except RolloutError as error:
            return Rollout.failed(error)

    def grade(self, arm: Arm, task: Task, rollout: Rollout) -> Outcome:
        """The judge's key and the sandbox are on the workers. What needs neither is done here."""
        if arm.grader(task).lacks(rollout) == "nothing":
            return super().grade(arm, task, rollout)
        try:
            return cast(Outcome, self._ask(arm, task, rollout))
        except RolloutError as error:
            return super().grade(arm, task, replace(rollout, error=str(error)))

    def compare(self, arm: Arm, task: Task, old: Rollout, new: Rollout) -> Preference:
        try:
            return cast(Preference, self._ask(arm, task, old, new))
        except RolloutError as error:
            return Preference(error=str(error))

    def _ask(self, arm: Arm, task: Task, *rollouts: Rollout) -> object:
        with self._failures():
            shipment = self._shipment(arm, task, rollouts)
            future = self._client.submit(carry_out, shipment, key=f"rollout-{uuid.uuid4().hex}", retries=0)
            result = self._wait(future)
        if isinstance(result, SuperqodeOptError):
            raise result
        return result

    def close(self) -> None:
        self._closed = True
        if self._client.status == "running":
            with suppress(Exception):  # Whatever is left, the RunOnScheduler clears.
                self._client.unregister_worker_plugin(self._run)

    def _shipment(self, arm: Arm, task: Task, rollouts: tuple[Rollout, ...]) -> Shipment:
        """A spec is made into a harness here, where its files and the client's choice of model are."""
        runner = arm.runner
        snapshot = arm.snapshot
        spec_text = ""
        rerouted = False
        if isinstance(runner, SpecRunner):
            spec_text = snapshot.text
            snapshot = Snapshot()
            rerouted = runner.is_rerouted(spec_text)
            runner = runner.harness_for(spec_text)
        with self._lock:
            if self._closed:
                raise CancelledError("The run was stopped.")
            if (key := (arm.runner, spec_text, task.withheld)) not in self._runners:
                self._runners[key] = self._send(self._packer.pack(runner, task.withheld))
            if snapshot not in self._snapshots:
                files = {path: self._sent(file) for path, file in snapshot.files.items()}
                self._snapshots[snapshot] = self._send(pickle.dumps((snapshot.text, files)))
            packed = self._packer.pack(task, task.withheld)
        attempt = str(next(self._numbers))
        return Shipment(self._run, attempt, self._runners[key], self._snapshots[snapshot], packed, rerouted, rollouts)

    def _sent(self, file: File) -> str:
        """Candidates share most of their files, so each travels once."""
        if file not in self._files:
            self._files[file] = self._send(pickle.dumps(file))
        return self._files[file]

    def _send(self, data: bytes) -> str:
        name = str(next(self._numbers))
        self._client.set_metadata([self._run, "data", name], data)
        return name

    def _wait(self, future: Any) -> object:
        seen = time.monotonic()
        while time.monotonic() - seen < NO_WORKER_SECONDS:
            try:
                result = future.result(_LOOK_FOR_WORKERS_SECONDS)
            except KilledWorker:
                return LostError()
            except TimeoutError:
                if future.status == "error":
                    raise
                if self._client.nthreads():
                    seen = time.monotonic()
            else:
                return result
        return no_worker(self._address)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except SuperqodeOptError:
            raise
        except Exception as error:
            if self._client.status != "running":
                raise FatalError(f"The scheduler at {self._address} was lost. Start it again.") from error
            cause = one_line(f"{type(error).__name__}: {error}", 300)
            raise FatalError(f"The cluster at {self._address} could not run a rollout ({cause}).") from error
