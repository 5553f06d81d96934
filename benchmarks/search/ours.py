"""`skills optimize` on a simulation: the whole command, with only the HTTP call replaced."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from benchmarks.search.worlds import Result, Simulation
from superqode_opt import optimize_skill
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import Usage
from superqode_opt.models.base import Backend, Model, Request
from superqode_opt.runs.record import RunRecord


class SimulatedBackend:
    def __init__(self, simulation: Simulation, model: Model) -> None:
        self._simulation, self._model = simulation, model

    def complete(self, request: Request) -> Transcript:
        prompt = request.messages[-1].content
        if self._model.name == "reflector":
            return Transcript(self._simulation.reflect(prompt), Usage(calls=1))
        return Transcript(self._simulation.answer(request.system, prompt), Usage(calls=1))

    def close(self) -> None:
        pass


def optimize(simulation: Simulation, **flags: Any) -> RunRecord:
    """The task file holds the held-in tasks alone: the simulation knows how a text does on fresh ones."""
    tasks = [
        {"id": task.id, "prompt": task.prompt, "split": "held-in", "expect_contains": task.expected}
        for task in simulation.tasks
    ]

    return optimize_on(partial(SimulatedBackend, simulation), simulation.seed_skill, tasks, **flags)


def optimize_on(
    backend_of: Callable[[Model], Backend], skill: str, tasks: list[dict[str, str]], **flags: Any
) -> RunRecord:
    """The proposer is the model named `reflector`."""

    def factory(model: Model, **_: object) -> Backend:
        return backend_of(model)

    with TemporaryDirectory() as folder, patch("superqode_opt.models.connect.factory_of", lambda _: factory):
        root = Path(folder)
        (root / "SKILL.md").write_text(skill)
        (root / "tasks.json").write_text(json.dumps({"tasks": tasks}))
        record = optimize_skill(
            skill=str(root / "SKILL.md"),
            tasks=root / "tasks.json",
            root=root,
            model="ollama/task",
            reflection_lm="reflector",
            live=True,
            **{"max_workers": 1} | flags,
        )
    assert isinstance(record, RunRecord)
    return record


def run_ours(simulation: Simulation, **flags: Any) -> Result:
    return simulation.result(optimize(simulation, **flags).candidate.text)
