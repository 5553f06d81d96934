"""Any text that an evaluator script scores."""

from dataclasses import dataclass

from superqode_opt.core.files import MEGABYTE
from superqode_opt.skill.artifact import Artifact
from superqode_opt.skill.snapshot import Snapshot

MAX_TEXT_BYTES = 5 * MEGABYTE


@dataclass(frozen=True)
class FreeText(Artifact):
    objective: str = ""
    background: str = ""

    @property
    def brief(self) -> str:
        goal = f"The objective: {self.objective}" if self.objective else "The objective is a higher score."
        return f"{goal}\n\nBackground: {self.background}" if self.background else goal

    def violations(self, version: Snapshot | str) -> tuple[str, ...]:
        too_large = len(self.version(version).text.encode()) > MAX_TEXT_BYTES
        return (f"The candidate is over the limit of {MAX_TEXT_BYTES // MEGABYTE} MB.",) if too_large else ()
