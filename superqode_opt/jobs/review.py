"""Looking at what there is: `skills review`, `skills runs` and `skills list`."""

import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from difflib import get_close_matches
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import shown_path
from superqode_opt.core.text import Scale, command_line, format_score, listing, one_line
from superqode_opt.harness.options import RootOptions
from superqode_opt.harness.spec.schema import load_spec
from superqode_opt.jobs.options import ListOptions, ReviewOptions
from superqode_opt.runs.adoption import adoptions, live_file
from superqode_opt.runs.record import RunRecord, read_record
from superqode_opt.runs.rows import TaskRow
from superqode_opt.runs.run_folder import RunFolder, all_runs
from superqode_opt.runs.store import FinishedRun, header_of
from superqode_opt.skill.discovery import list_skills
from superqode_opt.skill.snapshot import MAIN
from superqode_opt.views import run as run_views
from superqode_opt.views import tasks
from superqode_opt.views.blocks import Action, Blocks, Heading, Notice, Table, Text, tone_of
from superqode_opt.views.edits import edits_view
from superqode_opt.views.run import NextStep, next_step
from superqode_opt.views.tasks import CHANGES
from superqode_opt.views.work import Reviewing, reviewing_of, task_view


@dataclass(frozen=True)
class Review:
    run: FinishedRun
    details: bool
    """The reader asked for every score, and for the search."""
    tasks: Sequence[TaskRow]
    """Those whose work the reader asked for, in the place of all the rest."""

    def document(self) -> str | dict[str, object]:
        return {"tasks": self.tasks} if self.tasks else self.run.record.document()


def review_run(options: ReviewOptions) -> Review:
    run = FinishedRun.find(options.root, options.run)
    if options.in_browser:
        _open_page(run)
    return Review(run, options.details, _rows_named(run.record.advised(), options.task))


def _rows_named(record: RunRecord, task_ids: Sequence[str]) -> list[TaskRow]:
    rows = {row.id: row for row in record.tasks}
    for task_id in task_ids:
        if task_id not in rows:
            close = get_close_matches(task_id, rows, 1)
            advice = f'Did you mean "{close[0]}"?' if close else f"It ran {listing(list(rows))}."
            raise InputError(f'Run {record.name} ran no task "{task_id}". {advice}')
    return [rows[task_id] for task_id in task_ids]


def _open_page(run: FinishedRun) -> None:
    import webbrowser

    page = run.folder.page
    if not page.exists():
        from superqode_opt.views.page import write_run_page

        write_run_page(page, run.record, reviewing_of(run.record, run.reference, run.project))
    # With no desktop, `webbrowser` would start a text browser, which waits for keys.
    desktop = sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
    if not (desktop and webbrowser.open(page.resolve().as_uri())):
        logging.getLogger(__name__).warning("There is no browser to open here. The page is %s", page)


def review_view(review: Review) -> Blocks:
    """Each edit with its evidence, the tasks that moved, and last, where it stays in sight, the advice."""
    run = review.run
    record = run.record
    if review.tasks:
        yield from _work(review.tasks, reviewing_of(record, run.reference, run.project))
        return
    shown = record.advised()
    step = next_step(record, run.reference)
    if run.adoption:
        step = replace(step, advised=None, others=(), other_adoption=None)
    else:
        yield from map(Notice, replace(run, record=shown).drift())
    yield Text(one_line(f"{shown.kind} {shown.skill_name}, run {shown.name}, on {shown.metadata.model}", 400), "Review")
    yield from edits_view(shown)
    yield Heading("Tasks (--task ID shows the work)")
    yield tasks.changes(shown.tasks)
    yield from run_views.other_candidate(record, step)
    if review.details:
        yield from run_views.details(record, step)
    yield from run_views.advice(record, step)
    yield from run_views.cautions(record)
    yield from _way_on(run, step)
    if run.folder.page.exists():
        yield Text(shown_path(run.folder.page), "Page")
    if not review.details:
        yield Text("Add --details for every score, the spend and other ways to go on.", tone="quiet")


def _work(rows: Sequence[TaskRow], reviewing: Reviewing) -> Blocks:
    for row in rows:
        yield Heading(f"{one_line(row.id, 200)} ({row.split}): {CHANGES[row.change]}", tone_of(row.change))
        yield from task_view(row, reviewing)
        if reviewing.overrule_on and any(check.statement for check in row.checks):
            command = command_line("skills", "overrule", *reviewing.overrule_on, row.id)
            side = "candidate" if len(reviewing.titles) > 1 else "baseline"
            how = "Give the number of the check, and --fail in place of --pass to rule the other way."
            yield Action("To disagree with the judge", f"{command} --check N --side {side} --pass", how, "--why")


def _way_on(run: FinishedRun, step: NextStep) -> Blocks:
    if adoption := run.adoption:
        numbers = ", ".join(map(str, adoption.edits))
        part = "This run was"
        if adoption.edits:
            part = f"Edits {numbers} were" if len(adoption.edits) > 1 else f"Edit {numbers} was"
        yield Text(f"{part} adopted on {adoption.time:%Y-%m-%d}. `skills rollback` undoes that.")
    if step.advised is None:
        return
    yield step.advised
    shown = run.record.advised()
    baseline = shown.candidate.baseline
    edited = [edit.edit.file for edit in shown.edits]
    if step.adoption and any(live_file(run.live_path, path) != baseline.file(path) for path in (MAIN, *edited)):
        yield Text("The live file has changed since this run, so adopting it takes --force.", tone="doubtful")
    if step.advised == step.adoption and len(shown.edits) > 1 and shown.kind == "skill":
        yield Text("To adopt only some of the edits, add --edits 1 --live. That tests the subset, so it spends.")


@dataclass(frozen=True)
class SkillRow:
    name: str
    path: str
    description: str


@dataclass(frozen=True)
class RunRow:
    name: str
    path: str
    created: datetime
    verdict: str
    """Or `unfinished`, or `unreadable`."""
    skill_name: str = ""
    baseline_score: float | None = None
    best_score: float | None = None
    """Held-out where the run has them, else held-in. On an open scale, those that chose the winner."""
    scored_on: str | None = None
    edits: int = 0
    adopted: bool = False
    scale: Scale = "share"
    advice: str | None = None

    def scores(self, joiner: str) -> str:
        """Before and after, and what they were measured on."""
        if self.scored_on is None:
            return ""
        shown = [format_score(score, self.scale) for score in (self.baseline_score, self.best_score)]
        return f"{joiner.join(shown[self.baseline_score is None :])} {self.scored_on}"


@dataclass(frozen=True)
class SkillList:
    skills: list[SkillRow]


@dataclass(frozen=True)
class RunList:
    runs: list[RunRow]


def run_list(options: RootOptions) -> RunList:
    return RunList(runs(options.root))


def skill_list(options: ListOptions) -> SkillList:
    found = list_skills(options.root, load_spec(options.harness).context.skills_dir)
    return SkillList([SkillRow(each.name, shown_path(each.path or options.root), each.description) for each in found])


def runs(root: Path) -> list[RunRow]:
    history = adoptions(root)
    rows = map(_run_row, all_runs(root))
    return [replace(row, adopted=any(each.stands_for(row.name, row.created) for each in history)) for row in rows]


def _run_row(folder: RunFolder) -> RunRow:
    row = RunRow(folder.path.name, str(folder.path), datetime.fromtimestamp(folder.last_active, UTC), "unreadable")
    with suppress(InputError):
        if not folder.record.exists():
            header = header_of(folder)
            return replace(row, created=header.created, verdict="unfinished", skill_name=header.name)
        record = read_record(folder)
        row = replace(row, created=record.created, verdict=record.verdict, advice=record.advice)
        record = record.advised() if record.advice == "trade" else record
        row = replace(row, skill_name=record.skill_name, edits=len(record.edits))
        if totals := record.held_out or record.held_in:
            split = "held-out" if record.held_out else "held-in"
            return replace(row, baseline_score=totals.baseline_score, best_score=totals.best_score, scored_on=split)
        if record.scores:
            chose = record.scores[-1]
            row = replace(row, baseline_score=chose.baseline.score, best_score=chose.best.score)
            return replace(row, scored_on=chose.name, scale="open")
    return row


def skills_view(found: SkillList) -> Blocks:
    rows = found.skills
    if not rows:
        yield Text("No skills found. Put one in .agents/skills/NAME/SKILL.md, or give --root.")
    yield Table(["skill", "path"], [[one_line(row.name, 40), row.path] for row in rows], most=len(rows))


def runs_view(found: RunList) -> Blocks:
    rows = found.runs
    if not rows:
        yield Text("No runs yet. `superqode-opt skills optimize` makes one.")
    table = []
    for row in rows:
        score = row.scores(" to ")
        if row.adopted:
            score += ", adopted"
        table.append([row.name, row.advice or row.verdict, score])
    yield Table(["run", "advice", "score"], table, states=1, most=len(rows))
