"""The ranking of local models on the terminal."""

from superqode_opt.core.text import command_line, duration, one_line, plural
from superqode_opt.extras.local.ranking import LocalReport, Standing
from superqode_opt.views.blocks import Action, Blocks, Notice, Table, Text


def local_view(report: LocalReport) -> Blocks:
    if report.routes:
        yield from _ranking(report)
    for model, reason in report.skipped.items():
        yield Notice(f"Skipped {model}: {reason}")
    for role, rows in report.roles.items():
        if rows and not rows[0].passed:
            hint = "A reasoning model may need more --max-tokens."
            yield Notice(f"No model passed a {role} task, so speed alone chose. {hint}")
        for row in rows:
            if error := next((miss for miss in row.misses if miss.status == "error"), None):
                yield Notice(f"{row.model} had {plural(row.errors, 'error')} as {role}. {error.id}: {error.reason}")
    for problem in report.errors:
        yield Notice(problem, "error")


def _ranking(report: LocalReport) -> Blocks:
    table = []
    for role, rows in report.roles.items():
        table += [[role, str(place), *_cells(row)] for place, row in enumerate(rows, 1)]
    yield Table(["role", "rank", "passed", "errors", "s/task", "tokens/s", "model"], table, most=len(table))
    yield Text(f"{plural(report.total_rollouts, 'rollout')}, {duration(report.duration_seconds)}.")
    if report.generated:
        command = command_line("harness", "eval", spec=report.generated, tasks="TASKS", live=True)
        yield Action(f"Wrote {report.generated}. To score it on your tasks", command)


def _cells(row: Standing) -> list[str]:
    passed = f"{row.passed}/{row.passed + row.failed + row.errors}"
    speeds = f"{row.seconds_per_task:.2f}", f"{row.tokens_per_second:.1f}"
    return [passed, str(row.errors), *speeds, one_line(row.model, 200)]
