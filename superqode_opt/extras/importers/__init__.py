"""Other tools' eval files, turned into what a task file would say. `reading` holds the rule that they all follow.

The formats that are not read are refused by name, since a near miss would be graded as something else.
"""

from collections.abc import Callable
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.fitting import MisfitError
from superqode_opt.core.text import printable
from superqode_opt.extras.importers import evals, plugin_eval, promptfoo
from superqode_opt.extras.importers.promptfoo_parts import is_marked_csv, read_csv
from superqode_opt.extras.importers.reading import folded, listed
from superqode_opt.tasks.formats import Source

_BY_FILES = {"a Harbor task": {"task.toml"}, "a Tessl scenario": {"task.md", "criteria.json"}}
_BY_KEYS = {
    "a Vally eval": {"stimuli"},
    "a data set of OpenAI Evals": {"input", "ideal"},
    "a data set of Inspect": {"input", "target"},
    "a data set of LangSmith": {"inputs", "outputs"},
}


def read_foreign(path: Path, parse: Callable[[Path], Source]) -> Source | None:
    """Where the core plugs these formats in. It gives None for a file of our own."""
    _refuse_by_files(path)
    try:
        if plugin_eval.recognises(path):
            return plugin_eval.read(path)
        source = read_csv(path) if is_marked_csv(path) else parse(path)
        _refuse_lookalikes(source)
        if promptfoo.recognises(source):
            return promptfoo.read(source, parse)
        if evals.recognises(source):
            return evals.read(source)
    except MisfitError as misfit:  # It lies outside of any case.
        raise InputError.at(path, None, printable(misfit.problem)) from None
    _refuse_others(source)
    return None


def _refuse_by_files(path: Path) -> None:
    """`path` may be one of a case's files, its folder, or a folder of cases."""
    for name, signs in _BY_FILES.items():
        if path.name in signs or path.name == "instruction.md":
            folders = [path.parent]
        else:
            folders = [path, *(found.parent for depth in ("*", "*/*") for found in path.glob(f"{depth}/{min(signs)}"))]
        if any(all((folder / sign).is_file() for sign in signs) for folder in folders):
            raise _refusal(path, name)


def _refuse_lookalikes(source: Source) -> None:
    """Those that share a key such as `tasks` or `skill` with a format that is read."""
    top = folded(source.data)
    tasks = listed(top.get("tasks"))
    if any({"instruction", "graders"} <= folded(task).keys() for task in tasks):
        raise _refusal(source.path, "a skillgrade eval")
    lists_files = any(isinstance(task, str) and task.endswith((".yaml", ".yml")) for task in tasks)
    if lists_files or "prompt" in folded(top.get("inputs")) or (tasks and {"skill", "graders"} <= top.keys()):
        raise _refusal(source.path, "a waza eval")
    if top.get("type") == "weighted_checklist":
        raise _refusal(source.path, "a Tessl scenario")


def _refuse_others(source: Source) -> None:
    """For a file that no importer knows, before it is taken for one of our own."""
    top = folded(source.data)
    if "tasks" in top:
        return
    if any("should_trigger" in folded(part) for part in top.values()):
        fix = "Give each skill a file of its own, with `should_trigger` at the top."
        raise InputError.at(source.path, None, f"has a trigger set under each of its keys, which is not read. {fix}")
    if source.data and isinstance(source.data, list):
        top = folded(source.data[0])
    for name, signs in _BY_KEYS.items():
        if signs <= top.keys():
            raise _refusal(source.path, name)


def _refusal(path: Path, name: str) -> InputError:
    fix = "Write each case as a task, with a `prompt` and `checks`."
    return InputError.at(path, None, f"looks like {name}, a format that is not read. {fix}")
