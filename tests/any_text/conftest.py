import itertools
import os
from unittest.mock import patch

import pytest

from tests.support.cli import run_cli
from tests.support.fake_api import FakeApi

LAST_LINE = 'tail -n 1 "$GEPA_CANDIDATE_FILE"'


class Bench:
    """A text's last line is its score. The proposer counts up from -9 unless it is given texts to write."""

    def __init__(self, root, api):
        self.root, self.api, self.seed = root, api, root / "seed.txt"
        self.seed.write_text("-10\n")
        self.evaluate(LAST_LINE)
        self.propose(itertools.count(-9))

    def evaluate(self, script):
        (self.root / "score.sh").write_text(f'echo "$GEPA_ITERATION $GEPA_EXAMPLE" >> calls\n{script}\n')

    def propose(self, texts):
        texts = iter(texts)
        self.api.handler = lambda call: f"```\n{next(texts, -10)}\n```"

    @property
    def calls(self):
        log = self.root / "calls"
        return log.read_text().splitlines() if log.exists() else []

    def sets(self):
        (self.root / "train.json").write_text('["a", "b", "c"]')
        (self.root / "val.jsonl").write_text('"secret-1"\n"secret-2"\n')
        return "--dataset", "train.json", "--valset", "val.jsonl"

    def cli(self, *args):
        return run_cli(*args, cwd=self.root)

    def optimize(self, *args, seed=("--seed", "seed.txt")):
        return self.cli("optimize", *seed, "--evaluator", "sh score.sh", *args)


@pytest.fixture
def bench(tmp_path):
    with FakeApi() as api, patch.dict(os.environ, OPENAI_BASE_URL=api.url, SUPERQODE_MODEL="openai/writer"):
        yield Bench(tmp_path, api)
