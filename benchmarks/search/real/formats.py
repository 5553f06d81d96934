"""Ours, default GEPA and a paste-everything control, on the real SmolLM2-360M-Instruct.

python -m benchmarks.search.real.formats DATA_FOLDER [SUITE ...]
"""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from benchmarks.search.plain_gepa import plain_gepa
from benchmarks.search.suites import SUITES
from superqode_opt.artifacts.skill import load_skill, skill_body
from superqode_opt.backends.base import Message, Request
from superqode_opt.backends.connect import connect
from superqode_opt.commands.optimize_skill import optimize_skill
from superqode_opt.commands.options import OptimizeSkillOptions
from superqode_opt.core.progress import Monitor
from superqode_opt.harness.harness import build_harness
from superqode_opt.harness.spec.loading import load_spec
from superqode_opt.runs.record import RunRecord
from superqode_opt.search.briefing import failed_hints
from superqode_opt.search.evidence import example_text
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.task import Task

SPEC = "model_policy: {primary: embedded/HuggingFaceTB/SmolLM2-360M-Instruct, config: {max_tokens: 64}}\n"
REFLECTION_TOKENS = 256
SEARCH_ROLLOUTS = 60


def compare(folder: Path) -> Iterator[tuple[str, float, int]]:
    """For each method, its held-out share passed and its held-in rollouts."""
    (folder / "harness.yaml").write_text(SPEC)
    options = OptimizeSkillOptions(
        skill=str(folder / "SKILL.md"),
        harness=folder / "harness.yaml",
        tasks=folder / "tasks.yaml",
        root=folder,
        reflection_lm="none",
        max_metric_calls=SEARCH_ROLLOUTS,
        timeout=3600,
        live=True,
    )
    record = optimize_skill(options, Monitor())
    assert isinstance(record, RunRecord)
    spent = record.total_rollouts - record.spend.rollouts["proof"]

    skill, file = load_skill(folder), load_tasks(folder / "tasks.yaml")
    held_in, harness = file.in_split("held-in"), build_harness(load_spec(options.harness), options, skill=skill)
    reflector = connect(harness.model, timeout=3600, max_workers=1)

    def held_out_score(text: str) -> float:
        with ThreadPoolExecutor(8) as pool:
            return fmean(pool.map(lambda task: harness.run(text, task).passed, file.in_split("held-out")))

    @cache  # Decoding is greedy, so this saves time only. gepa is still charged for each call.
    def run(text: str, task_id: str) -> tuple[float, dict[str, str]]:
        task = next(task for task in held_in if task.id == task_id)
        outcome = harness.run(text, task)
        feedback = " ".join([outcome.reason, *failed_hints(outcome), f"The right answer: {task.reference}"])
        shown = {"Inputs": task.prompt, "Generated Outputs": outcome.output}
        return outcome.score, shown | {"Feedback": "Correct." if outcome.passed else feedback}

    def reflect(prompt: str) -> str:
        return reflector.complete(Request("", (Message("user", prompt),), max_tokens=REFLECTION_TOKENS)).reply

    proof = record.held_out
    baseline = proof.baseline_score if proof else held_out_score(skill.text)
    yield "baseline", baseline, 0
    yield "ours", proof.best_score if proof else baseline, spent
    yield "all hints and two references", held_out_score(skill.text + _everything(held_in)), 0
    seed = skill_body(skill.text)
    with ThreadPoolExecutor(8) as pool:
        by_gepa = plain_gepa(seed, [task.id for task in held_in], run, reflect, spent, apply=pool.map)
    yield "default GEPA", baseline if by_gepa == seed else held_out_score(by_gepa), spent


def _everything(tasks: tuple[Task, ...]) -> str:
    hints = dict.fromkeys(check.hint for task in tasks for check in task.checks if check.hint)
    return "".join([*(f"- {hint}\n" for hint in hints), *(f"{example_text(task)}\n" for task in tasks[:2])])


def main(data: str, *names: str) -> None:
    print("| Suite | Method | Held-out passed | Held-in rollouts |\n| --- | --- | --: | --: |")
    for name in names or SUITES:
        with TemporaryDirectory() as folder:
            SUITES[name](Path(folder), Path(data))
            for method, score, rollouts in compare(Path(folder)):
                print(f"| {name} | {method} | {score:.0%} | {rollouts} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
