"""`demo`: a copy of the example project, for users who have no checkout."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, read_text, write_atomically
from superqode_opt.core.plugins import has_extra, install_command
from superqode_opt.jobs.options import DemoOptions
from superqode_opt.views.blocks import Action, Blocks, Items, Text

_SOURCE = Path(__file__).parents[2] / "data" / "demo"
"""Copies of the examples at the top of a checkout. Links would be lost on Windows, and in Codex's copy of a plugin."""
_HARNESS, _TASKS = "harness/demo.yaml", "tasks/commit-subject.yaml"
_FILES = {".superqode/skills/commit-subject/SKILL.md": "SKILL.md", _HARNESS: "harness.yaml", _TASKS: "tasks.yaml"}
_OPTIMIZE = (
    f"superqode-opt skills optimize commit-subject --harness {_HARNESS} --tasks {_TASKS} --reflection-lm none --live"
)


@dataclass(frozen=True)
class Demo:
    files: tuple[Path, ...]
    commands: tuple[str, ...]
    """What to run next, in order."""


def write_demo(options: DemoOptions) -> Demo:
    """Writes nothing if a file with other text is in the way."""
    folder = options.folder
    texts = {folder / name: read_text(_SOURCE / source, MEGABYTE) for name, source in _FILES.items()}
    present = [path for path in texts if os.path.lexists(path)]
    for path in present:
        if not path.is_file() or path.read_bytes() != texts[path].encode():
            raise InputError.at(path, None, "already exists and differs, so nothing was written. Give a new folder.")
    for path, text in texts.items():
        if path not in present:
            write_atomically(path, text)
    install = [] if has_extra("embedded") else [install_command("embedded")]
    place = folder.absolute() if str(folder).startswith("-") else folder
    enter = [] if folder.samefile(".") else [f"cd {shlex.quote(str(place))}"]
    return Demo(tuple(texts), (*install, *enter, _OPTIMIZE))


def demo_view(demo: Demo) -> Blocks:
    yield Text("The demo project is ready:")
    yield Items([str(path) for path in demo.files])
    lead = "Next, optimize the skill. The first run downloads the model (about 730 MB)"
    yield Action(lead, "\n  ".join(demo.commands))
