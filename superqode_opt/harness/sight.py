"""Which files of the skill under test reached the model in one rollout."""

import os
from contextlib import suppress
from pathlib import Path
from posixpath import normpath
from tempfile import NamedTemporaryFile

from superqode_opt.core.outcome import Sight
from superqode_opt.core.policy import tool_kind
from superqode_opt.core.text import same_skill
from superqode_opt.core.transcript import ToolCall, Transcript
from superqode_opt.harness.runtimes.base import Assignment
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

    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._places: dict[str, Path] = {}
        for each in assignment.skills:
            if each.skill.name == assignment.skill_name and assignment.skill.text:
                self._skill = each.skill
                self._places = {MAIN: each.file} | {path: each.file.parent / path for path in each.skill.files}
        for place in self._places.values():
            _forget_reads(place)

    def seen(self, transcript: Transcript | None) -> dict[str, Sight] | None:
        """A user's own program has no transcript of its steps, so without access times nothing is known of it."""
        assignment = self._assignment
        if assignment.skill_name is None:
            return None
        if assignment.shell is None or assignment.instructions:
            return seen_in_the_prompt(assignment.skill)
        if not self._places:
            return {}
        if transcript:
            return self._seen_by_an_agent(transcript)
        if not _notes_reads(assignment.shell.workspace.parent):
            return None
        return {path: "read" for path, place in self._places.items() if _was_read(place)}

    def mended(self) -> tuple[str, ...]:
        """An agent CLI's copy of SKILL.md may be adjusted for it, so only the other files can tell."""
        own = (path for path in self._places if not (path == MAIN or is_neighbour(path) or is_of_the_project(path)))
        return tuple(path for path in own if not _holds(self._places[path], self._skill.files[path]))

    def _seen_by_an_agent(self, transcript: Transcript) -> dict[str, Sight]:
        seen: dict[str, Sight] = {}
        place = self._places[MAIN].parent
        folder = f"{place.parent.name}/{place.name}"
        loaded = any(same_skill(self._skill.name, name) for name in transcript.skills_used)
        if loaded:
            seen[MAIN] = "load"
        elif not is_manual_only(self._skill.text) and place.name not in transcript.undescribed:
            seen[MAIN] = "listed"

        def names(arguments: str, path: str) -> bool:
            if f"{folder}/{path}" in arguments or normpath(f"{folder}/{path}") in arguments:
                return True
            # An agent that has loaded the skill may change to its folder first.
            return loaded and folder in arguments and f" {path}" in arguments.replace("./", "")

        calls = [call for call in transcript.tool_calls if not call.refused]
        for path, file in self._skill.files.items():
            named_by = {tool_kind(call.name) for call in calls if names(call.arguments, path)} & {"read_file", "bash"}
            if "bash" in named_by and is_code(path, file):
                seen[path] = "run"
            elif named_by or (loaded and (_was_read(self._places[path]) or _was_printed(file, calls))):
                seen[path] = "read"
        return seen


def _forget_reads(file: Path) -> None:
    os.utime(file, ns=(_LONG_AGO, file.stat().st_mtime_ns))


def _was_read(file: Path) -> bool:
    with suppress(OSError):
        return file.lstat().st_atime_ns != _LONG_AGO
    return False


def _notes_reads(folder: Path) -> bool:
    with NamedTemporaryFile(dir=folder, buffering=0) as file:
        file.write(b"probe")
        probe = Path(file.name)
        _forget_reads(probe)
        probe.read_bytes()
        return _was_read(probe)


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
