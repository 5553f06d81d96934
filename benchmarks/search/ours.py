"""`skills optimize` on a simulation: the whole workflow, with only the HTTP call replaced."""

import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from benchmarks.search.settings import Result, Simulation
from superqode_opt.backends.base import Model, Request
from superqode_opt.commands.optimize_skill import optimize_skill
from superqode_opt.commands.options import OptimizeSkillOptions
from superqode_opt.core.progress import Monitor
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import Usage
from superqode_opt.runs.record import RunRecord


class SimulatedBackend:
    def __init__(self, simulation: Simulation, model: Model, latency: float) -> None:
        self._simulation, self._model, self._latency = simulation, model, latency

    def complete(self, request: Request) -> Transcript:
        time.sleep(self._latency)
        prompt = request.messages[-1].content
        if self._model.name == "reflector":
            return Transcript(self._simulation.reflect(prompt), Usage(calls=1))
        return Transcript(self._simulation.answer(request.system, prompt), Usage(calls=1))

    def close(self) -> None:
        pass


def optimize(simulation: Simulation, budget: int, latency: float = 0.0, **flags: Any) -> RunRecord:
    """The task file holds the held-in tasks alone, so `--max-rollouts` caps the baseline, search, pruning and gate."""
    tasks = [
        {"id": t.id, "prompt": t.prompt, "split": t.split, "expect_contains": t.expect_contains}
        for t in simulation.tasks
    ]

    def factory(model: Model, **_: object) -> SimulatedBackend:
        return SimulatedBackend(simulation, model, latency)

    with TemporaryDirectory() as folder, patch("superqode_opt.backends.connect.factory_of", lambda _: factory):
        root = Path(folder)
        (root / "SKILL.md").write_text(simulation.world.seed_skill)
        (root / "tasks.json").write_text(json.dumps({"tasks": tasks}))
        options = OptimizeSkillOptions(
            skill=str(root / "SKILL.md"),
            tasks=root / "tasks.json",
            root=root,
            model="ollama/task",
            reflection_lm="reflector",
            max_rollouts=budget,
            max_metric_calls=budget,
            live=True,
            **{"max_workers": 1} | flags,
        )
        record = optimize_skill(options, Monitor())
    assert isinstance(record, RunRecord)
    return record


def run_ours(simulation: Simulation, budget: int, **flags: Any) -> Result:
    return simulation.result(optimize(simulation, budget, **flags).candidate.text)
