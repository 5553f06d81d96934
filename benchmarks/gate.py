"""The gate's false alarms, catches and cost on the referee, beside a gate that runs each task once.

The model is simulated. The Gate, the Experiment and the pool of re-runs are the optimizer's own.
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator
from functools import cache, lru_cache

from benchmarks.referee import world as referee
from benchmarks.referee.world import Model, World
from superqode_opt.artifacts.snapshot import Snapshot
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.progress import Monitor
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.budget import Budget, reserve_for
from superqode_opt.experiment.executor import Done
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.journal import Journal
from superqode_opt.gate.decision import Question
from superqode_opt.gate.suspects import suspects
from superqode_opt.tasks.task import Task

SIZES = (30, 300)
NOISES = (0.0, 0.05, 0.1, 0.3)
EDITS = ("harmless", "one broken", "diffusely worse")
TRIALS_A_WORLD = 20


class Simulation:
    """The referee's model as a runner, and as an executor that needs no threads."""

    slots = 1
    fingerprint = "referee"

    def __init__(self, world: World) -> None:
        self._model = Model(world)
        self._expected = {task.id: task.expect_contains for task in world.tasks}
        self._solved = cache(lambda text: {task.id for task in world.solved(text)})
        self._outcome = cache(lambda task_id, passed: Outcome(task_id, "passed" if passed else "failed", float(passed)))
        self.tasks = [Task(id=task.id, prompt=task.prompt, split="held-out") for task in world.tasks]

    def run(self, text: str, task: Task) -> Outcome:
        # A task that the text does not solve fails every time, so asking the model would only cost time.
        solvable = task.id in self._solved(text)
        passed = solvable and self._expected[task.id] in self._model.answer(
            [{"content": text}, {"content": task.prompt}]
        )
        return self._outcome(task.id, passed)

    def submit(self, arm: Arm, task: Task, done: Done) -> None:
        done(self.run(arm.snapshot.text, task))

    def quote(self, text: str, task: Task) -> None:
        return None

    def open(self) -> None: ...

    def close(self) -> None: ...


def trial(world: World, simulation: Simulation, number: int) -> Iterator[tuple[tuple[str, str], float]]:
    """The three edits share the baseline's samples through one journal, and each has a full budget of its own."""
    size, journal = len(simulation.tasks), Journal()
    texts = (world.harmless(), world.one_broken(number), world.diffusely_worse())
    for edit, text in zip(EDITS, texts, strict=True):
        budget = Budget(reserve_for(size, 0, 1))
        experiment = Experiment(simulation, budget, journal, Monitor())
        old, new = (Arm(simulation, Snapshot(each)) for each in (world.seed_skill, text))
        decision = experiment.compare(old, new, Question(simulation.tasks), ("baseline", "winner"))
        comparison = decision.comparison
        yield (edit, "rejected"), decision.verdict == "regressed"
        yield (edit, "single"), bool(suspects(comparison.baseline, comparison.candidate))
        yield (edit, "cost"), budget.taken.total() / (2 * size)
        if edit == "harmless":
            yield (edit, "improved"), decision.verdict == "improved"


def measure(size: int, noise: float, trials: int) -> dict[tuple[str, str], float]:
    totals: Counter[tuple[str, str]] = Counter()
    for first in range(0, trials, TRIALS_A_WORLD):
        world = World(first // TRIALS_A_WORLD, noise, held_in=size, held_out=0)
        simulation = Simulation(world)
        for number in range(first, min(trials, first + TRIALS_A_WORLD)):
            totals.update(dict(trial(world, simulation, number)))
    return {key: total / trials for key, total in totals.items()}


def misses(size: int, noise: float, cell: dict[tuple[str, str], float]) -> list[str]:
    harmless, broken, diffuse = (cell[edit, "rejected"] for edit in EDITS)
    targets = {"no change is called improved in 5% at most": cell["harmless", "improved"] <= 0.05}
    if noise <= 0.1:
        targets["a harmless edit is rejected in 1% at most"] = harmless <= (0.01 if noise else 0)
        targets["a broken task is caught in 85% or more"] = broken >= (0.85 if noise else 1)
        targets["the cost is 1.5 passes at most"] = all(cell[edit, "cost"] <= 1.5 for edit in EDITS)
        targets["a diffuse loss is caught in 90% or more"] = size < 300 or diffuse >= 0.9
    return [f"Missed at {size} tasks, noise {noise:g}: {target}" for target, met in targets.items() if not met]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    trials, missed = parser.parse_args().trials, []
    referee.find_skill = lru_cache(maxsize=64)(referee.find_skill)  # A pure function, and half of the model's time.
    print(f"Share of {trials} trials rejected; in brackets, by a single-sample gate. Cost is in single passes.\n")
    print(f"| tasks | noise | {' | '.join(EDITS)} | harmless called `improved` | cost, by edit |\n{'|--:' * 7}|")
    for size in SIZES:
        for noise in NOISES:
            cell = measure(size, noise, trials)
            rejected = " | ".join(f"{cell[edit, 'rejected']:.1%} ({cell[edit, 'single']:.0%})" for edit in EDITS)
            costs = ", ".join(f"{cell[edit, 'cost']:.2f}" for edit in EDITS)
            print(f"| {size} | {noise:g} | {rejected} | {cell['harmless', 'improved']:.1%} | {costs} |", flush=True)
            missed += misses(size, noise, cell)
    print("", *missed or ["Every target is met."], f"{time.process_time():.0f} s of CPU.", sep="\n")
    return bool(missed)


if __name__ == "__main__":
    raise SystemExit(main())
