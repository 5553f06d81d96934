"""What `skillopt export` wrote."""

from pathlib import Path

from superqode_opt.cli.output import print_json, prose, say, warn
from superqode_opt.core.text import plural
from superqode_opt.jobs.export_skill import Export
from superqode_opt.runs.run_folder import shown_path


def show_export(export: Export, as_json: bool) -> None:
    for warning in export.warnings:
        warn(warning)
    if as_json:
        print_json(export)
        return
    prose(
        f"Exported {export.skill_name} to {shown_path(Path(export.project_dir))}, with "
        f"{plural(export.held_in, 'held-in task')} and none of the {export.withheld:,} held out. "
        "Its AGENTS.md has the bounds and the commands."
    )
    say("\nTo gate, prove and stage the candidate when it is ready:")
    say(f"  {export.stage_command}", bold=True)
