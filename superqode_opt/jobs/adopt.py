"""`skills adopt` and `skills rollback`: the only jobs that write a live file."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from superqode_opt.core.errors import CancelledError, InputError, RefusedError
from superqode_opt.core.files import shown_path
from superqode_opt.core.progress import Monitor
from superqode_opt.core.text import command_line, listing, plural
from superqode_opt.jobs.options import AdoptOptions, RollbackOptions
from superqode_opt.runs.adoption import (
    Adoption,
    adopt_snapshot,
    adoptions,
    check_adoptable,
    last_adoption,
    live_diff,
    live_file,
    live_place,
    roll_back,
    shown_place,
)
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.store import FinishedRun
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.description import kept_at
from superqode_opt.skill.passages import with_cuts_redone
from superqode_opt.skill.snapshot import MAIN, File, Snapshot
from superqode_opt.views import wording
from superqode_opt.views.blocks import Action, Blocks, Notice, Text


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
    run = FinishedRun.find(options.root, options.run)
    record = run.record
    force = options.force
    trading = options.allow_regressions and record.trade_skill_path is not None
    standing = wording.standing(record)
    if trading:
        standing = wording.standing_of_trade(record)
        record = replace(record.traded(), metadata=replace(record.metadata, allow_regressions=True))
        run = replace(run, record=record)
    _require_a_change(record, force=force, trading=trading)
    if options.live and options.edits is None:
        raise InputError("--live gates a subset of the edits. Give --edits, or leave --live out.")
    subset = _subset(record, options.edits)
    if subset:
        new = subset.snapshot
        standing = "No gate has seen this subset."
    else:
        new = _staged(run.folder.trade if trading else run.folder.staged, record, force=force)
    baseline = record.candidate.baseline
    live = run.live_path
    diff = live_diff(live, check_adoptable(run.project, live, new, expected=baseline, force=force), new)
    target = shown_place(live, baseline.changed_paths(new))

    gate_said = ""
    if subset and (options.live or not force):
        from superqode_opt.jobs.subset import gate_subset, plan_subset

        gate = plan_subset(run, subset)
        monitor.planned(gate.plan)
        if not options.live:
            raise InputError(
                "Nothing ran, and nothing changed. A subset of the edits is a new candidate: "
                "add --live to gate it, or --force to adopt it untested."
            )
        _ask(monitor, diff, f"Gate this and, if it passes, adopt it into {target}?")
        gate_said = gate_subset(gate, record.skill_name, monitor)
    else:
        drift = run.drift()
        _ask(monitor, diff, "\n".join((standing, *drift, f"Adopt this into {target}?")))
        for warning in drift:  # With --yes, the question is not shown.
            logging.getLogger(__name__).warning("%s", warning)
    edits = tuple(sorted(set(options.edits or ()))) if subset else ()
    adoption = adopt_snapshot(
        run.project, live, new, expected=baseline, name=record.skill_name, run=record.name, force=force, edits=edits
    )
    return Adopted(adoption, run.project, edits or tuple(edit.number for edit in record.edits), gate_said)


def roll_back_skill(options: RollbackOptions, monitor: Monitor) -> Adopted:
    root = options.root
    adoption = last_adoption(root, options.skill)
    if adoption is None:
        names = sorted({each.name for each in adoptions(root) if not each.rolled_back})
        ending = f". These are: {listing(names)}." if names else ", so there is nothing to roll back."
        raise InputError(f'Nothing is adopted for "{options.skill}" under {root.resolve()}{ending}')
    if options.force or not adoption.changed_since():
        _ask(monitor, adoption.rollback_diff(), f"Roll {adoption.place} back to before {adoption.run}?")
    undone = roll_back(root, adoption, force=options.force)
    return Adopted(undone, root, undone.edits)


def _require_a_change(record: RunRecord, *, force: bool, trading: bool) -> None:
    """Unless forced, it must be one that the run does not speak against."""
    trade = " Add --allow-regressions to take its trade." if record.trade_skill_path and not trading else ""
    if trade and not record.edits:
        raise InputError(f"Run {record.name} has only a change that did not pass the gate.{trade}")
    if not record.edits or record.live_path is None:
        problem = "has no live file to replace." if record.edits else f"staged no change. {record.summary}"
        raise InputError(f"Run {record.name} {problem}")
    anyway = "Use --force to adopt it all the same."
    if force:
        return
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
    main = place / Path(record.staged_skill_path).name
    gated = record.candidate.snapshot
    files = {}
    for path, file in {MAIN: File(gated.text), **gated.files}.items():
        files[path] = replace(live_file(main, kept_at(path)) or file, executable=file.executable)
    staged = Snapshot(files.pop(MAIN).text, files)
    if (edited := gated.changed_paths(staged)) and not force:
        problem = "was edited after the gate passed it. Gate it with `skillopt check`, then adopt with --force."
        raise InputError.at(live_place(main, kept_at(edited[0])), None, problem)
    return staged


def _ask(monitor: Monitor, diff: str, question: str) -> None:
    if not monitor.confirm(diff, question):
        raise CancelledError("Nothing changed.")


def adoption_view(result: Adopted) -> Blocks:
    adoption = result.adoption
    yield Notice(result.gate, "remark")
    if adoption.rolled_back:
        yield Text(f"Rolled {adoption.place} back to before {adoption.run}.")
        return
    adopted = adoption.run
    if adoption.edits:
        noun = "edits" if len(adoption.edits) > 1 else "edit"
        adopted = f"{noun} {', '.join(map(str, adoption.edits))} of {adoption.run}"
    yield Action(f"Adopted {adopted} into {adoption.place}. To undo that", rollback_command(adoption.name, result.root))


def rollback_command(skill: str, root: Path) -> str:
    return command_line("skills", "rollback", skill, root=None if root.resolve() == Path.cwd() else shown_path(root))
