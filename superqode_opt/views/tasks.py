"""Tasks as a reviewer reads them: what each is called, which way it moved, and what went wrong in it."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import takewhile
from os.path import commonprefix

from superqode_opt.core.text import listing, one_line, plural
from superqode_opt.gate.comparison import Preferred
from superqode_opt.gate.statistics import wilson_interval
from superqode_opt.runs.results import Fresh, Interval, Totals
from superqode_opt.runs.rows import Side, TaskChange, TaskRow
from superqode_opt.views import wording
from superqode_opt.views.blocks import Blocks, Items, Table, Text, tone_of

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
    if row.change in ("error", "example") or row.before.status == "skipped":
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
        statement = statements.get(check.id)
        if statement and not check.unsure:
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


_GENERATED_ID = re.compile(r"task-[0-9a-f]{12}")


def named(task_id: str, prompt: str) -> str:
    """A task goes by its prompt. Its id follows only where a person chose it."""
    quoted = f'"{one_line(prompt, 110)}"'
    if not prompt or prompt == task_id:
        return one_line(task_id, 110)
    if _GENERATED_ID.fullmatch(task_id):
        return quoted
    return f"{quoted} ({one_line(task_id, 100)})"


def failure(name: str, reason: str, reply: str) -> str:
    """One line on a task that went wrong, with what came back."""
    line = f"{name}: {one_line(reason, 500).rstrip('.')}."
    if reply.strip():
        line += f' The reply was "{one_line(reply, 170)}"'
    return line


def harm(rows: Sequence[TaskRow], most: int = 8) -> Blocks:
    """The tasks that a change breaks, may break or could not be measured on."""
    leads = {"broken": "It breaks", "unsettled": "It may break", "error": "It could not be measured on"}
    for change, lead in leads.items():
        if harmed := [row for row in rows if row.change == change]:
            names = task_names(rows)
            yield Text(f"{lead}:", tone=tone_of(change))
            yield Items([_what_went_wrong(row, names) for row in harmed], most=most, about=[row.id for row in harmed])


def helped(rows: Sequence[TaskRow]) -> Blocks:
    names = task_names(rows)
    better = [named(row.id, names[row.id]) for row in rows if got_better(row)]
    yield Text(f"It does better on {plural(len(better), 'task')}: {listing(better, 3)}", tone="good")


def excused(rows: Sequence[TaskRow]) -> Blocks:
    """The tasks that failed with a change, and that do not count against it."""
    names = task_names(rows)
    leads = {"flaky": "Failed by chance, as re-runs showed", "fragile": "Tipped by any change of wording"}
    for change, lead in leads.items():
        if listed := listing([named(row.id, names[row.id]) for row in rows if row.change == change], 5):
            yield Text(f"{lead}: {listed}", tone="doubtful")


def _what_went_wrong(row: TaskRow, names: Mapping[str, str]) -> str:
    name = named(row.id, names[row.id])
    if row.change == "error":
        return failure(name, row.after.reason if row.after.status == "error" else row.before.reason, "")
    _, reply = from_the_difference(row.before.last_words, row.after.last_words, 160)
    return failure(name, f"{why_it_failed(row, row.after).rstrip('.')}. {reruns_of(row)}", reply)


def scores_table(held_in: Totals | None, held_out: Totals | None, *, compared: bool = True) -> Blocks:
    rows = []
    checks = []
    for split, totals in (("held-in", held_in), ("held-out", held_out)):
        if totals is None:
            continue
        scores = [wording.percent(totals.baseline_score), wording.percent(totals.best_score)]
        gain = wording.gain(totals) if compared else "no change staged"
        rows.append([split, f"{totals.tasks:,}", *scores, str(len(totals.fixed)), str(len(totals.broken)), gain])
        if compared and wording.checks(totals):
            checks.append(f"{split} {wording.checks(totals)}")
    yield Table(["split", "tasks", "before", "after", "fixed", "broken", "gain (95% interval)"], rows)
    yield Text("; ".join(checks), "Checks passed")


def changes(rows: Sequence[TaskRow], most: int = 20) -> Blocks:
    """A row for each task. What most concerns a reviewer comes first."""
    names = task_names(rows)
    table = [[wording.CHANGES[row.change], one_line(row.id, 100), names[row.id]] for row in wording.by_concern(rows)]
    yield Table(["result", "id", "task"], table, states=0, most=most)


def failing(rows: Sequence[TaskRow]) -> Blocks:
    """The tasks that the skill fails as it is."""
    names = task_names(rows)
    if failed := [row for row in rows if row.before.status == "failed" and row.before.pass_rate <= 0.5]:
        lines = []
        for row in failed:
            lines.append(failure(named(row.id, names[row.id]), why_it_failed(row, row.before), row.before.last_words))
        yield Text("It fails:")
        yield Items(lines, most=3, about=[row.id for row in failed])


def gain(fresh: Fresh | None, held_out: Totals | None, held_in: Totals | None) -> Text:
    """The one gain that the advice rests on, with its interval."""
    totals = held_in if fresh else held_out or held_in
    checks_moved = fresh is not None and fresh.best_score != fresh.baseline_score
    if totals and totals.preference and not checks_moved and totals.best_score == totals.baseline_score:
        return _preferred(totals.preference)
    if totals is None:
        return Text("")
    tasks = f"your {plural(totals.tasks, 'task')}"
    if totals is held_out:
        tasks = f"the {plural(totals.tasks, 'task')} held out to test it"
    line = f"Of {tasks}, {wording.percent(totals.baseline_score)} passed before and "
    line += f"{wording.percent(totals.best_score)} after"
    size = totals.best_score - totals.baseline_score
    interval: Interval | None = totals.gain_interval
    if fresh and checks_moved:  # Only the tasks that looked different were tried again, so only they have a test.
        size = fresh.best_score - fresh.baseline_score
        interval = fresh.gain_interval
        line += f". On just the {fresh.tasks:,} tried again to confirm that, the checks passed moved by"
    elif not size and totals.baseline_checks != totals.best_checks:
        line += f" (of their single checks, {wording.checks(totals)}):"
    else:
        line += ":"
    line += f" {wording.points(size)} points"
    if interval:
        line += f" (95% interval {wording.points(interval[0])} to {wording.points(interval[1])})"
    return Text(f"{line}.", "Gain" if size > 0 else "Effect")


def _preferred(found: Preferred) -> Text:
    line = wording.preference(found)
    if decided := found.wins + found.losses:
        share = found.wins / decided
        interval = wording.interval(wilson_interval(share, decided))
        line += f" The new version's share of those that were decided is {share:.0%} (95% interval {interval})."
    return Text(line, "Gain" if found.wins > found.losses else "Effect")


def from_the_difference(old: str, new: str, limit: int) -> tuple[str, str]:
    """At most about `limit` characters of each text, from just before the place where they first differ."""
    same = len(commonprefix([old, new]))  # noqa: RUF071 (by character is what is meant)
    start = 0 if old == new or same < limit // 2 else same - min(limit // 4, 200)
    return _piece(old, start, limit), _piece(new, start, limit)


def _piece(text: str, start: int, length: int) -> str:
    piece = text[start : start + length]
    if start:
        piece = f"...{piece}"
    return f"{piece}..." if len(text) > start + length else piece
