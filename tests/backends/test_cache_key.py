"""What `--cache-evaluation` may not reuse."""

import json
import sys

import pytest

from tests.outside.world import World


@pytest.fixture
def world(api, tmp_path):
    return World(tmp_path / "project", api)


@pytest.fixture
def reused(cli, world):
    def reused(*flags):
        files = ("--harness", "harness.yaml", "--tasks", "tasks.yaml")
        flags = ("--reflection-lm", "none", "--max-metric-calls", 1, "--cache-evaluation", "--live", "--json", *flags)
        return cli("skills", "optimize", "desk", *files, *flags, cwd=world.root).json["spend"]["cached_rollouts"] > 0

    return reused


def test_outcomes_under_our_reply_limits_are_kept_apart(world, reused):
    world.spec.write_text(world.spec.read_text().replace("{base_url", "{price: {input: 1, output: 1}, base_url"))
    assert [reused("--max-cost", 5), reused(), reused("--max-cost", 9)] == [False, False, True]


def test_a_module_that_a_command_imports_is_in_the_key(world, reused):
    command = [sys.executable, "-SB", "agent.py"]
    world.spec.write_text(json.dumps({"runtime": {"backend": "command", "config": {"command": command}}}))
    (world.root / "agent.py").write_text("from parts import words\nprint(words.REPLY)\n")
    (world.root / "parts").mkdir()
    (world.root / "parts/words.py").write_text("REPLY = 'Hello'\n")
    assert [reused(), reused()] == [False, True]
    (world.root / "parts/words.py").write_text("REPLY = 'Hello. DONE'\n")
    assert not reused()
