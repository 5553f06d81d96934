"""A run on the terminal, edit by edit."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import click

from superqode_opt.cli.output import COLOURS, print_diff, print_json, print_table, prose, say, warn
from superqode_opt.cli.views.advice import show_actions, show_next_step, show_other_candidate
from superqode_opt.cli.views.coverage import show_untested_changes
from superqode_opt.cli.views.totals import show_result
from superqode_opt.core.scale import format_score
from superqode_opt.core.text import listing, one_line, plural
from superqode_opt.jobs.review import Review
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.results import TaskRow
from superqode_opt.runs.run_folder import shown_path
from superqode_opt.runs.store import record_json
from superqode_opt.views import wording
from superqode_opt.views.edit_context import edit_lines
from superqode_opt.views.edit_evidence import evidence_for
from superqode_opt.views.next_step import NextStep, next_step
from superqode_opt.views.task_counts import MEANINGS, got_worse, reruns_of, task_names

_LISTED_CANDIDATES = 5


def show_review(review: Review, as_json: bool) -> None:
    record = review.record
    if review.drift and not review.adoption:
        warn(review.drift)
    if as_json:
        click.echo(record_json(record).encode())
        return
    run, step = record.advised(), next_step(record, review.reference)
    if review.adoption:
        step = replace(step, advised=None, others=())
    say(one_line(f"{run.kind} {run.skill_name}, run {run.name}, on {run.metadata.model}", 400), bold=True)
    show_next_step(step, record)
    show_untested_changes(run.passages)
    show_result(record)
    for note in run.notes:
        prose(note, indent="Note: ")
    if not run.scores:
        _show_edits(run)
    elif run.diff:
        say()
        print_diff(wording.diff_excerpt(run))
    _show_changes(run)
    _show_rejected(run)
    show_other_candidate(record)
    say()
    prose(f"{wording.spend(run)} {wording.why_it_stopped(run)}".rstrip(), indent="Spent: ")
    if review.page.exists():
        say(f"Page: {shown_path(review.page)}")
    _show_ways_on(review, run, step)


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
        if remark := f"{MEANINGS.get(row.change, '')} {reruns_of(row)}".strip():
            say()
            prose(remark)
        say()


def _quote(heading: str, text: str, colour: str | None = None) -> None:
    say(f"\n{heading}", colour=colour)
    for line in text.replace("\r\n", "\n").rstrip("\n").split("\n"):
        say(f"  | {line}")


def _show_edits(run: RunRecord) -> None:
    names = task_names(run.tasks)
    for edit in run.edits:
        place, found = wording.place_of(run, edit), evidence_for(run, edit)
        say(f"\nEdit {edit.number} of {len(run.edits)}, {place}, {edit.tokens:+d} tokens", bold=True)
        print_diff("".join(f"{line.sign}{line.text}\n" for line in edit_lines(run, edit)))
        prose(wording.reason_for(edit), indent="  Why:      ")
        colour = None if found.reassuring else "yellow"
        prose(f"{found.label.capitalize()}. {found.sentence(names, 3)}", indent="  Evidence: ", colour=colour)
        for trial in edit.trials[:1]:
            for label, side in (("Without:  ", trial.without), ("With it:  ", trial.with_it)):
                shown = one_line(side.last_words or side.reason or "Its checks needed no reply.", 200)
                prose(f"{shown} [{side.status}]", indent=f"  {label}")


def _show_changes(run: RunRecord) -> None:
    say("\nTasks (--task ID shows the outputs)", bold=True)
    groups = {} if run.scores else {"got worse": list(filter(got_worse, run.tasks))}
    groups |= {label: [row for row in run.tasks if row.change == change] for change, label in wording.CHANGES.items()}
    for label, rows in groups.items():
        if task_ids := [one_line(row.id, 60) for row in rows]:
            colour = COLOURS.get(rows[0].change) if label != "got worse" else None
            prose(listing(task_ids, 6), indent=f"  {f'{len(task_ids):,} {label}':<20}", colour=colour)


def _show_rejected(run: RunRecord) -> None:
    if not (entries := wording.turned_down(run.candidates)):
        return
    fates = ", ".join(f"{count} {fate}" for fate, count in Counter(entry.fate for entry in entries).items())
    say(f"\n{plural(len(entries), 'candidate')} turned down: {fates}", bold=True)
    rows = [[one_line(each.change, 40), one_line(each.reason, 200)] for each in entries[:_LISTED_CANDIDATES]]
    print_table(["change", "why"], rows)
    if len(entries) > len(rows):
        say(f"... and {len(entries) - len(rows):,} more, on the page.")


def _show_ways_on(review: Review, run: RunRecord, step: NextStep) -> None:
    if review.adoption:
        numbers = ", ".join(map(str, review.adoption.edits))
        part = f"Edits {numbers} were" if "," in numbers else f"Edit {numbers} was" if numbers else "This run was"
        say(f"\n{part} adopted on {review.adoption.time:%Y-%m-%d}. `skills rollback` undoes that.")
    elif step.advised or step.others:
        say()
        if step.adoption(run) and review.live_changed:
            say("The live file has changed since this run, so adopting it takes --force.", colour="yellow")
        if step.adoption(run) and len(run.edits) > 1 and run.kind == "skill":
            some = "1,2" if len(run.edits) > 2 else "1"
            prose(f"To adopt only some of the edits, add --edits {some} --live. That gates the subset, so it spends.")
        show_actions([*reversed(step.others), step.advised])
