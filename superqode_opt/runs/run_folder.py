"""A run's folder: making it, holding it, replacing the run in it, and finding it again."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from difflib import get_close_matches
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from superqode_opt.core.errors import CancelledError, InputError, SuperqodeOptError
from superqode_opt.core.files import make_ignored_folder, shown_path, write_atomically
from superqode_opt.core.text import safe_name
from superqode_opt.sandbox.workspace import remove

if TYPE_CHECKING:
    from superqode_opt.experiment.journal import Journal

RUNS = Path(".superqode/skill-optimizations")
_POINTER = "elsewhere.json"
"""Stands in the runs folder for a run that `--output` put somewhere else."""
_POINTER_VERSION = 1
# A scorecard or a check that was saved as report.json starts with the same key as a record, but not the same second.
_OF_A_RUN = re.compile(rb'\s*\{\s*(?:"journal_version"|"schema_version":\s*\d+,\s*"name")')
_ALWAYS_LIVE = {("optimize",)}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.journal = path / "journal.jsonl"
        self.record = path / "report.json"
        self.markdown = path / "report.md"
        self.page = path / "report.html"
        self.rulings = path / "rulings.json"
        self.shortlist = path / "finalists.json"
        self.baseline = path / "baseline"
        self.staged = path / "staged"
        self.trade = path / "trade"
        self.draft = path / "draft"
        """What `skills revise` opens in an editor."""

    @property
    def earlier(self) -> "RunFolder":
        """Where `--force` keeps the run that it replaces, until the new one has finished."""
        return RunFolder(self.path / "earlier-run")

    @property
    def parts(self) -> tuple[Path, ...]:
        """All that a run writes."""
        folders = self.baseline, self.staged, self.trade, self.draft, self.page.with_suffix(".files")
        return self.record, self.markdown, self.page, self.rulings, self.shortlist, *folders, self.journal

    @property
    def holds_a_run(self) -> bool:
        for file in (self.journal, self.record):
            with suppress(OSError), file.open("rb") as opened:
                if _OF_A_RUN.match(opened.read(1000)):
                    return True
        return False

    @property
    def last_active(self) -> float:
        return max(file.stat().st_mtime for file in (self.journal, self.record) if file.exists())

    @property
    def header(self) -> dict[str, Any]:
        """The journal's first line, or nothing where it cannot be read."""
        with suppress(OSError, ValueError, TypeError), self.journal.open("rb") as file:
            return dict(json.loads(file.readline()))
        return {}

    @property
    def started(self) -> float:
        """As the run recorded it, since a copy or a checkout changes the files' own times."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = self.header or json.loads(self.record.read_bytes())
            return datetime.fromisoformat(stored.get("started") or stored["created"]).timestamp()
        return self.last_active

    @contextmanager
    def held(self) -> Iterator[None]:
        from filelock import FileLock, Timeout

        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError.at(self.path, None, "is in use by a run that is still going. Wait for it.") from None
        try:
            yield
        finally:
            lock.release()

    def clear(self) -> None:
        """Remove what an earlier run wrote, and nothing else. A draft is the user's own text."""
        for part in self.parts:
            if part != self.draft:
                remove(part)


def check_output(output: Path, *, force: bool, inputs: Iterable[Path | None]) -> None:
    """Raises unless the folder is new, empty or, with `force`, an earlier run's."""
    folder = RunFolder(output.resolve())
    if not output.exists() or (output.is_dir() and all(map(_is_left_by_any_run, output.iterdir()))):
        return
    if not folder.holds_a_run:
        raise InputError.at(output, None, "is not an earlier run's folder, so it is left alone. Give a new --output.")
    if not force:
        raise InputError.at(output, None, "holds an earlier run. Use --force to replace it, or --resume to go on.")
    for path in filter(None, inputs):
        if any(path.resolve().is_relative_to(part) for part in (*folder.parts, folder.earlier.path)):
            raise InputError.at(output, None, f"holds {path}, an input of this run. Give another --output.")


def _is_left_by_any_run(file: Path) -> bool:
    return file.name == ".lock" or (file.name == ".gitignore" and file.read_bytes().strip() == b"*")


def make_folder(root: Path, name: str, output: Path | None) -> RunFolder:
    runs = make_ignored_folder((root / RUNS).absolute())
    stem = f"{safe_name(name)}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in count(1):
        own = runs / (stem if attempt == 1 else f"{stem}-{attempt}")
        with suppress(FileExistsError):
            own.mkdir()
            break
    if output is None:
        return RunFolder(own)
    make_ignored_folder(output)
    write_atomically(own / _POINTER, json.dumps({"version": _POINTER_VERSION, "path": str(output.resolve())}))
    return RunFolder(output.resolve())


def set_aside(folder: RunFolder) -> None:
    """For `--force`: move what an earlier run wrote into a folder inside this one, until the new run has finished."""
    earlier = folder.earlier
    if earlier.holds_a_run and not folder.record.exists():
        folder.clear()  # An unfinished replacement gives way to the run that it was to replace.
    elif folder.holds_a_run:
        _discard(earlier)
        _move(folder, earlier)


@contextmanager
def replacing(folder: RunFolder, journal: "Journal") -> Iterator[None]:
    """Around a run. If it fails with nothing to resume from, the run that was set aside comes back."""
    earlier = folder.earlier
    if not earlier.holds_a_run:
        yield
        return
    try:
        yield
    except SuperqodeOptError as error:
        if journal.has_results:
            raise type(error)(f"The earlier run is kept in {earlier.path} until this one ends.\n{error}") from error
        journal.close()
        folder.clear()
        _move(earlier, folder)
        _discard(earlier)
        # The error's own advice is about a run that is now gone.
        cause = "Stopped." if isinstance(error, CancelledError) else error.__cause__ or error
        raise type(error)(f"{cause}\nThe earlier run in {folder.path} is as it was.") from error
    _discard(earlier)


def _discard(earlier: RunFolder) -> None:
    """The user's draft is kept, under a name that `skills revise` will not take for a draft of the new run."""
    earlier.clear()
    if earlier.draft.exists():
        places = (earlier.path.with_name(f"earlier-draft-{number}") for number in count(1))
        earlier.draft.rename(next(place for place in places if not place.exists()))
    with suppress(OSError):  # Whatever else is in there is the user's.
        earlier.path.rmdir()


def _move(source: RunFolder, target: RunFolder) -> None:
    target.path.mkdir(exist_ok=True)
    for part in source.parts:
        if part.exists():
            part.rename(target.path / part.name)


def all_runs(root: Path) -> list[RunFolder]:
    """Finished or not, the last to start first."""
    folders = {}
    for path in (root / RUNS).absolute().glob("*/"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            path = Path(json.loads((path / _POINTER).read_bytes())["path"])
        folders[path.resolve()] = RunFolder(path)
    runs = (run for run in folders.values() if run.holds_a_run)
    return sorted(runs, key=lambda run: (run.started, run.path.name, run.last_active), reverse=True)


def find_run(root: Path, run: str | Path) -> RunFolder:
    """By its folder, its name, or `latest`."""
    runs = all_runs(root)
    given = Path(run)
    if str(run) == "latest":
        if not runs:
            raise InputError(f"There are no runs under {root / RUNS}. Make one with `skills optimize`, or give --root.")
        return runs[0]
    named = (folder for folder in runs if folder.path.name == str(run))
    for folder in (RunFolder((given.parent if given.is_file() else given).absolute()), *named):
        if folder.holds_a_run:
            return folder
    close = get_close_matches(str(run), [folder.path.name for folder in runs], 1)
    advice = f"Did you mean {close[0]}?" if close else "`skills runs` lists them."
    raise InputError(f'There is no run "{run}". {advice}')


def reference_to(folder: RunFolder, root: Path) -> list[str]:
    """The arguments that name this run in a command typed in the working folder."""
    where = [] if root.resolve() == Path.cwd() else ["--root", shown_path(root)]
    by_name = folder.path.parent.resolve() == (root / RUNS).resolve() and not folder.path.name.startswith("-")
    return [folder.path.name if by_name else shown_path(folder.path), *where]


def resume_words(command: tuple[str, ...], reference: Sequence[str]) -> list[str]:
    return [*command, "--resume", *reference, *([] if command in _ALWAYS_LIVE else ["--live"])]
