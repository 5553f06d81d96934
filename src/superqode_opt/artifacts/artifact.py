"""The text that a run optimizes, and the rules for changing it."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from superqode_opt.artifacts.candidate import Candidate
from superqode_opt.artifacts.changes import Change, apply_change
from superqode_opt.artifacts.lines import plain


@dataclass(frozen=True)
class Artifact:
    """Any text file. Subclasses add the rules of their kind."""

    name: str
    path: Path | None
    """The live file, which only an adoption writes."""
    text: str

    kind: ClassVar[str] = "text"
    takes_evidence: ClassVar[bool] = False
    """Hints and references can be written into it as prose."""
    open_scale: ClassVar[bool] = False
    """A script scores it on any scale, so no task passes or breaks, and it may be rewritten whole."""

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

    def apply(self, candidate: Candidate, change: Change) -> Candidate:
        """Raises AnchorError where the change has no place."""
        return apply_change(candidate, change)

    def violations(self, text: str) -> tuple[str, ...]:
        """Why this version may not even run. Empty where it is within bounds."""
        return ()
