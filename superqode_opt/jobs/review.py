"""`skills review`."""

import logging
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.text import command_line, listing, one_line
from superqode_opt.jobs.options import ReviewOptions
from superqode_opt.runs.adoption import adoptions
from superqode_opt.runs.adoption_history import Adoption
from superqode_opt.runs.drift import drift_warning
from superqode_opt.runs.live_files import live_snapshot
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.results import TaskRow
from superqode_opt.runs.run_folder import find_run, reference_to, shown_path
from superqode_opt.runs.store import project_of, read_record
from superqode_opt.views import run as run_views
from superqode_opt.views import tasks
from superqode_opt.views.blocks import Action, Blocks, Heading, Notice, Text, tone_of
from superqode_opt.views.next_step import NextStep, next_step
from superqode_opt.views.wording import CHANGES
from superqode_opt.views.work import Reviewing, reviewing_of, task_view


@dataclass(frozen=True)
class Review:
    record: RunRecord
    page: Path
    reference: tuple[str, ...]
    """The arguments that name the run from the working folder."""
    adoption: Adoption | None
    """Of this run, unless it was rolled back."""
    live_changed: bool
    """The live file no longer holds the baseline."""
    drift: str | None
    """A warning, where the skill's other files have changed."""
    reviewing: Reviewing
    details: bool = False
    """The reader asked for every score, and for the search."""

    def document(self) -> str:
        return self.record.document()


@dataclass(frozen=True)
class ChosenTasks:
    tasks: Sequence[TaskRow]
    reviewing: Reviewing

    def document(self) -> dict[str, object]:
        return {"tasks": self.tasks}


def review_run(options: ReviewOptions) -> Review | ChosenTasks:
    found = review(options.run, root=options.root, details=options.details)
    if options.in_browser:
        open_page(found)
    if options.task:
        return ChosenTasks(tasks_named(found.record.advised(), options.task), found.reviewing)
    return found


def review(run: str | Path, *, root: Path, details: bool = False) -> Review:
    folder = find_run(root, run)
    record = read_record(folder)
    project = project_of(folder, record, root)
    standing = [each for each in adoptions(project) if each.stands_for(record.name, record.created)]
    baseline = record.candidate.baseline
    others = [edit.file for edit in record.edits if edit.beside]
    changed = record.live_path is not None and live_snapshot(project / record.live_path, others) != baseline
    reference = tuple(reference_to(folder, root))
    return Review(
        record,
        folder.page,
        reference,
        standing[-1] if standing else None,
        changed,
        drift_warning(record, project),
        reviewing_of(record, reference, project),
        details,
    )


def tasks_named(record: RunRecord, task_ids: Sequence[str]) -> list[TaskRow]:
    rows = {row.id: row for row in record.tasks}
    for task_id in task_ids:
        if task_id not in rows:
            close = get_close_matches(task_id, rows, 1)
            advice = f'Did you mean "{close[0]}"?' if close else f"It ran {listing(list(rows))}."
            raise InputError(f'Run {record.name} ran no task "{task_id}". {advice}')
    return [rows[task_id] for task_id in task_ids]


def open_page(review: Review) -> None:
    import webbrowser

    if not review.page.exists():
        from superqode_opt.views.page import write_run_page

        write_run_page(review.page, review.record, review.reviewing)
    # With no desktop, `webbrowser` would start a text browser, which waits for keys.
    desktop = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    if not (desktop and webbrowser.open(review.page.resolve().as_uri())):
        logging.getLogger(__name__).warning("There is no browser to open here. The page is %s", review.page)


def review_view(review: Review | ChosenTasks) -> Blocks:
    """Each edit with its evidence, the tasks that moved, and last, where it stays in sight, the advice."""
    if isinstance(review, ChosenTasks):
        yield from _work(review)
        return
    record = review.record
    run = record.advised()
    step = next_step(record, review.reference)
    if review.adoption:
        step = replace(step, advised=None, others=(), other_adoption=None)
    elif review.drift:
        yield Notice(review.drift)
    yield Text(one_line(f"{run.kind} {run.skill_name}, run {run.name}, on {run.metadata.model}", 400), "Review")
    yield from run_views.edits(run)
    yield Heading("Tasks (--task ID shows the work)")
    yield from tasks.changes(run.tasks)
    yield from run_views.other_candidate(record, step)
    if review.details:
        yield from run_views.details(record, step)
    yield from run_views.advice(record, step)
    yield from run_views.cautions(record)
    yield from _way_on(review, step)
    if review.page.exists():
        yield Text(shown_path(review.page), "Page")
    if not review.details:
        yield Text("Add --details for every score, the spend and other ways to go on.", tone="quiet")


def _work(chosen: ChosenTasks) -> Blocks:
    for row in chosen.tasks:
        yield Heading(f"{one_line(row.id, 200)} ({row.split}): {CHANGES[row.change]}", tone_of(row.change))
        yield from task_view(row, chosen.reviewing)
        if chosen.reviewing.overrule_on and any(check.statement for check in row.checks):
            command = command_line("skills", "overrule", *chosen.reviewing.overrule_on, row.id)
            side = "candidate" if len(chosen.reviewing.titles) > 1 else "baseline"
            how = "Give the number of the check, and --fail in place of --pass to rule the other way."
            yield Action("To disagree with the judge", f"{command} --check N --side {side} --pass", how, "--why")


def _way_on(review: Review, step: NextStep) -> Blocks:
    run = review.record.advised()
    if adoption := review.adoption:
        numbers = ", ".join(map(str, adoption.edits))
        part = "This run was"
        if adoption.edits:
            part = f"Edits {numbers} were" if len(adoption.edits) > 1 else f"Edit {numbers} was"
        yield Text(f"{part} adopted on {adoption.time:%Y-%m-%d}. `skills rollback` undoes that.")
    if step.advised is None:
        return
    yield step.advised
    if step.adoption and review.live_changed:
        yield Text("The live file has changed since this run, so adopting it takes --force.", tone="doubtful")
    if step.advised == step.adoption and len(run.edits) > 1 and run.kind == "skill":
        yield Text("To adopt only some of the edits, add --edits 1 --live. That tests the subset, so it spends.")
