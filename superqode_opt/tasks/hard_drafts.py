"""Drafts that are meant to fail a skill. To be fair, each of their checks must quote what asks for it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from superqode_opt.core.replies import text_of
from superqode_opt.core.text import one_line
from superqode_opt.skill.meaning import terms, words
from superqode_opt.tasks.drafts import Draft, Drafts
from superqode_opt.tasks.task import Check, Task, workspace_path

MOST_FILES = 5
MOST_FILE_CHARACTERS = 20_000
_FEWEST_QUOTED_WORDS = 3
_AGENT_FILES = ("agents.md", "claude.md", "claude.local.md", "skill.md", "opencode.json", "opencode.jsonc")
_RELATED = 0.5
"""The share of their words that two prompts have in common where they are versions of one case."""


@dataclass(frozen=True, slots=True)
class Ground:
    """A text that a check may rest on, or the part of it that one quotes."""

    place: str
    text: str


@dataclass(frozen=True, slots=True)
class HardDraft(Draft):
    grounds: tuple[Ground, ...]
    """One for each of its own checks."""
    files: dict[str, str]
    """The text of each input file."""
    varies: str
    """The id of the earlier task of which it is a version, if any."""

    def is_related_to(self, other: Task) -> bool:
        ours = terms(self.task.prompt)
        theirs = terms(other.prompt)
        return self.varies == other.id or len(ours & theirs) >= _RELATED * len(ours | theirs)


class HardDrafts(Drafts):
    def __init__(
        self,
        count: int,
        existing: Sequence[Task],
        file_checks: Sequence[Check],
        kinds: Collection[str],
        grounds: Sequence[Ground],
        folder: Path,
    ) -> None:
        """The drafts' input files go under `folder`."""
        super().__init__(count, existing, file_checks, kinds)
        self._grounds = [(ground, _spaced(ground.text)) for ground in grounds]
        self._folder = folder

    def take_at_most(self, count: int, reply: str) -> list[HardDraft]:
        """Gives the sound drafts of this reply."""
        before = len(self.kept)
        self._count = before + count
        self.take(reply)
        return [draft for draft in self.kept[before:] if isinstance(draft, HardDraft)]

    def _draft(self, item: dict[str, Any]) -> HardDraft:
        files = _files_of(item.pop("files", None) or {})
        quotes = [text_of(check.pop("ground", None)) for check in _checks_of(item)]
        draft = super()._draft(item)
        if not draft.task.reference:
            raise ValueError("it has no reference")
        if len(quotes) != len(draft.task.checks) - len(self._file_checks):
            raise ValueError("each check must be one item of `checks`, with one value and its ground")
        grounds = tuple(map(self._ground_of, quotes))
        try:
            sources = write_inputs(files, self._folder / draft.task.id)
        except OSError as error:
            raise ValueError(f"its files cannot be written ({error.strerror})") from None
        return HardDraft(replace(draft.task, files=sources), draft.entry, grounds, files, text_of(item.get("varies")))

    def _ground_of(self, quote: str) -> Ground:
        """The quote must be there word for word. Only markup, punctuation and letter case may differ."""
        if not words(quote):
            raise ValueError("a check names no ground")
        wanted = _spaced(quote)
        for ground, said in self._grounds:
            if wanted == said or (wanted in said and len(words(quote)) >= _FEWEST_QUOTED_WORDS):
                return Ground(ground.place, one_line(quote, 500))
        raise ValueError(f'the ground "{one_line(quote, 80)}" is no quote from one passage')


def write_inputs(files: dict[str, str], folder: Path) -> dict[str, Path]:
    """Gives the place of each."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return {name: folder / name for name in files}


def _spaced(text: str) -> str:
    return f" {' '.join(words(text))} "


def _checks_of(item: dict[str, Any]) -> list[dict[str, Any]]:
    """In the order of a task's checks, where those of its turns come first."""
    lists = [turn.get("expect") for turn in _mappings(item.get("turns"))]
    return [check for each in (*lists, item.get("checks")) for check in _mappings(each)]


def _mappings(value: object) -> list[dict[str, Any]]:
    if not isinstance(value, list):
        return []
    return [item for item in value if item and isinstance(item, dict)]


def _files_of(written: object) -> dict[str, str]:
    if not isinstance(written, dict) or not all(isinstance(text, str) for text in written.values()):
        raise ValueError("its files are not a mapping from each path to its text")
    files = {workspace_path(text_of(name)): text_of(text) for name, text in written.items()}
    if len(files) > MOST_FILES or sum(map(len, files.values())) > MOST_FILE_CHARACTERS:
        raise ValueError(f"it has over {MOST_FILES} files, or over {MOST_FILE_CHARACTERS:,} characters in them")
    for path in map(PurePosixPath, files):
        # An agent would take such a file for its settings, which can run commands, or for its instructions.
        if not path.parts or path.name.lower() in _AGENT_FILES or any(part.startswith(".") for part in path.parts):
            raise ValueError(f"its file {one_line(str(path), 60)} is hidden, or would instruct the agent")
    return files
