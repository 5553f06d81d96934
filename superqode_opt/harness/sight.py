"""Which files of the skill under test reached the model in one rollout."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from posixpath import normpath

from superqode_opt.core.outcome import Sight
from superqode_opt.core.policy import tool_kind
from superqode_opt.core.text import same_skill
from superqode_opt.core.transcript import ToolCall, Transcript
from superqode_opt.harness.runtimes.base import Installed
from superqode_opt.skill.description import is_neighbour
from superqode_opt.skill.document import is_manual_only
from superqode_opt.skill.folder import is_of_the_project
from superqode_opt.skill.links import linked_files, show_linked
from superqode_opt.skill.snapshot import MAIN, File, Snapshot, is_code

_LONG_AGO = 10**9
"""An access time, in nanoseconds. Linux notes the next read of a file whose access time is this old."""
_SHORTEST_TELLING_LINE = 30


def seen_in_the_prompt(skill: Snapshot) -> dict[str, Sight]:
    """A model without tools is sent SKILL.md and those linked files that fit."""
    if not skill.text:
        return {}
    left_out = set(show_linked(skill).left_out)
    return {path: "prompt" for path in (MAIN, *linked_files(skill)) if path not in left_out}


class Lookout:
    """Watches the installed copy of the skill under test, from before the agent starts.

    Access times show what a script or a command opened. They are not kept on a read-only mount, so the tool calls and
    their results are read too.
    """

    def __init__(self, installed: Installed, workspace: Path) -> None:
        self._skill = installed.skill
        self._folder = installed.file.parent
        self._places = {MAIN: installed.file} | {path: self._folder / path for path in self._skill.files}
        self._notes_reads = _notes_reads(workspace.with_name("probe"))
        for place in self._places.values():
            _forget_reads(place)

    def seen_by_a_command(self) -> dict[str, Sight] | None:
        """A user's own program reports no steps, so without access times nothing is known."""
        if not self._notes_reads:
            return None
        return {path: "read" for path, place in self._places.items() if _was_read(place)}

    def seen_by_an_agent(self, transcript: Transcript) -> dict[str, Sight]:
        seen: dict[str, Sight] = {}
        loaded = any(same_skill(self._skill.name, name) for name in transcript.skills_used)
        if loaded:
            seen[MAIN] = "load"
        elif not is_manual_only(self._skill.text) and self._folder.name not in transcript.undescribed:
            seen[MAIN] = "listed"
        calls = [call for call in transcript.tool_calls if not call.refused]
        for path, file in self._skill.files.items():
            named_by = set(self._tools_naming(path, calls, loaded))
            if "bash" in named_by and is_code(path, file):
                seen[path] = "run"
            elif named_by or (loaded and (_was_read(self._places[path]) or _was_printed(file, calls))):
                seen[path] = "read"
        return seen

    def _tools_naming(self, path: str, calls: list[ToolCall], loaded: bool) -> Iterator[str]:
        """An agent that has loaded the skill may change to its folder first."""
        folder = f"{self._folder.parent.name}/{self._folder.name}"
        for call in calls:
            kind = tool_kind(call.name)
            in_its_folder = any(each in call.arguments for each in (f"{folder}/{path}", normpath(f"{folder}/{path}")))
            from_its_folder = loaded and folder in call.arguments and f" {path}" in call.arguments.replace("./", "")
            if kind in ("read_file", "bash") and (in_its_folder or from_its_folder):
                yield kind

    def mended(self) -> tuple[str, ...]:
        """An agent CLI's copy of SKILL.md may be adjusted for it, so only the other files can tell."""
        own = {
            path: file
            for path, file in self._skill.files.items()
            if not (is_neighbour(path) or is_of_the_project(path))
        }
        return tuple(path for path, file in own.items() if not _holds(self._places[path], file))


def _forget_reads(file: Path) -> None:
    os.utime(file, ns=(_LONG_AGO, file.stat().st_mtime_ns))


def _was_read(file: Path) -> bool:
    with suppress(OSError):
        return file.lstat().st_atime_ns != _LONG_AGO
    return False


def _notes_reads(probe: Path) -> bool:
    probe.write_text("probe")
    _forget_reads(probe)
    probe.read_text()
    noted = _was_read(probe)
    probe.unlink()
    return noted


def _was_printed(file: File, calls: list[ToolCall]) -> bool:
    """As by `cat references/*`, which names no file."""
    line = max(file.text[:2_000].splitlines(), key=len, default="").strip()
    if len(line) < _SHORTEST_TELLING_LINE:
        return False
    return any(line in call.result for call in calls if tool_kind(call.name) == "bash")


def _holds(place: Path, file: File) -> bool:
    with suppress(OSError):
        if not place.is_symlink() and place.is_file() and place.stat().st_size == file.size:
            return place.read_bytes() == file.data
    return False
