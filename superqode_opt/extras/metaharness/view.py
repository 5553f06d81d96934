"""How `harness optimize` ends, and how its runs are shown later."""

import json
from dataclasses import replace
from pathlib import Path

from superqode_opt.cli.output import print_json, prose, say
from superqode_opt.cli.views.adoption import show_adoption
from superqode_opt.cli.views.run import show_run, show_unrun
from superqode_opt.core.progress import Plan
from superqode_opt.core.scale import Scale, format_score
from superqode_opt.core.text import plural
from superqode_opt.extras.metaharness.inspection import CandidateList, Inspection
from superqode_opt.extras.metaharness.job import HarnessRun, ScoredTask
from superqode_opt.extras.metaharness.project import ExportedProject
from superqode_opt.runs.run_folder import shown_path
from superqode_opt.runs.store import record_json
from superqode_opt.views.blocks import Blocks, Diff, Fields, Heading, Text, tone_of

_DRY_RUN = "Nothing ran. Leave out --dry-run to run it."


def show_harness_run(result: HarnessRun | Plan | ExportedProject, as_json: bool) -> int:
    """Gives the exit code."""
    if isinstance(result, ExportedProject):
        _show_export(result, as_json)
        return 0
    if isinstance(result, Plan):
        show_unrun(result, as_json, _DRY_RUN)
        return 0
    adoption, apply, result = result.adopted, result.asked_to_apply, result.record  # type: ignore
    if as_json:
        print_json(json.loads(record_json(result)) | {"applied": adoption is not None})
        return 2 if result.verdict == "regressed" else 0
    code = show_run(replace(result, adopt_command=None) if adoption else result, as_json)
    if adoption:
        say()
        show_adoption(adoption.adoption, adoption.root, as_json)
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


def score_view(task: ScoredTask) -> Blocks:
    yield Text(f"{task.status}: {task.reason}".removesuffix(": "))


def inspection_view(run: Inspection) -> Blocks:
    if run.advice:
        yield Text(f"{run.advice}. {run.advice_reason}", label="Advice")
    yield Heading(f"{run.run}: {run.verdict or 'not gated'}", tone_of(run.verdict or ""))
    yield Text(run.summary)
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
    yield Fields([(label, str(value)) for label, value in rows.items() if value is not None])


def _change(before: float | None, after: float | None, scale: Scale = "share") -> str | None:
    if before is None or after is None:
        return None
    return f"{format_score(before, scale)} to {format_score(after, scale)}"


def ledger_view(ledger: CandidateList) -> Blocks:
    for entry in ledger.of.candidates:
        score = "not scored"
        if entry.score is not None:
            score = format_score(entry.score, ledger.of.scale)
        heading = f"#{entry.id} {entry.fate}, {score}"
        if entry.parents:
            heading += ", from " + " and ".join(f"#{parent}" for parent in entry.parents)
        yield Heading(heading)
        yield Text(entry.reason)
        yield Diff(entry.change)
