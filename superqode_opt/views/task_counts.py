"""Tasks as a reviewer counts and names them: what moved a score, which got worse, and what each asks."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import takewhile

from superqode_opt.core.text import listing, one_line
from superqode_opt.runs.results import Side, TaskChange, TaskRow

MEANINGS: dict[TaskChange, str] = {
    "broken": "The old version passes it, or one of its checks, and more tries confirmed that the new one does not.",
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


def got_better(row: TaskRow) -> bool:
    """A worked example never counts in the change's favour."""
    if row.change in ("error", "example"):
        return False
    return row.change in ("higher", "more_checks") or row.after.pass_rate > row.before.pass_rate


def meanings(rows: Sequence[TaskRow]) -> list[str]:
    present = {row.change for row in rows} & {"flaky", "fragile"}
    return [
        f"{word.capitalize()} task: {meaning[0].lower()}{meaning[1:]}"
        for word, meaning in MEANINGS.items()
        if word in present
    ]


def why_it_failed(row: TaskRow, side: Side) -> str:
    """Of a broken task, only the checks that were lost."""
    statements = {check.id: check.statement for check in row.checks}
    lost = {check.id for check in row.checks if check.lost}
    reasons = []
    for check in side.checks:
        if check.passed or (lost and check.id not in lost):
            continue
        if statement := statements.get(check.id):
            reasons.append(f'it fails the check "{one_line(statement, 200)}" {check.detail}'.strip().rstrip("."))
        else:
            reasons.append(check.reason)
    if not reasons and len(row.checks) > 1 and lost:
        return f"lost {listing(sorted(lost), 3)}"
    of_reruns = (run.reason for run in row.reruns if run.side == "candidate")
    return next(filter(None, ("; ".join(reasons), side.reason, *of_reruns)), "it fails")


def reruns_of(row: TaskRow) -> str:
    """Empty for a task that never looked broken."""
    lost = {check.id for check in row.checks if check.lost} if len(row.checks) > 1 else set()
    said = []
    for side, version in (("baseline", "the old version"), ("candidate", "the new one")):
        if runs := [run for run in row.reruns if run.side == side and run.status != "error"]:
            passes = sum(lost.isdisjoint(run.failed_checks) if lost else run.status == "passed" for run in runs)
            said.append(f"{version} passed {passes} of {len(runs)}")
    return f"Tried again, {' and '.join(said)}." if said else ""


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
