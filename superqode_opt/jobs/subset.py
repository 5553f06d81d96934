"""The gate for some of a run's edits: on the held-in tasks, with the options that the run had."""

from dataclasses import replace

from superqode_opt.core.errors import InputError, RefusedError, RolloutError
from superqode_opt.core.progress import Monitor
from superqode_opt.core.text import listing, plural
from superqode_opt.jobs.gating import matches_of, unmeasured
from superqode_opt.jobs.measuring import Schedule, schedule
from superqode_opt.jobs.options import ShrinkOptions
from superqode_opt.jobs.project import load_project
from superqode_opt.jobs.stage_skill import command_of
from superqode_opt.runs.results import Totals
from superqode_opt.runs.store import FinishedRun
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.links import TokenCount
from superqode_opt.skill.skill import Shrinkable
from superqode_opt.views import wording
from superqode_opt.views.advice import NOTHING_TESTED, untested_in, with_causes

_UNTESTED = "Use --force without --live to adopt it untested."


def plan_subset(run: FinishedRun, subset: Candidate) -> Schedule:
    record = run.record
    if not run.folder.journal.exists():
        raise InputError.at(run.folder.journal, None, f"is missing, so a subset cannot be gated. {_UNTESTED}")
    if record.kind != "skill":
        origin = f"this {record.kind} run of `{' '.join(run.header.command)}`"
        raise InputError(f"Only one skill's edits can be gated as a subset, and not those of {origin}. {_UNTESTED}")
    options = run.options(command_of(run)[0])
    baseline = run.baseline(options.bounds)
    version = replace(subset, baseline=baseline.snapshot).snapshot
    bounded = Shrinkable.of(baseline, TokenCount()) if isinstance(options, ShrinkOptions) else baseline
    if violations := bounded.violations(version):
        raise InputError(f"These edits are out of bounds without the others. {violations[0]} {_UNTESTED}")
    candidate = replace(baseline, text=version.text, files=version.files)
    project = load_project(options, options.harness, baseline, candidate, split="held-in", resumed=True)

    warnings = []
    models = ", ".join(harness.label for harness in project.harnesses)
    if models != record.metadata.model:
        warnings.append(f"The run used {record.metadata.model}, and this gate uses {models}.")
    held_in_then = {row.id for row in record.tasks if row.split == "held-in" and not row.model}
    if {task.id for task in project.tasks} != held_in_then:
        warnings.append("The held-in tasks have changed since the run. The gate uses them as they are now.")
    elif project.task_file.fingerprint != run.header.inputs.get("tasks"):
        warnings.append("The task file has changed since the run. The gate uses it as it is now.")
    subject = f"{len(subset.edits)} of {plural(len(record.edits), 'edit')} to skill {baseline.name}"
    matches = matches_of(project, *project.versions, examples=subset.examples)
    return schedule(subject, options, [project], matches=matches, warnings=warnings)


def gate_subset(gate: Schedule, skill: str, monitor: Monitor) -> str:
    """What the gate found, in a sentence. Raises unless the subset passes."""
    measured = gate.run(monitor)
    for match in gate.matches:
        trial = measured.trials[match]
        if trial.verdict == "regressed" or (trial.comparison.regressed and trial.gained == "nothing"):
            where = f" on {match.candidate.model}" if len(gate.matches) > 1 else ""
            harm = wording.objection([Totals.of(trial.comparison)])
            raise RefusedError(f"The gate refused this subset{where}: it {harm}. Nothing changed.")
        if trial.verdict == "not checked":
            causes = with_causes(NOTHING_TESTED, trial.verdict, untested_in(trial.witness, skill))
            raise RolloutError(f"{causes}\nNothing changed. {_UNTESTED}")
        if trial.verdict is None:
            raise RolloutError(f"{unmeasured(trial.comparison)}\nNothing changed.")
    totals = Totals.of(measured.trials[gate.matches[0]].comparison)
    return (
        f"The gate passed the subset in {plural(measured.total.rollouts, 'rollout')}: held-in tasks went from "
        f"{totals.baseline_score:.0%} to {totals.best_score:.0%}, and it broke "
        f"{listing(totals.broken) or 'none'}. The run's held-out verdict was for all the edits together."
    )
