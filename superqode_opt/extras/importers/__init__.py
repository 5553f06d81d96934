"""Other tools' eval files, turned into what a task file would say. `reading` holds the rule that they all follow."""

from collections.abc import Callable
from pathlib import Path

from superqode_opt.core.files import read_plain
from superqode_opt.extras.importers import evals, unread
from superqode_opt.extras.importers.plugin_eval import suite
from superqode_opt.extras.importers.promptfoo import config as promptfoo
from superqode_opt.extras.importers.promptfoo import files as promptfoo_files
from superqode_opt.tasks.formats import Source


def read_foreign(path: Path, parse: Callable[[Path], Source]) -> Source | None:
    """Where the core plugs these formats in. It gives None for a file of our own."""
    unread.refuse_by_files(path)
    if suite.recognises(path):
        return suite.read(path)

    def parse_theirs(file: Path) -> Source:
        return _promptfoo_table(file) or parse(file)

    table = _promptfoo_table(path)
    return imported(table or parse(path), parse_theirs) or table


def _promptfoo_table(path: Path) -> Source | None:
    if path.suffix.lower() not in (".csv", ".tsv"):
        return None
    text = read_plain(path)
    if text.startswith("```") or not promptfoo_files.is_csv(text):
        return None
    return promptfoo_files.read_csv(text, path)


def imported(source: Source, parse: Callable[[Path], Source]) -> Source | None:
    """None for a file of our own. `parse` reads a file that this one refers to."""
    unread.refuse_lookalikes(source)
    if promptfoo.recognises(source):
        return promptfoo.read(source, parse)
    if evals.recognises(source):
        return evals.read(source)
    unread.refuse_others(source)
    return None
