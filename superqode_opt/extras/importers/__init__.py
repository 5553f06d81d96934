"""Other tools' eval files, turned into what a task file would say. `reading` holds the rule that they all follow."""

from collections.abc import Callable
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.extras.importers import evals
from superqode_opt.extras.importers.promptfoo import config as promptfoo
from superqode_opt.extras.importers.reading import folded
from superqode_opt.tasks.source import Source

_NOT_READ = {
    "a Vally eval": {"stimuli"},
    "a data set of OpenAI Evals": {"input", "ideal"},
    "a data set of Inspect": {"input", "target"},
    "a data set of LangSmith": {"inputs", "outputs"},
}


def imported(source: Source, parse: Callable[[Path], Source]) -> Source | None:
    """None for a file of our own. `parse` reads a file that this one refers to."""
    if promptfoo.recognises(source):
        return promptfoo.read(source, parse)
    if evals.recognises(source):
        return evals.read(source)
    if "tasks" in folded(source.data):
        return None
    keys = folded(source.data[0] if source.data and isinstance(source.data, list) else source.data).keys()
    if isinstance(source.data, dict) and any("should_trigger" in folded(part) for part in source.data.values()):
        fix = "Give each skill a file of its own, with `should_trigger` at the top."
        raise InputError.at(source.path, None, f"has a trigger set under each of its keys, which is not read. {fix}")
    for name, signs in _NOT_READ.items():
        if signs <= keys:
            fix = "Write each case as a task, with a `prompt` and `checks`."
            raise InputError.at(source.path, None, f"looks like {name}, a format that is not read. {fix}")
    return None
