"""The public functions. Each takes the flags of one command as keywords, and blocks until it is done.

Without `live`, no model is called, and the result is the plan or holds it. Only `adopt` and `rollback` write a skill.
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Unpack, cast, overload

from superqode_opt.core.errors import CancelledError
from superqode_opt.core.progress import Monitor, Plan, Progress
from superqode_opt.core.settings import from_keywords
from superqode_opt.extras.logs.job import ImportReport
from superqode_opt.jobs.comment import Commented
from superqode_opt.jobs.options import RunReference
from superqode_opt.jobs.starting.draft import STOPPED, Drafted, DraftPlan
from superqode_opt.jobs.table import JOBS, load
from superqode_opt.keywords import (
    AdoptFlags,
    CheckFlags,
    CommentFlags,
    CoverageFlags,
    DraftFlags,
    EvaluateFlags,
    ImportFlags,
    OptimizeFlags,
    OverruleFlags,
    ReviseFlags,
    RollbackFlags,
    RootFlags,
    ShrinkFlags,
    StrPath,
    TriggersFlags,
)
from superqode_opt.runs.adoption import Adoption
from superqode_opt.runs.record import RunRecord, read_record
from superqode_opt.runs.run_folder import find_run
from superqode_opt.views.check import ChangesReport, CheckReport
from superqode_opt.views.collisions import TriggersReport
from superqode_opt.views.coverage import CoverageReport
from superqode_opt.views.evaluation import EvalReport

Named = StrPath | None
"""A skill's name or path. A run that is resumed needs none."""
RunOrName = RunRecord | StrPath
"""A record, a run's folder, its name, or "latest"."""

_log = logging.getLogger("superqode_opt")
_log.addHandler(logging.NullHandler())  # With no handler at all, Python would print warnings.


def evaluate(**flags: Unpack[EvaluateFlags]) -> EvalReport:
    """Score a harness on tasks, and gate any variants, as `harness eval` does. A regression is a result."""
    return cast(EvalReport, _run("harness eval", flags))


@overload
def optimize_skill(skill: Named = None, *, live: Literal[True], **flags: Unpack[OptimizeFlags]) -> RunRecord: ...
@overload
def optimize_skill(skill: Named = None, *, live: Literal[False] = ..., **flags: Unpack[OptimizeFlags]) -> Plan: ...
@overload
def optimize_skill(skill: Named = None, *, live: bool, **flags: Unpack[OptimizeFlags]) -> RunRecord | Plan: ...
def optimize_skill(skill: Named = None, *, live: bool = False, **flags: Unpack[OptimizeFlags]) -> RunRecord | Plan:
    """Search for small edits to a skill, gate and prove them, and stage the winner, as `skills optimize` does."""
    return cast(RunRecord | Plan, _run("skills optimize", {**flags, "skill": skill, "live": live}))


@overload
def shrink_skill(skill: Named = None, *, live: Literal[True], **flags: Unpack[ShrinkFlags]) -> RunRecord: ...
@overload
def shrink_skill(skill: Named = None, *, live: bool = ..., **flags: Unpack[ShrinkFlags]) -> RunRecord | Plan: ...
def shrink_skill(skill: Named = None, *, live: bool = False, **flags: Unpack[ShrinkFlags]) -> RunRecord | Plan:
    """Make a skill shorter, prove that the tasks lose nothing, and stage the result, as `skills shrink` does."""
    return cast(RunRecord | Plan, _run("skills shrink", {**flags, "skill": skill, "live": live}))


def coverage(skill: StrPath, **flags: Unpack[CoverageFlags]) -> CoverageReport:
    """Find out whether each passage of a skill is needed, redundant or untested, as `skills coverage` does."""
    return cast(CoverageReport, _run("skills coverage", flags, skill=skill))


def check(*, baseline: StrPath, candidate: StrPath, **flags: Unpack[CheckFlags]) -> CheckReport:
    """Check a candidate's bounds and, with `live`, gate it, as `skillopt check` does. A failure is a result."""
    return cast(CheckReport, _run("skillopt check", flags, baseline=baseline, candidate=candidate))


def check_changed(*, baseline: str, **flags: Unpack[CheckFlags]) -> ChangesReport:
    """Gate every skill that differs from `baseline`, which is git:REF, as `skillopt check --changed` does."""
    return cast(ChangesReport, _run("skillopt check", flags, baseline=baseline, changed=True))


def triggers(*skills: StrPath, **flags: Unpack[TriggersFlags]) -> TriggersReport:
    """Find which skills take each other's queries, as `skills triggers` does. With none named, all are tested."""
    return cast(TriggersReport, _run("skills triggers", flags, skills=skills))


def draft_tasks(skill: StrPath, **flags: Unpack[DraftFlags]) -> Drafted | DraftPlan | Plan:
    """Have a model add tasks to the skill's task file, as `tasks draft` does."""
    return cast(Drafted | DraftPlan | Plan, _run("tasks draft", flags, skill=skill))


def import_tasks(skill: StrPath, **flags: Unpack[ImportFlags]) -> ImportReport:
    """Draft tasks from agents' conversation logs, as `tasks import` does. `agent` is its `--from`."""
    return cast(ImportReport, _run("tasks import", flags, skill=skill))


def adopt(run: RunOrName, **flags: Unpack[AdoptFlags]) -> Adoption:
    """Write a run's edits to the live file, as `skills adopt --yes` does. Raises RefusedError if the gate says no."""
    return cast(Adoption, _run("skills adopt", flags, run=_reference(run)).adoption)


@overload
def revise(run: RunOrName, candidate: StrPath, *, live: Literal[True], **flags: Unpack[ReviseFlags]) -> RunRecord: ...
@overload
def revise(
    run: RunOrName, candidate: StrPath, *, live: bool = ..., **flags: Unpack[ReviseFlags]
) -> RunRecord | Plan: ...
def revise(run: RunOrName, candidate: StrPath, *, live: bool = False, **flags: Unpack[ReviseFlags]) -> RunRecord | Plan:
    """Gate your version of a run's change, a SKILL.md or a folder, and stage it, as `skills revise --from` does."""
    result = _run("skills revise", {**flags, "live": live}, run=_reference(run), candidate=candidate)
    return cast(RunRecord | Plan, result)


def overrule(
    run: RunOrName,
    task: str,
    *,
    side: Literal["baseline", "candidate"],
    passed: bool,
    why: str,
    **flags: Unpack[OverruleFlags],
) -> RunRecord:
    """Put a person's ruling on a judge check in the place of the judge's, as `skills overrule` does.

    No model is called. Raises SuperqodeOptError, with the ruling stored, where the verdict now needs more samples.
    """
    ruling = {"task": task, "side": side, "passed": passed, "failed": not passed, "why": why}
    return cast(RunRecord, _run("skills overrule", flags, run=_reference(run), **ruling))


def comment(run: RunOrName, task: str | None = None, **flags: Unpack[CommentFlags]) -> Commented:
    """Add a person's remark to the task file as a judge check, as `skills comment --yes` does."""
    return cast(Commented, _run("skills comment", {**flags, "task": task}, run=_reference(run)))


def rollback(skill: StrPath, **flags: Unpack[RollbackFlags]) -> Adoption:
    """Undo a skill's last adoption, as `skills rollback --yes` does."""
    return cast(Adoption, _run("skills rollback", flags, skill=skill).adoption)


def load_run(run: RunOrName, **flags: Unpack[RootFlags]) -> RunRecord:
    """Read the record of a finished run."""
    named = from_keywords(RunReference, flags, run=_reference(run))
    return read_record(find_run(named.root, named.run))


def _reference(run: RunOrName) -> StrPath:
    return run.output_dir if isinstance(run, RunRecord) else run


def _run(name: str, flags: Mapping[str, Any], /, **needed: object) -> Any:
    job = JOBS[name]
    flags = dict(flags)
    watcher = _Watcher(flags.pop("on_progress", None))
    # A caller's `except Exception` must not swallow Ctrl-C and go on spending.
    try:
        result = job.run(from_keywords(load(job.options), flags, **needed), watcher)
    except CancelledError as stopped:
        raise KeyboardInterrupt(str(stopped)) from None
    if isinstance(result, Drafted | ImportReport) and STOPPED in result.errors:
        raise KeyboardInterrupt(STOPPED)
    return result


@dataclass(frozen=True)
class _Watcher(Monitor):
    on_progress: Callable[[Progress], object] | None

    def planned(self, plan: Plan) -> None:
        for warning in plan.warnings:
            _log.warning(warning)

    def progressed(self, progress: Progress) -> None:
        if self.on_progress is not None:
            self.on_progress(progress)
