"""Tuned GEPA, on a simulation."""

from statistics import fmean

from benchmarks.search.plain_gepa import plain_gepa
from benchmarks.search.worlds import Result, Simulation, Task


def run_gepa(simulation: Simulation, budget: int) -> Result:
    def rollout(skill: str, task: Task) -> tuple[float, dict[str, str]]:
        output = simulation.answer(skill, task.prompt)
        missing = [phrase for phrase in task.expected if phrase not in output]
        shown = {"Inputs": task.prompt, "Generated Outputs": output, "Feedback": "fail" if missing else "pass"}
        return fmean(phrase not in missing for phrase in task.expected), shown

    seed, tasks = simulation.seed_skill, simulation.tasks
    return simulation.result(
        plain_gepa(seed, tasks, rollout, simulation.reflect, budget, seed=simulation.seed, tuned=True)
    )
