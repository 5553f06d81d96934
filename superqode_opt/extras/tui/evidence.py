"""A run record as things to read: its totals, an edit with its evidence, a task before and after."""

import sys
from collections.abc import Iterator, Mapping

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from superqode_opt.core.scale import format_score
from superqode_opt.core.text import listing, one_line, plural, trim
from superqode_opt.extras.tui.texts import ACCENT, BAD, COLOURS, DOUBTFUL, GOOD, diff_table, heading, lines, plain, word
from superqode_opt.runs.open_results import HEADINGS
from superqode_opt.runs.record import EditRecord, RunRecord
from superqode_opt.runs.results import Side, TaskRow
from superqode_opt.search.ledger import LedgerEntry
from superqode_opt.skill.lines import split_lines
from superqode_opt.views import wording
from superqode_opt.views.charts import score_plot, why_leaders_lost
from superqode_opt.views.edit_context import edit_lines
from superqode_opt.views.edit_evidence import Evidence, evidence_for
from superqode_opt.views.next_step import NextStep
from superqode_opt.views.sizes import touched_untested
from superqode_opt.views.task_counts import MEANINGS, TradeSheet, explanations, reruns_of, task_names

_SAMPLE_CHARACTERS = 400
_BAR = 40


def advice(record: RunRecord, step: NextStep) -> Text:
    run = record.advised()
    found = [Text.assemble(word(step.advice or record.verdict), "  ", plain(step.reason))]
    if step.advice == "trade":
        sheet, names = TradeSheet.of(run), task_names(run.tasks)
        lost = listing([names[row.id] for row in sheet.lost], 2)
        found += [
            plain(f"Won: {sheet.won_heading}. {sheet.scores}", GOOD),
            plain(f"Lost: {sheet.lost_heading}: {lost}", BAD),
        ]
    if untested := touched_untested(run.passages):
        firmest = f"{untested[0].place}: {one_line(untested[0].text, 60)}"
        found.append(plain(f"No task vouches for {plural(len(untested), 'change')}, such as {firmest}", DOUBTFUL))
    return lines(*found)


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


def overview(run: RunRecord) -> Group:
    return Group(totals(run), *(plain(line, "dim") for line in explanations(run.tasks)), Text(), scores(run))


def summary(record: RunRecord, step: NextStep) -> Group:
    run = record.advised()
    verdict = Text.assemble(word(record.verdict), "  ", plain(record.summary))
    return Group(verdict, Text(), totals(run), Text(), lines(*_facts(record, run, step)))


def _facts(record: RunRecord, run: RunRecord, step: NextStep) -> Iterator[Text | str]:
    if run.diff != record.diff:
        yield "The scores and the edits are those of the trade."
    yield from (*explanations(run.tasks), *wording.beside_scores(run), *run.notes)
    if run.offer:
        yield wording.trade(run.offer)
    for action in filter(None, (step.advised, *step.others)):
        yield f"{action.label}, run the command below. {action.effect}"
        yield plain(f"  {action.command}", "bold")
    if stopped := wording.why_it_stopped(run):
        yield stopped
    scorer = "Evaluator" if run.scores else "Model"
    yield f"{scorer}: {run.metadata.model}. Proposer: {run.metadata.proposer or 'none'}."
    yield f"Spent: {wording.spend(run)}"


def scores(run: RunRecord) -> Group:
    """A bar for each candidate that got a score. That of an estimate is shaded."""
    plot = score_plot(run.candidates, run.scale)
    table = Table.grid(padding=(0, 1))
    for mark in plot.marks:
        length = max(1, round(_BAR * plot.axis.height(mark.score or 0.0)))
        bar = plain(("░" if mark.estimated else "█") * length, COLOURS.get(mark.fate, ACCENT))
        table.add_row(f"#{mark.id}", word(mark.fate), _score(run, mark).rjust(5), bar)
    legend = (
        [plain("█ measured on every task  ░ estimated from a few", "dim")]
        if any(m.estimated for m in plot.marks)
        else []
    )
    lost = [
        plain(f"Above the result: {listing([f'#{each.id}' for each in leaders], 4)}. {why}")
        for why, leaders in why_leaders_lost(plot, run.candidates).items()
    ]
    return Group(table, *legend, *lost)


def candidates(run: RunRecord) -> Table:
    table = Table("#", "fate", "score", "change, and why", box=None, pad_edge=False, header_style="dim")
    table.columns[-1].overflow = "fold"
    for entry in run.candidates:
        table.add_row(str(entry.id), word(entry.fate), _score(run, entry), _story(entry))
    return table


def _score(run: RunRecord, entry: LedgerEntry) -> str:
    return "" if entry.score is None else ("~" if entry.estimated else "") + wording.score(run, entry.score)


def _story(entry: LedgerEntry) -> Text:
    return lines(*(part for part in (plain(entry.change), plain(entry.reason, "dim")) if part))


def edit_detail(run: RunRecord, edit: EditRecord) -> Group:
    if run.scores:  # A rewrite is one edit, which its diff shows best.
        return Group(diff_table(split_lines(wording.diff_excerpt(run))[2:]))
    found, rows = evidence_for(run, edit), {row.id: row for row in run.tasks}
    parts: list[RenderableType] = [
        plain(wording.place_of(run, edit), f"bold {BAD}" if edit.code else "bold"),
        diff_table(line.sign + line.text for line in edit_lines(run, edit)),
        Text(),
        Text.assemble(heading("Why  "), plain(wording.reason_for(edit))),
        Text.assemble(heading("Evidence  "), strength(found), " ", plain(found.sentence(task_names(run.tasks), 3))),
        plain(f"Origin: {edit.origin}. Tokens in each prompt: about {edit.tokens:+,}.", "dim"),
    ]
    for trial in edit.trials[:1]:
        prompt = trim(rows[trial.task].prompt.rstrip(), _SAMPLE_CHARACTERS)
        pair = {"Without this edit": trial.without, "With it": trial.with_it}
        parts += [
            Text(),
            Text.assemble(heading("For example  "), plain(prompt)),
            _side_by_side(pair, _SAMPLE_CHARACTERS),
        ]
    return Group(*parts)


def strength(found: Evidence) -> Text:
    return plain(f"[{found.label}]", GOOD if found.reassuring else DOUBTFUL)


def task_detail(task: TaskRow) -> Group:
    parts: list[RenderableType] = [
        plain(task.prompt.rstrip()),
        Text(),
        _side_by_side({"Before": task.before, "After": task.after}),
    ]
    if len(task.checks) > 1:
        checks = Table("check", "before", "after", "", box=None, pad_edge=False, header_style="dim")
        for each in task.checks:
            rates = map(format_score, (each.before, each.after))
            checks.add_row(plain(each.id), *rates, plain("lost" if each.lost else "", BAD))
        parts += [Text(), checks]
    if remark := f"{MEANINGS.get(task.change, '')} {reruns_of(task)}".strip():
        parts += [Text(), Text.assemble(word(wording.CHANGES[task.change]), "  ", plain(remark))]
    return Group(*parts)


def _side_by_side(sides: Mapping[str, Side], limit: int = sys.maxsize) -> Table:
    def column(title: str, shown: Side) -> Text:
        rate = f"  passes {shown.pass_rate:.0%} of the time" if 0 < shown.pass_rate < 1 else ""
        output = plain(trim(shown.output, limit)) if shown.output else plain("(no output)", "dim")
        reason = [plain(trim(shown.reason, limit), "italic dim")] if shown.reason else []
        return lines(Text.assemble(heading(f"{title}  "), word(shown.standing), (rate, "dim")), output, *reason)

    table = Table.grid(expand=True, padding=(0, 2))
    for _ in sides:
        table.add_column(ratio=1, overflow="fold")
    table.add_row(*(column(title, side) for title, side in sides.items()))
    return table
