import pytest

from tests.review.project import Project, follow_rules
from tests.support.fake_api import FakeApi


@pytest.fixture
def project(tmp_path, cli):
    with FakeApi(follow_rules) as api:
        yield Project(tmp_path / "project", api, cli)
