"""The ranking of local models on the terminal."""

from superqode_opt.cli.output import print_json, print_table, prose, say, warn
from superqode_opt.core.command_line import command_line
from superqode_opt.core.text import duration, one_line, plural
from superqode_opt.extras.local.ranking import LocalReport, Standing


def show_local(report: LocalReport, as_json: bool) -> None:
    if as_json:
        print_json(report)
    elif report.routes:
        _show_ranking(report)
    for model, reason in report.skipped.items():
        warn(f"Skipped {model}: {reason}")
    for role, rows in report.roles.items():
        if rows and not rows[0].passed:
            warn(f"No model passed a {role} task, so speed alone chose. A reasoning model may need more --max-tokens.")
        for row in rows:
            if error := next((miss for miss in row.misses if miss.status == "error"), None):
                warn(f"{row.model} had {plural(row.errors, 'error')} as {role}. {error.id}: {error.reason}")
    for problem in report.errors:
        prose(problem, indent="Error: ", err=True)


def _show_ranking(report: LocalReport) -> None:
    table = [
        [role, str(place), *_cells(row)] for role, rows in report.roles.items() for place, row in enumerate(rows, 1)
    ]
    say()
    print_table(["role", "rank", "passed", "errors", "s/task", "tokens/s", "model"], table)
    say(f"\n{plural(report.total_rollouts, 'rollout')}, {duration(report.duration_seconds)}.")
    if report.generated:
        say(f"Wrote {report.generated}. To score it on your tasks:")
        say("  " + command_line("harness", "eval", spec=report.generated, tasks="TASKS", live=True))


def _cells(row: Standing) -> list[str]:
    passed = f"{row.passed}/{row.passed + row.failed + row.errors}"
    speeds = f"{row.seconds_per_task:.2f}", f"{row.tokens_per_second:.1f}"
    return [passed, str(row.errors), *speeds, one_line(row.model, 200)]
