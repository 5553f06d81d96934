"""Views of a run. Each is made of the same few parts: the advice, the edits, the tasks and the details."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from superqode_opt.core.progress import Plan
from superqode_opt.core.text import command_line, one_line, plural
from superqode_opt.runs.record import EditRecord, RunRecord
from superqode_opt.runs.results import HEADINGS
from superqode_opt.runs.rows import PassageRow
from superqode_opt.runs.run_folder import RunFolder, reference_to, shown_path
from superqode_opt.views import tasks, wording
from superqode_opt.views.blocks import (
    NOTHING_RAN,
    Block,
    Blocks,
    Columns,
    Details,
    Diff,
    Heading,
    Items,
    Quote,
    Table,
    Text,
    tone_of,
)
from superqode_opt.views.edits import edit_lines, evidence_for, place_of, reason_for
from superqode_opt.views.next_step import NextStep, next_step
from superqode_opt.views.sizes import touched_untested
from superqode_opt.views.tasks import meanings, task_names

_SAMPLE_CHARACTERS = 200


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
    yield from cautions(result, said=result.plan_warnings)
    if step.advised:
        yield step.advised
    next_commands = {job.command for job in result.next_jobs}
    yield from (action for action in step.others if action.command in next_commands)
    folder = RunFolder(Path(run.output_dir))
    review = command_line("skills", "review", *reference_to(folder, Path(run.metadata.root)))
    yield Text(wording.spend_in_short(run), "Spent")
    yield Text(f"open {shown_path(folder.page)}, or run `{review}`", "The evidence")


def report_view(record: RunRecord) -> Blocks:
    """All of a run, for `report.md`."""
    run = record.advised()
    step = next_step(record)
    yield from advice(record, step)
    yield from cautions(record)
    if step.advised:
        yield step.advised
    if run.edits:
        yield Heading("The change")
        yield Diff(wording.diff_excerpt(run))
    if run.edits and not run.scores:
        yield Details("The evidence for each edit", list(edits(run)))
        yield Details("The tasks", list(tasks.changes(run.tasks, 50)))
    yield from other_candidate(record, step)
    yield Details("Every score, and the spend", list(details(record, step)))


def advice(record: RunRecord, step: NextStep) -> Blocks:
    """What to do, why, and the one figure that this rests on."""
    run = record.advised()
    yield Heading(step.title, tone_of(step.advice or ""))
    yield Text(step.reason)
    if run.skill_never_loaded:
        yield Text(wording.never_loaded(), tone="bad")
    if run.scores:
        yield from scores(run)
    if run.advice is None or run.outdated or run.loss or run.saving:  # The reason has the figures.
        return
    if run.edits or not run.searched:
        yield tasks.gain(run.fresh, run.held_out, run.held_in)
    elif run.passages:
        yield Text(record.summary)
    elif run.held_in:
        today = f"It passes {wording.percent(run.held_in.baseline_score)} of {plural(run.held_in.tasks, 'task')}."
        yield Text(f"{today} {wording.why_it_stopped(run)} Your files are unchanged.")


def cautions(record: RunRecord, said: Collection[str] = ()) -> Blocks:
    """What the reader should know before they follow the advice. `said` are notes that they have just read."""
    run = record.advised()
    if record.advice == "trade":
        yield from tasks.helped(run.tasks)
    if not run.scores:
        yield from tasks.harm(run.tasks)
    if run.searched and not (run.edits or run.scores or run.passages):
        yield from tasks.failing(run.tasks)
    if run.edits:
        for each in run.models:
            yield Text(each.summary)
    yield from untested_changes(run.passages)
    if run.model_graded:
        yield Text(wording.model_graded(run.metadata.judge, run.model_graded), tone="quiet")
    for note in run.notes:
        if note not in said:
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
    place = place_of(run, edit)
    yield Heading(
        f"Edit {edit.number} of {len(run.edits)}, {place}, {edit.tokens:+d} tokens", "bad" if edit.code else ""
    )
    yield Text(reason_for(edit), "Why")
    finding = f"{found.label.capitalize()}. {found.sentence(task_names(run.tasks), 3)}"
    yield Text(finding, "Evidence", "good" if found.reassuring else "doubtful")
    yield Diff("".join(f"{line.sign}{line.text}\n" for line in edit_lines(run, edit)))
    yield from example(edit)


def example(edit: EditRecord) -> Blocks:
    """The clearest pair of replies without the edit and with it."""
    for pair in edit.trials[:1]:
        sides = {"Without this edit": pair.without, "With it": pair.with_it}
        replies = tasks.from_the_difference(pair.without.last_words, pair.with_it.last_words, _SAMPLE_CHARACTERS)
        if pair.without.last_words == pair.with_it.last_words:
            yield Text(one_line(pair.without.reason, _SAMPLE_CHARACTERS), "Without this edit")
            yield Text("The replies are the same, so open a task to compare its files and steps.", tone="quiet")
            return
        columns: list[list[Block]] = []
        for (title, side), reply in zip(sides.items(), replies, strict=True):
            quote = Quote(f"{title}: {side.status}", reply, tone_of(side.status))
            columns.append([quote, Text(one_line(side.reason, _SAMPLE_CHARACTERS), "Reason")])
        yield Columns(columns)


def other_candidate(record: RunRecord, step: NextStep) -> Blocks:
    """Where the run has two, the one that the advice is not about."""
    other = record.unadvised()
    if other is None:
        return
    if record.advice == "trade":
        yield Heading("A smaller change that breaks nothing")
    else:
        yield Heading("Another change, which gains more but breaks something")
    yield Diff(other.diff)
    yield from tasks.harm(other.tasks)
    if step.other_adoption:
        yield step.other_adoption


def scores(run: RunRecord) -> Blocks:
    if run.scores:
        yield Table(HEADINGS, [totals.cells for totals in run.scores])
    else:
        yield from tasks.scores_table(run.held_in, run.held_out, compared=bool(run.edits) or not run.searched)
    for line in meanings(run.tasks):
        yield Text(line, tone="quiet")


def details(record: RunRecord, step: NextStep) -> Blocks:
    """What the advice leaves out: every score, the spend, the search, and the other ways to go on."""
    yield from figures(record)
    yield from _turned_down(record)
    if step.others:
        yield Heading("Other ways to go on")
        yield from step.others


def figures(record: RunRecord) -> Blocks:
    run = record.advised()
    about = run.metadata
    yield Heading("The scores of the trade" if run.diff != record.diff else "The scores")
    yield from scores(run)
    if run.searched and run.edits and run.held_in and not run.passages:
        yield Text("The search saw the held-in tasks, so their gain flatters.", tone="quiet")
    for line in wording.beside_scores(run):
        yield Text(line)
    yield Text(f"{record.verdict}. {record.summary}", "Verdict")
    yield Heading("The run")
    yield Text(wording.why_it_stopped(run))
    yield Text(about.model, "Evaluator" if run.scores else "Model")
    yield Text(about.proposer or "", "Proposer")
    if not run.scores:
        yield Text(about.tasks_file, "Tasks")
    yield Text(run.revised_from or "", "Revised from")
    yield Text(wording.spend(run), "Spent")


def _turned_down(run: RunRecord) -> Blocks:
    if not (entries := wording.turned_down(run.candidates)):
        return
    fates = Counter(entry.fate for entry in entries)
    counts = ", ".join(f"{count} {fate}" for fate, count in fates.items())
    yield Heading(f"{plural(len(entries), 'candidate')} turned down: {counts}")
    rows = [[entry.fate, one_line(entry.change, 50), one_line(entry.reason, 200)] for entry in entries]
    yield Table(["fate", "change", "why"], rows, states=0, most=40)
