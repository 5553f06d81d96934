"""The result of a side job that has no Python function, and so needs no type of its own."""

from collections.abc import Sequence
from dataclasses import dataclass

from superqode_opt.views.blocks import Block


@dataclass(frozen=True)
class Printout:
    shown: Sequence[Block] | str
    """A text is printed as it is."""
    facts: object
    """What `--json` prints."""
    exit_code: int = 0

    def document(self) -> object:
        return self.facts


def printout_view(printout: Printout) -> Sequence[Block] | str:
    return printout.shown
