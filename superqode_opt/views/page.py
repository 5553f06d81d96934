"""Writing a run's folder, and the pages.

A page is one file that makes no request and runs no script but its own, with large files beside it.
"""

import hashlib
import shutil
import time
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from superqode_opt.core.files import MEGABYTE, digest, write_atomically
from superqode_opt.core.text import format_score, listing, one_line, plural, printable
from superqode_opt.runs.record import EditRecord, RunRecord
from superqode_opt.runs.rows import TaskRow, WithAndWithout
from superqode_opt.runs.run_folder import RunFolder, reference_to
from superqode_opt.search.ledger import LedgerEntry
from superqode_opt.skill.description import kept_at
from superqode_opt.skill.folder import write_file
from superqode_opt.skill.private import RESULT_MARK, WORK_MARK
from superqode_opt.tasks.task import id_on, original_id
from superqode_opt.views import edits, tasks
from superqode_opt.views import run as run_views
from superqode_opt.views.blocks import Block, Text
from superqode_opt.views.html import HtmlRenderer, tag
from superqode_opt.views.markdown import markdown
from superqode_opt.views.run import next_step, report_view
from superqode_opt.views.work import Reviewing, brief_view, reviewing_of, saving_remarks, task_view, work_view

MAX_TASKS_IN_FULL = 100
MAX_WORK_CHARACTERS = 10 * MEGABYTE
MAX_WORK_SECONDS = 120
"""Once a page has reached one of these, its remaining tasks get only their replies, each with its reason."""


def stage(folder: RunFolder, record: RunRecord) -> None:
    """The record is written last: a folder that has one is complete."""
    write_atomically(Path(record.baseline_skill_path), record.baseline_text)
    for path, file in record.baseline_files.items():
        write_file(folder.baseline / kept_at(path), file)
    _write_candidate(record)
    shutil.rmtree(folder.trade, ignore_errors=True)  # A resumed run may no longer have one.
    if record.trade_skill_path:
        _write_candidate(record.traded())
    write_atomically(folder.markdown, markdown(report_view(record)))
    root = Path(record.metadata.root)
    write_run_page(folder.page, record, reviewing_of(record, reference_to(folder, root), root))
    write_atomically(folder.record, record.document() + "\n")


def _write_candidate(record: RunRecord) -> None:
    main = Path(record.staged_skill_path)
    candidate = record.candidate
    write_atomically(main, candidate.text)
    for path in candidate.baseline.changed_paths(candidate.snapshot):
        if file := candidate.snapshot.files.get(path):
            write_file(main.parent / kept_at(path), file)


def write_run_page(path: Path, record: RunRecord, reviewing: Reviewing) -> None:
    run = record.advised()
    other = record.unadvised()
    page = _TaskPage(path)
    harmed = [row for row in other.tasks if row.change in ("broken", "unsettled", "error")] if other else []
    page.write(
        "report.html.j2",
        reviewing,
        record=record,
        run=run,
        other=other,
        step=next_step(record),
        key=digest(record.name, record.created.isoformat(), run.diff),
        files=() if run.scores else edits.edits_by_file(run),
        evidence={edit.number: edits.evidence_for(run, edit) for edit in run.edits if not run.scores},
        names=tasks.task_names([*(other.tasks if other else ()), *run.tasks]),
        rows=run.tasks,
        shown_rows=page.rows(run.tasks, reviewing, run.edits),
        other_rows=page.rows(harmed, replace(reviewing, titles=("Before", "With the other change"), overrule_on=())),
    )


def write_result_page(
    path: Path, title: str, view: Iterable[Block], groups: Mapping[str, Sequence[TaskRow]], reviewing: Reviewing
) -> None:
    """For a result that is no run: its view, and under that the work on each task of each skill, model or variant."""
    rows: dict[str, TaskRow] = {}
    for name, group in groups.items():
        for row in group:
            model = name if len(groups) > 1 else ""
            task_id = id_on(row.id, model) if row.id in rows else row.id
            rows[task_id] = replace(row, id=task_id, model=model)
    page = _TaskPage(path)
    page.write(
        "result.html.j2",
        reviewing,
        title=title,
        view=view,
        key=digest(title, *(row.after.rollout or row.id for row in rows.values())),
        rows=rows.values(),
        shown_rows=page.rows(list(rows.values()), reviewing),
        other_rows=(),
    )


def score_plot(run: RunRecord) -> list[tuple[LedgerEntry, float]]:
    """The candidates that got a score, in the order of the search, each with its height from 0 to 1."""
    marks = sorted((entry for entry in run.candidates if entry.score is not None), key=lambda entry: entry.rollouts)
    if run.scale == "share":
        return [(mark, mark.score or 0.0) for mark in marks]
    halves = [(mark.score or 0.0) / 2 for mark in marks]  # Halving keeps the widest range of floats finite.
    low = min(halves, default=0.0)
    span = max(halves, default=0.0) - low
    return [(mark, (half - low) / span if span else 0.5) for mark, half in zip(marks, halves, strict=True)]


class _TaskPage:
    """A page with a list of tasks. It holds one task's files in memory at a time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        beside = path.with_suffix(".files")
        if (beside / WORK_MARK).is_file():
            shutil.rmtree(beside)
        self._html = HtmlRenderer(beside)
        self._tasks = 0
        self._characters = 0
        self._ends = time.monotonic() + MAX_WORK_SECONDS

    def write(self, template: str, reviewing: Reviewing, **values: object) -> None:
        page = render_page(template, html=self._html, reviewing=reviewing, saving=saving_remarks(reviewing), **values)
        write_atomically(self._path, page)

    def rows(
        self, rows: Sequence[TaskRow], reviewing: Reviewing, proved: Sequence[EditRecord] = ()
    ) -> Iterator[Markup]:
        """What most concerns a reviewer comes first. The page's script draws only the rows that are on show."""
        names = tasks.task_names(rows)
        pairs = defaultdict(list)
        for edit in proved:
            for pair in edit.trials:
                pairs[pair.task].append((edit.number, pair))
        for row in tasks.by_concern(rows):
            if self._has_room() or row.id in pairs:
                parts = self._in_full(row, reviewing, pairs.get(row.id, ()))
            else:
                parts = [tag("template", self._html([brief_view(row, names[row.id], reviewing.titles)]))]
            yield _row(row, names[row.id], parts, is_compared=len(reviewing.titles) > 1)

    def _has_room(self) -> bool:
        is_full = self._tasks >= MAX_TASKS_IN_FULL or self._characters >= MAX_WORK_CHARACTERS
        return not is_full and time.monotonic() < self._ends

    def _in_full(self, row: TaskRow, reviewing: Reviewing, pairs: Sequence[tuple[int, WithAndWithout]]) -> list[Markup]:
        """The task before and after, and then without and with each edit that it is evidence for."""
        parts = [tag("template", self._html(task_view(row, reviewing)))]
        for number, pair in pairs:
            sides = Reviewing((f"Without edit {number}", f"With edit {number}"), reviewing.project)
            view = [Text(one_line(row.prompt, 600), "Prompt"), *work_view(row, (pair.without, pair.with_it), sides)]
            parts.append(tag("template", self._html(view), data_edit=number))
        self._tasks += 1
        self._characters += sum(map(len, parts))
        return parts


def _row(row: TaskRow, name: str, parts: Sequence[Markup], *, is_compared: bool) -> Markup:
    """A page may have thousands, so its script gives the classes, by the order of the cells and the first kind."""
    kinds: list[str] = [row.change]
    if tasks.got_better(row):
        kinds.append("better")
    if tasks.got_worse(row):
        kinds.append("worse")
    label = tasks.CHANGES[row.change]
    if not is_compared:
        label = label.removeprefix("still ")
    cells = [tag("span", text) for text in (name, row.id, row.split, label)]
    original = original_id(row.id, row.model) if row.model else None
    return tag("details", tag("summary", *cells), *parts, data_kinds=" ".join(kinds), data_original=original)


def render_page(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "templates/page"),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = _asset("report.js")
    script_hash = b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # A preview of an agent's page inherits this policy, and has styles of its own.
    policy = (
        f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{script_hash}'; "
        "img-src data: file: 'self'; font-src data:; base-uri 'none'; form-action 'none'"
    )
    environment.filters |= {"plural": plural, "one_line": one_line, "listing": listing, "score": format_score}
    environment.globals |= {
        "changes_in_words": tasks.CHANGES,
        "score_plot": score_plot,
        "views": run_views,
        "about": edits,
        "asset": _asset,
        "policy": policy,
        "mark": Markup(RESULT_MARK),
    }
    return environment


def _shown(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value)
    return value


@cache
def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "templates" / "page" / name).read_text(encoding="utf-8"))
