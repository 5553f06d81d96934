import json
from contextlib import ExitStack

import pytest

from tests.support.fake_api import FakeApi

SKILL = "---\nname: shop\ndescription: Answers shoppers.\n---\n\n# Shop\n\n- Be polite.\n"


class Shop:
    """A project whose model and proposer are the test's own functions."""

    def __init__(self, root, cli, api):
        self.root, self._cli, self._api = root, cli, api

    def optimize(self, *flags):
        files = ("SKILL.md", "--harness", "harness.yaml", "--tasks", "tasks.json")
        result = self._cli("skills", "optimize", *files, "--live", "--json", *flags, cwd=self.root)
        self.code, self.stderr = result.code, result.stderr
        return result.json

    @property
    def proposer_prompts(self):
        return [call.prompt for call in self._api.calls if call.model == "proposer"]

    @property
    def rollouts(self):
        return [(call.system, call.prompt) for call in self._api.calls if call.model != "proposer"]


@pytest.fixture
def shop(tmp_path, cli):
    with ExitStack() as stack:

        def make(tasks, answer, propose=None):
            def handler(call):
                return propose(call.prompt) if call.model == "proposer" else answer(call.system, call.prompt)

            api = stack.enter_context(FakeApi(handler))
            (tmp_path / "SKILL.md").write_text(SKILL)
            (tmp_path / "tasks.json").write_text(json.dumps(tasks))
            spec = {"model_policy": {"primary": "openai/model", "config": {"base_url": api.url}}}
            (tmp_path / "harness.yaml").write_text(json.dumps(spec))
            return Shop(tmp_path, cli, api)

        yield make
