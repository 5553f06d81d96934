"""The settings of `loop`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from superqode_opt.core.settings import REQUIRED, setting
from superqode_opt.harness.options import EVALUATOR_TIMEOUT


@dataclass(frozen=True, kw_only=True)
class StateOptions:
    state: Path = setting(REQUIRED, "The loop's JSON state file.")


@dataclass(frozen=True, kw_only=True)
class LoopEvalOptions(StateOptions):
    evaluator: str = setting(REQUIRED, "Prints a score for the file in $1.", metavar="COMMAND")
    candidate_id: int | None = setting(None, "Which to score.", shown="the newest with no score", least=0)
    timeout: float = setting(EVALUATOR_TIMEOUT, "For one evaluator run.", metavar="SECONDS", above=0)
    max_workers: int = setting(1, "Examples at once.", least=1)


@dataclass(frozen=True, kw_only=True)
class StatusOptions(StateOptions):
    """None keeps the loop's rule."""

    target: float | None = setting(None, "Advise stopping at this score.", metavar="SCORE")
    max_iterations: int | None = setting(None, "Advise stopping after N candidates besides the seed.", least=0)
    min_gain: float | None = setting(None, "Stop after 3 smaller gains.", metavar="GAIN", shown=0.01, above=0)

    @property
    def stop_rules(self) -> dict[str, Any]:
        rules = {"target": self.target, "max_iterations": self.max_iterations, "min_gain": self.min_gain}
        return {name: value for name, value in rules.items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class StartOptions(StatusOptions):
    seed: Path = setting(REQUIRED, "The text to start from.")
    objective: str = setting(REQUIRED, "What a better text would do.")
    dataset: Path | None = setting(None, "Examples to score one by one: a JSON list or JSON Lines.")
    force: bool = setting(False, "Replace an existing state file.")


@dataclass(frozen=True, kw_only=True)
class MutateOptions(StateOptions):
    candidate: Path = setting(REQUIRED, "A file with the whole new text.")
    parent: int | None = setting(None, "The candidate that it came from.", shown="the next parent", least=0)
    why: str = setting("", "The reason for the edit, kept with the candidate.")


@dataclass(frozen=True, kw_only=True)
class TracesOptions(StateOptions):
    last: int | None = setting(None, "Only the newest N candidates.", shown="all", least=1)
    candidate_id: int | None = setting(None, "Only this candidate.", least=0)


@dataclass(frozen=True, kw_only=True)
class LoopExportOptions(StateOptions):
    output: Path | None = setting(None, "The file to write.", shown="stdout")
    candidate_id: int | None = setting(None, "Which to write.", shown="the best", least=0)
    force: bool = setting(False, "Let --output be the seed's own file.")


@dataclass(frozen=True, kw_only=True)
class InstallOptions:
    folder: Path = setting(Path(".agents/skills"), "A folder of skills.", path="new folder", flags=("--dir",))
    force: bool = setting(False, "Replace a copy that differs.")
