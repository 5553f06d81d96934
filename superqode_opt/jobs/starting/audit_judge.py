"""How often the judge agreed with the rulings that people made on these tasks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from superqode_opt.core.text import listing, one_line, plural
from superqode_opt.experiment.rulings import Ruling
from superqode_opt.runs.rulings import read_rulings
from superqode_opt.runs.run_folder import all_runs
from superqode_opt.tasks.judge_check import Judged
from superqode_opt.tasks.task import Task


@dataclass(frozen=True)
class JudgeAgreement:
    judge: str | None
    rulings: int
    agreed: int
    too_lenient: tuple[str, ...]
    """For each ruling that failed what the judge had passed, its task."""
    too_strict: tuple[str, ...]
    undecided: tuple[str, ...]

    @property
    def summary(self) -> str:
        kinds = {"too lenient": self.too_lenient, "too strict": self.too_strict, "undecided": self.undecided}
        faults = [
            f" It was {kind} on {listing([one_line(task, 40) for task in dict.fromkeys(tasks)])}."
            for kind, tasks in kinds.items()
            if tasks
        ]
        count = plural(self.rulings, "ruling")
        return f"The judge {self.judge} agreed with {self.agreed} of {count} by a person.{''.join(faults)}"


def judge_agreement(root: Path, tasks: Sequence[Task]) -> tuple[JudgeAgreement, ...]:
    """For each judge, over the project's runs. A ruling on a statement that has been reworded no longer counts."""
    statements = {(task.id, check.statement) for task in tasks for check in task.checks if isinstance(check, Judged)}
    by_judge: defaultdict[str | None, list[Ruling]] = defaultdict(list)
    distinct = {}  # A revised run repeats the rulings of the run that it revises.
    for run in all_runs(root) if statements else ():
        for ruling in read_rulings(run):
            distinct[ruling.task, ruling.statement, ruling.side, ruling.created] = ruling
    for ruling in distinct.values():
        if (ruling.task, ruling.statement) in statements:
            by_judge[ruling.judge].append(ruling)
    return tuple(_agreement(judge, rulings) for judge, rulings in by_judge.items())


def _agreement(judge: str | None, rulings: Sequence[Ruling]) -> JudgeAgreement:
    disputed = [ruling for ruling in rulings if ruling.judge_passed != ruling.passed]

    def where_it_said(passed: bool | None) -> tuple[str, ...]:
        return tuple(ruling.task for ruling in disputed if ruling.judge_passed is passed)

    agreed = len(rulings) - len(disputed)
    return JudgeAgreement(judge, len(rulings), agreed, where_it_said(True), where_it_said(False), where_it_said(None))
