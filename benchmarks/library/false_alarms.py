"""How often one gate for a pull request says no, when each task passes at a rate that a real agent had.

python -m benchmarks.library.false_alarms DATA [--trials N]

DATA/recorded-outcomes/outcomes.csv has passes and trials by task. The model is simulated; the gate is the product's.
"""

import argparse
import csv
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory

from superqode_opt.core.outcome import Outcome
from superqode_opt.core.progress import Monitor
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.transcript import Transcript
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.options import RunOptions
from superqode_opt.gate.decision import Question
from superqode_opt.harness.runner import Runner
from superqode_opt.jobs.measuring import Match, schedule
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task
from superqode_opt.tasks.text_checks import Contains

TASKS_OF_EACH_SKILL = (5, 7, 7, 12, 20)
MODELS = (("tau2-search", "cand_0007"), ("tau-gpt-4o", None))


@dataclass(frozen=True, eq=False)
class Replay(Runner):
    """Passes each task at its rate, whatever the wording, but for the one that the candidate breaks."""

    rates: Mapping[str, float]
    luck: Random
    broken: str | None
    fingerprint = "replay"

    def roll_out(self, snapshot: Snapshot, task: Task) -> Rollout:
        passed = self.luck.random() < self.rates[task.id] and not (task.id == self.broken and "new" in snapshot.text)
        return Rollout(Transcript(str(passed)), score=float(passed))

    def grade(self, snapshot: Snapshot, task: Task, rollout: Rollout) -> Outcome:
        if rollout.score:
            return Outcome(task.id, "passed", 1.0, output=rollout.transcript.reply)
        return Outcome(task.id, "failed", 0.0, output=rollout.transcript.reply)


def recorded_rates(data: Path) -> list[list[float]]:
    with (data / "recorded-outcomes" / "outcomes.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    return [
        [
            int(row["passes"]) / int(row["trials"])
            for row in rows
            if row["run"] == run and version in (None, row["version"])
        ]
        for run, version in MODELS
    ]


def request(seed: str, recorded: list[list[float]], *, harmful: bool) -> tuple[bool, int]:
    """Whether it was rejected, and its rollouts. A harmful one breaks one sure task of one skill on one model."""
    luck, matches = Random(seed), []
    victim = (luck.randrange(len(TASKS_OF_EACH_SKILL)), luck.randrange(len(MODELS))) if harmful else None
    for skill, count in enumerate(TASKS_OF_EACH_SKILL):
        tasks = tuple(Task(f"t{number}", f"Task {number}", (Contains("x"),)) for number in range(count))
        for model, pool in enumerate(recorded):
            rates = {task.id: rate for task, rate in zip(tasks, luck.sample(pool, count), strict=True)}
            broken = "t0" if (skill, model) == victim else None
            runner = Replay(rates | ({broken: 1.0} if broken else {}), luck, broken)
            baseline = Arm(runner, Snapshot("old\n"), f"{skill} on {model}")
            matches.append(
                Match(
                    baseline, baseline.running(Snapshot("new\n")), Question(tasks, reworded=True, whole_baseline=False)
                )
            )
    with TemporaryDirectory() as root:  # For the store of rollouts.
        options = RunOptions(root=Path(root), max_workers=1)
        measured = schedule("a request", options, [], matches=matches).run(Monitor())
    return any(trial.verdict == "regressed" for trial in measured.trials.values()), measured.total.rollouts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--trials", type=int, default=300)
    options = parser.parse_args()
    recorded = recorded_rates(options.data)
    for name, trials in (("harmless", options.trials), ("one task broken", options.trials // 3)):
        results = [request(f"{name} {trial}", recorded, harmful=name != "harmless") for trial in range(trials)]
        rejected, rollouts = sum(each for each, _ in results), fmean(each for _, each in results)
        print(f"{name}: rejected in {rejected} of {trials}, with {rollouts:.0f} rollouts on average", flush=True)


if __name__ == "__main__":
    main()
