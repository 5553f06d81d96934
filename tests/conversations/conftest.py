import os

import pytest

from tests.support.fake_api import FakeApi


@pytest.fixture
def api():
    with FakeApi(lambda call: "done") as server:
        os.environ.update(OPENAI_BASE_URL=server.url, ANTHROPIC_BASE_URL=server.url)
        os.environ.update(OPENAI_API_KEY="dummy-key-of-openai", ANTHROPIC_API_KEY="dummy-key-of-anthropic")
        yield server
