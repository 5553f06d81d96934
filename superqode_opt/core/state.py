"""Our state holds prompts, replies and earlier texts, so it keeps itself out of git."""

from pathlib import Path

STATE_FOLDER = ".superqode"
_LOOSE_FILES = ("/.gitignore", "/adoptions.*", "/.adoptions.*", "/triggers.html")
"""Ours, among what else the folder holds. The user's skills and harnesses in there stay trackable."""


def make_ignored_folder(folder: Path) -> Path:
    """Make a folder that is all ours, and that git ignores."""
    folder.mkdir(parents=True, exist_ok=True)
    rules = folder / ".gitignore"
    if not rules.exists():
        rules.write_text("*\n")
    return folder


def make_state_folder(root: Path) -> Path:
    """Make the project's `.superqode`, with rules for the files that lie directly in it."""
    folder = root / STATE_FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    rules = folder / ".gitignore"
    if not rules.exists():
        rules.write_text("\n".join(_LOOSE_FILES) + "\n")
        return folder
    lines = rules.read_text(errors="replace").splitlines()
    missing = [rule for rule in _LOOSE_FILES[1:] if rule not in lines]
    if missing:
        with rules.open("a") as file:
            file.write("\n" + "\n".join(missing) + "\n")
    return folder
