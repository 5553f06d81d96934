"""The public functions. Each takes the flags of one command as keywords, and blocks until it is done."""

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
from superqode_opt.jobs.starting.draft import STOPPED, Drafted
from superqode_opt.jobs.starting.draft_plan import DraftPlan
from superqode_opt.jobs.table import JOBS, load
from superqode_opt.keywords import (
    AdoptKeywords,
    CheckKeywords,
    CommentKeywords,
    CoverageKeywords,
    DraftKeywords,
    EvaluateKeywords,
    ImportKeywords,
    OptimizeSkillKeywords,
    OverruleKeywords,
    ReviseKeywords,
    RollbackKeywords,
    RootKeywords,
    ShrinkKeywords,
    StrPath,
    TriggersKeywords,
)
from superqode_opt.runs.adoption_history import Adoption
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.run_folder import find_run
from superqode_opt.runs.store import read_record
from superqode_opt.views.collisions import TriggersReport
from superqode_opt.views.coverage import CoverageReport
from superqode_opt.views.documents import ChangesReport, CheckReport, EvalReport

OnProgress = Callable[[Progress], object] | None

_log = logging.getLogger("superqode_opt")
_log.addHandler(logging.NullHandler())  # With no handler at all, Python would print warnings.


def evaluate(*, live: bool = False, on_progress: OnProgress = None, **flags: Unpack[EvaluateKeywords]) -> EvalReport:
    """Score a harness on tasks, and gate any variants, as `harness eval` does.

    Without `live`, no model is called and the report holds the plan. A regression is a result, and does not raise.
    """
    return cast(EvalReport, _run("harness eval", on_progress, {**flags, "live": live}))


@overload
def optimize_skill(
    skill: StrPath | None = None,
    *,
    live: Literal[True],
    on_progress: OnProgress = None,
    **flags: Unpack[OptimizeSkillKeywords],
) -> RunRecord: ...
@overload
def optimize_skill(
    skill: StrPath | None = None,
    *,
    live: Literal[False] = False,
    on_progress: OnProgress = None,
    **flags: Unpack[OptimizeSkillKeywords],
) -> Plan: ...
@overload
def optimize_skill(
    skill: StrPath | None = None, *, live: bool, on_progress: OnProgress = None, **flags: Unpack[OptimizeSkillKeywords]
) -> RunRecord | Plan: ...
def optimize_skill(
    skill: StrPath | None = None,
    *,
    live: bool = False,
    on_progress: OnProgress = None,
    **flags: Unpack[OptimizeSkillKeywords],
) -> RunRecord | Plan:
    """Search for small edits to a skill, gate and prove them, and stage the winner, as `skills optimize` does.

    Without `live`, no model is called and the plan is returned. The live file is never written: `adopt` does that.
    """
    return cast(RunRecord | Plan, _run("skills optimize", on_progress, {**flags, "skill": skill, "live": live}))


@overload
def shrink_skill(
    skill: StrPath | None = None,
    *,
    live: Literal[True],
    on_progress: OnProgress = None,
    **flags: Unpack[ShrinkKeywords],
) -> RunRecord: ...
@overload
def shrink_skill(
    skill: StrPath | None = None, *, live: bool = False, on_progress: OnProgress = None, **flags: Unpack[ShrinkKeywords]
) -> RunRecord | Plan: ...
def shrink_skill(
    skill: StrPath | None = None, *, live: bool = False, on_progress: OnProgress = None, **flags: Unpack[ShrinkKeywords]
) -> RunRecord | Plan:
    """Make a skill shorter, prove that the tasks lose nothing, and stage the result, as `skills shrink` does.

    Without `live`, no model is called and the plan is returned. The live file is never written: `adopt` does that.
    """
    return cast(RunRecord | Plan, _run("skills shrink", on_progress, {**flags, "skill": skill, "live": live}))


def coverage(
    skill: StrPath, *, live: bool = False, on_progress: OnProgress = None, **flags: Unpack[CoverageKeywords]
) -> CoverageReport:
    """Find out whether each passage of a skill is needed, redundant or untested, as `skills coverage` does.

    Without `live`, no model is called and the report holds the plan.
    """
    return cast(CoverageReport, _run("skills coverage", on_progress, {**flags, "live": live}, skill=skill))


def check(
    *,
    baseline: StrPath,
    candidate: StrPath,
    live: bool = False,
    on_progress: OnProgress = None,
    **flags: Unpack[CheckKeywords],
) -> CheckReport:
    """Check a candidate's bounds and, with `tasks` and `live`, gate it, as `skillopt check` does.

    A candidate that fails is a result, and does not raise.
    """
    return cast(
        CheckReport,
        _run("skillopt check", on_progress, {**flags, "live": live}, baseline=baseline, candidate=candidate),
    )


def check_changed(
    *, baseline: str, live: bool = False, on_progress: OnProgress = None, **flags: Unpack[CheckKeywords]
) -> ChangesReport:
    """Gate every skill that differs from `baseline`, which is git:REF, as `skillopt check --changed` does."""
    return cast(
        ChangesReport, _run("skillopt check", on_progress, {**flags, "live": live}, baseline=baseline, changed=True)
    )


def triggers(
    *skills: StrPath, live: bool = False, on_progress: OnProgress = None, **flags: Unpack[TriggersKeywords]
) -> TriggersReport:
    """Find which skills take each other's queries, as `skills triggers` does. With none named, all are tested."""
    return cast(TriggersReport, _run("skills triggers", on_progress, {**flags, "live": live}, skills=skills))


def draft_tasks(
    skill: StrPath, *, live: bool = False, on_progress: OnProgress = None, **flags: Unpack[DraftKeywords]
) -> Drafted | DraftPlan | Plan:
    """Have a model add tasks to the skill's task file, as `tasks draft` does. Without `live`, it gives the plan."""
    result: Drafted | DraftPlan | Plan = _run("tasks draft", on_progress, {**flags, "live": live}, skill=skill)
    if isinstance(result, Drafted) and STOPPED in result.errors:
        raise KeyboardInterrupt(STOPPED)
    return result


def import_tasks(skill: StrPath, *, live: bool = False, **flags: Unpack[ImportKeywords]) -> ImportReport:
    """Draft tasks from agents' conversation logs, as `tasks import` does. `agent` is its `--from`.

    Without `live`, no model is called and the report holds what would be sent.
    """
    report: ImportReport = _run("tasks import", None, {**flags, "live": live}, skill=skill)
    if STOPPED in report.errors:
        raise KeyboardInterrupt(STOPPED)
    return report


def adopt(
    run: RunRecord | StrPath, *, live: bool = False, on_progress: OnProgress = None, **flags: Unpack[AdoptKeywords]
) -> Adoption:
    """Write a run's staged text, or some of its edits, to the live file, as `skills adopt --yes` does.

    `run` is a record, a run's folder, its name, or "latest". Raises RefusedError where the gate says no.
    """
    return cast(Adoption, _run("skills adopt", on_progress, {**flags, "live": live}, run=_reference(run)).adoption)


@overload
def revise(
    run: RunRecord | StrPath,
    candidate: StrPath,
    *,
    live: Literal[True],
    on_progress: OnProgress = None,
    **flags: Unpack[ReviseKeywords],
) -> RunRecord: ...
@overload
def revise(
    run: RunRecord | StrPath,
    candidate: StrPath,
    *,
    live: bool = False,
    on_progress: OnProgress = None,
    **flags: Unpack[ReviseKeywords],
) -> RunRecord | Plan: ...
def revise(
    run: RunRecord | StrPath,
    candidate: StrPath,
    *,
    live: bool = False,
    on_progress: OnProgress = None,
    **flags: Unpack[ReviseKeywords],
) -> RunRecord | Plan:
    """Gate your version of a run's change and stage it as a new run, as `skills revise --from` does.

    `candidate` is a SKILL.md or a skill's folder. Without `live`, no model is called and the plan is returned.
    """
    return cast(
        RunRecord | Plan,
        _run("skills revise", on_progress, {**flags, "live": live}, run=_reference(run), candidate=candidate),
    )


def overrule(
    run: RunRecord | StrPath,
    task: str,
    *,
    side: Literal["baseline", "candidate"],
    passed: bool,
    why: str,
    **flags: Unpack[OverruleKeywords],
) -> RunRecord:
    """Put a person's ruling on a judge check in the place of the judge's, as `skills overrule` does.

    No model is called. Raises SuperqodeOptError, with the ruling stored, where the verdict now needs more samples.
    """
    ruling = {"task": task, "side": side, "passed": passed, "failed": not passed, "why": why}
    return cast(RunRecord, _run("skills overrule", None, flags, run=_reference(run), **ruling))


def comment(run: RunRecord | StrPath, task: str | None = None, **flags: Unpack[CommentKeywords]) -> Commented:
    """Add a person's remark to the task file as a judge check, as `skills comment --yes` does."""
    return cast(Commented, _run("skills comment", None, {**flags, "task": task}, run=str(_reference(run))))


def rollback(skill: StrPath, **flags: Unpack[RollbackKeywords]) -> Adoption:
    """Undo a skill's last adoption, as `skills rollback --yes` does."""
    return cast(Adoption, _run("skills rollback", None, flags, skill=skill).adoption)


def load_run(run: RunRecord | StrPath, **flags: Unpack[RootKeywords]) -> RunRecord:
    """The record of a finished run, given its folder, its name, "latest", or a record to read anew."""
    named = from_keywords(RunReference, flags, run=_reference(run))
    return read_record(find_run(named.root, named.run))


def _reference(run: RunRecord | StrPath) -> StrPath:
    return run.output_dir if isinstance(run, RunRecord) else run


def _run(name: str, on_progress: OnProgress, keywords: Mapping[str, object], /, **needed: object) -> Any:
    job = JOBS[name]
    options = from_keywords(load(job.options), keywords, **needed)
    try:
        return job.run(options, _Watcher(on_progress))
    except CancelledError as stopped:
        # A caller's `except Exception` must not swallow Ctrl-C and go on spending.
        raise KeyboardInterrupt(str(stopped)) from None


@dataclass(frozen=True)
class _Watcher(Monitor):
    on_progress: OnProgress

    def planned(self, plan: Plan) -> None:
        for warning in plan.warnings:
            _log.warning(warning)

    def progressed(self, progress: Progress) -> None:
        if self.on_progress is not None:
            self.on_progress(progress)
