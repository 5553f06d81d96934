"""What the two exports share: a folder of their own, and the held-in tasks with nothing of the others."""

import json
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import yaml

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import make_ignored_folder
from superqode_opt.core.text import fold
from superqode_opt.skill.private import EXPORT_MANIFEST as MANIFEST
from superqode_opt.skill.private import is_private_in_a_fixture
from superqode_opt.tasks.formats import read_source
from superqode_opt.tasks.schema import task_file_entry
from superqode_opt.tasks.task import Split, TaskFile, placed_files

MANIFEST_VERSION = 1
TASKS = "eval-tasks.yaml"
_NEVER_COPIED = (".env*", ".git", ".superqode", "__pycache__")


def read_manifest(folder: Path) -> dict[str, Any] | None:
    """None where the folder is no export."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        manifest: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        if manifest["version"] > MANIFEST_VERSION:
            raise InputError.at(folder / MANIFEST, None, "was written by a newer superqode-opt. Upgrade.")
        return manifest
    return None


def check_export_folder(folder: Path, flag: str, *, force: bool, inputs: Collection[Path]) -> None:
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return
    if read_manifest(folder) is None:
        raise InputError.at(folder, None, f"is not an earlier export, so it is left alone. Give a new {flag}.")
    if held := [path for path in inputs if path.resolve().is_relative_to(folder.resolve())]:
        raise InputError.at(folder, None, f"holds {held[0]}, an input of this export. Give another {flag}.")
    if not force:
        raise InputError.at(
            folder, None, f"holds an earlier export. Use --force to replace it, or give another {flag}."
        )


@contextmanager
def exporting(folder: Path, manifest: Mapping[str, object]) -> Iterator[Path]:
    """Gives a draft to fill. Only a finished draft replaces an earlier export, whose other files stay."""
    with TemporaryDirectory(prefix="superqode-opt-export-") as temporary:
        draft = Path(temporary)
        yield draft
        names = sorted(entry.name for entry in draft.iterdir())
        write_json(draft / MANIFEST, {"version": MANIFEST_VERSION, **manifest, "files": names})
        stale = {*(read_manifest(folder) or {}).get("files", ()), *names, MANIFEST}
        make_ignored_folder(folder)  # The tasks and their files may be ones that the user never committed.
        for entry in [entry for entry in folder.iterdir() if entry.name in stale]:
            shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()
        for entry in draft.iterdir():
            shutil.move(entry, folder / entry.name)


def write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=2) + "\n", encoding="utf-8")


def write_yaml(path: Path, value: object) -> None:
    path.write_text(yaml.safe_dump(value, sort_keys=False, allow_unicode=True, width=120), encoding="utf-8")


def copy_input(source: Path, target: Path, *, without: Collection[Path]) -> None:
    """In a folder, links, private files and the paths in `without` stay behind."""
    left_out = {path.resolve() for path in without}
    by_name = shutil.ignore_patterns(*_NEVER_COPIED)

    def ignored(folder: str, names: list[str]) -> set[str]:
        found = by_name(folder, names)
        for name in names:
            path = Path(folder, name)
            if path.is_symlink() or path.resolve() in left_out or is_private_in_a_fixture(path):
                found.add(name)
        return found

    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, ignore=ignored, dirs_exist_ok=True)
    elif os.path.isfile(source) and source.resolve() not in left_out:  # noqa: PTH113 (never raises)
        shutil.copy(source, target)


def export_held_in(file: TaskFile, draft: Path, destination: Path) -> None:
    withheld = {destination, *file.tasks[0].withheld.from_projects}
    copies: dict[Path, str] = {}

    def copied(source: Path) -> str:
        real = source.resolve()
        if real not in copies:
            copies[real] = f"task-files/{len(copies) + 1}/{real.name}"
            copy_input(real, draft / copies[real], without=(withheld - {real}) | {file.path})
        return copies[real]

    checks, entries = as_entries(file, "held-in", copied)
    shared = {"checks": checks} if checks else {}
    write_yaml(draft / TASKS, shared | {"tasks": entries})


def as_entries(
    file: TaskFile, split: Split | Literal["all"], placed: Callable[[Path], str]
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """The top-level checks and the tasks, for another task file. `placed` gives each named file's path there.

    Each task is as it was written, with its split spelt out so that the other file does not split it again.
    """
    document = task_file_entry(read_source(file.path).data)
    folder = file.path.parent

    def moved(checks: list[dict[str, Any]] | None) -> list[dict[str, Any]]:
        """A `command` check may bring files of its own, and a schema may be a file."""
        copies = [_folded(check) for check in checks or ()]
        for check in copies:
            if isinstance(check.get("json_schema"), str):
                check["json_schema"] = placed(folder / check["json_schema"])
            if "command" in check and check.get("files"):
                check["files"] = {name: placed(path) for name, path in placed_files(check["files"], folder).items()}
        return copies

    entries = []
    for task, written in zip(file.tasks, filter(None, document.tasks), strict=True):
        if split in ("all", task.split):
            names = {"id": task.id, "split": task.split}
            entry: dict[str, Any] = names | _folded(written) | names
            entry["files"] = {name: placed(source) for name, source in task.files.items()}
            entry["setup"] = [step.model_dump() for step in task.setup]
            entry["checks"] = moved(entry.get("checks"))
            turns = map(_folded, entry.get("turns") or ())
            entry["turns"] = [turn | {"expect": moved(turn.get("expect"))} for turn in turns]
            entries.append({key: value for key, value in entry.items() if value})
    return moved(document.checks), entries


def _folded(entry: dict[str, Any]) -> dict[str, Any]:
    return {fold(key): value for key, value in entry.items()}
