"""What a skill costs on each use."""

from dataclasses import dataclass

from superqode_opt.core.usage import estimate_tokens
from superqode_opt.skill.showing import show_linked
from superqode_opt.skill.snapshot import Snapshot


@dataclass(frozen=True)
class TokenCount:
    with_linked_files: bool = True
    """A model without tools is sent them every time. An agent reads one only when it wants to."""

    def of(self, version: Snapshot) -> int:
        return estimate_tokens(version.text + (show_linked(version).text if self.with_linked_files else ""))

    @property
    def method(self) -> str:
        linked = " and the files that it points to" if self.with_linked_files else ""
        return f"SKILL.md{linked}, at four bytes a token"
