import json
import os
from contextlib import ExitStack, closing

import pytest

from superqode_opt.models.base import Model
from superqode_opt.models.connect import Patience, Retrying, factory_of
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


@pytest.fixture(params=["openai", "responses", "anthropic"])
def provider(request):
    """`responses` stands for the provider `openai` through that API."""
    return request.param


def model_at(api, provider, price=None):
    if provider == "responses":
        return Model("openai", "m", api.url, price, "responses")
    return Model(provider, "m", api.url, price)


@pytest.fixture
def evaluate(api, cli, tmp_path):
    """Runs `harness eval --live` on the fake server. Other keywords go under the spec's `config`."""

    def evaluate(provider, *flags, tasks=1, skill="Be brief.", flavor="no_tool", name="m", checks=None, **config):
        model = model_at(api, provider)
        config = {"provider": model.provider, "base_url": api.url, "api": model.api, **config}
        spec = {"flavor": flavor, "model_policy": {"primary": name, "config": config}}
        checks = checks or [{"not_contains": "wrong"}]
        listed = [{"id": f"t{n}", "prompt": f"Write note {n}.", "split": "in", "checks": checks} for n in range(tasks)]
        (tmp_path / "harness.yaml").write_text(json.dumps(spec))
        (tmp_path / "tasks.json").write_text(json.dumps(listed))
        (tmp_path / "notes").mkdir(exist_ok=True)
        (tmp_path / "notes/SKILL.md").write_text(f"---\nname: notes\ndescription: Writes notes.\n---\n{skill}\n")
        files = ("--spec", "harness.yaml", "--tasks", "tasks.json", "--skill", "notes/SKILL.md")
        return cli("harness", "eval", *files, "--live", *flags, cwd=tmp_path)

    return evaluate


@pytest.fixture
def open_backend(api):
    """Opens a real backend on the fake server, with short pauses between tries."""
    with ExitStack() as stack:

        def open_backend(provider="openai", *, timeout=10, max_workers=8):
            model = model_at(api, provider)
            backend = factory_of(model.provider)(model, timeout=timeout, max_workers=max_workers)
            return stack.enter_context(closing(Retrying(backend, max_workers, Patience(first_pause=0.001))))

        yield open_backend
