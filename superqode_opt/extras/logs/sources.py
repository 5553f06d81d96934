"""Which logs are read. They are private, so by default only those that were written in the project."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import filetype

from superqode_opt.core.errors import InputError
from superqode_opt.core.text import plural
from superqode_opt.extras.logs import opencode
from superqode_opt.extras.logs.claude import CLAUDE
from superqode_opt.extras.logs.codex import CODEX
from superqode_opt.extras.logs.exchanges import Event, Signal
from superqode_opt.extras.logs.lines import is_within
from superqode_opt.extras.logs.pi import PI

_LINE_FORMATS = {"claude": CLAUDE, "codex": CODEX, "pi": PI}
_EXPORT = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"(?:info|messages)":')

Conversation = Iterable[Event]


class Logs:
    """Gives each conversation as a stream of events, the oldest first, and counts what it has read."""

    def __init__(self, given: Sequence[Path], agent: str | None, project: Path) -> None:
        self._given = given
        self._agent = agent
        self._project = project.resolve()
        self.conversations: dict[str, int] = {}
        """By agent."""
        self.unknown_lines = 0
        self.warnings: list[str] = []

    def __iter__(self) -> Iterator[tuple[str, Conversation]]:
        for agent, events in self._named() if self._given else self._of_the_project():
            self.conversations[agent] = self.conversations.get(agent, 0) + 1
            yield agent, self._counted(events)

    def _counted(self, events: Conversation) -> Iterator[Event]:
        for event in events:
            self.unknown_lines += event is Signal.UNKNOWN
            yield event

    def _of_the_project(self) -> Iterator[tuple[str, Conversation]]:
        found = {
            file: agent
            for agent, form in _LINE_FORMATS.items()
            if self._agent in (None, agent)
            for file in form.candidates(self._project)
            if file.is_file()
        }
        if compressed := sum(file.suffix == ".zst" for file in found):
            self.warnings.append(f"Left out {plural(compressed, 'compressed log')}. Unpack them with `zstd -d`.")
        for file in _by_age(file for file in found if file.suffix == ".jsonl"):
            form = _LINE_FORMATS[found[file]]
            if is_within(form.folder(file), self._project):
                yield found[file], form.events(file)
        if self._agent in (None, "opencode") and (database := opencode.database_path()).is_file():
            try:
                yield from (("opencode", events) for events in opencode.stored(database, self._project))
            except InputError as error:  # The other agents' logs are still of use.
                self.warnings.append(str(error))

    def _named(self) -> Iterator[tuple[str, Conversation]]:
        for path in dict.fromkeys(self._given):
            if not path.exists():
                raise InputError.at(path, None, "does not exist. Give a log, or a folder of them.")
            if path.is_dir():
                files = filter(Path.is_file, (*path.rglob("*.jsonl"), *path.rglob("opencode.db")))
                agents = {file: _agent_of(file) for file in _by_age(files)}
            else:
                agents = {path: _agent_of(path) or self._agent}  # One whose start is lost says nothing of itself.
            known = {file: agent for file, agent in agents.items() if agent and self._agent in (None, agent)}
            if not known:
                agents_meant = self._agent or "Claude Code, Codex, OpenCode or pi"
                raise InputError.at(path, None, f"holds no log of {agents_meant}. Check the path, and --from.")
            for file, agent in known.items():
                yield from ((agent, events) for events in _conversations(file, agent))


def _conversations(file: Path, agent: str) -> Iterator[Conversation]:
    if agent in _LINE_FORMATS:
        yield _LINE_FORMATS[agent].events(file)
    elif filetype.guess_extension(_opening(file)) == "sqlite":
        yield from opencode.stored(file, None)
    else:
        yield opencode.exported(file)


def _agent_of(file: Path) -> str | None:
    opening = _opening(file)
    kind = filetype.guess_extension(opening)
    if kind == "zst":
        raise InputError.at(file, None, "is compressed. Unpack it with `zstd -d`.")
    if kind == "sqlite" or _EXPORT.match(opening):
        return "opencode"
    return next((agent for agent, form in _LINE_FORMATS.items() if form.folder(file) is not None), None)


def _opening(file: Path) -> bytes:
    if not file.is_file():
        raise InputError.at(file, None, "is not a regular file. Save the log as one.")
    with file.open("rb") as opened:
        return opened.read(100)


def _by_age(files: Iterable[Path]) -> list[Path]:
    return sorted(files, key=lambda file: (file.stat().st_mtime_ns, file))
