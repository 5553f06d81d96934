"""The result of `skills coverage`."""

from dataclasses import dataclass

from superqode_opt.core.progress import Plan
from superqode_opt.core.usage import Usage
from superqode_opt.runs.passages import PassageRow


@dataclass(frozen=True, kw_only=True)
class CoverageReport:
    schema_version: int = 1
    skill: str
    tokens: int
    """On each use."""
    tokens_counted: str
    plan: Plan
    live: bool = False
    """The tasks ran. The fields below are filled only then."""
    score: float | None = None
    passages: tuple[PassageRow, ...] = ()
    notes: tuple[str, ...] = ()
    total_rollouts: int = 0
    usage: Usage | None = None
    page_path: str | None = None
    draft_command: str | None = None
    shrink_command: str | None = None
