from contextlib import closing
from functools import partial

import pytest

from superqode_opt.models import retry
from tests.pipeline.forker import Forker
from tests.pipeline.project import Project, behave
from tests.support.fake_api import FakeApi


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    """The real back-off takes ten seconds to give up."""
    monkeypatch.setattr(retry, "Patience", partial(retry.Patience, first_pause=0.001))


@pytest.fixture
def project(tmp_path, cli):
    with FakeApi(behave) as api:
        yield Project(tmp_path, api, cli)


@pytest.fixture(scope="session")
def fork():
    with closing(Forker()) as forker:
        yield forker
