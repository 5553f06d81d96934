"""Views of tasks: one before and after, and lists of those that went wrong."""

import re
from collections.abc import Mapping, Sequence

from superqode_opt.core.scale import format_score
from superqode_opt.core.text import listing, one_line, trim
from superqode_opt.runs.results import Side, TaskChange, TaskRow, Totals
from superqode_opt.views import wording
from superqode_opt.views.blocks import Block, Blocks, Columns, Heading, Items, Quote, Table, Text, tone_of
from superqode_opt.views.task_counts import MEANINGS, got_worse, loss_of, reruns_of, task_names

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
    line = f"{name}: {one_line(reason, 400).rstrip('.')}."
    if reply.strip():
        line += f' The reply was "{one_line(reply, 160)}"'
    return line


def harm(rows: Sequence[TaskRow], most: int = 8) -> Blocks:
    """The tasks that a change breaks, may break or could not be measured on."""
    names = task_names(rows)
    leads = {"broken": "It breaks", "unsettled": "It may break", "error": "Not measured"}
    for change, lead in leads.items():
        if lines := [_what_went_wrong(row, names) for row in rows if row.change == change]:
            yield Text(f"{lead}:", tone=tone_of(change))
            yield Items(lines, most=most)


def excused(rows: Sequence[TaskRow]) -> Blocks:
    """The tasks that failed with a change, and that do not count against it."""
    names = task_names(rows)
    leads = {"flaky": "Failed by chance, as re-runs showed", "fragile": "Tipped by any change of wording"}
    for change, lead in leads.items():
        yield Text(listing([named(row.id, names[row.id]) for row in rows if row.change == change], 5), lead, "doubtful")


def _what_went_wrong(row: TaskRow, names: Mapping[str, str]) -> str:
    name = named(row.id, names[row.id])
    if row.change == "error":
        return failure(name, row.after.reason if row.after.status == "error" else row.before.reason, "")
    return failure(name, loss_of(row), row.after.last_words)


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
    """A row for each task that the change moved, and a count of the others."""
    names = task_names(rows)
    unmoved: tuple[TaskChange, ...] = ("still_passing", "still_failing", "same")
    moved = [row for row in wording.by_concern(rows) if row.change not in unmoved or got_worse(row)]
    table = [[wording.CHANGES[row.change], one_line(row.id, 100), names[row.id]] for row in moved]
    yield Table(["result", "id", "task"], table, states=0, most=most)
    for change in unmoved:
        task_ids = [one_line(row.id, 60) for row in rows if row.change == change and not got_worse(row)]
        yield Text(listing(task_ids, 6), wording.CHANGES[change].capitalize())


def tasks_view(rows: Sequence[TaskRow]) -> Blocks:
    for row in rows:
        yield Heading(f"{one_line(row.id, 200)} ({row.split}): {wording.CHANGES[row.change]}", tone_of(row.change))
        yield from task_view(row)


def task_view(row: TaskRow) -> Blocks:
    if row.prompt:
        yield Quote("Prompt", row.prompt)
    yield Columns([side_view("Before", row.before), side_view("After", row.after)])
    if len(row.checks) > 1:
        rates = [
            [check.id, format_score(check.before), format_score(check.after), "lost" if check.lost else ""]
            for check in row.checks
        ]
        yield Table(["check", "before", "after", ""], rates, states=3)
    yield Text(f"{MEANINGS.get(row.change, '')} {reruns_of(row)}".strip())


def side_view(title: str, side: Side, limit: int | None = None) -> list[Block]:
    """What one version of the skill did with a task."""
    title = f"{title}: {side.standing}"
    if 0 < side.pass_rate < 1:
        title += f", and passes {side.pass_rate:.0%} of the time"
    output = trim(side.last_words, limit) if limit else side.output
    reason = trim(side.reason, limit) if limit else side.reason
    return [Quote(title, output, tone_of(side.standing)), Text(reason, "Reason")]
