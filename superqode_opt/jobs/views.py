"""Views of the small results: lists, an export and an adoption."""

from pathlib import Path
from typing import TYPE_CHECKING

from superqode_opt.core.text import command_line, one_line, plural
from superqode_opt.runs.adoption import place_of
from superqode_opt.runs.run_folder import shown_path
from superqode_opt.views.blocks import Action, Blocks, Notice, Table, Text

if TYPE_CHECKING:
    from superqode_opt.jobs.adopt import Adopted
    from superqode_opt.jobs.export_skill import Export
    from superqode_opt.jobs.listing import RunList, SkillList


def skills_view(found: "SkillList") -> Blocks:
    rows = found.skills
    if not rows:
        yield Text("No skills found. Put one in .agents/skills/NAME/SKILL.md, or give --root.")
    yield Table(["skill", "path"], [[one_line(row.name, 40), row.path] for row in rows], most=len(rows))


def runs_view(found: "RunList") -> Blocks:
    rows = found.runs
    if not rows:
        yield Text("No runs yet. `superqode-opt skills optimize` makes one.")
    table = []
    for row in rows:
        score = row.scores(" to ")
        if row.adopted:
            score += ", adopted"
        table.append([row.name, row.advice or row.verdict, score])
    yield Table(["run", "advice", "score"], table, states=1, most=len(rows))


def export_view(export: "Export") -> Blocks:
    for warning in export.warnings:
        yield Notice(warning)
    yield Text(
        f"Exported {export.skill_name} to {shown_path(Path(export.project_dir))}, with "
        f"{plural(export.held_in, 'held-in task')} and none of the {export.withheld:,} held out. "
        "Its AGENTS.md has the bounds and the commands."
    )
    yield Action("To gate, prove and stage the candidate when it is ready", export.stage_command)


def adoption_view(result: "Adopted") -> Blocks:
    adoption = result.adoption
    yield Notice(result.gate, "remark")
    if adoption.rolled_back:
        yield Text(f"Rolled {place_of(adoption)} back to before {adoption.run}.")
        return
    adopted = adoption.run
    if adoption.edits:
        noun = "edits" if len(adoption.edits) > 1 else "edit"
        adopted = f"{noun} {', '.join(map(str, adoption.edits))} of {adoption.run}"
    yield Action(
        f"Adopted {adopted} into {place_of(adoption)}. To undo that", rollback_command(adoption.name, result.root)
    )


def rollback_command(skill: str, root: Path) -> str:
    return command_line("skills", "rollback", skill, root=None if root.resolve() == Path.cwd() else shown_path(root))
