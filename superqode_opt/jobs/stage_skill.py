"""`skillopt stage` and `skills revise`: the pipeline, with a person's version of a skill in the place of a search."""

import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from os import environ
from pathlib import Path
from typing import Any

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest, shown_path, write_atomically
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.core.settings import settings_of
from superqode_opt.jobs.gating import objective_of
from superqode_opt.jobs.optimize_skill import OPTIMIZE, SHRINK, job_on, optimize_skill, shrink_skill
from superqode_opt.jobs.options import OptimizeSkillOptions, ReviseOptions, ShrinkOptions, StageOptions
from superqode_opt.jobs.pipeline import run_pipeline
from superqode_opt.jobs.project import load_project
from superqode_opt.jobs.skills import read_change, skills_dir_of
from superqode_opt.runs.options import Revision
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.resuming import FOLDER_INPUT, with_stored_options
from superqode_opt.runs.run_folder import check_output
from superqode_opt.runs.store import FinishedRun, Shortlist
from superqode_opt.search.engine import WAS_GIVEN
from superqode_opt.search.leaks import objections
from superqode_opt.search.shrinking.cuts import untested_cuts
from superqode_opt.skill import git
from superqode_opt.skill.candidate import Candidate, revised
from superqode_opt.skill.folder import write_file
from superqode_opt.skill.options import Bounds
from superqode_opt.skill.skill import SKILL_FILE, load_skill, with_folder
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.views import wording
from superqode_opt.views.ci_files import ci_files

STAGE = ("skillopt", "stage")
ANY_CUT = Bounds(max_edits=sys.maxsize, max_changed_lines=sys.maxsize, max_removed_share=1)
"""For a candidate that is shorter, since the usual bounds forbid a large cut."""


def stage_skill(given: StageOptions, monitor: Monitor) -> RunRecord | Plan:
    with ci_files(" ".join(STAGE), given.root, given.junit, given.summary, given.page) as files:
        result = _stage(replace(given, junit=None, summary=None), monitor)
        if isinstance(result, Plan):
            files.write_unrun(result.subject)
        else:
            files.write_staged(result)
    return result


def _stage(given: StageOptions, monitor: Monitor) -> RunRecord | Plan:
    if given.split == "held-out":
        raise InputError(
            "--split held-out cannot stage a candidate, because it must pass the gate on the held-in tasks first. "
            "Use --split all, or `skillopt check --split held-out`."
        )
    # A resume finds both files where the run found them, and compares their contents.
    options = with_stored_options(replace(given, baseline=None, candidate=None) if given.resume else given, STAGE)
    options = replace(
        options, baseline=given.baseline or options.baseline, candidate=given.candidate or options.candidate
    )
    if options.baseline is None or options.candidate is None:
        raise InputError("Give --baseline and --candidate, or --resume RUN.")
    skills_dir = skills_dir_of(options.harness)
    skill, edited = read_change(options.baseline, options.candidate, options.root, skills_dir, options.bounds)
    if skill is None:
        problem = f"is not in {options.baseline}, so it has no baseline. Name one with --baseline."
        raise InputError.at(edited.path or options.candidate, None, problem)
    project = load_project(options, options.harness, skill, edited, split=options.split, resumed=bool(options.resume))
    skill, edited = project.versions
    candidate = Candidate.between(skill.snapshot, edited.snapshot, "Made outside superqode-opt.")
    objective = objective_of(project, options.margin)
    if objective.margin is not None:
        skill = replace(skill, bounds=replace(ANY_CUT, **options.given_bounds))
    tasks = project.task_file
    if not options.revision and (found := objections(skill, candidate, candidate.edits, tasks)):
        raise InputError.at(edited.path or options.candidate, None, " ".join(found))
    if options.output:
        check_output(options.output, force=options.force, inputs=[edited.path])
    inputs = {
        "skill": digest(skill.text),
        FOLDER_INPUT: digest(*(Snapshot("", side.files).digest for side in (skill, edited))),
        "candidate": digest(edited.text),
    }
    dropped = untested_cuts(skill.snapshot, edited.snapshot, tasks.tasks)
    job = replace(
        job_on(project, STAGE, skill, Shortlist(finalists=(candidate.edits,), stop_reason=WAS_GIVEN), inputs),
        warnings=edited.warnings + wording.dropped_untested(dropped),
        objective=objective,
        token_count=project.harness.token_count,
        guards_cuts=not options.cut_untested,
    )
    baseline_at, candidate_at = (str(each.path.absolute()) if each.path else None for each in (skill, edited))
    if options.baseline.startswith(git.PREFIX):
        baseline_at = options.baseline
    stored = replace(options, harness=project.spec_path, tasks=tasks.path, baseline=baseline_at, candidate=candidate_at)
    return run_pipeline(job, stored, monitor)


_SKILL_COMMANDS: dict[tuple[str, ...], tuple[Any, Callable[[Any, Monitor], Any]]] = {
    OPTIMIZE: (OptimizeSkillOptions, optimize_skill),
    SHRINK: (ShrinkOptions, shrink_skill),
    STAGE: (StageOptions, stage_skill),
}


def command_of(run: FinishedRun) -> tuple[Any, Callable[[Any, Monitor], Any]]:
    """The options class and the function of the command that made the run."""
    command = run.header.command
    if command not in _SKILL_COMMANDS:
        problem = f"was made by `{' '.join(command)}`, and this is only for a run on a skill."
        raise InputError.at(run.folder.path, None, problem)
    return _SKILL_COMMANDS[command]


def revise_run(options: ReviseOptions, monitor: Monitor) -> RunRecord | Plan:
    if options.candidate:
        return revise(options, monitor)
    draft, files = write_draft(options)
    open_editor(files)
    result = revise(replace(options, candidate=draft), monitor)
    if isinstance(result, Plan):
        monitor.noted(f"Your draft is kept. To gate it, add: {shlex.join(['--from', str(draft), '--live'])}")
    return result


def revise(options: ReviseOptions, monitor: Monitor) -> RunRecord | Plan:
    if options.candidate is None:
        raise InputError("Give the revised skill with --from PATH.")
    source = _Source(options)
    staged = source.staged
    skill = with_folder(load_skill(options.candidate), options.root).without_private_of(source.baseline)
    version = skill.snapshot if skill.folder else staged.snapshot.with_text(skill.text)
    if version == staged.snapshot:
        raise InputError.at(options.candidate, None, "is the same as the staged change, so there is nothing to gate.")
    if options.output:
        check_output(options.output, force=options.force, inputs=[options.candidate])
    return source.run(revised(staged, version), options.candidate, monitor, live=options.live)


def write_draft(options: ReviseOptions) -> tuple[Path, list[Path]]:
    """A copy of the staged skill in the run's folder, and its changed files. A draft that is there is kept."""
    source = _Source(options)
    draft = source.folder.draft
    staged = source.staged
    source.run(staged, draft, Monitor(), live=False)  # Whatever would refuse the run does so before any typing.
    if not (draft / SKILL_FILE).exists():
        for path, file in staged.snapshot.files.items():
            if not path.startswith("../"):
                write_file(draft / path, file)
        write_atomically(draft / SKILL_FILE, staged.text)
    texts = [path for path in staged.baseline.changed_paths(staged.snapshot) if staged.snapshot.text_of(path)]
    return Path(shown_path(draft)), [draft / (path or SKILL_FILE) for path in texts] or [draft / SKILL_FILE]


def open_editor(files: Sequence[Path]) -> None:
    """Returns when the editor does. What it prints stays off stdout, which may be for JSON."""
    editor = environ.get("VISUAL") or environ.get("EDITOR") or (sys.stdin.isatty() and shutil.which("vi"))
    instead = f"or edit {shown_path(files[0])} and give its skill's folder to --from."
    if not editor:
        raise InputError(f"There is no editor to open. Set EDITOR, {instead}")
    try:
        code = subprocess.run([*shlex.split(editor), *files], stdout=2, check=False).returncode
    except (OSError, ValueError) as error:
        raise InputError(f"The editor `{editor}` cannot be started: {error}. Mend EDITOR, {instead}") from None
    if code:
        raise InputError(f"The editor `{editor}` ended with status {code}, so nothing was gated.")


class _Source:
    """The run that is being revised. Its own command runs again, with the flags that were given now."""

    def __init__(self, given: ReviseOptions) -> None:
        run = FinishedRun.find(given.root, given.run)
        record = run.record.advised()
        run = replace(run, record=record)
        self.folder = run.folder
        place = run.folder.path
        kind, self._command = command_of(run)
        if record.kind != "skill":
            problem = "changes several skills. Adopt it and edit them, then gate them with `skillopt check --changed`."
            raise InputError.at(place, None, problem)
        if not record.edits:
            raise InputError.at(place, None, "staged no change to revise. To gate your own, use `skillopt stage`.")
        if run.adoption:
            raise InputError.at(place, None, "was adopted. Undo that with `skills rollback`, and then revise it.")
        if given.output and given.output.resolve() == place.resolve():
            raise InputError.at(place, None, "is the run that is being revised. Give another --output.")

        options = run.options(kind)
        self.baseline = run.baseline(options.bounds)
        self.staged = replace(record.candidate, baseline=self.baseline.snapshot)
        changes: dict[str, Any] = {"output": None, "force": False, "reflection_lm": "none", "max_metric_calls": 0}
        for name, setting in settings_of(ReviseOptions).items():
            if name not in ("run", "candidate", "root") and getattr(given, name) != setting.default:
                changes[name] = getattr(given, name)
        if kind is StageOptions and not options.baseline.startswith(git.PREFIX):  # The staged file may be gone by now.
            changes["candidate"] = str(place / Path(record.staged_skill_path).relative_to(record.output_dir))
        self._options = replace(options, **changes)

    def run(self, candidate: Candidate, given_as: Path, monitor: Monitor, *, live: bool) -> RunRecord | Plan:
        revision = Revision(str(self.folder.path), shown_path(given_as), candidate.edits)
        result: RunRecord | Plan = self._command(replace(self._options, revision=revision, live=live), monitor)
        return result
