"""`skillopt export`: a workspace in which another optimizer, or a coding agent, can work on a skill."""

import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from superqode_opt.core.files import shown_path
from superqode_opt.core.text import command_line, plural, safe_name
from superqode_opt.experiment.options import RunOptions
from superqode_opt.harness.spec.artifact import refuse_secrets
from superqode_opt.harness.spec.schema import Spec
from superqode_opt.jobs.options import ExportOptions
from superqode_opt.jobs.project import load_project
from superqode_opt.jobs.rendering import render
from superqode_opt.jobs.skills import read_skill, skills_dir_of
from superqode_opt.skill.discovery import SkillNotFoundError
from superqode_opt.skill.folder import write_file
from superqode_opt.skill.options import Bounds
from superqode_opt.skill.skill import SKILL_FILE, Skill
from superqode_opt.tasks import exporting
from superqode_opt.tasks.task import require_checks
from superqode_opt.views.blocks import Action, Blocks, Notice, Text

_HARNESS = "harness.yaml"


@dataclass(frozen=True)
class Export:
    """Its fields are the keys of `--json`."""

    skill_name: str
    project_dir: str
    baseline_skill_path: str
    candidate_skill_path: str
    tasks_path: str
    held_in: int
    withheld: int
    bounds: Bounds
    commands: dict[str, str]
    """To run in the workspace."""
    stage_command: str
    """To run here. It names the whole task file, so it is not written into the workspace."""
    warnings: tuple[str, ...]


def export_skill(options: ExportOptions) -> Export:
    inputs = RunOptions(root=options.root, tasks=options.tasks)
    skill = read_skill(options.skill, options.root, skills_dir_of(options.harness), options.bounds)
    loaded = load_project(inputs, options.harness, skill, split="held-in")
    spec = loaded.spec
    options = replace(options, harness=loaded.spec_path)
    if options.harness:
        refuse_secrets(spec, options.harness)
    tasks = loaded.task_file
    held_in = loaded.tasks
    require_checks(tasks, held_in)
    given = [path for path in (skill.path, tasks.path, options.harness) if path]
    exporting.check_export_folder(options.project, "--project", force=options.force, inputs=given)

    name = skill.path.name if skill.path and skill.always_in_prompt else SKILL_FILE  # The name is what makes it one.
    baseline = f"baseline/{name}"
    candidate = f"candidate/{name}"
    commands = _commands(options, baseline, candidate)
    left_out = [tasks.path, options.project]
    left_out += held_in[0].withheld.from_projects
    manifest = {"kind": "skill", "skill": skill.name, "bounds": asdict(options.bounds), "commands": commands}
    with exporting.exporting(options.project, manifest) as draft:
        for place in (baseline, candidate):
            _copy_skill(skill, draft / place, left_out)
        exporting.export_held_in(tasks, draft, options.project)
        if options.harness:
            exporting.write_yaml(draft / _HARNESS, _standalone(spec, skill, options.root, draft, left_out))
        editable = spec.optimization.edit if skill.folder else ()
        guide = render(
            "workspace.md.j2", file=name, editable=editable, tasks=len(held_in), commands=commands, options=options
        )
        (draft / "AGENTS.md").write_text(guide, encoding="utf-8")

    project = options.project.absolute()
    return Export(
        skill_name=skill.name,
        project_dir=str(project),
        baseline_skill_path=str(project / baseline),
        candidate_skill_path=str(project / candidate),
        tasks_path=str(project / exporting.TASKS),
        held_in=len(held_in),
        withheld=len(tasks.tasks) - len(held_in),
        bounds=options.bounds,
        commands=commands,
        stage_command=_stage_command(options, candidate, tasks.path),
        warnings=(*skill.private_warnings, *tasks.warnings, *_warnings(spec, options)),
    )


def _commands(options: ExportOptions, baseline: str, candidate: str) -> dict[str, str]:
    harness = _HARNESS if options.harness else None
    check = {"baseline": baseline, "candidate": candidate, **options.given_bounds}
    run = {"tasks": exporting.TASKS, "live": options.live_eval}
    return {
        "check": command_line("skillopt", "check", **check),
        "score": command_line("harness", "eval", spec=harness, skill=candidate, **run),
        "gate": command_line("skillopt", "check", **check, harness=harness, **run),
    }


def _stage_command(options: ExportOptions, candidate: str, tasks: Path) -> str:
    sides = {"baseline": options.skill, "candidate": shown_path(options.project / candidate)}
    inputs = {"tasks": tasks, "harness": options.harness, "root": options.root}
    return command_line("skillopt", "stage", **sides, **inputs, **options.given_bounds, live=True)


def _copy_skill(skill: Skill, target: Path, left_out: list[Path]) -> None:
    """The very snapshot that would be measured, so that staging the copy finds only what was edited."""
    for path, file in skill.without(skill.paths_of(path.resolve() for path in left_out)).files.items():
        if not path.startswith("../"):  # Staging takes those from the project again.
            write_file(target.parent / path, file)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(skill.text.encode())


def _standalone(spec: Spec, skill: Skill, root: Path, draft: Path, left_out: list[Path]) -> dict[str, Any]:
    """The spec with what it inherits folded in, and with copies of the files that it reads."""
    keys = spec.model_dump(mode="json", exclude_unset=True, exclude={"inherits", "extends", "metadata"})
    context = keys.setdefault("context", {})
    context["skills_dir"], context["instruction_files"] = "skills", []
    sources = (root / os.path.expanduser(name) for name in spec.context.instruction_files)  # noqa: PTH111
    for number, source in enumerate(dict.fromkeys(source.resolve() for source in sources), start=1):
        if source.is_file() and not (skill.path and source == skill.path.resolve()):
            context["instruction_files"].append(copy := f"instructions/{number}-{source.name}")
            exporting.copy_input(source, draft / copy, without=left_out)
    for agent in keys.get("agents", ()):
        others = [other for name in agent.get("skills", ()) if (other := _other_skill(name, spec, root, skill))]
        agent["skills"] = [safe_name(other.name) for other in others]
        for other in others:
            _copy_skill(other, draft / "skills" / safe_name(other.name) / SKILL_FILE, left_out)
    return keys


def _other_skill(name: str, spec: Spec, root: Path, exported: Skill) -> Skill | None:
    if name.casefold() == exported.name.casefold():
        return None
    try:
        skill = read_skill(name, root, spec.context.skills_dir)
    except SkillNotFoundError:
        return None
    return None if skill.name.casefold() == exported.name.casefold() else skill


def _warnings(spec: Spec, options: ExportOptions) -> list[str]:
    warnings = []
    if options.harness is None:
        warnings.append("With no --harness, the workspace's commands take their model from SUPERQODE_MODEL.")
    if spec.runtime.config.command or spec.checks.active_steps:
        warnings.append("The harness runs commands of its own. The programs that they name are not copied.")
    return warnings


def export_view(export: Export) -> Blocks:
    for warning in export.warnings:
        yield Notice(warning)
    yield Text(
        f"Exported {export.skill_name} to {shown_path(Path(export.project_dir))}, with "
        f"{plural(export.held_in, 'held-in task')} and none of the {export.withheld:,} held out. "
        "Its AGENTS.md has the bounds and the commands."
    )
    yield Action("To gate, prove and stage the candidate when it is ready", export.stage_command)
