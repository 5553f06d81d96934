"""OpenCode's logs: one SQLite database for all projects, or a session that `opencode export` printed."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, read_plain
from superqode_opt.extras.logs.exchanges import Called, Event, Loaded, Replied, Said, Signal
from superqode_opt.extras.logs.lines import Record, home_of, is_within, parsed, read_or_skip

MAX_EXPORT_BYTES = 20 * MEGABYTE
_SESSIONS = (
    "SELECT id, directory FROM session WHERE parent_id IS NULL AND title != 'superqode-opt' ORDER BY time_created"
)
_MESSAGES = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
_PARTS = "SELECT data FROM part WHERE message_id = ? ORDER BY id"


def database_path() -> Path:
    return home_of("XDG_DATA_HOME", ".local/share") / "opencode/opencode.db"


def stored(database: Path, project: Path | None) -> Iterator[Iterator[Event]]:
    """The events of each session, or of each that ran in the project."""
    try:
        with closing(sqlite3.connect(f"{database.resolve().as_uri()}?mode=ro", uri=True)) as connection:
            sessions = connection.execute(_SESSIONS).fetchall()
            for session, folder in sessions:
                if project is None or is_within(folder, project):
                    yield _session(connection, session, database)
    except sqlite3.Error as error:
        raise _unreadable(database, error) from None


def _session(connection: sqlite3.Connection, session: str, database: Path) -> Iterator[Event]:
    try:
        for message, data in connection.execute(_MESSAGES, [session]):
            parts = [parsed(part) for (part,) in connection.execute(_PARTS, [message])]
            yield from read_or_skip(_read, {"info": parsed(data), "parts": parts})
    except sqlite3.Error as error:
        raise _unreadable(database, error) from None


def _unreadable(database: Path, error: sqlite3.Error) -> InputError:
    return InputError.at(database, None, f"is not OpenCode's database ({error}). Give what `opencode export` prints.")


def exported(file: Path) -> Iterator[Event]:
    messages = parsed(read_plain(file, MAX_EXPORT_BYTES)).get("messages")
    if not isinstance(messages, list):
        raise InputError.at(file, None, "is not a whole session from `opencode export`. Export it again.")
    for message in messages:
        yield from read_or_skip(_read, message)


def _read(message: Record) -> Iterator[Event]:
    info = message["info"]
    parts = [part for part in message["parts"] if not part.get("synthetic")]
    if info["role"] == "user":
        if text := "\n".join(part["text"] for part in parts if part["type"] == "text"):
            yield Said(text)
        return
    for part in () if info.get("summary") else parts:
        if part["type"] == "text":
            yield Replied(part["text"])
        elif part["type"] == "tool":
            arguments = part["state"].get("input") or {}
            yield Called(part["tool"], arguments)
            if part["tool"] == "skill" and "name" in arguments:
                yield Loaded(arguments["name"])
    if error := info.get("error"):
        yield Signal.INTERRUPTED if error["name"] == "MessageAbortedError" else Signal.FAILED
