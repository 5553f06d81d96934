"""The client's side: each slot is a thread that hands a rollout to the cluster and waits for it."""

import itertools
import logging
import os
import threading
import time
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from typing import Any, cast

from distributed import Client, KilledWorker, LocalCluster
from distributed.versions import VersionMismatchWarning

from superqode_opt.core.errors import CancelledError, FatalError, InputError, RolloutError, SuperqodeOptError
from superqode_opt.core.outcome import Outcome, Preference
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.text import one_line
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.executor import Executor, LostError, Site, ThreadExecutor
from superqode_opt.extras.dask.packing import Packer
from superqode_opt.extras.dask.worker import PACKAGE, RunOnScheduler, RunOnWorker, Shipment, carry_out, try_runner
from superqode_opt.harness.runner import Runner
from superqode_opt.harness.spec.artifact import SpecRunner
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task, Withheld

CONNECT_SECONDS = 10
NO_WORKER_SECONDS = 60
_LOOK_FOR_WORKERS_SECONDS = 5.0

_log = logging.getLogger(__name__)


@contextmanager
def dask_executor(runners: Sequence[Runner], address: str | None, slots: int) -> Iterator[Executor]:
    """Raises, with nothing spent, where a worker cannot open the runner. The client itself never opens it."""
    with ExitStack() as stack:
        # Dask logs a traceback for each failure that is reported here as one message.
        for logger in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        client = _connect(address or stack.enter_context(_local_cluster(slots)).scheduler_address)
        stack.callback(_disconnect, client)
        if not client.nthreads():
            _log.warning("The scheduler has no worker yet. Waiting up to %d s for one.", NO_WORKER_SECONDS)
            try:
                client.wait_for_workers(1, timeout=NO_WORKER_SECONDS)
            except TimeoutError:
                raise _no_worker(client.scheduler.address) from None
        _require_same_versions(client)
        cluster = stack.enter_context(closing(_Cluster(client)))
        executor = stack.enter_context(closing(ThreadExecutor(slots, cluster)))
        cluster.open(runners)
        yield executor


class _Cluster(Site):
    def __init__(self, client: Any) -> None:
        self._client = client
        self._address = client.scheduler.address
        self._run = f"superqode-opt-{uuid.uuid4().hex}"
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._packer = Packer(self._send)
        self._runners: dict[tuple[Runner, str, Withheld], str] = {}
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
            work = self._packer.pack((snapshot.text, dict(snapshot.files), task), task.withheld)
        return Shipment(self._run, str(next(self._numbers)), self._runners[key], work, rerouted, rollouts)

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
        return _no_worker(self._address)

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


def _no_worker(address: str) -> FatalError:
    return FatalError(f"The scheduler has had no worker for {NO_WORKER_SECONDS} s. Start one: dask worker {address}")


def _local_cluster(slots: int) -> Any:
    processes = min(slots, os.cpu_count() or 1)
    return LocalCluster(  # type: ignore[no-untyped-call]
        n_workers=processes,
        threads_per_worker=-(-slots // processes),
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=None,
        preload=["import os\nos.setpgrp()"],  # Ctrl-C is for the client, which then ends its workers.
        silence_logs=logging.CRITICAL + 1,
    )


def _connect(address: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
            return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"--scheduler {address} cannot be reached ({one_line(str(error.__cause__ or error), 200)}). "
            "Give the address that `dask scheduler` prints; one with tls:// also needs the client's certificates."
        ) from None


def _disconnect(client: Any) -> None:
    with suppress(OSError):  # The scheduler may be gone.
        client.close(timeout=CONNECT_SECONDS)


def _require_same_versions(client: Any) -> None:
    """Rollouts travel as pickles. Nothing of this package is sent here, as the other side may lack it."""
    found = client.get_versions(packages=["superqode_opt"])
    machines = {"The scheduler": found["scheduler"]}
    for address, versions in found["workers"].items():
        machines[f"The worker {address}"] = versions
    own = _installed(found["client"]["packages"])
    for name, versions in machines.items():
        if (theirs := _installed(versions["packages"])) != own:
            raise InputError(f"{name} has {theirs}, and this client has {own}. Install the same on both.")


def _installed(packages: dict[str, Any]) -> str:
    ours = f"{PACKAGE} {packages['superqode_opt']}" if packages["superqode_opt"] else f"no {PACKAGE}"
    python = ".".join(packages["python"].split(".")[:2])
    return f"{ours} on Python {python} with distributed {packages['distributed']}"
