import pytest

from tests.outside.world import World
from tests.support.fake_api import FakeApi


@pytest.fixture
def world(tmp_path):
    with FakeApi() as api:
        yield World(tmp_path / "project", api)


@pytest.fixture
def run(cli, world):
    """The command line, in the project's folder."""
    return lambda *args, **options: cli(*args, **{"cwd": world.root} | options)


@pytest.fixture
def optimize(run):
    return lambda *args: run("harness", "optimize", "--spec", "harness.yaml", "--tasks", "tasks.yaml", *args)
