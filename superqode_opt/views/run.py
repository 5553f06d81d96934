"""Views of a run. Each is made of the same few parts: the advice, the edits, the tasks and the details."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from superqode_opt.core.command_line import command_line
from superqode_opt.core.progress import Plan
from superqode_opt.core.text import one_line, plural
from superqode_opt.runs.open_results import HEADINGS
from superqode_opt.runs.passages import PassageRow
from superqode_opt.runs.record import EditRecord, RunRecord
from superqode_opt.runs.run_folder import RunFolder, reference_to, shown_path
from superqode_opt.views import tasks, wording
from superqode_opt.views.blocks import (
    NOTHING_RAN,
    Blocks,
    Columns,
    Details,
    Diff,
    Heading,
    Items,
    Table,
    Text,
    tone_of,
)
from superqode_opt.views.edit_context import edit_lines
from superqode_opt.views.edit_evidence import evidence_for
from superqode_opt.views.next_step import NextStep, next_step
from superqode_opt.views.sizes import touched_untested
from superqode_opt.views.task_counts import TradeSheet, explanations, task_names

_SAMPLE_CHARACTERS = 300


def run_view(result: RunRecord | Plan) -> Blocks:
    """How a run ends on the terminal. The advice comes last, where a long diff cannot scroll it out of sight."""
    if isinstance(result, Plan):
        yield NOTHING_RAN
        return
    run = result.advised()
    step = next_step(result)
    if run.diff:
        yield Heading("The change")
        yield Diff(wording.diff_excerpt(run))
    yield from advice(result, step)
    if step.advised:
        yield step.advised
    folder = RunFolder(Path(run.output_dir))
    review = command_line("skills", "review", *reference_to(folder, Path(run.metadata.root)))
    yield Text(wording.spend(run), "Spent")
    yield Text(f"open {shown_path(folder.page)}, or run `{review}`", "For the evidence")


def report_view(record: RunRecord) -> Blocks:
    """All of a run, for `report.md`."""
    run = record.advised()
    step = next_step(record)
    yield from advice(record, step)
    if step.advised:
        yield step.advised
    if run.edits:
        yield Heading("The change")
        yield Diff(wording.diff_excerpt(run))
    if run.edits and not run.scores:
        yield Details("The evidence for each edit", list(edits(run)))
        yield Details("The tasks", list(tasks.changes(run.tasks, 50)))
    yield from other_candidate(record, step)
    yield Details("The scores, the search and the spend", list(details(record, step)))


def advice(record: RunRecord, step: NextStep) -> Blocks:
    """What to do, and why."""
    run = record.advised()
    yield Heading(step.title, tone_of(step.advice or ""))
    yield Text(step.reason)
    if step.reason != record.summary:
        yield Text(record.summary)
    if step.advice == "trade":
        sheet = TradeSheet.of(run)
        yield Text(f"{sheet.won_heading}. {sheet.scores}", "Won", "good")
    if run.edits and not run.scores:
        yield from tasks.harm(run.tasks)
    yield from untested_changes(run.passages)
    for note in run.notes:
        yield Text(note, "Note", "doubtful")


def untested_changes(rows: Sequence[PassageRow]) -> Blocks:
    lines = []
    for row in touched_untested(rows):
        line = f"{row.place}, {row.fate}: {one_line(row.text)}"
        if row.new_text:
            line += f" (now: {one_line(row.new_text)})"
        lines.append(line)
    if lines:
        yield Text(f"No task vouches for {plural(len(lines), 'change')}. Read each:", tone="doubtful")
        yield Items(lines, most=30)


def edits(run: RunRecord) -> Blocks:
    if run.scores:
        yield Diff(wording.diff_excerpt(run))
        return
    for edit in run.edits:
        yield from edit_view(run, edit)


def edit_view(run: RunRecord, edit: EditRecord) -> Blocks:
    if run.scores:  # A rewrite is one edit, which its diff shows best.
        yield Diff(wording.diff_excerpt(run))
        return
    found = evidence_for(run, edit)
    place = wording.place_of(run, edit)
    yield Heading(
        f"Edit {edit.number} of {len(run.edits)}, {place}, {edit.tokens:+d} tokens", "bad" if edit.code else ""
    )
    yield Diff("".join(f"{line.sign}{line.text}\n" for line in edit_lines(run, edit)))
    yield Text(wording.reason_for(edit), "Why")
    finding = f"{found.label.capitalize()}. {found.sentence(task_names(run.tasks), 3)}"
    yield Text(finding, "Evidence", "good" if found.reassuring else "doubtful")
    for trial in edit.trials[:1]:
        without = tasks.side_view("Without this edit", trial.without, _SAMPLE_CHARACTERS)
        yield Columns([without, tasks.side_view("With it", trial.with_it, _SAMPLE_CHARACTERS)])


def other_candidate(record: RunRecord, step: NextStep) -> Blocks:
    """Where the run has two, the one that the advice is not about."""
    other = record.unadvised()
    if other and record.advice == "trade":
        yield Heading("The change that breaks nothing")
        yield Diff(other.diff)
    elif other and record.trade:
        yield Heading("A net gain that the gate blocked")
        yield Diff(record.trade.diff)
        yield Text(wording.trade(record.trade))
    else:
        return
    if step.other_adoption:
        yield step.other_adoption


def scores(run: RunRecord) -> Blocks:
    if run.scores:
        yield Table(HEADINGS, [totals.cells for totals in run.scores])
    else:
        yield from tasks.scores_table(run.held_in, run.held_out, compared=bool(run.edits))
    for line in explanations(run.tasks):
        yield Text(line, tone="quiet")


def details(record: RunRecord, step: NextStep) -> Blocks:
    """What the advice leaves out: every score, the search, the spend, and the other ways to go on."""
    run = record.advised()
    yield Heading("The scores of the trade" if run.diff != record.diff else "The scores")
    yield from scores(run)
    for line in wording.beside_scores(run):
        yield Text(line)
    yield Text(record.verdict, "Verdict, for scripts")
    yield from _turned_down(run)
    yield Heading("The run")
    yield Text(wording.why_it_stopped(run))
    yield Text(run.metadata.model, "Evaluator" if run.scores else "Model")
    yield Text(run.metadata.proposer or "", "Proposer")
    yield Text(wording.spend(run), "Spent")
    if step.others:
        yield Heading("Other ways to go on")
        yield from step.others


def _turned_down(run: RunRecord) -> Blocks:
    if not (entries := wording.turned_down(run.candidates)):
        return
    fates = Counter(entry.fate for entry in entries)
    counts = ", ".join(f"{count} {fate}" for fate, count in fates.items())
    yield Heading(f"{plural(len(entries), 'candidate')} turned down: {counts}")
    rows = [[entry.fate, one_line(entry.change, 50), one_line(entry.reason, 200)] for entry in entries]
    yield Table(["fate", "change", "why"], rows, states=0, most=40)
