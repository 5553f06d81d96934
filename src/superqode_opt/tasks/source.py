"""A task file after parsing and before validation, whatever its format."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from superqode_opt.core.documents import locate
from superqode_opt.core.errors import InputError
from superqode_opt.core.models import MisfitError, Steps
from superqode_opt.core.yaml_events import find_line
from superqode_opt.tasks.schema import MAX_TASKS


@dataclass(frozen=True, slots=True)
class Source:
    path: Path
    data: object
    """What the same tasks in YAML would parse to: a mapping, or a bare list of tasks."""
    text: str = ""
    """The YAML or JSON in which to look up the line of a fault."""
    lines: Sequence[int] = ()
    """Or the line of each task."""
    warnings: tuple[str, ...] = ()
    list_at: Steps = ()
    """Where in the text an imported list of tasks is."""

    def error(self, misfit: MisfitError) -> InputError:
        """The message for a fault, whose steps start at the top of a file with a `tasks` key."""
        if not isinstance(self.data, list):
            return locate(misfit, self.data, self.path, self.text)
        trail = (*self.list_at, *misfit.trail[1:])
        line = self.lines[int(misfit.steps[1])] if self.lines else find_line(self.text, trail)
        return locate(misfit, {"tasks": self.data}, self.path, "", line)


def too_many_tasks(path: Path) -> InputError:
    return InputError.at(path, None, f"is over the limit of {MAX_TASKS:,} tasks. Split the file.")
