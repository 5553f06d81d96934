"""The settings of every command that stages a run."""

from dataclasses import dataclass
from pathlib import Path

from superqode_opt.experiment.options import RunOptions
from superqode_opt.search.options import SearchOptions

OUTSIDE = "outside"
"""The engine of a run whose candidate was given."""


@dataclass(frozen=True, kw_only=True)
class PipelineOptions(RunOptions, SearchOptions):
    output: Path | None = None
    force: bool = False
    resume: str | None = None
    cache_evaluation: bool = False

    @property
    def names_a_destination(self) -> bool:
        """Something that `force` could replace. Otherwise a run gets a new folder."""
        return self.output is not None
