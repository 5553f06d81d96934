"""The flags that every command with a harness shares."""

from dataclasses import dataclass
from pathlib import Path

from superqode_opt.core.settings import setting

MODEL_CALL_TIMEOUT = 120.0
AGENT_ROLLOUT_TIMEOUT = 900.0
EVALUATOR_TIMEOUT = 120.0


@dataclass(frozen=True, kw_only=True)
class RootOptions:
    root: Path = setting(Path(), "The project's folder.", path="folder")


@dataclass(frozen=True, kw_only=True)
class ModelOptions(RootOptions):
    model: str | None = setting(None, "provider/model, in place of the spec's.", metavar="MODEL", section="Model")
    provider: str | None = setting(
        None, "Such as openai, anthropic, azure, bedrock, vertex or ollama.", metavar="NAME", section="Model"
    )
    runtime: str | None = setting(
        None, "builtin, claude, codex, opencode, pi or command.", metavar="NAME", section="Model"
    )


@dataclass(frozen=True, kw_only=True)
class AgentOptions(ModelOptions):
    sandbox: str | None = setting(
        None, "What confines shell commands; none for nothing.", metavar="KIND", section="Model"
    )
    working_dir: Path | None = setting(None, "Copied into each workspace.", path="folder", section="Model")
    timeout: float | None = setting(
        None,
        f"For a model call; for an agent's rollout, {AGENT_ROLLOUT_TIMEOUT:g}.",
        metavar="SECONDS",
        shown=MODEL_CALL_TIMEOUT,
        above=0,
        section="Caps",
    )
    max_workers: int = setting(8, "Rollouts at once.", least=1, section="Caps")

    @property
    def model_timeout(self) -> float:
        return MODEL_CALL_TIMEOUT if self.timeout is None else self.timeout

    @property
    def rollout_timeout(self) -> float:
        return AGENT_ROLLOUT_TIMEOUT if self.timeout is None else self.timeout


@dataclass(frozen=True, kw_only=True)
class HarnessOptions(AgentOptions):
    judge_lm: str | None = setting(
        None, "The model that grades judge checks.", metavar="MODEL", shown="the harness's", section="Model"
    )
    user_lm: str | None = setting(
        None, "The model that plays a task's user.", metavar="MODEL", shown="the harness's", section="Model"
    )
