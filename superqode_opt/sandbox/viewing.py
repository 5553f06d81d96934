"""Opening an agent's files as a person would: documents as text, and pages and documents as pictures.

Each is opened by a child process in the sandbox, which has no network and sees only a copy of the files.
"""

import os
import shutil
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.files import MEGABYTE
from superqode_opt.core.policy import Policy
from superqode_opt.core.text import one_line
from superqode_opt.core.transcript import Attachment, media_type_of, medium_of
from superqode_opt.sandbox import reader
from superqode_opt.sandbox.process import ProcessResult, run_process
from superqode_opt.sandbox.shell import sandbox_arguments, sandbox_problem
from superqode_opt.sandbox.workspace import fresh_workspace, put_file, workspaces_folder

MOST_PAGES = 4
WINDOW = (1280, 1600)
_SECONDS = 90
_FRAME = """<!doctype html>
<iframe src="{address}" sandbox="allow-scripts allow-same-origin"
style="position: fixed; inset: 0; width: 100%; height: 100%; border: 0"></iframe>"""
"""A page in this frame can open no dialog, on which the browser would wait for ever."""
_MOST_TEXT_BYTES = 24 * MEGABYTE
_DOCUMENT_STARTS = (b"PK\x03\x04", b"%PDF-", b"\xd0\xcf\x11\xe0", b"{\\rtf")
_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_PAGE_SUFFIXES = (".html", ".htm", ".svg")
_OFFICE_SUFFIXES = (".docx", ".doc", ".odt", ".rtf", ".xlsx", ".xlsm", ".xls", ".ods", ".pptx", ".ppt", ".odp")
_PROGRAMS = {
    "Chromium": ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable"),
    "LibreOffice": ("soffice", "libreoffice"),
}
_VIEWERS_SETTINGS = ("/etc/fonts", "/etc/chromium", "/etc/chromium.d", "/etc/libreoffice", "/var/cache/fontconfig")
_AT_ONCE = threading.Semaphore(2)
"""A browser or an office suite takes hundreds of megabytes."""


class UnreadableError(Exception):
    """The file is to blame."""


@dataclass(frozen=True, slots=True)
class Pictures:
    images: tuple[Attachment, ...] = ()
    note: str = ""
    """What they leave out, or why there are none."""
    missing: str = ""
    """The program that would have drawn them."""


def is_document(name: str, data: bytes) -> bool:
    return data.startswith(_DOCUMENT_STARTS) or (name.lower().endswith(_TAR_SUFFIXES) and b"\0" in data)


def can_be_drawn(name: str, data: bytes) -> bool:
    if media_type_of(data[:8_192]) or name.lower().endswith(_PAGE_SUFFIXES):
        return True
    return name.lower().endswith(_OFFICE_SUFFIXES) and is_document(name, data)


def text_of(name: str, data: bytes) -> str | None:
    """A text file as it is, a document or an archive as text, and None for any other. Raises UnreadableError."""
    if is_document(name, data):
        return _document_text(data)
    if b"\0" in data:
        return None
    return data.decode(errors="replace")


@lru_cache(maxsize=4)  # Several checks and the judge read the same file in turn.
def _document_text(data: bytes) -> str:
    with _folder({"file": data}) as folder:
        text = _read(folder, "text", "file")
        # A library that writes a sheet leaves the calculating to whoever opens it.
        if f"-> {reader.NOT_CALCULATED}" in text and "LibreOffice" in viewers():
            (folder / "file").rename(folder / "file.xlsx")
            if (calculated := _convert(folder, "file.xlsx", "xlsx")).is_file():
                return _read(folder, "text", "file.xlsx", str(calculated))
        return text


def pictures_of(name: str, files: Mapping[str, bytes], *, confined: bool = True) -> Pictures:
    """Of one of these files. A page may use the others. Only where `confined` is off is the sandbox optional."""
    data = files[name]
    media_type = media_type_of(data[:8_192])
    if media_type and medium_of(media_type) == "image":
        return Pictures((Attachment(name, media_type, data),))
    try:
        if media_type:
            return _pages(name, data, "file.pdf")
        if name.lower().endswith(_PAGE_SUFFIXES):
            return _lacking("Chromium", confined) or _screenshot(name, files)
        if name.lower().endswith(_OFFICE_SUFFIXES) and is_document(name, data):
            return _lacking("LibreOffice", confined) or _pages(name, data, f"file{PurePosixPath(name).suffix}")
    except UnreadableError as error:
        return Pictures(note=f"it cannot be drawn ({error})")
    return Pictures()


def viewers(*, confined: bool = True) -> tuple[str, ...]:
    """The programs that can be used here."""
    return tuple(name for name in _PROGRAMS if _lacking(name, confined) is None)


def _lacking(program: str, confined: bool) -> Pictures | None:
    if _find(program) is None:
        return Pictures(note=f"{program} is not installed", missing=program)
    if confined and not _has_a_sandbox():
        return Pictures(note=f"{program} needs the sandbox, bubblewrap, which does not start", missing="bubblewrap")
    return None


def _screenshot(name: str, files: Mapping[str, bytes]) -> Pictures:
    width, height = WINDOW
    with _folder({f"site/{path}": data for path, data in files.items()}) as folder:
        flags = [
            "--headless",
            "--no-sandbox",  # Its own cannot start inside ours.
            "--disable-gpu",
            "--hide-scrollbars",
            "--host-resolver-rules=MAP * ~NOTFOUND",
            "--virtual-time-budget=5000",
            f"--user-data-dir={folder / 'profile'}",
            f"--window-size={width},{height}",
            f"--screenshot={folder / 'page.png'}",
        ]
        (folder / "frame.html").write_text(_FRAME.format(address=quote(f"site/{name}")), encoding="utf-8")
        _use("Chromium", [*flags, (folder / "frame.html").as_uri()], folder)
        if not (folder / "page.png").is_file():
            raise UnreadableError("the browser gave no picture of it")
        image = Attachment(name, "image/png", (folder / "page.png").read_bytes())
    return Pictures((image,), f"a window of {width} by {height} pixels, with no network; anything below it is cut")


def _pages(name: str, data: bytes, copy: str) -> Pictures:
    """`copy` names the file for the programs, which go by its suffix."""
    images = []
    with _folder({copy: data}) as folder:
        pdf = folder / copy if copy == "file.pdf" else _convert(folder, copy, "pdf")
        if not pdf.is_file():
            raise UnreadableError("LibreOffice cannot open it")
        total = int(_read(folder, "pages", str(pdf), str(MOST_PAGES)))
        for number in range(1, min(total, MOST_PAGES) + 1):
            images.append(
                Attachment(f"{name}, page {number}", "image/png", pdf.with_name(f"{number}.png").read_bytes())
            )
    note = f"the first {MOST_PAGES} of {total} pages; the rest are cut" if total > MOST_PAGES else ""
    return Pictures(tuple(images), note)


def _convert(folder: Path, name: str, suffix: str) -> Path:
    """Where the converted file is, if LibreOffice could make one."""
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    _use("LibreOffice", [profile, "--headless", "--norestore", "--convert-to", suffix, "--outdir", "out", name], folder)
    return (folder / "out" / name).with_suffix(f".{suffix}")


def _use(program: str, arguments: Sequence[str], folder: Path) -> None:
    path = Path(_find(program) or program)
    shown = list(map(Path, _VIEWERS_SETTINGS))
    if path.resolve().is_relative_to("/opt"):
        shown.append(Path(*path.resolve().parts[:3]))
    with _AT_ONCE:
        _run([str(path.resolve()), *arguments], folder, shown)


def _read(folder: Path, *arguments: str) -> str:
    python = [Path(sys.prefix), Path(sys.base_prefix), Path(reader.__file__)]
    libraries = [Path(place) for place in sys.path if Path(place).name in ("site-packages", "dist-packages")]
    ran = _run([sys.executable, "-BP", reader.__file__, *arguments], folder, [*python, *libraries], libraries)
    if ran.timed_out:
        raise RolloutError(f"A document did not open within {_SECONDS} s.")
    if ran.code == 0:
        return ran.stdout
    _, blamed, cause = ran.stderr.rpartition("unreadable: ")
    if blamed and "No module named" not in cause:
        raise UnreadableError(one_line(cause, 200))
    raise RolloutError(f"The reader of documents failed: {one_line(ran.stderr[-300:], 300)}")


def _run(command: Sequence[str], folder: Path, shown: Sequence[Path], libraries: Sequence[Path] = ()) -> ProcessResult:
    variables = {"PATH": os.defpath, "HOME": str(folder), "LANG": "C.UTF-8"}
    variables["PYTHONPATH"] = os.pathsep.join(map(str, libraries))
    if _has_a_sandbox():
        sandbox = sandbox_arguments(folder, [Path.cwd()], writable=True, network=False, also=shown)
        command = [shutil.which("bwrap") or "bwrap", *sandbox, *command]
    return run_process(command, cwd=folder, env=variables, timeout=_SECONDS, max_output=_MOST_TEXT_BYTES)


@contextmanager
def _folder(files: Mapping[str, bytes]) -> Iterator[Path]:
    """A failure of ours is a RolloutError, so that it is never blamed on the file."""
    try:
        with fresh_workspace(workspaces_folder(Path())) as folder:
            for name, data in files.items():
                put_file(folder, name, data)
            yield folder
    except OSError as error:
        raise RolloutError(f"A file could not be opened for its check ({error.strerror}).") from None


def _find(program: str) -> str | None:
    return _on_path(program, os.environ.get("PATH"))


@cache
def _on_path(program: str, path: str | None) -> str | None:
    return next(filter(None, (shutil.which(name, path=path) for name in _PROGRAMS[program])), None)


@cache
def _has_a_sandbox() -> bool:
    return sandbox_problem(Policy(), workspaces_folder(Path())) is None
