import shutil
from contextlib import closing

import pytest

from tests.support.cli import run_cli
from tests.support.referee import Referee
from tests.tui.driver import OPTIMIZE


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    with closing(Referee(tmp_path_factory.mktemp("finished"), held_in=20, held_out=10)) as referee:
        assert run_cli(*OPTIMIZE.split(), cwd=referee.root).code == 0
    return referee.root


@pytest.fixture
def project(finished_run, tmp_path):
    """A project with one finished run, and no model to call."""
    return shutil.copytree(finished_run, tmp_path / "project")
