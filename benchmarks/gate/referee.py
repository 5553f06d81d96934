"""Even noise, on the referee's tasks: an edit that is harmless, breaks a task, or is a little worse on all."""

from collections.abc import Iterator
from functools import cache, partial
from random import Random

from benchmarks.gate.rates import measure
from benchmarks.gate.simulation import Goal, Rates, Result, noisy, run
from benchmarks.gate.table import Table
from benchmarks.referee.world import World, _read

_WORLDS = 25
_EDITS = ("harmless", "one broken", "diffusely worse")
_CELLS = ((30, 0.0), (30, 0.1), (30, 0.3), (300, 0.1))


@cache
def _world(number: int, tasks: int, noise: float) -> World:
    return World(number, noise, held_in=tasks, held_out=0)


def _trial(tasks: int, noise: float, edit: str, goal: Goal, rng: Random) -> Result:
    world = _world(rng.randrange(_WORLDS), tasks, noise)

    def rates(text: str) -> Rates:
        solved, rate = {task.id for task in world.solved(text)}, world._pass_rate(_read(text))
        return [[rate if task.id in solved else 0.0] for task in world.tasks]

    texts = (world.harmless(), world.one_broken(rng.randrange(tasks)), world.diffusely_worse())
    model = noisy(rates(world.seed_skill), rates(texts[_EDITS.index(edit)]), rng)
    return run(model, tasks, goal, held_out=goal == "proof")


def tables(trials: int, seeds: str) -> Iterator[Table]:
    headings = ("tasks", "noise", *_EDITS, "harmless called `improved`", "passes a side, by edit")
    table = Table("The referee: the share that an optimization's gate rejects.", headings)
    for tasks, noise in _CELLS:
        name = f"{seeds} referee {tasks} {noise}"
        cells = [measure(partial(_trial, tasks, noise, edit, "gate"), trials, name) for edit in _EDITS]
        improved = measure(partial(_trial, tasks, noise, "harmless", "proof"), trials, name).improved
        costs = ", ".join(f"{cell.rollouts / (2 * tasks):.2f}" for cell in cells)
        table.rows.append((tasks, noise, *(f"{cell.rejected:.1%}" for cell in cells), f"{improved:.1%}", costs))
        place = f"at {tasks} tasks and noise {noise:g}"
        table.expect(f"the share of harmless edits called improved {place}", improved, most=0.05)
        if noise <= 0.1:
            harmless, broken, diffuse = (cell.rejected for cell in cells)
            table.expect(f"the share of harmless edits rejected {place}", harmless, most=0.01 if noise else 0)
            table.expect(f"the share of breaks caught {place}", broken, least=0.95 if noise else 1)
            table.expect(f"the share of diffuse losses caught {place}", diffuse, least=0.9 if tasks >= 300 else 0)
    yield table
