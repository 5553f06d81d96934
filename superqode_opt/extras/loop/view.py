"""The views of a loop. Their reader is usually an agent, so each ends with what to do next."""

from collections.abc import Sequence

from superqode_opt.core.text import listing, one_line, plural, trim
from superqode_opt.extras.loop.status import CandidateRow, LoopStatus
from superqode_opt.extras.loop.steps import Added, Evaluated, Exported, Installation, Started, Traces
from superqode_opt.views.blocks import Block, Blocks, Heading, Notice, Quote, Table, Text

_SHOWN_TASKS = 10
_SHOWN_TEXT = 2_000


def started_view(started: Started) -> Blocks:
    yield Text(f"Started {started.path} with {plural(started.status.task_count, 'task')}. The seed is candidate 0.")
    yield _next_step(started.status)


def added_view(added: Added) -> Blocks:
    yield Text(f"Added candidate {added.id}, from candidate {added.parent}. Next: `loop eval`.")


def scored_view(evaluated: Evaluated) -> Blocks:
    yield from _heading(evaluated)
    yield from _diagnostics(evaluated)
    yield _next_step(evaluated.status)
    yield from map(Notice, evaluated.status.warnings)


def status_view(status: LoopStatus) -> Blocks:
    yield Text(status.objective, label="Objective")
    rows = [
        [str(row.id), "" if row.parent is None else str(row.parent), _score(row, status), one_line(row.why)]
        for row in status.candidates
    ]
    yield Table(["candidate", "parent", "score", "why"], rows, states=2, most=len(rows))
    yield Text(str(status.iteration), label="Iterations")
    if status.best_id is not None:
        best = status.candidates[status.best_id]
        yield Text(f"{_score(best, status)} (candidate {best.id})", label="Best score")
        yield Text(_numbers(status.pareto_frontier), label="Pareto frontier")
    yield _next_step(status)
    yield from map(Notice, status.warnings)


def traces_view(traces: Traces) -> Blocks:
    for evaluated in traces.newest_first:
        yield from _heading(evaluated)
        yield Quote("text:", trim(evaluated.candidate.text, _SHOWN_TEXT))
        yield from _diagnostics(evaluated)
    if not traces.newest_first:
        yield Text("No traces yet. `loop eval` makes them.")


def exported_view(exported: Exported) -> str | list[Block]:
    if exported.text is not None:
        return exported.text
    return [Text(f"Wrote candidate {exported.id} to {exported.output}.")]


def installed_view(installed: Installation) -> Blocks:
    yield Text(f"Installed {installed.path}.")


def _score(row: CandidateRow, status: LoopStatus) -> str:
    if row.score is None:
        return "pending"
    if row.errors == status.task_count:
        return "error"
    if row.errors:
        return f"{row.score:.10g} with {plural(row.errors, 'error')}"
    return f"{row.score:.10g}"


def _heading(evaluated: Evaluated) -> Blocks:
    row = evaluated.row
    origin = "the seed" if row.parent is None else f"from {row.parent}"
    heading = f"Candidate {row.id} ({origin}): {_score(row, evaluated.status)}"
    if row.id == evaluated.status.best_id:
        heading += ", the best so far"
    yield Heading(heading)
    yield Text(row.why, label="why")


def _diagnostics(evaluated: Evaluated) -> Blocks:
    worst_first = sorted(evaluated.traces, key=lambda trace: (trace.status != "error", trace.score))
    for trace in worst_first[:_SHOWN_TASKS]:
        title = ""
        if example := evaluated.examples[trace.task]:
            score = "error" if trace.status == "error" else f"{trace.score:.10g}"
            title = f"{trace.task}: {score} on {one_line(example, 200)}"
        if trace.diagnostics:
            yield Quote(title or "diagnostics:", trace.diagnostics)
        else:
            yield Text(title)
    if len(worst_first) > _SHOWN_TASKS:
        yield Text(f"... and {len(worst_first) - _SHOWN_TASKS:,} more, none worse. `loop traces --json` has them all.")


def _next_step(status: LoopStatus) -> Text:
    if status.should_stop:
        advice = "; ".join(reason.message for reason in status.stop_reasons) + "."
        if status.best_id is not None:
            advice += " `loop export` writes the best."
        return Text(advice, label="Stop")
    if status.pending:
        return Text(f"`loop eval`. With no score yet: {_numbers(status.pending)}.", label="Next")
    return Text(f"edit candidate {status.next_parent}, the next parent, and add it with `loop mutate`.", label="Next")


def _numbers(numbers: Sequence[int]) -> str:
    return listing([str(number) for number in numbers], 20)
