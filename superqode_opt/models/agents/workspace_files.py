"""The files in a workspace that an agent would act on: its skills, and its settings."""

import os
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from superqode_opt.sandbox.changes import inside
from superqode_opt.sandbox.workspace import remove

_lock = threading.Lock()
_hiders: Counter[Path] = Counter()
"""The agents of a parallel workflow may share a workspace."""


def skill_files(*folders: Path) -> list[Path]:
    """Each file once, under the first path that reaches it."""
    files = []
    seen = set()
    for top in folders:
        for folder, below, names in os.walk(top, followlinks=True):
            if (real := os.path.realpath(folder)) in seen:
                below.clear()
                continue
            seen.add(real)
            below[:] = sorted(name for name in below if name not in (".git", "node_modules"))
            if "SKILL.md" in names:
                files.append(Path(folder, "SKILL.md"))
    return files


def links_that_lead_out(workspace: Path, skills_folder: str) -> list[str]:
    """An agent reads these outside any sandbox, and a command of an earlier turn may have linked one to a login."""
    files = [workspace / name for name in ("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", ".claude/CLAUDE.md")]
    files += skill_files(workspace / skills_folder)
    return [str(file.relative_to(workspace)) for file in files if not inside(workspace, str(file))]


@contextmanager
def set_aside(workspace: Path, names: Sequence[str]) -> Iterator[None]:
    """Give these files other names for a while. One that the agent writes anew takes the old one's place."""
    files = [workspace / name for name in names]
    files = [file for file in files if file.parent.resolve().is_relative_to(workspace)]
    with _lock:
        for file in files:
            _hiders[file] += 1
            if os.path.lexists(file):
                file.replace(_aside(file))
    try:
        yield
    finally:
        with _lock:
            for file in files:
                _hiders[file] -= 1
                if not _hiders[file]:
                    del _hiders[file]
                    _put_back(file)


def _aside(file: Path) -> Path:
    return file.with_name(f"{file.name}.unused")


def _put_back(file: Path) -> None:
    with suppress(OSError):  # There was no such file, or the agent removed it.
        if os.path.lexists(file):
            remove(_aside(file))
        else:
            _aside(file).rename(file)
