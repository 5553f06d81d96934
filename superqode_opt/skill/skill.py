"""What a run optimizes: any text, or an agent skill, which is read leniently and kept byte for byte."""

import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, read_text, shown_path
from superqode_opt.core.text import listing, one_line
from superqode_opt.skill.bounds import check_bounds, lasting_violations, measure
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.changes import AnchorError, Change, apply_change
from superqode_opt.skill.document import (
    Frontmatter,
    frontmatter_oddities,
    has_open_keep_region,
    read_frontmatter,
    split_frontmatter,
)
from superqode_opt.skill.folder import MAX_BORROWED_BYTES, MAX_BORROWED_FILES, Borrower, Editable, read_folder, scope_of
from superqode_opt.skill.links import TokenCount, show_folder
from superqode_opt.skill.options import Bounds
from superqode_opt.skill.private import private_warning
from superqode_opt.skill.snapshot import MAIN, MARKDOWN, File, Snapshot, plain

SKILL_FILE = "SKILL.md"
INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")
MAX_SKILL_BYTES = MEGABYTE
MAX_TEXT_BYTES = 5 * MEGABYTE
DEFAULT_BOUNDS = Bounds()


@dataclass(frozen=True)
class Artifact:
    """Any text file. Subclasses add the rules of their kind."""

    name: str
    path: Path | None
    """The live file, which only an adoption writes."""
    text: str
    files: Mapping[str, File] = field(default_factory=dict, kw_only=True, repr=False, hash=False)
    """The others in its folder."""

    kind: ClassVar[str] = "text"
    takes_evidence: ClassVar[bool] = False
    """Hints and references can be written into it as prose."""

    @cached_property
    def snapshot(self) -> Snapshot:
        return Snapshot(self.text, self.files)

    def version(self, given: Snapshot | str) -> Snapshot:
        """A text alone is the main file, among the baseline's others."""
        return self.snapshot.with_text(given) if isinstance(given, str) else given

    @property
    def file_name(self) -> str:
        return self.path.name if self.path else f"{self.name}.txt"

    @property
    def staged_name(self) -> str:
        return f"best_{self.file_name}"

    @property
    def brief(self) -> str:
        """For the proposer: what this text is, and what may change in it."""
        return "a text"

    def view(self, text: str) -> str:
        """What the proposer is shown of a version, and anchors its edits in."""
        return plain(text)

    def view_folder(self, version: Snapshot, traces: str = "") -> str:
        """What the proposer is shown of the other files. Those that the `traces` name come first."""
        return ""

    def room_left(self, version: Snapshot) -> str:
        """For the proposer: how much of the bounds the edits so far leave."""
        return ""

    def flag_to_edit(self, path: str) -> str | None:
        """The flag that would let the proposer edit a file that it may not."""
        return None

    def apply(self, candidate: Candidate, change: Change) -> Candidate:
        """Raises AnchorError where the change has no place."""
        markdown = (change.file or self.file_name).lower().endswith(MARKDOWN)
        return apply_change(candidate, change, markdown=markdown)

    def violations(self, version: Snapshot | str) -> tuple[str, ...]:
        """Why this version may not even run. Empty where it is within bounds."""
        return ()


@dataclass(frozen=True)
class FreeText(Artifact):
    """Any text that an evaluator script scores."""

    objective: str = ""
    background: str = ""

    @property
    def brief(self) -> str:
        goal = f"The objective: {self.objective}" if self.objective else "The objective is a higher score."
        return f"{goal}\n\nBackground: {self.background}" if self.background else goal

    def violations(self, version: Snapshot | str) -> tuple[str, ...]:
        too_large = len(self.version(version).text.encode()) > MAX_TEXT_BYTES
        return (f"The candidate is over the limit of {MAX_TEXT_BYTES // MEGABYTE} MB.",) if too_large else ()


@dataclass(frozen=True)
class Skill(Artifact):
    description: str = ""
    bounds: Bounds = DEFAULT_BOUNDS
    warnings: tuple[str, ...] = ()
    editable: Editable = field(default_factory=Editable)
    always_in_prompt: bool = False
    """It is an instruction file such as AGENTS.md, which an agent is given with every task and never loads."""
    on_disk: frozenset[str] = field(default=frozenset(), repr=False)
    """The files of the live folder that a snapshot stands in for."""
    private: frozenset[str] = field(default=frozenset(), repr=False)
    """The user's own files and folders in the live folder, which no snapshot holds."""
    borrowed: frozenset[str] = field(default=frozenset(), repr=False)
    """Those of its files that its folder does not hold as its own. No edit may touch them."""

    kind: ClassVar[str] = "skill"
    takes_evidence: ClassVar[bool] = True

    @property
    def file_name(self) -> str:
        return SKILL_FILE

    @property
    def staged_name(self) -> str:
        return "best_skill.md"

    @property
    def folder(self) -> Path | None:
        """A skill that is a lone file has none."""
        return self.path.resolve().parent if self.path and is_skill_file(self.path) else None

    @property
    def fields(self) -> dict[str, Any]:
        """For making the same skill under other rules."""
        return {each.name: getattr(self, each.name) for each in fields(Skill)}

    @property
    def private_places(self) -> frozenset[Path]:
        folder = self.folder
        return frozenset(folder / path for path in self.private if folder)

    @property
    def private_warnings(self) -> tuple[str, ...]:
        return (private_warning(self.folder, self.private),) if self.folder and self.private else ()

    @property
    def brief(self) -> str:
        bounds = self.bounds
        what = "an agent skill: Markdown instructions that a model reads before it does a task"
        if self.always_in_prompt:
            what = "a project's instruction file: Markdown that an agent is given with every task, whatever it is about"
        return (
            f"{what}. "
            "Its frontmatter may not change, nor may text between skillopt:keep markers. "
            f"All edits together may touch {bounds.max_edits} places, add or remove {bounds.max_changed_lines} lines, "
            f"add {bounds.max_growth:,} bytes and remove {bounds.max_removed_share:.0%} of the body, at most."
        )

    def room_left(self, version: Snapshot) -> str:
        used = measure(self.snapshot, version)
        bounds = self.bounds
        lines = bounds.max_changed_lines - used.changed_lines
        added = bounds.max_growth - used.growth
        left = f"The edits so far leave {lines} of those lines and {added:,} of those bytes"
        return f" {left}. Rewording a line that they added takes no further line." if used.hunks else ""

    def view_folder(self, version: Snapshot, traces: str = "") -> str:
        editable = [path for path in version.files if self.editable.names(path)]
        if not (shown := show_folder(version, [*(path for path in version.files if path in traces), *editable])):
            return ""
        if not self.editable.globs:
            return f"{shown}\n\nOnly SKILL.md may be edited. If the fault is in another file, offer the edit there."
        return f"{shown}\n\nBeside SKILL.md, you may edit or create: {', '.join(self.editable.globs)}."

    def may_edit(self, path: str) -> bool:
        return self.editable.names(path) and not self.editable.refusal(path, self.files.get(path), self.folder)

    def flag_to_edit(self, path: str) -> str | None:
        locked = path != MAIN and not self.editable.names(path)
        possible = locked and not self.editable.refusal(path, self.files.get(path), self.folder)
        return f"--edit {shlex.quote(path)}" if possible else None

    def apply(self, candidate: Candidate, change: Change) -> Candidate:
        if (path := change.file) != MAIN:
            if refusal := self.editable.refusal(path, self.files.get(path), self.folder):
                raise AnchorError(f"{one_line(path)} {refusal}")
            if flag := self.flag_to_edit(path):
                raise AnchorError(f"{path} may not be edited without {flag}")
        return super().apply(candidate, change)

    def violations(self, version: Snapshot | str) -> tuple[str, ...]:
        return tuple(each.message for each in check_bounds(self.snapshot, self.version(version), self.bounds))

    def paths_of(self, places: Iterable[Path]) -> set[str]:
        """Its files that are one of these real paths, or under one."""
        folder = self.folder
        places = set(places)
        if folder is None or not places:
            return set()
        real = {path: self.place_of(path) for path in self.files}
        apart = {place for place in places if not folder.is_relative_to(place)}
        return {path for path, file in real.items() if not apart.isdisjoint((file, *file.parents))}

    def place_of(self, path: str) -> Path:
        """The real path of one of its files."""
        assert self.path
        file = self.path.resolve()
        return file if path == MAIN else Path(os.path.realpath(file.parent / path))

    def borrowing(self, files: Mapping[str, File]) -> "Skill":
        """With those of these files that it lacks."""
        new = {path: file for path, file in files.items() if path not in self.files}
        if not new:
            return self
        return replace(self, files=dict(sorted({**self.files, **new}.items())), borrowed=self.borrowed | new.keys())

    @property
    def borrowed_files(self) -> dict[str, File]:
        return {path: file for path, file in self.files.items() if path in self.borrowed}

    def without(self, paths: set[str]) -> "Skill":
        return replace(self, files={path: file for path, file in self.files.items() if path not in paths})

    def without_private_of(self, other: "Skill") -> "Skill":
        """A copy of a skill may lie where no rule ignores the files that are private in the original."""
        folders = tuple(f"{path}/" for path in other.private)
        return self.without({path for path in self.files if f"{path}/".startswith(folders)})


@dataclass(frozen=True)
class Shrinkable(Skill):
    """Any amount may go. The frontmatter, keep blocks and links stay whole, and it may not grow."""

    count: TokenCount = field(default_factory=TokenCount)

    @classmethod
    def of(cls, skill: Skill, count: TokenCount) -> "Shrinkable":
        return cls(**skill.fields, count=count)

    def violations(self, version: Snapshot | str) -> tuple[str, ...]:
        version = self.version(version)
        found = [each.message for each in lasting_violations(self.snapshot, version)]
        if self.count.of(version) > self.count.of(self.snapshot):
            found.append("The candidate takes more tokens than the baseline.")
        return tuple(found)


def load_skill(path: Path, bounds: Bounds = DEFAULT_BOUNDS) -> Skill:
    """Its SKILL.md alone, given that file or its folder."""
    file = skill_file(path)
    return parse_skill(read_text(file, MAX_SKILL_BYTES), file, bounds)


def parse_skill(text: str, path: Path | None, bounds: Bounds = DEFAULT_BOUNDS) -> Skill:
    if path and path.name.lower() in map(str.lower, INSTRUCTION_FILES):
        return Skill(path.stem, path, text, bounds=bounds, always_in_prompt=True)
    front = read_frontmatter(text)
    warnings = tuple(f"{path or SKILL_FILE}: {oddity}." for oddity in _oddities(text, front, path))
    name = one_line(front.name, 200) or (name_by_place(path) if path else "") or "skill"
    return Skill(name, path, text, front.description, bounds, warnings)


def _oddities(text: str, front: Frontmatter, path: Path | None) -> Iterator[str]:
    if "\r" in text and "\n" not in text:
        yield "has CR line ends, so it reads as one line. Save it with LF or CRLF"
    else:
        installed = path and is_skill_file(path) and path.absolute().parent.parent.name == "skills"
        yield from frontmatter_oddities(text, front, name_by_place(path) if path and installed else None)
    if has_open_keep_region(text):
        yield "has no <!-- /skillopt:keep --> after its last keep marker, so all that follows the marker is kept"


def with_folder(
    skill: Skill, root: Path, prepare: Callable[[Path], None] | None = None, *, nothing_ignored: bool = False
) -> Skill:
    """With the files beside its SKILL.md, and those that it borrows. `prepare` is as for a Borrower."""
    folder = skill.folder
    if folder is None:
        return skill
    scope = scope_of(skill.text, folder, root)
    if prepare:
        for place in [folder] if scope is None else [folder / name for name in scope - {"", ".", ".."}]:
            prepare(place)
    found = read_folder(folder, scope, nothing_ignored=nothing_ignored)
    skill = replace(skill, files=found.files, on_disk=frozenset(found.files), private=frozenset(found.private))
    warnings = [*skill.warnings, *skill.private_warnings]

    borrower = Borrower(folder, root, prepare)
    unfollowed = [link for link in sorted(found.leaving) if not borrower.take([link])]
    borrower.follow(skill.snapshot)
    if unfollowed:
        warnings.append(
            f"{shown_path(folder)}: links that lead out of the project, or to private files, are not followed: "
            f"{listing(unfollowed)}."
        )
    if borrower.over_the_limit:
        limits = f"{MAX_BORROWED_FILES} files and {MAX_BORROWED_BYTES // MEGABYTE} MB"
        warnings.append(f"{shown_path(folder)}: it points to over {limits} outside itself, and the rest are left out.")
    return replace(skill, warnings=tuple(warnings)).borrowing(borrower.files)


def with_borrowed(
    skill: Skill, paths: Iterable[str], root: Path, prepare: Callable[[Path], None] | None = None
) -> Skill:
    """With those of these files too that it lacks and that can be found from its folder."""
    lacking = sorted(set(paths) - skill.files.keys())
    if skill.folder is None or not lacking:
        return skill
    borrower = Borrower(skill.folder, root, prepare)
    borrower.take(lacking)
    return skill.borrowing(borrower.files)


def skill_body(text: str) -> str:
    """What a model is given: no BOM, no frontmatter, LF line ends."""
    return plain(split_frontmatter(text)[1]).lstrip("\n")


def skill_file(path: Path) -> Path:
    """The path itself or, for a folder, its SKILL.md in any letter case. Capitals win."""
    try:
        if not path.is_dir():
            return path
        files = list(filter(is_skill_file, path.iterdir()))
    except OSError as error:
        raise InputError.at(path, None, f"cannot be read ({error.strerror}). Check the path.") from None
    if not files:
        raise InputError.at(path, None, f"has no {SKILL_FILE}. Give a skill's file or its folder.")
    return min(files)


def name_by_place(path: Path) -> str:
    """The folder's name, or the file's own where it is not a SKILL.md."""
    if is_skill_file(path):
        return Path(os.path.normpath(path.absolute())).parent.name
    return path.stem


def is_skill_file(path: Path | str) -> bool:
    return os.path.basename(path).lower() == SKILL_FILE.lower()  # noqa: PTH119 (asked of every file in a project)
