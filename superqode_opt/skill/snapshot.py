"""One version of an artifact: its files, by path."""

import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

from superqode_opt.core.files import digest

BOM = "\ufeff"

MAIN = ""
"""The path of the artifact's own file, such as SKILL.md, whatever that is called on disk."""
MARKDOWN = (".md", ".mdx", ".markdown")
_NOT_CODE = {*MARKDOWN, ".txt", ".rst", ".json", ".jsonl", ".yaml", ".yml", ".toml", ".csv", ".tsv"}


@dataclass(frozen=True)
class File:
    content: str
    """The text or, for a binary file, base64."""
    binary: bool = False
    executable: bool = False

    @classmethod
    def of(cls, data: bytes, *, executable: bool = False) -> "File":
        if b"\0" not in data:
            with suppress(UnicodeDecodeError):
                return cls(data.decode(), False, executable)
        return cls(b64encode(data).decode(), True, executable)

    @property
    def data(self) -> bytes:
        return b64decode(self.content) if self.binary else self.content.encode(errors="replace")

    @property
    def text(self) -> str:
        """Empty for a binary file."""
        return "" if self.binary else self.content

    @cached_property
    def size(self) -> int:
        return len(self.data)

    @cached_property
    def digest(self) -> str:
        return digest(self.content, str(self.binary), str(self.executable))


def is_code(path: str, file: File | None) -> bool:
    """Whether something may run it. What is not known to be prose or data counts as code."""
    if path == MAIN:
        return False
    if file and (file.executable or file.text.startswith("#!")):
        return True
    return not (file and file.binary) and PurePosixPath(path).suffix.lower() not in _NOT_CODE


def is_script(path: str, file: File) -> bool:
    """Code that the skill means to be run, as against an example or a template."""
    return is_code(path, file) and (file.executable or file.text.startswith("#!") or path.startswith("scripts/"))


@dataclass(frozen=True, eq=False)
class Snapshot:
    text: str = ""
    """Of the main file. A skill with none is not there at all."""
    files: Mapping[str, File] = field(default_factory=dict)
    """The other files, by their POSIX path in the folder."""

    @cached_property
    def digest(self) -> str:
        return digest(self.text, *(f"{path}:{file.digest}" for path, file in sorted(self.files.items())))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def file(self, path: str) -> File | None:
        return File(self.text) if path == MAIN else self.files.get(path)

    def text_of(self, path: str) -> str:
        """Empty for a file that is absent or binary."""
        file = self.file(path)
        return file.text if file else ""

    @cached_property
    def all_text(self) -> str:
        return "\n".join((self.text, *(file.text for file in self.files.values())))

    def with_text(self, text: str) -> "Snapshot":
        return Snapshot(text, self.files)

    def changed_paths(self, other: "Snapshot") -> list[str]:
        """The main file first."""
        return [path for path in sorted({MAIN, *self.files, *other.files}) if self.file(path) != other.file(path)]


def split_lines(text: str) -> list[str]:
    """Lines with their ends. Unlike `str.splitlines`, only a line feed ends one."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def plain(text: str) -> str:
    """The text with no BOM and with LF line ends."""
    return text.removeprefix(BOM).replace("\r\n", "\n")


def usual_newline(text: str) -> str:
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"
