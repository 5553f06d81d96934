"""Fixtures for every test. None can reach a real provider, an agent CLI or the developer's own skills."""

import gc
import os
import signal
import socket
import sys
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import patch

import pytest

from tests.support.cli import run_cli, spawn_cli
from tests.support.referee import Referee

AGENT_CLIS = {"claude", "codex", "opencode", "pi"}
KEPT_NAMES = {"LANG", "LC_ALL", "TMPDIR", "HF_ENDPOINT", "LD_LIBRARY_PATH", "NODE_EXTRA_CA_CERTS"}
KEPT_NAMES |= {"SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}
KEPT_PREFIXES = ("HF_HUB_", "PYTEST_", "COVERAGE_")

gc.set_threshold(50_000, 20, 100)  # As the command does in a process of its own.


@pytest.fixture(scope="session")
def closed_url():
    """A loopback port that nothing listens on."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{probe.getsockname()[1]}"


def path_without_agents(tmp_path_factory):
    """Python's folder and the system's. One that holds an agent CLI is replaced by links to its other programs."""
    folders = []
    for folder in map(Path, (Path(sys.executable).parent, "/usr/bin", "/bin", "/usr/sbin", "/sbin")):
        if any((folder / name).exists() for name in AGENT_CLIS):
            programs, folder = folder.iterdir(), tmp_path_factory.mktemp("bin")
            for program in programs:
                if program.name not in AGENT_CLIS:
                    (folder / program.name).symlink_to(program)
        folders.append(str(folder))
    return os.pathsep.join(folders)


@pytest.fixture(scope="session", autouse=True)
def session_environment(tmp_path_factory, closed_url):
    """Set for the whole session, so that fixtures of a wider scope than one test are covered too."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    models = Path(os.environ.get("HF_HOME", cache / "huggingface")) / "hub"
    kept = {name: value for name, value in os.environ.items() if name in KEPT_NAMES or name.startswith(KEPT_PREFIXES)}
    environment = {
        "HF_HUB_CACHE": str(models),
        **kept,
        "HOME": str(tmp_path_factory.mktemp("home")),
        "PATH": path_without_agents(tmp_path_factory),
        "OPENAI_API_KEY": "dummy-openai-key",
        "ANTHROPIC_API_KEY": "dummy-anthropic-key",
        "OPENAI_BASE_URL": f"{closed_url}/v1",
        "ANTHROPIC_BASE_URL": closed_url,
    }
    with patch.dict(os.environ, environment, clear=True):
        yield


@pytest.fixture(scope="session", autouse=True)
def interruptible_children():
    """A shell's background job ignores Ctrl-C, and so would each process that a test starts."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def clean_environment(session_environment, tmp_path_factory):
    home = mkdtemp(prefix="home", dir=tmp_path_factory.getbasetemp())  # `mktemp` lists all the earlier ones each time.
    with patch.dict(os.environ, HOME=home):
        yield


@pytest.fixture
def short_pauses(monkeypatch):
    """The real back-off takes ten seconds to give up."""
    from superqode_opt.models import connect

    monkeypatch.setattr(connect, "Patience", partial(connect.Patience, first_pause=0.001))


@pytest.fixture
def referee(tmp_path_factory):
    """`referee(seed=1, noise=0.0, held_in=60, held_out=40, latency_ms=0)` serves one until the test ends."""
    with ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(
            closing(Referee(tmp_path_factory.mktemp("referee"), *args, **options))
        )


@pytest.fixture
def cli():
    """`cli(*args, cwd=, input=, env=)` gives `.code`, `.stdout`, `.stderr` and `.json`."""
    return run_cli


@pytest.fixture
def spawn():
    """`spawn(*args, cwd=, env=)` gives a `Popen`, which is ended with the test."""
    with ExitStack() as stack:

        def start(*args, **options):
            process = stack.enter_context(spawn_cli(*args, **options))
            stack.callback(process.kill)
            return process

        yield start
