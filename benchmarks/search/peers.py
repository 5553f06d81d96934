"""The other methods, on a simulation."""

import re
import time
from functools import partial

from benchmarks.referee.world import Prompt, Task
from benchmarks.search.plain_gepa import plain_gepa
from benchmarks.search.settings import Result, Simulation


def _rollout(simulation: Simulation, latency: float, skill: str, task: Task) -> tuple[float, dict[str, str]]:
    time.sleep(latency)
    output = simulation.answer(skill, task.prompt)
    passed = task.expect_contains in output
    return float(passed), {"Inputs": task.prompt, "Generated Outputs": output, "Feedback": "pass" if passed else "fail"}


def run_gepa(simulation: Simulation, budget: int, *, tuned: bool = False, latency: float = 0.0) -> Result:
    def reflect(prompt: Prompt) -> str:
        time.sleep(latency)
        return simulation.reflect(prompt)

    world, rollout = simulation.world, partial(_rollout, simulation, latency)
    skill = plain_gepa(world.seed_skill, simulation.tasks, rollout, reflect, budget, seed=world.seed, tuned=tuned)
    return simulation.result(skill)


def run_one_shot(simulation: Simulation, budget: int) -> Result:
    """One pass, one rewrite from all its failures, and no check."""
    skill = simulation.world.seed_skill
    results = [_rollout(simulation, 0.0, skill, task) for task in simulation.tasks[:budget]]
    failures = "\n".join(f"{shown['Inputs']}\n{shown['Generated Outputs']}" for score, shown in results if not score)
    reply = simulation.reflect(f"```\n{skill}```\nRewrite this skill so that these tasks pass:\n{failures}")
    return simulation.result(re.sub(r"\A```\n|```\Z", "", reply))
