"""Other tools' eval files, turned into what a task file would say. `reading` holds the rule that they all follow."""

from collections.abc import Callable
from pathlib import Path

from superqode_opt.extras.importers import evals, unread
from superqode_opt.extras.importers.promptfoo import config as promptfoo
from superqode_opt.tasks.source import Source


def imported(source: Source, parse: Callable[[Path], Source]) -> Source | None:
    """None for a file of our own. `parse` reads a file that this one refers to."""
    unread.refuse_lookalikes(source)
    if promptfoo.recognises(source):
        return promptfoo.read(source, parse)
    if evals.recognises(source):
        return evals.read(source)
    unread.refuse_others(source)
    return None
