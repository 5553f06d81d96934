"""Taking up a finished run: the command that made it, its options and its baseline."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from superqode_opt.core.progress import Monitor
from superqode_opt.jobs import optimize_skill, shrink_skill, stage_skill
from superqode_opt.jobs.options import OptimizeSkillOptions, ShrinkOptions, StageOptions
from superqode_opt.runs.record import RunRecord
from superqode_opt.runs.resuming import RunHeader, stored_options
from superqode_opt.skill.options import Bounds
from superqode_opt.skill.skill import Skill, parse_skill, with_folder

SKILL_COMMANDS: dict[tuple[str, ...], tuple[Any, Callable[[Any, Monitor], Any]]] = {
    optimize_skill.COMMAND: (OptimizeSkillOptions, optimize_skill.optimize_skill),
    shrink_skill.COMMAND: (ShrinkOptions, shrink_skill.shrink_skill),
    stage_skill.COMMAND: (StageOptions, stage_skill.stage_skill),
}
"""Those that stage a change to a skill, each with its options class and its function."""


def options_of(header: RunHeader, record: RunRecord, project: Path) -> Any:
    """The project may have moved since the run, as it does between CI and a checkout."""
    stored = stored_options(SKILL_COMMANDS[header.command][0], header)
    first_root = Path(record.metadata.root)
    moved: dict[str, Any] = {}
    for name, value in vars(stored).items():
        is_place = isinstance(value, Path) or (name in ("skill", "baseline", "candidate") and value)
        if is_place and Path(value).is_absolute() and Path(value).resolve().is_relative_to(first_root):
            inside = Path(value) if Path(value).is_relative_to(first_root) else Path(value).resolve()
            moved[name] = type(value)(project.absolute() / inside.relative_to(first_root))
    return replace(stored, **moved | {"root": project, "allow_regressions": record.metadata.allow_regressions})


def baseline_of(record: RunRecord, project: Path, bounds: Bounds) -> Skill:
    """The record holds the files that the run changed. The others are taken as they are now."""
    live = with_folder(parse_skill(record.baseline_text, project / (record.live_path or ""), bounds), project)
    changed = {edit.file for edit in record.edits}
    untouched = {path: file for path, file in live.files.items() if path not in changed}
    return replace(live, files=dict(sorted((untouched | record.baseline_files).items())))
