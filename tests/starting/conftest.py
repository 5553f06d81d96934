import pytest

from tests.starting.pupil import SKILL, Pupil
from tests.support.fake_api import FakeApi


@pytest.fixture
def project(tmp_path):
    file = tmp_path / ".agents/skills/commit-subject/SKILL.md"
    file.parent.mkdir(parents=True)
    file.write_text(SKILL)
    return tmp_path


@pytest.fixture
def api(monkeypatch):
    with FakeApi(Pupil()) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server
