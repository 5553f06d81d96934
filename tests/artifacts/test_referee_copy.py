"""The referee serves what it should, and behaves as the published one does."""

import json
import runpy
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from benchmarks.referee import world as ours
from superqode_opt.skill.discovery import find_skill
from tests.support.shared import shared


def test_the_fixture_serves_counts_and_fails_on_request(referee):
    served = referee(held_in=5, held_out=2)
    task = served.world.tasks[0]
    messages = [{"role": "user", "content": served.world.perfect() + task.prompt}]
    request = Request(
        f"{served.base_url}/chat/completions", json.dumps({"model": "task", "messages": messages}).encode()
    )
    with urlopen(request) as reply:
        assert task.expect_contains in reply.read().decode()
    served.faults(kind=429)
    with pytest.raises(HTTPError, match="429"):
        urlopen(request)
    assert (served.stats()["rollouts"], served.stats()["faults"]) == (1, 1)
    assert served.truth(served.world.perfect()).score == 1
    assert find_skill("house-style", served.root) == served.skill_path


def behaviour(module, seed):
    world = module["World"](seed, noise=0.1, held_in=15, held_out=5)
    model = module["Model"](world)
    texts = [world.seed_skill, world.harmless(), world.one_broken(), world.diffusely_worse(), world.perfect()]
    answers = [model.answer([{"content": text}, {"content": task.prompt}]) for text in texts for task in world.tasks]
    replies = [model.reflect(f"```\n{texts[0]}```\n{answers[:15]}{ask}") for ask in ("", '"edits"') * 3]
    return world.tasks, [world.truth(text) for text in texts], answers, replies, model.stats()


def test_the_world_behaves_as_the_original():
    original = runpy.run_path(str(shared("referee", "world.py")))
    for seed in range(3):
        assert behaviour(vars(ours), seed) == behaviour(original, seed)
