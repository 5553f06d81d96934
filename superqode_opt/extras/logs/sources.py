"""Which logs are read, and their records. They are private, so by default only those of the project are."""

import glob
import json
import os
import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path

import filetype

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, read_plain
from superqode_opt.core.text import plural
from superqode_opt.extras.logs import agents
from superqode_opt.extras.logs.agents import Exchange, LogPosition, Record

MAX_LINE_BYTES = 8 * MEGABYTE
MAX_EXPORT_BYTES = 20 * MEGABYTE
ANY_AGENT = "Claude Code, Codex, OpenCode or pi"
_OPENING_LINES = 100
_READERS = {
    "claude": agents.read_claude,
    "codex": agents.read_codex,
    "opencode": agents.read_opencode,
    "pi": agents.read_pi,
}
_EXPORT = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"(?:info|messages)":')
_SESSIONS = (
    "SELECT id, directory FROM session WHERE parent_id IS NULL AND title != 'superqode-opt' ORDER BY time_created"
)
_MESSAGES = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
_PARTS = "SELECT data FROM part WHERE message_id = ? ORDER BY id"

Log = tuple[str, Iterable[Record]]
"""The agent, and the records of one conversation."""


class Logs:
    """Gives each conversation as its agent and a stream of exchanges, the oldest first, and counts what it has read."""

    def __init__(self, given: Sequence[Path], agent: str | None, project: Path) -> None:
        self._given = given
        self._agent = agent
        self._project = project.resolve()
        self.conversations: Counter[str] = Counter()
        """By agent."""
        self.unknown_lines = 0
        self.warnings: list[str] = []

    def __iter__(self) -> Iterator[tuple[str, Iterable[Exchange]]]:
        for agent, records in self._named() if self._given else self._of_the_project():
            self.conversations[agent] += 1
            yield agent, (exchange for exchange in self._exchanges(agent, records) if not exchange.is_local)

    def _exchanges(self, agent: str, records: Iterable[Record]) -> Iterator[Exchange]:
        log = LogPosition()
        for record in records:
            try:
                _READERS[agent](record, log)
            except agents.ODD_RECORD:  # These formats are internal and change, so such a record stops nothing.
                self.unknown_lines += 1
            while len(log.begun) > 1:
                yield log.begun.pop(0)
        yield from log.begun

    def _of_the_project(self) -> Iterator[Log]:
        found = _candidates(self._project)
        files = [file for agent in found if self._agent in (None, agent) for file in found[agent]]
        if compressed := sum(file.suffix == ".zst" for file in files):
            self.warnings.append(f"Left out {plural(compressed, 'compressed log')}. Unpack them with `zstd -d`.")
        for file in _by_age(file for file in files if file.suffix == ".jsonl"):
            agent, folder = _origin(file)
            if agent and self._agent in (None, agent) and _is_within(folder, self._project):
                yield agent, _lines(file)
        database = _home("XDG_DATA_HOME", ".local/share") / "opencode/opencode.db"
        if self._agent in (None, "opencode") and database.is_file():
            try:
                yield from _stored(database, self._project)
            except InputError as error:  # The other agents' logs are still of use.
                self.warnings.append(str(error))

    def _named(self) -> Iterator[Log]:
        for path in dict.fromkeys(self._given):
            if path.is_dir():
                files = _by_age([*path.rglob("*.jsonl"), *path.rglob("opencode.db")])
                agent_of = {file: _agent_of(file) for file in files}
            elif path.is_file():
                agent_of = {path: _agent_of(path) or self._agent}  # One whose start is lost says nothing of itself.
            else:
                raise InputError.at(path, None, "does not exist as a regular file. Give a log, or a folder of them.")
            known = {file: agent for file, agent in agent_of.items() if agent and self._agent in (None, agent)}
            if not known:
                problem = f"holds no log of {self._agent or ANY_AGENT}. Check the path, and --from."
                raise InputError.at(path, None, problem)
            for file, agent in known.items():
                if agent != "opencode":
                    yield agent, _lines(file)
                elif filetype.guess_extension(file) == "sqlite":
                    yield from _stored(file, None)
                else:
                    yield agent, _exported(file)


def _candidates(project: Path) -> dict[str, Iterable[Path]]:
    """The files that may be the project's. Codex files them by date, so only a first line tells whose one is."""
    for_claude = re.sub("[^a-zA-Z0-9]", "-", str(project))[:200]
    for_pi = glob.escape(re.sub(r"[/\\:]", "-", str(project).lstrip("/")))
    found: dict[str, Iterable[Path]] = {
        "claude": _home("CLAUDE_CONFIG_DIR", ".claude").glob(f"projects/{for_claude}*/*.jsonl"),
        "codex": _home("CODEX_HOME", ".codex").glob("*sessions/**/*.jsonl*"),
        "pi": _home("PI_CODING_AGENT_DIR", ".pi/agent").glob(f"sessions/--{for_pi}*/*.jsonl"),
    }
    if folder := os.environ.get("PI_CODING_AGENT_SESSION_DIR"):
        found["pi"] = Path(folder).expanduser().rglob("*.jsonl")
    return found


def _home(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default).expanduser()


def _by_age(paths: Iterable[Path]) -> list[Path]:
    return sorted(filter(Path.is_file, paths), key=lambda file: (file.stat().st_mtime_ns, file))


def _is_within(folder: str | None, project: Path) -> bool:
    if not folder or "\0" in folder or not Path(folder).is_absolute():
        return False
    return Path(os.path.realpath(folder)).is_relative_to(project)


def _agent_of(file: Path) -> str | None:
    with file.open("rb") as opened:
        opening = opened.read(100)
    kind = filetype.guess_extension(opening)
    if kind == "zst":
        raise InputError.at(file, None, "is compressed. Unpack it with `zstd -d`.")
    if kind == "sqlite" or _EXPORT.match(opening):
        return "opencode"
    return _origin(file)[0]


def _origin(file: Path) -> tuple[str | None, str | None]:
    """The agent that wrote a log in JSON Lines, and its working folder."""
    for record in islice(_lines(file), _OPENING_LINES):
        match record:
            case {"type": "session_meta", "payload": {"source": source}} if "subagent" in str(source):
                return "codex", None  # Its "user" is the agent that started it, so it belongs to no project.
            case {"type": "session_meta", "payload": {"cwd": str(folder)}}:
                return "codex", folder
            case {"type": "session", "cwd": str(folder)}:
                return "pi", folder
            case {"message": _, "cwd": str(folder)}:
                return "claude", folder
    return None, None


def _lines(log: Path) -> Iterator[Record]:
    """A line that is too long or no JSON object gives an empty record."""
    with log.open("rb") as file:
        while line := file.readline(MAX_LINE_BYTES):
            if len(line) == MAX_LINE_BYTES and not line.endswith(b"\n"):
                while line and not line.endswith(b"\n"):
                    line = file.readline(MAX_LINE_BYTES)
                yield {}
            elif not line.isspace():
                yield _parsed(line)


def _parsed(text: str | bytes) -> Record:
    try:
        record = json.loads(text)
    except (ValueError, RecursionError, TypeError):
        return {}
    return record if isinstance(record, dict) else {}


def _stored(database: Path, project: Path | None) -> Iterator[Log]:
    """Each session in OpenCode's database, or each that ran in the project."""
    for _, messages in groupby(_stored_messages(database, project), itemgetter("session")):
        yield "opencode", messages


def _stored_messages(database: Path, project: Path | None) -> Iterator[Record]:
    try:
        with closing(sqlite3.connect(f"{database.resolve().as_uri()}?mode=ro", uri=True)) as connection:
            for session, folder in connection.execute(_SESSIONS).fetchall():
                if project is None or _is_within(folder, project):
                    for message, data in connection.execute(_MESSAGES, [session]):
                        parts = [_parsed(part) for (part,) in connection.execute(_PARTS, [message])]
                        yield {"session": session, "info": _parsed(data), "parts": parts}
    except sqlite3.Error as error:
        problem = f"is not OpenCode's database ({error}). Give what `opencode export` prints."
        raise InputError.at(database, None, problem) from None


def _exported(file: Path) -> list[Record]:
    messages = _parsed(read_plain(file, MAX_EXPORT_BYTES)).get("messages")
    if not isinstance(messages, list):
        raise InputError.at(file, None, "is not a whole session from `opencode export`. Export it again.")
    return messages
