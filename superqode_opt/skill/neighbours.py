"""Several skills in one snapshot. Another skill's SKILL.md is a file whose path leads out of the folder."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from superqode_opt.core.names import safe_name
from superqode_opt.skill.document import split_frontmatter
from superqode_opt.skill.skill import SKILL_FILE, Skill, is_skill_file, parse_skill
from superqode_opt.skill.snapshot import File, Snapshot

_ANY_BODY = "Do what the user asks.\n"


def is_neighbour(path: str) -> bool:
    return path.startswith("../") and is_skill_file(path)


def kept_at(path: str) -> str:
    """Where a run's folder keeps a file: a neighbour's goes inside it too."""
    return "/".join(part for part in path.split("/") if part != "..")


@lru_cache(maxsize=16)
def neighbours_in(version: Snapshot) -> tuple[Skill, ...]:
    found = (parse_skill(file.text, Path(path)) for path, file in version.files.items() if is_neighbour(path))
    return tuple(replace(skill, path=None) for skill in found)


def as_choices(skills: Iterable[Skill]) -> Snapshot:
    """All that an agent chooses by, which is the frontmatter. So an edit to a body keeps the cached choices."""
    files: dict[str, File] = {}
    for skill in skills:
        head = split_frontmatter(skill.text)[0]
        text = f"{head.rstrip()}\n{_ANY_BODY}" if head.rstrip().endswith("---") else skill.text
        files.setdefault(f"../{safe_name(skill.name)}/{SKILL_FILE}", File(text))
    return Snapshot("", files)
