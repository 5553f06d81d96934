"""A run record as things to read: its totals, an edit with its evidence, a task before and after."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from superqode_opt.artifacts.lines import split_lines
from superqode_opt.core.text import printable, trim
from superqode_opt.reports import wording
from superqode_opt.reports.edit_context import edit_lines
from superqode_opt.runs.open_results import HEADINGS
from superqode_opt.runs.record import EditRecord, RunRecord
from superqode_opt.runs.results import Side, TaskRow
from superqode_opt.search.ledger import LedgerEntry
from superqode_opt.tui.texts import diff_table, heading, lines, plain, word

_SAMPLE_CHARACTERS = 400


def verdict(run: RunRecord) -> Text:
    found = Text.assemble(word(run.verdict), "  ", plain(run.summary))
    return Text.assemble(word(run.advice), "  ", plain(run.advice_reason), "\n", found) if run.advice else found


def totals(run: RunRecord) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    if run.scores:
        for title in HEADINGS:
            table.add_column(title, justify="left" if title == HEADINGS[0] else "right")
        for scores_on in run.scores:
            table.add_row(*scores_on.cells)
        return table
    table.add_column("split", no_wrap=True)
    for title in ("tasks", "before", "after", "fixed", "broken"):
        table.add_column(title, justify="right", no_wrap=True)
    table.add_column("gain (95% interval)")
    for label, split in (("held-in", run.held_in), ("held-out", run.held_out)):
        if split:
            scores = wording.percent(split.baseline_score), wording.percent(split.best_score)
            counts = str(len(split.fixed)), str(len(split.broken))
            table.add_row(label, f"{split.tasks:,}", *scores, *counts, wording.gain(split))
    return table


def summary(run: RunRecord) -> Group:
    return Group(totals(run), Text(), lines(*_facts(run)))


def _facts(run: RunRecord) -> Iterator[Text | str]:
    yield from wording.beside_scores(run)
    yield from run.notes
    if run.advice == "measure" and run.advice_command:
        yield plain(run.advice_command, "bold")
    if run.offer:
        yield wording.blocked_gain(run.offer)
        yield plain(run.offer.command, "bold")
    if allow := wording.allow_command(run):
        yield wording.ALLOW_BREAKS
        yield plain(allow, "bold")
    if stopped := wording.why_it_stopped(run):
        yield stopped
    scorer = "Evaluator" if run.scores else "Model"
    yield f"{scorer}: {run.metadata.model}. Proposer: {run.metadata.proposer or 'none'}."
    yield f"Spent: {wording.spend(run)}"


def candidates(run: RunRecord) -> Table:
    table = Table("#", "fate", "score", "change, and why", box=None, pad_edge=False, header_style="dim")
    table.columns[-1].overflow = "fold"
    for entry in run.candidates:
        score = "" if entry.score is None else wording.score(run, entry.score)
        table.add_row(str(entry.id), word(entry.fate), score, _story(entry))
    return table


def _story(entry: LedgerEntry) -> Text:
    return lines(*(part for part in (plain(entry.change), plain(entry.reason, "dim")) if part))


def edit_detail(run: RunRecord, edit: EditRecord) -> Group:
    if run.scores:  # A rewrite is one edit, which its diff shows best.
        return Group(diff_table(split_lines(wording.diff_excerpt(run))[2:]))
    parts: list[RenderableType] = [
        Text(printable(wording.place_of(run, edit)), "bold"),
        diff_table(line.sign + line.text for line in edit_lines(run, edit)),
        Text(),
        Text.assemble(heading("Why  "), plain(wording.reason_for(edit))),
        Text.assemble(heading("Evidence  "), plain(wording.evidence_for(edit))),
        plain(f"Origin: {edit.origin}. Tokens in each prompt: about {edit.tokens:+,}.", "dim"),
    ]
    helped = set(edit.fixes)
    if sample := next((task for task in run.tasks if task.id in helped and task.change == "fixed"), None):
        parts += [
            Text(),
            heading(f"For example, {sample.id}, before and after all the edits"),
            *_task_parts(sample, _SAMPLE_CHARACTERS),
        ]
    return Group(*parts)


def task_detail(task: TaskRow) -> Group:
    return Group(*_task_parts(task, None))


def _task_parts(task: TaskRow, limit: int | None) -> list[RenderableType]:
    def cut(text: str) -> str:
        return text if limit is None else trim(text, limit)

    def side(title: str, shown: Side) -> Text:
        rate = f"  passes {shown.pass_rate:.0%} of the time" if 0 < shown.pass_rate < 1 else ""
        output = plain(cut(shown.output)) if shown.output else plain("(no output)", "dim")
        reason = [plain(cut(shown.reason), "italic dim")] if shown.reason else []
        return lines(Text.assemble(heading(f"{title}  "), word(shown.standing), (rate, "dim")), output, *reason)

    sides = Table.grid(expand=True, padding=(0, 2))
    for _ in range(2):
        sides.add_column(ratio=1, overflow="fold")
    sides.add_row(side("Before", task.before), side("After", task.after))
    return [plain(cut(task.prompt.rstrip())), Text(), sides]
