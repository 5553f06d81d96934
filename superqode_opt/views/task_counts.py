"""Tasks as a reviewer counts and names them: what moved a score, which got worse, and what each asks."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from statistics import fmean

from superqode_opt.core.text import listing, one_line, plural
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.results import TaskChange, TaskRow
from superqode_opt.views.wording import CHANGES, by_concern, percent

MEANINGS: dict[TaskChange, str] = {
    "broken": "The baseline passes it, or one of its checks, and re-runs confirmed that the candidate does not.",
    "unsettled": "It looked broken, and no re-runs were left to tell a break from noise.",
    "flaky": "The same text both passed and failed it, so a failure is put down to chance and blocks nothing.",
    "fragile": "A harmless rewording of the baseline tips it too, so it blocks nothing.",
    "error": "The provider, the harness or a grader failed, so it is in no score.",
    "example": "The change shows its answer, so it never counts in the change's favour.",
}
_NAME_CHARACTERS = 70


def got_worse(row: TaskRow) -> bool:
    if row.change == "error":
        return False
    fell = row.after.pass_rate < row.before.pass_rate or row.after.score < row.before.score
    return fell or row.change in ("broken", "unsettled", "lower")


def _step(row: TaskRow) -> float:
    """What the task adds to the number passed."""
    step = 0.0 if row.change == "error" else row.after.pass_rate - row.before.pass_rate
    return min(step, 0.0) if row.change == "example" else step


def got_better(row: TaskRow) -> bool:
    return _step(row) > 0


@dataclass(frozen=True)
class Tally:
    """The sum behind a gain in points. With --repeats, a task adds only the share of its samples that moved."""

    tasks: int
    better: int
    gained: float
    fell: Counter[TaskChange]
    lost: float
    also_worse: int
    """They lost a check or failed their re-runs, which moves no score."""

    @classmethod
    def of(cls, rows: Sequence[TaskRow], split: str) -> "Tally":
        steps = [(row, _step(row)) for row in rows if row.split == split and row.change != "error"]
        gains, losses = [step for _, step in steps if step > 0], [-step for _, step in steps if step < 0]
        fell = Counter(row.change for row, step in steps if step < 0)
        also_worse = sum(got_worse(row) and step >= 0 for row, step in steps)
        return cls(len(steps), len(gains), sum(gains), fell, sum(losses), also_worse)

    @property
    def up(self) -> tuple[str, str]:
        whole = self.gained == self.better
        return f"+{_amount(self.gained)}", "now pass" if whole else f"from {self.better:,} that pass more often"

    @property
    def down(self) -> tuple[str, str]:
        count = self.fell.total()
        what = "now fail" if self.lost == count else f"from {count:,} that pass less often"
        kinds = ", ".join(f"{self.fell[change]:,} {label}" for change, label in CHANGES.items() if self.fell[change])
        more = f"; {self.also_worse:,} lost only a check or its re-runs (not counted)" if self.also_worse else ""
        return f"-{_amount(self.lost)}" if count else "0", what + (f" ({kinds})" if kinds else "") + more

    @property
    def net(self) -> tuple[str, str]:
        net = round(self.gained - self.lost, 1)
        return ("-" if net < 0 else "+") + _amount(abs(net)), f"in all, of {plural(self.tasks, 'task')}"

    def __str__(self) -> str:
        return f"{' '.join(self.up)}, {' '.join(self.down)}, so {' '.join(self.net)}."


def _amount(tasks: float) -> str:
    return f"{tasks:,.1f}".removesuffix(".0")


def explanations(rows: Sequence[TaskRow]) -> list[str]:
    """Of the sums that "fixed less broken" does not give, and of the words in them."""
    tallies = {split: Tally.of(rows, split) for split in ("held-in", "held-out")}
    found = [
        f"{split.capitalize()}: {tally}"
        for split, tally in tallies.items()
        if tally.fell.keys() - {"broken"} or tally.also_worse or tally.gained != tally.better
    ]
    return found + meanings(rows)


@dataclass(frozen=True)
class OnModel:
    model: str
    scores: dict[str, tuple[float, float]]
    """By split, the share passed before and after."""
    broken: list[str]


def on_each_model(run: RunRecord) -> list[OnModel]:
    """Empty for one model. It counts the rows, which a trade has too."""
    found = []
    for model in dict.fromkeys(("", *(row.model for row in run.tasks))):
        rows = [row for row in run.tasks if row.model == model and row.change != "error"]
        scores = {}
        for split in ("held-out", "held-in"):
            if own := [row for row in rows if row.split == split]:
                before = fmean(row.before.pass_rate for row in own)
                scores[split] = before, before + fmean(map(_step, own))
        name = model or run.metadata.model.partition(", ")[0]
        found.append(OnModel(name, scores, [row.id for row in rows if row.change == "broken"]))
    return found if found[1:] else []


def meanings(rows: Sequence[TaskRow]) -> list[str]:
    present = {row.change for row in rows} & {"flaky", "fragile"}
    return [
        f"{word.capitalize()} task: {meaning[0].lower()}{meaning[1:]}"
        for word, meaning in MEANINGS.items()
        if word in present
    ]


@dataclass(frozen=True)
class TradeSheet:
    """What a candidate wins, beside what it loses."""

    scores: str
    won: list[TaskRow]
    lost: list[TaskRow]

    @classmethod
    def of(cls, run: RunRecord) -> "TradeSheet":
        splits = (("Held-out", run.held_out), ("Held-in", run.held_in))
        scores = [
            f"{name} {percent(each.baseline_score)} to {percent(each.best_score)}." for name, each in splits if each
        ]
        rows = by_concern(run.tasks)
        won = [row for row in rows if got_better(row) or row.change == "more_checks"]
        return cls(" ".join(scores), won, [row for row in rows if row.change in ("broken", "unsettled")])

    @property
    def won_heading(self) -> str:
        return f"{plural(len(self.won), 'task')} got better"

    @property
    def lost_heading(self) -> str:
        changes = Counter(row.change for row in self.lost)
        return ", ".join(f"{plural(count, 'task')} {change}" for change, count in changes.items()) or "no one task"


def loss_of(row: TaskRow) -> str:
    """What a broken task now gets wrong, and how sure that is."""
    lost = [check.id for check in row.checks if check.lost] if len(row.checks) > 1 else []
    reasons = (row.after.reason, *(run.reason for run in row.reruns if run.side == "candidate"))
    what = f"Lost {listing(lost, 3)}" if lost else one_line(next(filter(None, reasons), "It fails"), 160)
    return f"{what[0].upper()}{what[1:].rstrip('.')}. {reruns_of(row)}".strip()


def reruns_of(row: TaskRow) -> str:
    """Empty for a task that never looked broken."""
    lost = {check.id for check in row.checks if check.lost} if len(row.checks) > 1 else set()
    said = []
    for side in ("baseline", "candidate"):
        if runs := [run for run in row.reruns if run.side == side and run.status != "error"]:
            passes = sum(lost.isdisjoint(run.failed_checks) if lost else run.status == "passed" for run in runs)
            said.append(f"the {side} passed {passes} of {len(runs)}")
    return f"In re-runs{' of what was lost' if lost else ''} {', and '.join(said)}." if said else ""


def task_names(rows: Sequence[TaskRow]) -> dict[str, str]:
    """By id. An id is often a hash, so a task goes by its prompt, less any long start that others share."""
    prompts = {row.id: " ".join(row.prompt.split()) or row.id for row in rows}
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for task_id, prompt in prompts.items():
        alike[one_line(prompt, _NAME_CHARACTERS)].append(task_id)
    names: dict[str, str] = {}
    for name, task_ids in alike.items():
        texts = {prompts[task_id] for task_id in task_ids}
        shared = len(list(takewhile(lambda letters: len(set(letters)) == 1, zip(min(texts), max(texts), strict=False))))
        cut = min(texts).rfind(" ", 0, max(0, shared - _NAME_CHARACTERS // 3)) + 1 if len(texts) > 1 else 0
        names |= {each: "..." + one_line(prompts[each][cut:], _NAME_CHARACTERS) if cut else name for each in task_ids}
    names |= {row.id: f"On {row.model}: {names[row.id]}" for row in rows if row.model}
    uses = Counter(names.values())
    return {each: name if uses[name] == 1 else f"({one_line(each, 40)}) {name}" for each, name in names.items()}
