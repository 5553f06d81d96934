from contextlib import closing

import pytest

from tests.pipeline.forker import Forker
from tests.pipeline.project import Project, behave
from tests.support.fake_api import FakeApi


@pytest.fixture(autouse=True)
def always_short_pauses(short_pauses):
    """Many of these tests meet an outage."""


@pytest.fixture
def project(tmp_path, cli):
    with FakeApi(behave) as api:
        yield Project(tmp_path, api, cli)


@pytest.fixture(scope="session")
def fork():
    with closing(Forker()) as forker:
        yield forker
