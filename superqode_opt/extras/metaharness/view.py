"""How `harness optimize` ends, and how its runs are shown later."""

from dataclasses import replace
from pathlib import Path

from superqode_opt.core.progress import Plan
from superqode_opt.core.text import Scale, format_score, plural
from superqode_opt.extras.metaharness.inspection import CandidateList, Inspection
from superqode_opt.extras.metaharness.job import HarnessRun, ScoredTask
from superqode_opt.extras.metaharness.project import ExportedProject
from superqode_opt.jobs.views import adoption_view
from superqode_opt.runs.run_folder import shown_path
from superqode_opt.views.blocks import Action, Blocks, Diff, Fields, Heading, Notice, Text, tone_of
from superqode_opt.views.run import run_view


def harness_run_view(result: HarnessRun | Plan | ExportedProject) -> Blocks:
    if isinstance(result, ExportedProject):
        yield from _export(result)
    elif isinstance(result, Plan):
        yield Notice("Nothing ran. Leave out --dry-run to run it.", "remark")
    elif result.adopted:
        yield from run_view(replace(result.record, adopt_command=None))
        yield from adoption_view(result.adopted)
    else:
        yield from run_view(result.record)
        if result.asked_to_apply:
            why = "No gain held" if result.record.adopt_command else "Nothing passed the gate"
            yield Text(f"{why}, so --apply changed nothing.")


def _export(project: ExportedProject) -> Blocks:
    yield Text(
        f"{'Wrote' if project.exported else 'Would write'} a metaharness project to "
        f"{shown_path(Path(project.project_dir))}, with {plural(project.held_in, 'held-in task')} and none of the "
        f"{project.withheld:,} held out."
    )
    yield Action("To run it, with no cap on rollouts and no gate", project.run_command)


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
