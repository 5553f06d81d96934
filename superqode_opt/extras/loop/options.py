"""The settings of `loop`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from superqode_opt.core.settings import REQUIRED, setting
from superqode_opt.harness.options import EVALUATOR_TIMEOUT


@dataclass(frozen=True, kw_only=True)
class LoopEvalOptions:
    state: Path = setting(REQUIRED, "The loop's JSON state file.")
    evaluator: str = setting(REQUIRED, "Prints a score for the file in $1.", metavar="COMMAND")
    candidate_id: int | None = setting(None, "Which to score.", shown="the newest with no score", least=0)
    timeout: float = setting(EVALUATOR_TIMEOUT, "For one evaluator run.", metavar="SECONDS", above=0)
    max_workers: int = setting(1, "Examples at once.", least=1)


@dataclass(frozen=True, kw_only=True)
class StopOptions:
    """None keeps the loop's rule."""

    target: float | None = setting(None, "Advise stopping at this score.", metavar="SCORE")
    max_iterations: int | None = setting(None, "Advise stopping after N candidates besides the seed.", least=0)
    min_gain: float | None = setting(None, "Stop after 3 smaller gains.", metavar="GAIN", shown=0.01, above=0)

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}
