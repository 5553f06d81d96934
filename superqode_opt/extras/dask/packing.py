"""Runners and tasks as bytes, with the files that they name.

Each folder is filtered here, as it is for a local workspace, so what is withheld never leaves the client with it.
"""

import io
import os
import pickle
import tarfile
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar, cast

from superqode_opt.core.errors import RolloutError
from superqode_opt.harness.prompts import is_attached
from superqode_opt.harness.runtimes.mcp_servers import McpServer
from superqode_opt.harness.runtimes.programs import CommandRuntime
from superqode_opt.harness.workspaces import Exclusions, Workspaces
from superqode_opt.models.base import Model
from superqode_opt.models.prices import price_of
from superqode_opt.sandbox.workspace import Entry, LeaveOut, copy_into
from superqode_opt.skill.skill import SKILL_FILE, Skill
from superqode_opt.skill.snapshot import File
from superqode_opt.tasks.task import Task, Withheld
from superqode_opt.tasks.workspace_checks import Command

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Place:
    """Stands for a path on the worker: inside a parcel of files or, with none, the folder for workspaces."""

    parcel: str | None = None
    inner: str = ""


class Packer:
    """For one thread at a time. `send` stores some bytes where the workers can get them, and gives their name."""

    def __init__(self, send: Callable[[bytes], str]) -> None:
        self._send = send
        self._parcels: dict[Hashable, str] = {}
        self._workspaces: list[Workspaces] = []
        self._withheld: Withheld | None = None

    def pack(self, value: object, withheld: Withheld | None) -> bytes:
        """Until `withheld` is known no folder of the project can be sent, so the result can be opened but not run."""
        self._withheld = withheld
        file = io.BytesIO()
        try:
            _Pickler(file, self).dump(value)
        except OSError as error:
            raise RolloutError(f"{error.filename} cannot be sent to the workers ({error.strerror}).") from None
        return file.getvalue()

    def name_of(self, file: File) -> str:
        """Candidates share most of their files, so each travels once."""
        if file not in self._parcels:
            self._parcels[file] = self._send(pickle.dumps(file))
        return self._parcels[file]

    def portable(self, value: object) -> object:
        match value:
            case Task():
                return _changed(value, files=self._task_files(value), withheld=Withheld(value.withheld.task_file))
            case Command():
                return _changed(value, files={name: self._copy(source) for name, source in value.own_files.items()})
            case Workspaces():
                return self._with_folders(value)
            case CommandRuntime() | McpServer():
                return self._with_scripts(value)
            case Model():  # The cost cap is the client's, and so is the price.
                return replace(value, price=price_of(value))
        return value

    def _task_files(self, task: Task) -> dict[str, Place]:
        for source in task.files.values():
            if any(workspaces.forbids(source, task) for workspaces in self._workspaces):
                raise RolloutError(f"{source} may not go into a workspace.")
        leave_out = Exclusions(None, task.withheld.answers) if self._workspaces else partial(_is_not_attached, task)
        return {name: self._copy(source, task.withheld.answers, leave_out) for name, source in task.files.items()}

    def _with_folders(self, workspaces: Workspaces) -> Workspaces:
        if self._withheld is None:
            return _changed(workspaces, parent=Place())
        if workspaces not in self._workspaces:
            self._workspaces.append(workspaces)
        tested = workspaces.under_test
        withheld = self._withheld
        exclusions = workspaces.exclusions(workspaces.working_dir or workspaces.root, withheld)
        filtered_for = (tested, withheld.from_projects)

        def with_folder(skill: Skill) -> Skill:
            """The files of the skill under test travel in its snapshots."""
            if skill.folder is None:
                return replace(skill, path=None, files={})
            folder = self._copy(skill.folder, filtered_for, workspaces.beside(skill, withheld))
            return _changed(skill, files={}, path=Place(folder.parcel, f"{folder.inner}/{SKILL_FILE}"))

        return _changed(
            workspaces,
            parent=Place(),
            working_dir=workspaces.working_dir and self._copy(workspaces.working_dir, filtered_for, exclusions),
            under_test=tested and with_folder(tested),
            listed=tuple(map(with_folder, workspaces.listed)),
            rivals=tuple(map(with_folder, workspaces.rivals)),
        )

    def _with_scripts(self, runtime: CommandRuntime | McpServer) -> CommandRuntime | McpServer:
        """The project's files that the command names. Any other absolute path is the worker's own."""
        root = Path(os.path.normpath(runtime.root))
        words = [
            f"./{word.removeprefix(f'{root}/')}" if word.startswith(f"{root}/") else word for word in runtime.command
        ]
        paths = (os.path.normpath(root / word) for word in words if not word.startswith("/"))
        scripts = {f".{path}": Path(path) for path in paths if os.path.isfile(path)}  # noqa: PTH113 (never raises)
        parcel = self._parcel(tuple(scripts), scripts, _nothing)
        return _changed(runtime, command=tuple(words), root=Place(parcel, f".{root}"))

    def _copy(self, source: Path, filtered_for: Hashable = None, leave_out: LeaveOut | None = None) -> Place:
        name = source.resolve().name or "root"
        return Place(self._parcel((source.resolve(), filtered_for), {name: source}, leave_out or _nothing), name)

    def _parcel(self, key: Hashable, sources: Mapping[str, Path], leave_out: LeaveOut) -> str:
        if key not in self._parcels:
            data = io.BytesIO()
            with TemporaryDirectory(prefix="superqode-opt-") as folder, tarfile.open(fileobj=data, mode="w") as archive:
                for name, source in sources.items():
                    copy_into(Path(folder), name, source, leave_out)
                archive.add(folder, ".")
            self._parcels[key] = self._send(data.getvalue())
        return self._parcels[key]


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, packer: Packer) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._packer = packer

    def persistent_id(self, obj: object) -> object:
        if isinstance(obj, File):
            return self._packer.name_of(obj)
        return (obj.parcel, obj.inner) if isinstance(obj, Place) else None

    def reducer_override(self, obj: object) -> Any:
        portable = self._packer.portable(obj)
        return NotImplemented if portable is obj else portable.__reduce_ex__(pickle.HIGHEST_PROTOCOL)


def _changed(value: T, **changes: object) -> T:
    """A copy that holds Places where its type says paths, which they are again once it is unpacked."""
    return cast(T, replace(cast(Any, value), **changes))


def _nothing(entry: Entry) -> bool:
    return False


def _is_not_attached(task: Task, entry: Entry) -> bool:
    return not is_attached(Path(entry.path), task)
