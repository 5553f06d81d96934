"""The gate for some of a run's edits: on the held-in tasks, with the options that the run had."""

from dataclasses import replace
from pathlib import Path

from superqode_opt.core.errors import InputError, RefusedError, RolloutError
from superqode_opt.core.progress import Monitor
from superqode_opt.core.text import listing, plural
from superqode_opt.jobs.comparing import PlannedComparisons, plan_comparisons, skill_pairings, unmeasured
from superqode_opt.jobs.earlier_run import SKILL_COMMANDS, baseline_of, options_of
from superqode_opt.jobs.inputs import choose_files
from superqode_opt.jobs.options import OptimizeSkillOptions, ShrinkOptions, StageOptions
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.results import Totals
from superqode_opt.runs.resuming import header_of
from superqode_opt.runs.run_folder import RunFolder
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.shrinkable import Shrinkable
from superqode_opt.skill.tokens import TokenCount
from superqode_opt.tasks.models import with_copies
from superqode_opt.views import wording

_UNTESTED = "Use --force without --live to adopt it untested."


def plan_subset(folder: RunFolder, record: RunRecord, subset: Candidate, project: Path) -> PlannedComparisons:
    options = _options_of(folder, record, project)
    baseline = baseline_of(record, project, options.bounds)
    version = replace(subset, baseline=baseline.snapshot).snapshot
    bounded = Shrinkable.of(baseline, TokenCount()) if isinstance(options, ShrinkOptions) else baseline
    if violations := bounded.violations(version):
        raise InputError(f"These edits are out of bounds without the others. {violations[0]} {_UNTESTED}")
    files = choose_files(options.harness, options)
    file, candidate = files.read_tasks(), replace(baseline, text=version.text, files=version.files)
    pairings = skill_pairings(baseline, candidate, files, file, "held-in", options)
    gate = plan_comparisons(f"skill {baseline.name}", pairings, options)
    held_in = with_copies(file, (pair.model for pair in pairings[1:])).in_split("held-in")
    plan = gate.design.plan
    warnings = list(plan.warnings)
    if plan.model != record.metadata.model:
        warnings.append(f"The run used {record.metadata.model}, and this gate uses {plan.model}.")
    if {task.id for task in held_in} != {row.id for row in record.tasks if row.split == "held-in"}:
        warnings.append("The held-in tasks have changed since the run. The gate uses them as they are now.")
    elif file.fingerprint != header_of(folder).inputs.get("tasks"):
        warnings.append("The task file has changed since the run. The gate uses it as it is now.")
    subject = f"{len(subset.edits)} of {plural(len(record.edits), 'edit')} to {plan.subject}"
    return replace(gate, design=replace(gate.design, plan=replace(plan, subject=subject, warnings=tuple(warnings))))


def gate_subset(gate: PlannedComparisons, subset: Candidate, monitor: Monitor) -> str:
    """What the gate found, in a sentence. Raises unless the subset passes."""
    answers, journal = gate.run(monitor, subset.examples)
    for pairing, answer in zip(gate.pairings, answers, strict=True):
        decision, where = answer.decision, f" on {pairing.model}" if len(answers) > 1 else ""
        if decision.verdict == "regressed" or (decision.comparison.regressed and decision.objection == "no_gain"):
            harm = wording.objection([Totals.of(decision.comparison)])
            raise RefusedError(f"The gate refused this subset{where}: it {harm}. Nothing changed.")
        if decision.verdict is None:
            raise RolloutError(f"{unmeasured(decision.comparison)}\nNothing changed.")
    totals = Totals.of(answers[0].decision.comparison)
    return (
        f"The gate passed the subset in {plural(journal.paid.total(), 'rollout')}: held-in tasks went from "
        f"{wording.percent(totals.baseline_score)} to {wording.percent(totals.best_score)}, and it broke "
        f"{listing(totals.broken) or 'none'}. The run's held-out verdict was for all the edits together."
    )


def _options_of(
    folder: RunFolder, record: RunRecord, project: Path
) -> OptimizeSkillOptions | ShrinkOptions | StageOptions:
    if not folder.journal.exists():
        raise InputError.at(folder.journal, None, f"is missing, so a subset cannot be gated. {_UNTESTED}")
    header = header_of(folder)
    if header.command not in SKILL_COMMANDS or record.kind != "skill":
        origin = f"this {record.kind} run of `{' '.join(header.command)}`"
        raise InputError(f"Only one skill's edits can be gated as a subset, and not those of {origin}. {_UNTESTED}")
    options: OptimizeSkillOptions | ShrinkOptions | StageOptions = options_of(header, record, project)
    return options
