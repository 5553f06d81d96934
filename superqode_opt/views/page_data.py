"""What the page's script is given. Tasks travel as data, and it draws only those on show."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from superqode_opt.core.scale import format_score
from superqode_opt.core.text import printable
from superqode_opt.core.transcript import labelled
from superqode_opt.runs.record import EditRecord
from superqode_opt.runs.results import Side, TaskRow
from superqode_opt.views import wording
from superqode_opt.views.task_counts import got_better, got_worse, reruns_of, task_names


def tasks_data(rows: Sequence[TaskRow], edits: Sequence[EditRecord] = ()) -> list[dict[str, Any]]:
    names, trials = task_names(rows), defaultdict(list)
    for edit in edits:
        for trial in edit.trials:
            trials[trial.task].append(
                {"edit": edit.number, "before": _side(trial.without), "after": _side(trial.with_it)}
            )
    return [
        _task(row, names[row.id]) | ({"trials": trials[row.id]} if row.id in trials else {})
        for row in wording.by_concern(rows)
    ]


def _task(row: TaskRow, name: str) -> dict[str, Any]:
    task: dict[str, Any] = {
        "id": printable(row.id),
        "name": printable(name),
        "split": row.split,
        "change": row.change,
        "prompt": printable(row.prompt),
        "before": _side(row.before),
        "after": _side(row.after),
    }
    if got_worse(row):
        task["worse"] = True
    if got_better(row):
        task["better"] = True
    if len(row.checks) > 1:
        task["checks"] = [
            [printable(check.id), format_score(check.before), format_score(check.after), "lost" if check.lost else ""]
            for check in row.checks
        ]
    if row.reruns:
        task["retold"] = reruns_of(row)
        task["reruns"] = [
            {"side": run.side, "status": run.status, "reason": printable(run.reason), "output": printable(run.output)}
            for run in row.reruns
        ]
    return task


def _side(side: Side) -> dict[str, Any]:
    rate = f", {wording.percent(side.pass_rate)} of samples passed" if 0 < side.pass_rate < 1 else ""
    data: dict[str, Any] = {
        "status": "" if side.remark else side.status,
        "label": side.standing + rate,
        "reason": printable(side.reason),
        "output": printable(side.output),
    }
    if side.conversation:
        data["turns"] = [
            {
                "role": said.role,
                "speaker": speaker,
                "text": printable(said.content),
                "calls": [printable(f"{call.name} {call.arguments} → {call.result}") for call in said.tool_calls],
            }
            for speaker, said in labelled(side.conversation)
        ]
    return data
