"""A run on the terminal, edit by edit."""

from collections import Counter
from collections.abc import Sequence

import click

from superqode_opt.cli.output import COLOURS, print_diff, print_json, print_table, prose, say, warn
from superqode_opt.cli.views.totals import show_advice, show_scores, show_verdict
from superqode_opt.commands.review import Review
from superqode_opt.core.command_line import command_line
from superqode_opt.core.scale import format_score
from superqode_opt.core.text import listing, one_line, plural
from superqode_opt.reports import wording
from superqode_opt.reports.edit_context import edit_lines
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.results import TaskRow
from superqode_opt.runs.run_folder import shown_path
from superqode_opt.runs.store import record_json

_LISTED_CANDIDATES = 5


def show_review(review: Review, as_json: bool) -> None:
    run = review.record
    if review.drift and not review.adoption:
        warn(review.drift)
    if as_json:
        click.echo(record_json(run).encode())
        return
    say(one_line(f"{run.kind} {run.skill_name}, run {run.name}, on {run.metadata.model}", 400), bold=True)
    show_advice(run)
    show_verdict(run.verdict, run.summary)
    show_scores(run)
    for note in run.notes:
        prose(note, indent="Note: ")
    if not run.scores:
        _show_edits(run)
    elif run.diff:
        say()
        print_diff(wording.diff_excerpt(run))
    _show_changes(run.tasks)
    _show_rejected(run)
    if run.offer:
        say("\nA net gain that the gate blocked", bold=True)
        print_diff(run.offer.diff)
        prose(wording.blocked_gain(run.offer))
        say(f"  {run.offer.command}", bold=True)
    say()
    prose(f"{wording.spend(run)} {wording.why_it_stopped(run)}".rstrip(), indent="Spent: ")
    if review.page.exists():
        say(f"Page: {shown_path(review.page)}")
    _show_next_step(review)


def show_tasks(rows: Sequence[TaskRow], as_json: bool) -> None:
    if as_json:
        print_json({"tasks": rows})
        return
    for row in rows:
        say(f"{one_line(row.id, 200)} ({row.split}): {wording.CHANGES[row.change]}", bold=True)
        if row.prompt:
            _quote("Prompt", row.prompt)
        for label, side in (("Before", row.before), ("After", row.after)):
            _quote(f"{label}: {side.standing}", side.output, COLOURS.get(side.standing))
            if side.reason:
                prose(side.reason, indent="  Reason: ")
        if len(row.checks) > 1:
            say()
            rates = [
                [each.id, *map(format_score, (each.before, each.after)), "lost" if each.lost else ""]
                for each in row.checks
            ]
            print_table(["check", "before", "after", ""], rates)
        for name in ("baseline", "candidate"):
            if statuses := [rerun.status for rerun in row.reruns if rerun.side == name]:
                prose(", ".join(statuses), indent=f"Re-runs of the {name}: ")
        say()


def _quote(heading: str, text: str, colour: str | None = None) -> None:
    say(f"\n{heading}", colour=colour)
    for line in text.replace("\r\n", "\n").rstrip("\n").split("\n"):
        say(f"  | {line}")


def _show_edits(run: RunRecord) -> None:
    for edit in run.edits:
        place = wording.place_of(run, edit)
        say(f"\nEdit {edit.number} of {len(run.edits)}, {place}, {edit.tokens:+d} tokens", bold=True)
        print_diff("".join(f"{line.sign}{line.text}\n" for line in edit_lines(run, edit)))
        prose(wording.reason_for(edit), indent="  Why:      ")
        prose(wording.evidence_for(edit), indent="  Evidence: ")


def _show_changes(rows: Sequence[TaskRow]) -> None:
    say("\nTasks (--task ID shows the outputs)", bold=True)
    for change, label in wording.CHANGES.items():
        if task_ids := [one_line(row.id, 60) for row in rows if row.change == change]:
            prose(listing(task_ids, 6), indent=f"  {f'{len(task_ids):,} {label}':<20}", colour=COLOURS.get(change))


def _show_rejected(run: RunRecord) -> None:
    if not (entries := wording.turned_down(run.candidates)):
        return
    fates = ", ".join(f"{count} {fate}" for fate, count in Counter(entry.fate for entry in entries).items())
    say(f"\n{plural(len(entries), 'candidate')} turned down: {fates}", bold=True)
    rows = [[one_line(each.change, 40), one_line(each.reason, 200)] for each in entries[:_LISTED_CANDIDATES]]
    print_table(["change", "why"], rows)
    if len(entries) > len(rows):
        say(f"... and {len(entries) - len(rows):,} more, on the page.")


def _show_next_step(review: Review) -> None:
    run = review.record
    if review.adoption:
        part = f"Edits {', '.join(map(str, review.adoption.edits))} were" if review.adoption.edits else "This run was"
        say(f"\n{part} adopted on {review.adoption.time:%Y-%m-%d}. `skills rollback` undoes that.")
    elif allow := wording.allow_command(run):
        say(f"\n{wording.ALLOW_BREAKS}")
        say(f"  {allow}", bold=True)
    elif run.adopt_command:
        command = command_line("skills", "adopt", *review.reference)
        if review.live_changed:
            say("\nThe live file has changed since this run, so adopting it takes --force.", colour="yellow")
        say(f"\n{wording.adopt_prompt(run)}")
        say(f"  {command}", bold=True)
        if len(run.edits) > 1 and run.kind == "skill":
            say("For some of its edits, add --edits 1,2 --live: the subset is gated first.")
