"""A loop on the terminal. Its reader is usually an agent, so each view ends with what to do next."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from superqode_opt.cli.output import print_json, print_table, prose, say, warn
from superqode_opt.core.text import listing, one_line, plural, trim
from superqode_opt.extras.loop.state import LoopCandidate, Trace
from superqode_opt.extras.loop.status import CandidateRow, LoopStatus
from superqode_opt.extras.loop.steps import Evaluated

_SHOWN_TASKS = 10
_SHOWN_TEXT = 2_000


def show_started(status: LoopStatus, path: Path, as_json: bool) -> None:
    if as_json:
        print_json(status)
    else:
        say(f"Started {path} with {plural(status.task_count, 'task')}. The seed is candidate 0.")
        _show_next(status)


def show_added(candidate: LoopCandidate, as_json: bool) -> None:
    if as_json:
        print_json({"id": candidate.id, "parent": candidate.parent})
    else:
        say(f"Added candidate {candidate.id}, from candidate {candidate.parent}. Next: `loop eval`.")


def show_evaluated(evaluated: Evaluated, status: LoopStatus, as_json: bool) -> None:
    if as_json:
        print_json(_document(evaluated, status) | {"status": status})
    else:
        _show_heading(evaluated, status)
        _show_diagnostics(evaluated)
        _show_next(status)
    _show_warnings(status)


def show_status(status: LoopStatus, as_json: bool) -> None:
    if as_json:
        print_json(status)
    else:
        prose(status.objective, indent="Objective: ")
        rows = [
            [str(row.id), "" if row.parent is None else str(row.parent), _score(row, status), one_line(row.why)]
            for row in status.candidates
        ]
        print_table(["candidate", "parent", "score", "why"], rows, coloured=2)
        say(f"Iterations: {status.iteration}")
        if status.best_id is not None:
            say(f"Best score: {_score(status.candidates[status.best_id], status)} (candidate {status.best_id})")
            say(f"Pareto frontier: {_numbers(status.pareto_frontier)}")
        _show_next(status)
    _show_warnings(status)


def show_traces(shown: Sequence[Evaluated], status: LoopStatus, as_json: bool) -> None:
    if as_json:
        print_json({"candidates": [_document(each, status) | {"text": each.candidate.text} for each in shown]})
        return
    for evaluated in shown:
        _show_heading(evaluated, status)
        say("  text:")
        _show_indented(trim(evaluated.candidate.text, _SHOWN_TEXT))
        _show_diagnostics(evaluated)
        say()
    if not shown:
        say("No traces yet. `loop eval` makes them.")


def show_exported(candidate: LoopCandidate, output: Path | None, as_json: bool) -> None:
    if as_json:
        print_json({"id": candidate.id, "output": output, "text": None if output else candidate.text})
    elif output:
        say(f"Wrote candidate {candidate.id} to {output}.")
    elif sys.stdout.isatty() or not hasattr(sys.stdout, "buffer"):
        say(candidate.text)
    else:
        click.echo(candidate.text.encode(), nl=False)


def show_installed(path: Path, as_json: bool) -> None:
    if as_json:
        print_json({"path": path})
    else:
        say(f"Installed {path}.")


def _document(evaluated: Evaluated, status: LoopStatus) -> dict[str, object]:
    row = status.candidates[evaluated.candidate.id]
    traces = [
        {"task": trace.task, "score": trace.score, "error": trace.status == "error", "diagnostics": trace.diagnostics}
        | {"example": evaluated.examples[trace.task]}
        for trace in evaluated.traces
    ]
    head = {"id": row.id, "parent": row.parent, "why": row.why, "score": row.score, "errors": row.errors}
    return head | {"best": row.id == status.best_id, "traces": traces}


def _score(row: CandidateRow, status: LoopStatus) -> str:
    if row.score is None:
        return "pending"
    if row.errors == status.task_count:
        return "error"
    return f"{row.score:.10g}" + (f" with {plural(row.errors, 'error')}" if row.errors else "")


def _show_heading(evaluated: Evaluated, status: LoopStatus) -> None:
    row = status.candidates[evaluated.candidate.id]
    origin = "the seed" if row.parent is None else f"from {row.parent}"
    best = ", the best so far" if row.id == status.best_id else ""
    say(f"Candidate {row.id} ({origin}): {_score(row, status)}{best}", bold=True)
    if row.why:
        prose(row.why, indent="  why: ")


def _show_diagnostics(evaluated: Evaluated) -> None:
    worst_first = sorted(evaluated.traces, key=lambda trace: (trace.status != "error", trace.score))
    for trace in worst_first[:_SHOWN_TASKS]:
        _show_trace(trace, evaluated.examples[trace.task])
    if len(worst_first) > _SHOWN_TASKS:
        say(f"  ... and {len(worst_first) - _SHOWN_TASKS:,} more, none worse. `loop traces --json` has them all.")


def _show_trace(trace: Trace, example: str) -> None:
    if example:
        score = "error" if trace.status == "error" else f"{trace.score:.10g}"
        say(f"  {trace.task}: {score} on {one_line(example, 200)}")
    elif trace.diagnostics:
        say("  diagnostics:")
    _show_indented(trace.diagnostics)


def _show_indented(text: str) -> None:
    for line in text.replace("\r\n", "\n").rstrip("\n").split("\n") if text else ():
        say(f"    {line}")


def _show_next(status: LoopStatus) -> None:
    if status.should_stop:
        reasons = "; ".join(reason.message for reason in status.stop_reasons)
        say(f"Stop: {reasons}." + ("" if status.best_id is None else " `loop export` writes the best."), bold=True)
    elif status.pending:
        say(f"Next: `loop eval`. With no score yet: {_numbers(status.pending)}.")
    else:
        say(f"Next: edit candidate {status.next_parent}, the next parent, and add it with `loop mutate`.")


def _show_warnings(status: LoopStatus) -> None:
    for warning in status.warnings:
        warn(warning)


def _numbers(numbers: Sequence[int]) -> str:
    return listing([str(number) for number in numbers], 20)
