"""The project's rollouts, kept whole, with their files by content. Commands share it, and anyone may delete it."""

import hashlib
import logging
import sqlite3
import threading
import time
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from superqode_opt.core.files import MEGABYTE, STATE_FOLDER, make_ignored_folder
from superqode_opt.core.outcome import CheckResult, Preference
from superqode_opt.core.rollout import Rollout
from superqode_opt.core.usage import Usage
from superqode_opt.experiment.journal import to_json

FOLDER = Path(STATE_FOLDER, "cache-v1")
"""CI workflows save and restore this folder by its name."""
FILE = "rollouts-v1.sqlite"
DAY = 24 * 3600
KEPT_SECONDS = 90 * DAY
MAX_STORE_BYTES = 2_000 * MEGABYTE
"""A command first clears the rollouts that are too old, and then the oldest ones until the rest fit."""

_Statement = tuple[str, tuple[object, ...]]

_BUSY_SECONDS = 30
_CLEARED_AT_ONCE = 20
_LATEST_BILLS = 8
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = TRUNCATE;
PRAGMA synchronous = OFF;
PRAGMA foreign_keys = ON;
CREATE TABLE IF NOT EXISTS rollouts (name TEXT PRIMARY KEY, slot TEXT, owner TEXT, created REAL, json BLOB);
CREATE INDEX IF NOT EXISTS by_slot ON rollouts (slot);
CREATE INDEX IF NOT EXISTS by_age ON rollouts (created);
CREATE TABLE IF NOT EXISTS rulings (work TEXT, asked TEXT, created REAL, json BLOB, PRIMARY KEY (work, asked));
CREATE TABLE IF NOT EXISTS bills (subject TEXT, created REAL, cost REAL, seconds REAL);
CREATE INDEX IF NOT EXISTS by_subject ON bills (subject, created);
CREATE TABLE IF NOT EXISTS contents (digest TEXT PRIMARY KEY, data BLOB);
CREATE TABLE IF NOT EXISTS files (
    rollout TEXT REFERENCES rollouts ON DELETE CASCADE, place INTEGER, part TEXT, digest TEXT,
    PRIMARY KEY (rollout, place, part)
);
"""
_BUILDING = threading.Lock()
_adapter = cache(TypeAdapter)
_log = logging.getLogger(__name__)


class Stored(NamedTuple):
    name: str
    owner: str | None
    """The command that paid for it, until that has finished."""
    created: float


class Bill(NamedTuple):
    """What one rollout took, with its judge's cost."""

    cost: float | None
    seconds: float


def _codec(kind: type = Rollout) -> TypeAdapter[Any]:
    with _BUILDING:  # The first replies arrive together, and each thread would build its own.
        return _adapter(kind)


class Store:
    """For several threads and processes at once. One that cannot be used says so once, and then holds nothing."""

    def __init__(self, root: Path | None) -> None:
        self._path = root and root.absolute() / FOLDER / FILE
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None
        self._later: list[_Statement] = []

    def keep(self, slot: str, owner: str, rollout: Rollout) -> str:
        """Gives the name that it is kept under, or nothing. `slot` says what was asked for."""
        if self._path is None:
            return ""
        name = uuid.uuid4().hex[:20]
        row = (name, slot, owner, time.time(), _without_contents(rollout))
        statements: list[_Statement] = [("INSERT INTO rollouts VALUES (?, ?, ?, ?, ?)", row)]
        for place, part, data in _contents(rollout):
            digest = hashlib.sha256(data).hexdigest()
            statements.append(("INSERT OR IGNORE INTO contents VALUES (?, ?)", (digest, data)))
            statements.append(("INSERT INTO files VALUES (?, ?, ?, ?)", (name, place, part, digest)))
        if self._execute(statements, create=True) is None:
            return ""
        return name

    def in_slot(self, slot: str) -> list[Stored]:
        """The latest first."""
        rows = self._rows("SELECT name, owner, created FROM rollouts WHERE slot = ? ORDER BY created DESC", slot)
        return [Stored(*row) for row in rows]

    def rollout(self, name: str, *, with_contents: bool = True) -> Rollout | None:
        """None once it has been cleared."""
        try:
            text = self._rows("SELECT json FROM rollouts WHERE name = ?", name)[0][0]
            rollout: Rollout = _codec().validate_json(text)
        except (IndexError, ValidationError):
            return None
        if not (with_contents and rollout.files):
            return rollout
        files = list(rollout.files)
        query = "SELECT place, part, data FROM files JOIN contents USING (digest) WHERE rollout = ?"
        for place, part, data in self._rows(query, name):
            files[place] = replace(files[place], **{part: data})
        return replace(rollout, files=tuple(files))

    def add_grades(self, name: str, graded: Rollout) -> None:
        self._write_later("UPDATE rollouts SET json = ? WHERE name = ?", _without_contents(graded), name)

    def add_bill(self, subject: str, bill: Bill) -> None:
        self._write_later("INSERT INTO bills VALUES (?, ?, ?, ?)", subject, time.time(), *bill)

    def rulings(self, work: str) -> dict[str, CheckResult]:
        """All that judges have said of this work, by the keys of their statements."""
        return self._judged(CheckResult, work)

    def keep_ruling(self, work: str, result: CheckResult) -> None:
        self._keep_judged(work, result.key, result)

    def preference(self, pair: str) -> Preference | None:
        return self._judged(Preference, pair).get("")

    def keep_preference(self, pair: str, preference: Preference) -> None:
        self._keep_judged(pair, "", replace(preference, usage=Usage()))

    def _judged(self, kind: type, work: str) -> dict[str, Any]:
        found = {}
        for asked, text in self._rows("SELECT asked, json FROM rulings WHERE work = ?", work):
            with suppress(ValidationError):
                found[asked] = _codec(kind).validate_json(text)
        return found

    def _keep_judged(self, work: str, asked: str, answer: object) -> None:
        kind: type = type(answer)
        row = (work, asked, time.time(), to_json(_codec(kind), answer))
        self._execute([("INSERT OR REPLACE INTO rulings VALUES (?, ?, ?, ?)", row)], create=True)

    def bills(self, subject: str) -> list[Bill]:
        """The latest few."""
        query = "SELECT cost, seconds FROM bills WHERE subject = ? ORDER BY created DESC LIMIT ?"
        return [Bill(*row) for row in self._rows(query, subject, _LATEST_BILLS)]

    def disown(self, names: Collection[str]) -> None:
        """Their command has finished."""
        self._execute(("UPDATE rollouts SET owner = NULL WHERE name = ?", (name,)) for name in names)

    def set_aside(self, name: str) -> None:
        """It can still be shown, and no command takes it again."""
        self._rows("UPDATE rollouts SET slot = NULL WHERE name = ?", name)

    def clear_old(self) -> None:
        oldest = time.time() - KEPT_SECONDS
        if self._clear("created < ?", oldest):
            self._rows("DELETE FROM rulings WHERE created < ?", oldest)
            self._rows("DELETE FROM bills WHERE created < ?", oldest)
        while self._path and self._path.exists() and self._path.stat().st_size > MAX_STORE_BYTES:
            if not self._clear("name IN (SELECT name FROM rollouts ORDER BY created LIMIT ?)", _CLEARED_AT_ONCE):
                return

    def _clear(self, condition: str, value: float) -> bool:
        if not self._rows(f"SELECT 1 FROM rollouts WHERE {condition} LIMIT 1", value):
            return False
        self._rows(f"DELETE FROM rollouts WHERE {condition}", value)
        self._rows("DELETE FROM contents WHERE digest NOT IN (SELECT digest FROM files)")
        return True

    def close(self) -> None:
        if self._later:
            self._execute([])
        with self._lock:
            self._give_up()

    def _write_later(self, query: str, *values: object) -> None:
        """With the next statement, which halves the transactions. It is for what a kill may lose at no cost."""
        with self._lock:
            if self._database is not None:
                self._later.append((query, values))

    def _rows(self, query: str, *values: object) -> list[Any]:
        return self._execute([(query, values)]) or []

    def _execute(self, statements: Iterable[_Statement], *, create: bool = False) -> list[Any] | None:
        """All or none, and gives the last one's rows. A failure gives None: a command can go on without the store."""
        with self._lock:
            if self._path is None:
                return None
            try:
                if self._database is None and not create and not self._path.exists():
                    return None
                rows = []
                with self._connected(self._path) as database:
                    for query, values in (*self._later, *statements):
                        rows = database.execute(query, values).fetchall()
                self._later.clear()
            except (OSError, sqlite3.Error) as error:
                self._fail(self._path, error)
                return None
            return rows

    def _connected(self, path: Path) -> sqlite3.Connection:
        if self._database is None:
            make_ignored_folder(path.parent)
            self._database = sqlite3.connect(path, timeout=_BUSY_SECONDS, check_same_thread=False)
            self._database.executescript(_SCHEMA)
        return self._database

    def _fail(self, path: Path, error: Exception) -> None:
        self._give_up()
        if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            with suppress(OSError):  # The next command starts a new one.
                path.unlink()
        _log.warning("%s cannot be used (%s), so this command keeps no more rollouts there.", path, error)

    def _give_up(self) -> None:
        if self._database is not None:
            self._database.close()
        self._database = None
        self._path = None


def _without_contents(rollout: Rollout) -> bytes:
    if rollout.files:
        rollout = replace(rollout, files=tuple(replace(file, data=None, before=None) for file in rollout.files))
    return to_json(_codec(), rollout)


def _contents(rollout: Rollout) -> Iterator[tuple[int, str, bytes]]:
    for place, file in enumerate(rollout.files):
        if file.data is not None:
            yield place, "data", file.data
        if file.before is not None:
            yield place, "before", file.before
