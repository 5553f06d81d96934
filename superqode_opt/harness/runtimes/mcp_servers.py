"""The MCP servers that a spec names."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from superqode_opt.core.errors import FatalError, InputError
from superqode_opt.core.files import digest
from superqode_opt.core.secrets import hide_keys, keys_in, last_words
from superqode_opt.core.text import one_line
from superqode_opt.core.usage import Usage
from superqode_opt.models.providers import is_provider_key

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_INHERITED = ("HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "USER")


def script_in(root: Path, word: str) -> Path | None:
    """The project's file that a word of a command names, if it names one."""
    return root / word if os.path.isfile(root / word) else None  # noqa: PTH113 (never raises)


def texts_of_scripts(root: Path, words: Sequence[str]) -> list[str]:
    """For a fingerprint, which must change when a command's script does."""
    paths = (script_in(root, word) for word in words)
    return [path.read_bytes().decode("latin-1") for path in paths if path]


@dataclass(frozen=True, slots=True)
class McpServer:
    """`${NAME}` and `${NAME:-default}` are filled in only when it starts, so that no key is stored or pickled."""

    name: str
    command: tuple[str, ...]
    env: Mapping[str, str]
    root: Path

    @property
    def fingerprint(self) -> str:
        scripts = texts_of_scripts(self.root, self.command[1:])
        return digest(self.name, *self.command, repr(sorted(self.env.items())), *scripts)

    def describe(self) -> str:
        """For a plan: the program, and the user's variables that it gets."""
        names = sorted({found[1] for text in (*self.command, *self.env.values()) for found in _VARIABLE.finditer(text)})
        given = f", with {', '.join(names)}" if names else ""
        return f"the MCP server {self.name} (`{one_line(shlex.join(self.command), 60)}`), unconfined{given}"

    def require(self) -> None:
        self.environment()
        if not shutil.which(program := self.arguments()[0]):
            raise InputError(f"The MCP server {self.name} needs {program}, which is not a program. Check its path.")

    def arguments(self) -> list[str]:
        """It runs in the workspace, so the project's files get their full paths."""
        program, *words = map(self._filled, self.command)
        if os.sep in program:
            program = str(self.root / program)
        return [program, *(str(script_in(self.root, word) or word) for word in words)]

    def environment(self) -> dict[str, str]:
        """Of the user's variables, it gets the plain ones and those that the spec passes on."""
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        return inherited | {name: self._filled(value) for name, value in self.env.items()}

    def without_secrets(self, text: str) -> str:
        return hide_keys(text, keys_in({**os.environ, **self.environment()}))

    def start_failure(self, log: str, paid: Usage) -> FatalError:
        words = last_words(self.without_secrets(log), 400)
        return FatalError(f"The MCP server {self.name} did not start: {words}", paid)

    def _filled(self, text: str) -> str:
        def value(match: re.Match[str]) -> str:
            if is_provider_key(match[1]):
                raise InputError(
                    f"The MCP server {self.name} asks for {match[1]}, and a spec cannot pass a model's key on. "
                    f"If you trust the server, export the key as MCP_{match[1]} too, and write that in the spec."
                )
            if (found := os.environ.get(match[1]) or match[2]) is None:
                raise InputError(f"The MCP server {self.name} needs the variable {match[1]}. Set it.")
            return found

        return _VARIABLE.sub(value, text)
