"""Going through a run again with nothing but its journal."""

from superqode_opt.core.errors import SuperqodeOptError
from superqode_opt.experiment.executor import Done


class NotInJournalError(SuperqodeOptError):
    """The replay asked for something that would have to be paid for."""


class NoCalls:
    """Stands in for the executor, so a replay needs no key and cannot spend."""

    slots = 1

    def submit(self, work: object, done: Done) -> None:
        done(NotInJournalError("The run does not have all the samples that it needs."))

    def close(self) -> None:
        pass
