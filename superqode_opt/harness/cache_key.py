"""What outcomes are cached under: more than the fingerprint, which a resume compares and so must stay as it is."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from superqode_opt.core.files import digest
from superqode_opt.harness.across_models import AcrossModels
from superqode_opt.harness.harness import Harness
from superqode_opt.harness.runner import Runner
from superqode_opt.harness.spec.runner import SpecRunner
from superqode_opt.models.replies import PLAIN_LIMIT, THINKING_LIMIT

_SOURCE_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".sh", ".bash", ".rb", ".go", ".rs", ".pl", ".php")


def cache_key(runner: Runner, root: Path, *, capped: bool) -> str:
    """Adds the reply limits that a cost cap brings, and the code that a command of the user's may import."""
    if isinstance(runner, AcrossModels):
        return digest(*(cache_key(each, root, capped=capped) for each in runner.runners.values()))
    harness = runner.baseline if isinstance(runner, SpecRunner) else runner
    runs_their_code = not isinstance(harness, Harness) or harness.kind == "command"
    limits = f"{PLAIN_LIMIT} {THINKING_LIMIT}" if capped else ""
    return digest(runner.fingerprint, limits, *(_sources(root) if runs_their_code else ()))


def _sources(root: Path) -> list[str]:
    """All of the project's: following imports would miss dynamic ones, and those of other languages."""
    found = []
    for folder, folders, names in os.walk(root):
        installed = "pyvenv.cfg" in names
        folders[:] = [] if installed else [name for name in folders if name[0] != "." and name != "node_modules"]
        for file in (Path(folder, name) for name in names if name.endswith(_SOURCE_SUFFIXES)):
            with suppress(OSError):  # The command could not read it either.
                if file.is_file():
                    found.append(f"{file.relative_to(root)} {hashlib.sha256(file.read_bytes()).hexdigest()}")
    return sorted(found)
