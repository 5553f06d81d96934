"""The settings of every command that stages a run."""

from dataclasses import dataclass
from pathlib import Path

from superqode_opt.core.settings import setting
from superqode_opt.experiment.options import RunOptions
from superqode_opt.search.options import SearchOptions
from superqode_opt.skill.candidate import Edit

OUTSIDE = "outside"
"""The engine of a run whose candidate was given."""


@dataclass(frozen=True)
class Revision:
    """A person's version of an earlier run's change. The journal's header keeps it, so a resume needs no file."""

    run: str
    """That run's folder."""
    given_as: str
    edits: tuple[Edit, ...]


@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    output: Path | None = setting(None, "The run's folder.", path="new folder", section="Run")
    force: bool = setting(False, "Start anew after an unfinished run, or replace the one in --output.", section="Run")
    resume: str | None = setting(
        None, "Go on with a run: its folder, its name or latest.", metavar="RUN", section="Run"
    )


@dataclass(frozen=True, kw_only=True)
class PipelineOptions(RunOptions, SearchOptions, OutputOptions):
    cache_evaluation: bool = setting(False, "Reuse rollouts across runs.", section="Run")
    capped_later: bool = False
    """With `resume`: the run had started without a `max_cost`, so a new one may stop it but not shape it."""
    replay: bool = False
    """With `resume`: use the journal alone, and stop where it lacks something."""
    revision: Revision | None = None
    """Takes the place of the search."""

    @property
    def firm_cap(self) -> float | None:
        return None if self.capped_later else super().firm_cap

    @property
    def names_a_destination(self) -> bool:
        """Something that `force` could replace. Otherwise a run gets a new folder."""
        return self.output is not None
