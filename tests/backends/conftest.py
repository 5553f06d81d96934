import os
from contextlib import ExitStack, closing

import pytest

from superqode_opt.backends.base import Model
from superqode_opt.backends.providers import factory_of
from superqode_opt.backends.retry import Patience, Retrying
from tests.support.fake_api import FakeApi

# As the embedded backend does; its tests import torch before it can.
os.environ.setdefault("GOMP_SPINCOUNT", "2000")


@pytest.fixture(autouse=True)
def no_provider_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_", "OLLAMA_", "LM_API_")):
            monkeypatch.delenv(name)


@pytest.fixture
def api():
    with FakeApi() as server:
        yield server


@pytest.fixture(params=["openai", "anthropic"])
def provider(request):
    return request.param


@pytest.fixture
def open_backend(api):
    """Opens a real backend on the fake server, with short pauses between tries."""
    with ExitStack() as stack:

        def open_backend(provider="openai", *, timeout=10, max_workers=8):
            backend = factory_of(provider)(Model(provider, "m", api.url), timeout=timeout, max_workers=max_workers)
            return stack.enter_context(closing(Retrying(backend, max_workers, Patience(first_pause=0.001))))

        yield open_backend
