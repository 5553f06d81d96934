"""The passages that `tasks draft --untested` writes tasks for."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from superqode_opt.core.errors import InputError
from superqode_opt.jobs.project import coverage_path
from superqode_opt.runs.passages import PassageRow
from superqode_opt.search.shrinking.cuts import stated_by_checks
from superqode_opt.skill.passages import Outline, gist, is_firm, terms
from superqode_opt.skill.skill import Skill
from superqode_opt.skill.snapshot import plain
from superqode_opt.tasks.task import Task


@dataclass(frozen=True)
class _StoredMap:
    passages: tuple[PassageRow, ...]


def untested_passages(skill: Skill, tasks: Sequence[Task], root: Path) -> tuple[tuple[str, ...], list[str]]:
    """Firm rules first, and a warning where `skills coverage` has not run. A passage edited since then is untested."""
    path = coverage_path(skill, root)
    warnings = []
    tested = set()
    if path.is_file():
        try:
            rows = TypeAdapter(_StoredMap).validate_json(path.read_bytes()).passages
        except ValidationError:
            raise InputError.at(path, None, "is damaged. Run `skills coverage` again, or delete it.") from None
        tested = {gist(row.text) for row in rows if row.status != "untested"}
    elif tasks:
        warnings.append("`skills coverage` has not run, so a passage counts as untested unless a check states it.")
    outline = Outline(skill.snapshot)
    stated = stated_by_checks(outline, tasks)
    found = {
        gist(each.text): plain(each.text).strip()
        for each in outline.passages
        if terms(each.text) and gist(each.text) not in tested and each not in stated
    }
    if not found:
        raise InputError(f"Skill {skill.name} has no untested passage. Leave --untested out to draft other tasks.")
    return tuple(sorted(found.values(), key=lambda text: not is_firm(text))), warnings
