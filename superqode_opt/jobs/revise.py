"""`skills revise`: a run's own command again, with a person's version of its change in the place of the search."""

import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from os import environ
from pathlib import Path
from typing import Any

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import write_atomically
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.core.settings import settings_of
from superqode_opt.jobs.earlier_run import SKILL_COMMANDS, baseline_of, options_of
from superqode_opt.jobs.options import ReviseOptions
from superqode_opt.jobs.review import review
from superqode_opt.runs.live_files import write_file
from superqode_opt.runs.options import Revision
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.resuming import header_of
from superqode_opt.runs.run_folder import RunFolder, check_output, find_run, shown_path
from superqode_opt.runs.store import project_of
from superqode_opt.skill.candidate import Candidate, revised
from superqode_opt.skill.git import PREFIX
from superqode_opt.skill.skill import SKILL_FILE, Skill, load_skill, with_folder
from superqode_opt.views.blocks import Action, Blocks, Notice
from superqode_opt.views.run import run_view


@dataclass(frozen=True)
class _Source:
    """The run that is being revised."""

    folder: RunFolder
    baseline: Skill
    candidate: Candidate
    """On the skill's whole folder."""
    command: Callable[[Any, Monitor], RunRecord | Plan]
    options: Any
    """Its command's, with the flags that were given now."""

    def run(self, candidate: Candidate, given_as: Path, monitor: Monitor, *, live: bool) -> RunRecord | Plan:
        revision = Revision(str(self.folder.path), shown_path(given_as), candidate.edits)
        return self.command(replace(self.options, revision=revision, live=live), monitor)


@dataclass(frozen=True)
class KeptDraft:
    """What was typed in the editor, where nothing ran."""

    path: Path
    plan: Plan

    def document(self) -> dict[str, object]:
        return self.plan.document()


def revise_run(options: ReviseOptions, monitor: Monitor) -> RunRecord | Plan | KeptDraft:
    if options.candidate:
        return revise(options, monitor)
    draft, files = write_draft(options)
    open_editor(files)
    result = revise(replace(options, candidate=draft), monitor)
    if isinstance(result, Plan):
        return KeptDraft(draft, result)
    return result


def revised_view(result: RunRecord | Plan | KeptDraft) -> Blocks:
    if isinstance(result, KeptDraft):
        flags = shlex.join(["--from", str(result.path), "--live"])
        yield Notice(f"Nothing ran, and your draft is kept in {result.path}.", "remark")
        yield Action("To gate it, add", flags)
    else:
        yield from run_view(result)


def revise(options: ReviseOptions, monitor: Monitor) -> RunRecord | Plan:
    if options.candidate is None:
        raise InputError("Give the revised skill with --from PATH.")
    source = _source(options)
    staged = source.candidate
    skill = with_folder(load_skill(options.candidate), options.root)
    skill = skill.without_private_of(source.baseline)
    version = skill.snapshot if skill.folder else staged.snapshot.with_text(skill.text)
    if version == staged.snapshot:
        raise InputError.at(options.candidate, None, "is the same as the staged change, so there is nothing to gate.")
    if options.output:
        check_output(options.output, force=options.force, inputs=[options.candidate])
    return source.run(revised(staged, version), options.candidate, monitor, live=options.live)


def write_draft(options: ReviseOptions) -> tuple[Path, list[Path]]:
    """A copy of the staged skill in the run's folder, and its changed files. A draft that is there is kept."""
    source = _source(options)
    draft = source.folder.draft
    staged = source.candidate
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


def _source(given: ReviseOptions) -> _Source:
    folder = find_run(given.root, given.run)
    found = review(given.run, root=given.root)
    record = found.record.advised()
    header = header_of(folder)
    if header.command not in SKILL_COMMANDS:
        raise InputError.at(
            folder.path, None, f"was made by `{' '.join(header.command)}`, and only a skill is revised."
        )
    if record.kind != "skill":
        problem = "changes several skills. Adopt it and edit them, then gate them with `skillopt check --changed`."
        raise InputError.at(folder.path, None, problem)
    if not record.edits:
        raise InputError.at(folder.path, None, "staged no change to revise. To gate your own, use `skillopt stage`.")
    if found.adoption:
        raise InputError.at(folder.path, None, "was adopted. Undo that with `skills rollback`, and then revise it.")
    if given.output and given.output.resolve() == folder.path.resolve():
        raise InputError.at(folder.path, None, "is the run that is being revised. Give another --output.")
    project = project_of(folder, record, given.root)
    options = options_of(header, record, project)
    changes = {
        name: value
        for name, setting in settings_of(ReviseOptions).items()
        if name not in ("run", "candidate", "root") and (value := getattr(given, name)) != setting.default
    }
    changes = {"output": None, "force": False, "reflection_lm": "none", "max_metric_calls": 0} | changes
    if not getattr(options, "baseline", PREFIX).startswith(PREFIX):  # The file that was staged may be gone by now.
        changes["candidate"] = str(folder.path / Path(record.staged_skill_path).relative_to(record.output_dir))
    baseline = baseline_of(record, project, options.bounds)
    staged = replace(record.candidate, baseline=baseline.snapshot)
    return _Source(folder, baseline, staged, SKILL_COMMANDS[header.command][1], replace(options, **changes))
