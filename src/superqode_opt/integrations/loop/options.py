"""The settings of `loop eval`."""

from dataclasses import dataclass
from pathlib import Path

from superqode_opt.harness.options import EVALUATOR_TIMEOUT


@dataclass(frozen=True, kw_only=True)
class LoopEvalOptions:
    state: Path
    evaluator: str
    candidate_id: int | None = None
    timeout: float = EVALUATOR_TIMEOUT
    max_workers: int = 1
