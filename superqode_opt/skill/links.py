"""The files that a skill points to, and how a model that cannot open them is shown them."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from superqode_opt.core.text import listing
from superqode_opt.core.usage import estimate_tokens
from superqode_opt.skill.snapshot import MAIN, Snapshot, is_code, is_script, plain

MAX_SHOWN_BYTES = 100_000
_LISTED_FILES = 200
_URL = re.compile(r"\b[a-zA-Z]{2,10}://\S+")
_WORD = re.compile(r"[\w.%+@~/\\-]+")
_IMPORT = re.compile(r"^.*\b(?:import|require|require_relative|source|from)\b.*", re.MULTILINE)
_MARKDOWN_LINK = re.compile(r"\]\(<?([^()<>#:\n]{1,300}?)>?(?:#[^()\s]*)?\)")


@lru_cache(maxsize=2_048)
def mentions(text: str) -> tuple[str, ...]:
    """All that could be a path, in order. Authors write one as a link, in backticks, after a variable, or bare."""
    words = (word.replace("\\", "/").rstrip(".") for word in _WORD.findall(_URL.sub(" ", text)))
    found = (*words, *_MARKDOWN_LINK.findall(text))
    return tuple(dict.fromkeys(unquote(word) for word in found if ("." in word or "/" in word) and len(word) < 300))


def reachable_files(snapshot: Snapshot, start: str = MAIN, *, through_code: bool = True) -> list[str]:
    """Those that this file points to or imports, and then those that they do."""
    if not snapshot.files:
        return []
    found = [start]
    for source in found:
        in_code = is_code(source, snapshot.file(source))
        if in_code and not through_code:
            continue
        text = snapshot.text_of(source)
        targets = [path for mention in mentions(text) for path in _targets(mention, source, _index(snapshot))]
        if in_code:
            names = module_names(text)
            targets += [path for path in snapshot.files if _is_imported(path, names)]
        known = set(found)
        found += [path for path in dict.fromkeys(targets) if path not in known]
    return found[1:]


def linked_files(snapshot: Snapshot) -> list[str]:
    """Those that its prose points to."""
    return reachable_files(snapshot, through_code=False)


def linked_scripts(snapshot: Snapshot) -> list[str]:
    return [path for path in linked_files(snapshot) if is_script(path.lstrip("./"), snapshot.files[path])]


def module_names(code: str) -> set[str]:
    """The words of the lines that import something."""
    return set(re.findall(r"[\w-]+", " ".join(_IMPORT.findall(code))))


def _is_imported(path: str, names: set[str]) -> bool:
    file = PurePosixPath(path)
    name = file.parent.name if file.stem in ("__init__", "index") else file.stem
    return name in names and is_code(path, None)


def points_to_a_file(text: str, source: str, snapshot: Snapshot) -> bool:
    """`source` is the file that holds the text."""
    return any(_targets(mention, source, _index(snapshot)) for mention in mentions(text))


def broken_links(baseline: Snapshot, candidate: Snapshot) -> list[str]:
    """Paths that lead nowhere in the candidate, less those that already led nowhere in the baseline."""
    if not baseline.files and not candidate.files:
        return []
    before = _index(baseline)
    after = _index(candidate)
    folders = {"references", *(path.partition("/")[0] for path in (*before, *after) if "/" in path)}

    def dangling(snapshot: Snapshot, index: dict[str, list[str]]) -> Iterator[str]:
        for source in (MAIN, *linked_files(snapshot)):
            text = "" if is_code(source, snapshot.file(source)) else snapshot.text_of(source)
            links = set(_MARKDOWN_LINK.findall(text))
            for mention in mentions(text):
                path = mention.removeprefix("./")
                inside = path.partition("/")[0] in folders and bool(posixpath.splitext(path)[1])
                beside = mention in links and "/" not in path and path.lower().endswith(".md")
                if (inside or beside or _targets(mention, source, before)) and not _targets(mention, source, index):
                    yield path

    known = {"SKILL.md", *dangling(baseline, before)}
    return [path for path in dict.fromkeys(dangling(candidate, after)) if path not in known]


@lru_cache(maxsize=8)
def _index(snapshot: Snapshot) -> dict[str, list[str]]:
    """What each path, folder and bare file name stands for."""
    index: dict[str, list[str]] = {}
    for path in snapshot.files:
        folder, name = posixpath.split(path)
        if folder:
            index.setdefault(f"{folder}/", []).append(path)
            if name.lower() != "skill.md":  # That is what the skill calls its own file.
                index.setdefault(name, []).append(path)
        if path.startswith("../") and "/" in (in_its_plugin := path.lstrip("./")):
            index.setdefault(in_its_plugin, []).append(path)
    return index | {path: [path] for path in snapshot.files}


def _targets(mention: str, source: str, index: dict[str, list[str]]) -> list[str]:
    """From the file that holds it, else from the skill's folder, after whatever names that folder."""
    parts = mention.split("/")
    tails = ["/".join(parts[start:]) for start in range(len(parts))]
    if len(parts) > 1 and index.get(tails[-1]) != [tails[-1]]:
        tails.pop()  # `old/x.md` does not mean `new/x.md`.
    nearby = posixpath.normpath(posixpath.join(posixpath.dirname(source), mention))
    return next((index[path] for path in (nearby, *tails) if path in index), [])


class ShownFiles(NamedTuple):
    text: str
    left_out: tuple[str, ...]
    """Binary, or past the limit."""


def fenced(name: str, text: str) -> str:
    text = plain(text).removesuffix("\n")
    fence = "`" * max((len(run) + 1 for run in re.findall("`{3,}", text)), default=3)
    return f"File {name}:\n{fence}\n{text}\n{fence}"


def _show_files(snapshot: Snapshot, paths: Iterable[str]) -> ShownFiles:
    """Each whole or not at all."""
    parts = []
    left_out = []
    room = MAX_SHOWN_BYTES
    for path in dict.fromkeys(paths):
        file = snapshot.files[path]
        if file.binary or file.size > room:
            left_out.append(path)
        else:
            parts.append(fenced(path, file.text))
            room -= file.size
    return ShownFiles("\n\n".join(parts), tuple(left_out))


@lru_cache(maxsize=32)
def show_linked(snapshot: Snapshot) -> ShownFiles:
    """Prose before code, which such a model can read but not run."""
    return _show_files(snapshot, sorted(linked_files(snapshot), key=lambda path: is_code(path, snapshot.files[path])))


def show_folder(snapshot: Snapshot, first: Iterable[str] = ()) -> str:
    """For a model that writes edits or tasks: the list of files, then `first` and the linked ones. Empty with none."""
    if not snapshot.files:
        return ""
    sizes = [f"{path} ({file.size:,} bytes)" for path, file in snapshot.files.items()]
    shown = _show_files(snapshot, (*first, *linked_files(snapshot)))
    return f"The files beside SKILL.md: {listing(sizes, _LISTED_FILES)}.\n\n{shown.text}".rstrip()


@dataclass(frozen=True)
class TokenCount:
    with_linked_files: bool = True
    """A model without tools is sent them every time. An agent reads one only when it wants to."""

    def of(self, version: Snapshot) -> int:
        return estimate_tokens(version.text + (show_linked(version).text if self.with_linked_files else ""))

    @property
    def method(self) -> str:
        linked = " and the files that it points to" if self.with_linked_files else ""
        return f"SKILL.md{linked}, at four bytes a token"
