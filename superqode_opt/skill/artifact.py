"""What a run optimizes, and the rules for changing it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from superqode_opt.core.files import MEGABYTE
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.changes import Change, apply_change
from superqode_opt.skill.lines import plain
from superqode_opt.skill.snapshot import File, Snapshot

MAX_TEXT_BYTES = 5 * MEGABYTE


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
        markdown = (change.file or self.file_name).lower().endswith((".md", ".mdx", ".markdown"))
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
