import os
from pathlib import Path

import pytest

STREAMS = Path(__file__).parent / "streams"


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture
def stand_in(tmp_path):
    """`stand_in(agent, script)` puts a shell script of that name on PATH."""
    folder = tmp_path / "bin"
    folder.mkdir()
    os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"

    def install(agent, script):
        (folder / agent).write_text(f"#!/bin/sh\ncase $1 in sandbox|features) exit;; esac\n{script}\n")
        (folder / agent).chmod(0o755)

    return install


@pytest.fixture
def replay(stand_in):
    """`replay(agent, name)` stands in for the agent with a stream and exit code that record.py took from it."""

    def install(agent, name, before="", after=""):
        (file,) = STREAMS.glob(f"{agent}/{name}.exit*.jsonl")
        stand_in(agent, f"{before}\ncat '{file}'\n{after}\nexit {file.suffixes[0].removeprefix('.exit')}")

    return install
