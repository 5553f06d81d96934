"""The settings of every command that stages a run."""

from dataclasses import dataclass
from pathlib import Path

from superqode_opt.core.settings import setting
from superqode_opt.experiment.options import RunOptions
from superqode_opt.search.options import SearchOptions

OUTSIDE = "outside"
"""The engine of a run whose candidate was given."""


@dataclass(frozen=True, kw_only=True)
class PipelineOptions(RunOptions, SearchOptions):
    output: Path | None = setting(None, "The run's folder.", path="new folder", section="Run")
    force: bool = setting(False, "Replace an earlier run in --output.", section="Run")
    resume: str | None = setting(
        None, "Go on with a run: its folder, its name or latest.", metavar="RUN", section="Run"
    )
    cache_evaluation: bool = setting(False, "Reuse rollouts across runs.", section="Run")
    replay: bool = False
    """With `resume`: use the journal alone, and stop where it lacks something."""

    @property
    def names_a_destination(self) -> bool:
        """Something that `force` could replace. Otherwise a run gets a new folder."""
        return self.output is not None
