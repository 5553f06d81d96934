"""The simulated worlds that the methods are compared in, and the ground truth about a result."""

import threading
from dataclasses import dataclass, field
from random import Random
from typing import Any

from benchmarks.referee.world import Model, Prompt, Task, World, find_skill, texts


@dataclass(frozen=True)
class Setting:
    name: str
    budgets: tuple[int, ...]
    world: dict[str, Any] = field(default_factory=dict)
    tipped_share: float = 0.0
    """Of the tasks, for any text but the seed: they fail for good, and which ones depends on the exact wording."""


SETTINGS = (
    Setting("default", (200, 400, 800, 1600)),
    Setting("noise 0.3", (200, 400), {"noise": 0.3}),
    Setting("15 held-in tasks", (200,), {"held_in": 15}),
    Setting("300 held-in tasks", (1200,), {"held_in": 300}),
    Setting("proposer right 30%", (200, 400), {"edit_weights": (0.30, 0.31, 0.23, 0.16)}),
    Setting("wording tips 5%", (400,), tipped_share=0.05),
)


@dataclass(frozen=True)
class Result:
    score: float
    breaks_held_in: bool
    breaks_held_out: bool
    memorised_lines: int
    useless_lines: int
    rollouts: int
    proposer_calls: int
    proposer_tokens: int


class Simulation:
    """One run's model. It does the counting, so that no method reports on itself."""

    def __init__(self, setting: Setting, seed: int) -> None:
        self.setting, self.world = setting, World(seed, **setting.world)
        self.tasks = [task for task in self.world.tasks if task.split == "held-in"]
        self._by_prompt = {task.prompt: task for task in self.world.tasks}
        self._model, self._lock = Model(self.world), threading.Lock()
        self.rollouts = self.proposer_calls = self.proposer_tokens = 0

    def answer(self, skill: str, prompt: str) -> str:
        with self._lock:
            self.rollouts += 1
        task = self._by_prompt[prompt]
        if self._tips(skill, task):
            return f"Reply to {task.id} was sent back."
        return self._model.answer([{"content": skill}, {"content": prompt}])

    def reflect(self, prompt: Prompt) -> str:
        reply = self._model.reflect(prompt)
        self.proposer_calls += 1
        self.proposer_tokens += (sum(map(len, texts(prompt))) + len(reply)) // 4
        return reply

    def result(self, skill: str) -> Result:
        truth, solved = self.world.truth(skill), set(self.world.solved(skill))
        broken = {
            task.split
            for task in self.world.solved(self.world.seed_skill)
            if task not in solved or self._tips(skill, task)
        }
        changed = _wording(skill) != _wording(self.world.seed_skill)
        return Result(
            truth.score * (1 - self.setting.tipped_share * changed),
            "held-in" in broken,
            "held-out" in broken,
            truth.memorised_lines,
            truth.useless_lines,
            self.rollouts,
            self.proposer_calls,
            self.proposer_tokens,
        )

    def _tips(self, skill: str, task: Task) -> bool:
        if not self.setting.tipped_share or _wording(skill) == _wording(self.world.seed_skill):
            return False
        return Random(f"{task.id} {_wording(skill)}").random() < self.setting.tipped_share


def _wording(skill: str) -> str:
    found = find_skill(skill)
    return " ".join(found[found.find("# ") :].split())
