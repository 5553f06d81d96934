"""`skills adopt` and `skills rollback`: the only jobs that write a live file."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from superqode_opt.core.errors import CancelledError, InputError, RefusedError
from superqode_opt.core.progress import Monitor
from superqode_opt.core.text import listing, plural
from superqode_opt.jobs.options import AdoptOptions, RollbackOptions
from superqode_opt.runs.adoption import (
    adopt_snapshot,
    adoptions,
    changed_since,
    check_adoptable,
    last_adoption,
    place_of,
    roll_back,
    rollback_diff,
    shown_place,
)
from superqode_opt.runs.adoption_history import Adoption
from superqode_opt.runs.drift import drift_warning
from superqode_opt.runs.live_files import live_snapshot
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.run_folder import find_run, shown_path
from superqode_opt.runs.store import project_of, read_record
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.description import kept_at
from superqode_opt.skill.diff import snapshot_diff
from superqode_opt.skill.passages import with_cuts_redone
from superqode_opt.skill.snapshot import MAIN, Snapshot
from superqode_opt.views import wording


@dataclass(frozen=True)
class Adopted:
    """The result of an adoption or of its rollback."""

    adoption: Adoption
    root: Path
    """The project that remembers it."""
    edits: tuple[int, ...] = ()
    gate: str = ""
    """What the gate said of a subset of the edits."""

    def document(self) -> dict[str, object]:
        facts = {key: getattr(self.adoption, key) for key in ("name", "path", "run", "state")}
        return {"ok": True, **facts, "edits": self.edits or None}


def adopt_run(options: AdoptOptions, monitor: Monitor) -> Adopted:
    """Some of the edits are a new candidate, which goes through the gate first."""
    edits = options.edits
    force = options.force
    folder = find_run(options.root, options.run)
    record = read_record(folder)
    project = project_of(folder, record, options.root)
    trading = options.allow_regressions and record.trade_skill_path is not None
    place, standing = folder.staged, wording.standing(record)
    if trading:
        place, standing = folder.trade, wording.standing_of_trade(record)
        record = replace(record.traded(), metadata=replace(record.metadata, allow_regressions=True))
    path = project / _live_path(record, force=force, trading=trading)
    subset = _subset(record, edits)
    if options.live and edits is None:
        raise InputError("--live gates a subset of the edits. Give --edits, or leave --live out.")
    baseline, new = record.candidate.baseline, subset.snapshot if subset else _staged(place, record, force=force)
    current = check_adoptable(project, path, new, expected=baseline, force=force)
    touched = {each: new.files[each] for each in baseline.changed_paths(new) if each in new.files}
    diff = snapshot_diff(current, Snapshot(new.text, touched), shown_path(path).lstrip("/"))
    target = shown_place(path, baseline, new)
    drift = None
    gate_said = ""

    if subset and (options.live or not force):
        from superqode_opt.jobs.subset import gate_subset, plan_subset

        gate = plan_subset(folder, record, subset, project)
        monitor.planned(gate.plan)
        if not options.live:
            raise InputError(
                "Nothing ran, and nothing changed. A subset of the edits is a new candidate: "
                "add --live to gate it, or --force to adopt it untested."
            )
        _ask(monitor, diff, f"Gate this and, if it passes, adopt it into {target}?")
        gate_said = gate_subset(gate, record.skill_name, monitor)
    else:
        standing = "No gate has seen this subset." if subset else standing
        drift = drift_warning(record, project)
        _ask(monitor, diff, "\n".join(filter(None, (standing, drift, f"Adopt this into {target}?"))))
    if drift:  # With --yes, the question is not shown.
        logging.getLogger(__name__).warning("%s", drift)
    adoption = adopt_snapshot(
        project,
        path,
        new,
        expected=baseline,
        name=record.skill_name,
        run=record.name,
        force=force,
        edits=tuple(sorted(set(edits))) if subset and edits else (),
    )
    adopted = adoption.edits or tuple(edit.number for edit in record.edits)
    return Adopted(adoption, project, adopted, gate_said)


def roll_back_skill(options: RollbackOptions, monitor: Monitor) -> Adopted:
    root = options.root
    adoption = last_adoption(root, options.skill)
    if adoption is None:
        names = sorted({each.name for each in adoptions(root) if not each.rolled_back})
        ending = f". These are: {listing(names)}." if names else ", so there is nothing to roll back."
        raise InputError(f'Nothing is adopted for "{options.skill}" under {root.resolve()}{ending}')
    if options.force or not changed_since(adoption):
        question = f"Roll {place_of(adoption)} back to before {adoption.run}?"
        _ask(monitor, rollback_diff(adoption), question)
    undone = roll_back(root, adoption, force=options.force)
    return Adopted(undone, root, undone.edits)


def _live_path(record: RunRecord, *, force: bool, trading: bool) -> str:
    trade = " Add --allow-regressions to take its trade." if record.trade_skill_path and not trading else ""
    if not record.edits or record.live_path is None:
        problem = "has no live file to replace." if record.edits else f"staged no change. {record.summary}{trade}"
        raise InputError(f"Run {record.name} {problem}")
    anyway = "Use --force to adopt it all the same."
    if force:
        return record.live_path
    if record.outdated:
        raise InputError(f"Run {record.name}: {record.advice_reason} {anyway} To draw them:\n  {record.advice_command}")
    if (record.verdict == "regressed" and not trading) or (record.held_out and record.held_out.worse):
        raise RefusedError(f"Run {record.name} regressed. {record.summary}{trade or f' {anyway}'}")
    if errors := [task_id for totals in (record.held_in, record.held_out) if totals for task_id in totals.errors]:
        raise RefusedError(
            f"Run {record.name} could not be measured on {listing(errors)}, so it is not proved. {anyway}"
        )
    if record.advice == "keep":
        raise RefusedError(f"Run {record.name} advises keeping the skill as it is. {record.advice_reason} {anyway}")
    return record.live_path


def _subset(record: RunRecord, numbers: Collection[int] | None) -> Candidate | None:
    """None where every edit is wanted: that is the staged candidate, which has passed the gate."""
    if numbers is None:
        return None
    unknown = sorted(set(numbers) - {edit.number for edit in record.edits})
    if unknown or not numbers:
        problem = f"has no edit {unknown[0]}" if unknown else "was given no edit to adopt"
        count = plural(len(record.edits), "edit")
        raise InputError(f"Run {record.name} {problem}. It has {count}, from 1; `skills review` shows them.")
    kept = tuple(edit.edit for edit in record.edits if edit.number in numbers)
    if len(kept) == len(record.edits):
        return None
    subset = Candidate(record.candidate.baseline, kept)
    return with_cuts_redone(subset) if record.passages else subset


def _staged(place: Path, record: RunRecord, *, force: bool) -> Snapshot:
    """As the run's folder holds it. A copy of that folder may have lost its run bits, so those are the record's."""
    main, gated = place / Path(record.staged_skill_path).name, record.candidate.snapshot
    on_disk = live_snapshot(main, map(kept_at, gated.files))
    files = {
        path: replace(found, executable=file.executable)
        for path, file in gated.files.items()
        if (found := on_disk.files.get(kept_at(path)))
    }
    staged = Snapshot(on_disk.text if main.exists() else gated.text, {**gated.files, **files})
    if (edited := gated.changed_paths(staged)) and not force:
        problem = "was edited after the gate passed it. Gate it with `skillopt check`, then adopt with --force."
        raise InputError.at(main if edited[0] == MAIN else place / kept_at(edited[0]), None, problem)
    return staged


def _ask(monitor: Monitor, diff: str, question: str) -> None:
    if not monitor.confirm(diff, question):
        raise CancelledError("Nothing changed.")
