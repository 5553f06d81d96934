"""The flags that every command with a harness shares."""

from dataclasses import dataclass
from pathlib import Path

MODEL_CALL_TIMEOUT = 120.0
AGENT_ROLLOUT_TIMEOUT = 900.0
EVALUATOR_TIMEOUT = 120.0


@dataclass(frozen=True, kw_only=True)
class HarnessOptions:
    root: Path = Path()
    provider: str | None = None
    model: str | None = None
    runtime: str | None = None
    sandbox: str | None = None
    judge_lm: str | None = None
    working_dir: Path | None = None
    timeout: float | None = None
    """Seconds, for one model call and for a whole rollout of an agent."""
    max_workers: int = 8

    @property
    def model_timeout(self) -> float:
        return MODEL_CALL_TIMEOUT if self.timeout is None else self.timeout

    @property
    def rollout_timeout(self) -> float:
        return AGENT_ROLLOUT_TIMEOUT if self.timeout is None else self.timeout
