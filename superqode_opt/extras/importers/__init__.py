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


def _refusal(path: Path, name: str) -> InputError:
    fix = "Write each case as a task, with a `prompt` and `checks`."
    return InputError.at(path, None, f"looks like {name}, a format that is not read. {fix}")
