"""Several skills' descriptions as one artifact. The first skill is its main file, and the others its neighbours."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

from superqode_opt.core.errors import InputError
from superqode_opt.core.names import skill_key
from superqode_opt.core.text import listing, trim
from superqode_opt.skill.artifact import Artifact
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.changes import AnchorError, Change
from superqode_opt.skill.description import Description, as_context, list_rivals
from superqode_opt.skill.document import MAX_DESCRIPTION
from superqode_opt.skill.neighbours import is_neighbour, kept_at
from superqode_opt.skill.showing import fenced
from superqode_opt.skill.skill import SKILL_FILE, Skill, skill_body
from superqode_opt.skill.snapshot import MAIN, File, Snapshot

_SHOWN_BODIES = 24_000
_NAMED = 3


@dataclass(frozen=True)
class Descriptions(Artifact):
    members: Mapping[str, Description] = field(default_factory=dict, hash=False)
    """By the path of each in the snapshot."""
    rivals: tuple[Skill, ...] = ()

    kind: ClassVar[str] = "descriptions"

    @classmethod
    def of(cls, skills: Sequence[Skill], rivals: Sequence[Skill]) -> "Descriptions":
        first = skills[0]
        members: dict[str, Description] = {}
        for skill in skills:
            if not (skill.path and skill.folder and first.folder):
                problem = "is a lone file. To tune it with others, give it a folder and name it SKILL.md."
                raise InputError.at(skill.path or skill.name, None, problem)
            path = Path(os.path.relpath(skill.path.resolve(), first.folder)).as_posix() if members else MAIN
            if members and (not is_neighbour(path) or kept_at(path) in (SKILL_FILE, *map(kept_at, members))):
                problem = "lies inside another of these skills, or has a folder of the same name. Tune it on its own."
                raise InputError.at(skill.path, None, problem)
            members[path] = Description.of(skill)
        names = [skill.name for skill in skills]
        name = "+".join(names if len(names) <= _NAMED else [first.name, f"{len(names) - 1}-more"])
        files = {path: File(member.text) for path, member in members.items() if path != MAIN}
        return cls(name, first.path, first.text, members, tuple(rivals), files=files)

    @property
    def file_name(self) -> str:
        return SKILL_FILE

    @property
    def staged_name(self) -> str:
        return self.members[MAIN].staged_name

    @property
    def brief(self) -> str:
        each = _SHOWN_BODIES // len(self.members)
        parts = [
            f"The instructions of {m.name}:\n{trim(skill_body(m.text), each).strip()}" for m in self.members.values()
        ]
        if self.rivals:
            parts.append(f"Other skills, which compete with them and may not be edited:\n{list_rivals(self.rivals)}")
        return (
            f"the descriptions of {len(self.members)} agent skills, together. An agent sees them side by side, and "
            "decides from them alone which skill to load. Each must say what its skill does and which requests it is "
            "for, and no two may claim the same request. Where one skill took another's request, mend either side, or "
            "both. Name kinds of request, and claim nothing that a skill does not do. The text below is the "
            f"description of {self.members[MAIN].name}, and the others follow it as files. In each edit, give the "
            "skill's name as `file`. A description is shown a sentence to a line, and saved as one paragraph of at "
            f"most {MAX_DESCRIPTION:,} characters, with no < or >.\n\n"
            f"{as_context(parts)}"
        )

    def view(self, text: str) -> str:
        return self.members[MAIN].view(text)

    def view_folder(self, version: Snapshot, traces: str = "") -> str:
        others = ((member, version.text_of(path)) for path, member in self.members.items() if path != MAIN)
        return "\n\n".join(fenced(member.name, member.view(text)) for member, text in others)

    def apply(self, candidate: Candidate, change: Change) -> Candidate:
        """The changes to one description fold into one edit, so a candidate has an edit for each skill."""
        path = self._path_of(change.file)
        member = self.members[path]
        own = [edit for edit in candidate.edits if edit.file == path]
        alone = Candidate(member.snapshot, tuple(replace(edit, file=MAIN) for edit in own))
        edits = member.apply(alone, replace(change, file=MAIN)).edits
        return candidate.without(own).plus(replace(edit, file=path) for edit in edits)

    def violations(self, version: Snapshot | str) -> tuple[str, ...]:
        new = self.version(version)
        if new.files.keys() != self.files.keys():
            return ("A file was added or removed. With --target description, only the descriptions may change.",)
        changed = ((self.members[path], new.text_of(path)) for path in self.snapshot.changed_paths(new))
        return tuple(f"{member.name}: {problem}" for member, text in changed for problem in member.violations(text))

    def _path_of(self, named: str) -> str:
        if named in self.members:
            return named
        key = skill_key(named.removesuffix(f"/{SKILL_FILE}").rpartition("/")[2])
        for path, member in self.members.items():
            if skill_key(member.name) == key:
                return path
        raise AnchorError(f"its file is none of {listing([member.name for member in self.members.values()])}")
