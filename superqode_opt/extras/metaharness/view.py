"""How `harness optimize` ends, and how its runs are shown later."""

import json
from dataclasses import replace
from pathlib import Path

from superqode_opt.cli.output import COLOURS, print_diff, print_json, prose, say
from superqode_opt.cli.views.adoption import show_adoption
from superqode_opt.cli.views.run import show_run, show_unrun
from superqode_opt.core.progress import Plan
from superqode_opt.core.scale import Scale, format_score
from superqode_opt.core.text import plural
from superqode_opt.extras.metaharness.inspection import Inspection
from superqode_opt.extras.metaharness.project import ExportedProject
from superqode_opt.runs.adoption import Adoption
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.run_folder import shown_path
from superqode_opt.runs.store import record_json

_DRY_RUN = "Nothing ran. Leave out --dry-run to run it."


def show_harness_run(
    result: RunRecord | Plan | ExportedProject, adoption: Adoption | None, root: Path, *, apply: bool, as_json: bool
) -> int:
    """Gives the exit code."""
    if isinstance(result, ExportedProject):
        _show_export(result, as_json)
        return 0
    if isinstance(result, Plan):
        show_unrun(result, as_json, _DRY_RUN)
        return 0
    if as_json:
        print_json(json.loads(record_json(result)) | {"applied": adoption is not None})
        return 2 if result.verdict == "regressed" else 0
    code = show_run(replace(result, adopt_command=None) if adoption else result, as_json)
    if adoption:
        say()
        show_adoption(adoption, root, as_json)
    elif apply:
        why = "No gain held" if result.adopt_command else "Nothing passed the gate"
        say(f"\n{why}, so --apply changed nothing.")
    return code


def _show_export(project: ExportedProject, as_json: bool) -> None:
    if as_json:
        print_json(project)
        return
    prose(
        f"{'Wrote' if project.exported else 'Would write'} a metaharness project to "
        f"{shown_path(Path(project.project_dir))}, with {plural(project.held_in, 'held-in task')} and none of the "
        f"{project.withheld:,} held out."
    )
    say("\nTo run it, with no cap on rollouts and no gate:")
    say(f"  {project.run_command}", bold=True)


def show_inspection(run: Inspection, as_json: bool) -> None:
    if as_json:
        print_json({name: value for name, value in vars(run).items() if name != "candidates"})
        return
    if run.advice:
        prose(run.advice_reason, indent=f"Advice: {run.advice}. ")
    say(f"{run.run}: {run.verdict or 'not gated'}", colour=COLOURS.get(run.verdict or ""), bold=True)
    prose(run.summary)
    say()
    rows = {
        "engine": run.engine,
        "score" if run.scale == "open" else "held-in": _change(run.baseline_score, run.best_score, run.scale),
        "held-out": _change(run.held_out_baseline_score, run.held_out_best_score),
        "candidates": ", ".join(f"{count} {fate}" for fate, count in run.fates.items()) or "none",
        "rollouts": run.total_rollouts,
        "stopped": run.stop_reason,
        "best": shown_path(Path(run.best_path)),
        "adopt": run.adopt_command,
    }
    for label, value in rows.items():
        if value is not None:
            say(f"  {label:<12}{value}")


def _change(before: float | None, after: float | None, scale: Scale = "share") -> str | None:
    if before is None or after is None:
        return None
    return f"{format_score(before, scale)} to {format_score(after, scale)}"


def show_ledger(run: Inspection, as_json: bool) -> None:
    if as_json:
        print_json({"run": run.run, "candidates": run.candidates})
        return
    for entry in run.candidates:
        score = "not scored" if entry.score is None else format_score(entry.score, run.scale)
        parents = f", from {' and '.join(f'#{parent}' for parent in entry.parents)}" if entry.parents else ""
        say(f"#{entry.id} {entry.fate}, {score}{parents}", bold=True)
        if entry.reason:
            prose(entry.reason, indent="  ")
        print_diff(entry.change)
        say()
