"""Reaching a cluster that can run this client's rollouts, or starting one."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from typing import Any

from distributed import Client, LocalCluster
from distributed.versions import VersionMismatchWarning

from superqode_opt.core.errors import FatalError, InputError
from superqode_opt.core.text import one_line
from superqode_opt.extras.dask.worker import PACKAGE

CONNECT_SECONDS = 10
NO_WORKER_SECONDS = 60

_log = logging.getLogger(__name__)


@contextmanager
def connected(address: str | None, slots: int) -> Iterator[Any]:
    """A client of a cluster that has a worker, and the client's own versions throughout."""
    with ExitStack() as stack:
        stack.enter_context(_quiet())
        client = _connect(address or stack.enter_context(_local_cluster(slots)).scheduler_address)
        stack.callback(_disconnect, client)
        if not client.nthreads():
            _log.warning("The scheduler has no worker yet. Waiting up to %d s for one.", NO_WORKER_SECONDS)
            try:
                client.wait_for_workers(1, timeout=NO_WORKER_SECONDS)
            except TimeoutError:
                raise no_worker(client.scheduler.address) from None
        _require_same_versions(client)
        yield client


def no_worker(address: str) -> FatalError:
    return FatalError(f"The scheduler has had no worker for {NO_WORKER_SECONDS} s. Start one: dask worker {address}")


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs a traceback for each failure that is reported here as one message."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield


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
    found = client.get_versions()
    own = _stack(found["client"])
    _require_same("The scheduler", _stack(found["scheduler"]), own)
    for address, versions in found["workers"].items():
        _require_same(f"The worker {address}", _stack(versions), own)
    try:
        installed = {"The scheduler": client.run_on_scheduler(version, PACKAGE)}
    except ImportError as error:
        installed = {"The scheduler": error}
    installed |= {f"The worker {at}": each for at, each in client.run(version, PACKAGE, on_error="return").items()}
    for name, theirs in installed.items():
        if not isinstance(theirs, OSError):  # A worker that has just left.
            has = f"{PACKAGE} {theirs}" if isinstance(theirs, str) else f"no {PACKAGE}"
            _require_same(name, has, f"{PACKAGE} {version(PACKAGE)}")


def _stack(versions: dict[str, Any]) -> str:
    packages = versions["packages"]
    return f"Python {'.'.join(packages['python'].split('.')[:2])} with distributed {packages['distributed']}"


def _require_same(name: str, theirs: str, own: str) -> None:
    if theirs != own:
        raise InputError(f"{name} has {theirs}, and this client has {own}. Install the same on both.")
