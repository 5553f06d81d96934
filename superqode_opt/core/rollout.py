"""What happened in one attempt at a task, kept whole so that it can be shown and graded later."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from superqode_opt.core.files import MEGABYTE
from superqode_opt.core.outcome import CheckResult, Sight
from superqode_opt.core.transcript import Transcript

MAX_KEPT_FILE_BYTES = 10 * MEGABYTE
MAX_KEPT_BYTES = 20 * MEGABYTE
"""Of all the files of one rollout. The smallest are kept first."""
MAX_KEPT_FILES = 500


@dataclass(frozen=True, slots=True)
class WorkFile:
    """One file that the agent added, modified or deleted."""

    path: str
    status: Literal["added", "modified", "deleted"]
    size: int = 0
    data: bytes | None = field(default=None, repr=False)
    """What it holds now. None for a deleted file, a link, and a file past the limits."""
    before: bytes | None = field(default=None, repr=False)
    """What it held at the start. None for an added file, and for one past the limits."""
    executable: bool = False

    @property
    def text(self) -> str | None:
        """None where the file is binary or was not kept."""
        if self.data is None or b"\0" in self.data:
            return None
        return self.data.decode(errors="replace")


@dataclass(frozen=True, slots=True)
class Rollout:
    transcript: Transcript
    """The messages, the tool calls, the usage and the model's reported version."""
    files: tuple[WorkFile, ...] = ()
    seen: Mapping[str, Sight] | None = None
    """As in an Outcome."""
    mended: tuple[str, ...] = ()
    """As in an Outcome."""
    seconds: float = 0.0
    error: str = ""
    """Why there is nothing to grade."""
    whole: bool = True
    """False where something was scrubbed or not kept, so that a new check could not see what an earlier one saw."""
    grades: Mapping[str, CheckResult] = field(default_factory=dict)
    """The results that are known so far, each under the key of all that its check tests."""
    score: float | None = None
    """What an evaluator script printed. Such a rollout has no checks."""
