"""Tasks as a reviewer reads them: what each is called, which way it moved, and what went wrong in it."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from os.path import commonprefix

from superqode_opt.core.text import listing, one_line, plural
from superqode_opt.gate.comparison import Preferred
from superqode_opt.gate.statistics import wilson_interval
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.results import Interval
from superqode_opt.runs.rows import Side, TaskChange, TaskRow
from superqode_opt.views import wording
from superqode_opt.views.blocks import Blocks, Items, Table, Text, tone_of
from superqode_opt.views.check import CheckReport

CHANGES: dict[TaskChange, str] = {
    "broken": "broken",
    "error": "not measured",
    "unsettled": "unsettled",
    "flaky": "flaky",
    "fragile": "fragile",
    "lower": "lower",
    "higher": "higher",
    "same": "same",
    "fixed": "fixed",
    "more_checks": "more checks pass",
    "example": "worked example",
    "still_failing": "still failing",
    "still_passing": "still passing",
}
"""What most concerns a reviewer comes first."""
MEANINGS: dict[TaskChange, str] = {
    "broken": "The old version passes it, or one of its checks, and more tries confirmed that the new one does not.",
    "unsettled": "It looked broken, and no re-runs were left to tell a break from noise.",
    "flaky": "The same text both passed and failed it, so a failure is put down to chance and blocks nothing.",
    "fragile": "A harmless rewording of the old version tips it too, so it blocks nothing.",
    "error": "The provider, the harness or a grader failed, so it is in no score.",
    "example": "The change shows its answer, so it never counts in the change's favour.",
}
_NAME_CHARACTERS = 70
_GENERATED_ID = re.compile(r"task-[0-9a-f]{12}")


def by_concern(rows: Sequence[TaskRow]) -> list[TaskRow]:
    order = list(CHANGES)
    return sorted(rows, key=lambda row: (order.index(row.change), row.split != "held-out"))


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


def task_names(rows: Sequence[TaskRow]) -> dict[str, str]:
    """By id. An id is often a hash, so a task goes by its prompt, less any long start that others share."""
    prompts = {row.id: " ".join(row.prompt.split()) or row.id for row in rows}
    alike = defaultdict(set)
    for prompt in prompts.values():
        alike[one_line(prompt, _NAME_CHARACTERS)].add(prompt)
    shared = {start: shared_length(*texts) for start, texts in alike.items() if len(texts) > 1}

    names = {}
    for row in rows:
        prompt = prompts[row.id]
        name = one_line(prompt, _NAME_CHARACTERS)
        if cut := prompt.rfind(" ", 0, max(0, shared.get(name, 0) - _NAME_CHARACTERS // 3)) + 1:
            name = "..." + one_line(prompt[cut:], _NAME_CHARACTERS)
        names[row.id] = f"On {row.model}: {name}" if row.model else name
    uses = Counter(names.values())
    return {each: name if uses[name] == 1 else f"({one_line(each, 40)}) {name}" for each, name in names.items()}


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


def _why_it_failed(row: TaskRow, side: Side) -> str:
    """Of a broken task, only the checks that were lost."""
    statements = {check.id: check.statement for check in row.checks}
    lost = {check.id for check in row.checks if check.lost}
    reasons = []
    for check in side.checks:
        if check.passed or (lost and check.id not in lost):
            continue
        statement = statements.get(check.id)
        if statement and not check.unsure:
            reasons.append(f'it fails the check "{one_line(statement, 200)}". {check.detail}'.strip().rstrip("."))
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
    if not said:
        return ""
    lead = "Tried again"
    if lost:  # The old version may fail the task's other checks.
        lead += " on that check" if len(lost) == 1 else " on those checks"
    return f"{lead}, {' and '.join(said)}."


def harm(rows: Sequence[TaskRow], most: int = 8) -> Blocks:
    """The tasks that a change breaks, may break or could not be measured on."""
    leads = {"broken": "It breaks", "unsettled": "It may break", "error": "It could not be measured on"}
    for change, lead in leads.items():
        if harmed := [row for row in rows if row.change == change]:
            names = task_names(rows)
            lines = [_what_went_wrong(row, named(row.id, names[row.id])) for row in harmed]
            yield Text(f"{lead}:", tone=tone_of(change))
            yield Items(lines, most=most, about=[row.id for row in harmed])


def _what_went_wrong(row: TaskRow, name: str) -> str:
    if row.change == "error":
        return failure(name, row.after.reason if row.after.status == "error" else row.before.reason, "")
    _, reply = from_the_difference(row.before.last_words, row.after.last_words, 160)
    return failure(name, f"{_why_it_failed(row, row.after).rstrip('.')}. {reruns_of(row)}", reply)


def failing(rows: Sequence[TaskRow]) -> Blocks:
    """The tasks that the skill fails as it is."""
    names = task_names(rows)
    if failed := [row for row in rows if row.before.status == "failed" and row.before.pass_rate <= 0.5]:
        lines = []
        for row in failed:
            lines.append(failure(named(row.id, names[row.id]), _why_it_failed(row, row.before), row.before.last_words))
        yield Text("It fails:")
        yield Items(lines, most=3, about=[row.id for row in failed])


def helped(rows: Sequence[TaskRow]) -> Text:
    names = task_names(rows)
    better = [named(row.id, names[row.id]) for row in rows if got_better(row)]
    return Text(f"It does better on {plural(len(better), 'task')}: {listing(better, 3)}", tone="good")


def excused(rows: Sequence[TaskRow]) -> Blocks:
    """The tasks that failed with a change, and that do not count against it."""
    names = task_names(rows)
    leads = {"flaky": "Failures that re-runs put down to chance", "fragile": "Tipped by any change of wording"}
    for change, lead in leads.items():
        if listed := listing([named(row.id, names[row.id]) for row in rows if row.change == change], 5):
            yield Text(f"{lead}: {listed}", tone="doubtful")


def changes(rows: Sequence[TaskRow], most: int = 20) -> Table:
    names = task_names(rows)
    table = [[CHANGES[row.change], one_line(row.id, 100), names[row.id]] for row in by_concern(rows)]
    return Table(["result", "id", "task"], table, states=0, most=most)


def scores_table(result: RunRecord | CheckReport, *, compared: bool = True) -> Blocks:
    rows = []
    checks = []
    for split, totals in (("held-in", result.held_in), ("held-out", result.held_out)):
        if totals is None:
            continue
        scores = [f"{totals.baseline_score:.0%}", f"{totals.best_score:.0%}"]
        gain = wording.gain(totals) if compared else "no change staged"
        rows.append([split, f"{totals.tasks:,}", *scores, str(len(totals.fixed)), str(len(totals.broken)), gain])
        if compared and wording.checks(totals):
            checks.append(f"{split} {wording.checks(totals)}")
    yield Table(["split", "tasks", "before", "after", "fixed", "broken", "gain (95% interval)"], rows)
    yield Text("; ".join(checks), "Checks passed")


def gain(result: RunRecord | CheckReport) -> Text:
    """The one gain that the advice rests on, with its interval."""
    fresh = result.fresh
    totals = result.held_in if fresh else result.held_out or result.held_in
    if totals is None:
        return Text("")
    tasks = f"your {plural(totals.tasks, 'task')}"
    if totals is result.held_out:
        tasks = f"the {plural(totals.tasks, 'task')} held out to test it"
    elif result.held_out:
        tasks = f"the {plural(totals.tasks, 'task')} not held out"
    line = f"Of {tasks}, {totals.baseline_score:.0%} passed before and {totals.best_score:.0%} after"
    size = totals.best_score - totals.baseline_score
    if isinstance(result, RunRecord):
        line += _own_requests(result, "held-out" if totals is result.held_out else "held-in")

    # Only the tasks that looked different were tried again, so only they have a test.
    if fresh and (in_checks := fresh.best_score - fresh.baseline_score):
        line += f". To confirm that, {fresh.tasks:,} ran again, and on those alone the share of checks passed moved by"
        return _gain(line, in_checks, fresh.gain_interval)
    if not size and totals.preference:
        return _preferred(totals.preference)
    if not size and totals.baseline_checks != totals.best_checks:
        line += f" (of their single checks, {wording.checks(totals)})"
    return _gain(f"{line}:", size, totals.gain_interval)


def _own_requests(run: RunRecord, split: str) -> str:
    """Most of a description's tasks are requests that it must leave alone, and they flatter the share that passes."""
    for change in run.triggering:
        before = change.baseline.recall
        after = change.best.recall if change.best else None
        if change.split == split and before is not None and after is not None and before != after:
            return f" (of the requests that the skill is meant for, {before:.0%} and {after:.0%})"
    return ""


def _gain(lead: str, size: float, interval: Interval | None) -> Text:
    line = f"{lead} {wording.points(size)} points"
    if interval:
        line += f" (95% interval {wording.interval_in_points(interval)})"
    return Text(f"{line}.", "Gain" if size > 0 else "Effect")


def preference(found: Preferred) -> str:
    compared = plural(found.wins + found.losses + found.ties, "blind comparison")
    return f"In {compared}, the judge preferred the new version in {found.wins:,} and the old one in {found.losses:,}."


def _preferred(found: Preferred) -> Text:
    line = preference(found)
    if decided := found.wins + found.losses:
        share = found.wins / decided
        interval = wording.interval(wilson_interval(share, decided))
        line += f" The new version's share of those that were decided is {share:.0%} (95% interval {interval})."
    return Text(line, "Gain" if found.wins > found.losses else "Effect")


def from_the_difference(old: str, new: str, limit: int) -> tuple[str, str]:
    """At most about `limit` characters of each text, from just before the place where they first differ."""
    same = shared_length(old, new)
    start = 0 if old == new or same < limit // 2 else same - min(limit // 4, 200)
    return _piece(old, start, limit), _piece(new, start, limit)


def _piece(text: str, start: int, length: int) -> str:
    piece = text[start : start + length]
    if start:
        piece = f"...{piece}"
    return f"{piece}..." if len(text) > start + length else piece


def shared_length(*texts: str) -> int:
    """How many characters they all start with."""
    return len(commonprefix(texts))  # noqa: RUF071 (by character is what is meant)
