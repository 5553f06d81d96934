"""What a judge is shown: the task's inputs and all of the agent's work, and nothing of the skill."""

import difflib
import hashlib
import logging
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice

from superqode_opt.core.files import MEGABYTE, digest
from superqode_opt.core.policy import tool_kind
from superqode_opt.core.rollout import MAX_KEPT_BYTES, MAX_KEPT_FILE_BYTES, Rollout, WorkFile
from superqode_opt.core.secrets import hide_credentials
from superqode_opt.core.text import safe_name, trim
from superqode_opt.core.transcript import Attachment, ToolCall, Transcript, labelled
from superqode_opt.harness.prompts import task_files
from superqode_opt.sandbox.viewing import Pictures, UnreadableError, can_be_drawn, is_document, pictures_of, text_of
from superqode_opt.tasks.task import Task

MAX_EXHIBIT_BYTES = 80_000
"""Of the inputs and one rollout together."""
MOST_PICTURES = 6
"""Of one rollout. The inputs get what it leaves."""
_MOST_PICTURE_BYTES = 3.5 * MEGABYTE
"""Anthropic takes 5 MB of base64."""
_MOST_INPUTS = 100
_MOST_DOCUMENTS = 12
_MOST_COMPARED_LINES = 3_000
_LEAST_CHARACTERS = 200

# Where not all fits, each part is cut to its share of one length, so that the short ones stay whole.
_WORK = 1.0
_INPUT = 0.5
_STEP = 0.25

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Part:
    heading: str
    text: str = ""
    share: float = _WORK

    def cut_to(self, room: int) -> str:
        if not self.text:
            return self.heading
        return f"{self.heading}\n{trim(self.text, max(int(room * self.share), _LEAST_CHARACTERS))}"


@dataclass(frozen=True, slots=True)
class Exhibit:
    inputs: str
    works: tuple[str, ...]
    """One for each rollout."""
    pictures: tuple[Attachment, ...] = ()
    """The texts name each by its number."""
    missing: tuple[str, ...] = ()
    """The programs that would have drawn more."""


class _Gallery:
    """Gathers the pictures of one exhibit."""

    def __init__(self, wanted: bool, confined: bool) -> None:
        self._wanted = wanted
        self._confined = confined
        self.images: list[Attachment] = []
        self.missing: list[str] = []
        self.room = 0

    def captions(self, name: str, files: Mapping[str, bytes]) -> Iterator[_Part]:
        if not self._wanted or name not in files:
            return
        if not self.room:
            yield _Part(f"No picture of {name} is shown: there is no room for more.")
            return
        pictures = self._drawn(name, files)
        shown = [image for image in pictures.images if len(image.data) <= _MOST_PICTURE_BYTES][: self.room]
        self.room -= len(shown)
        for image in shown:
            self.images.append(image)
            yield _Part(f"Attached picture {len(self.images)} shows {image.name}.")
        if len(shown) < len(pictures.images):
            yield _Part(f"Some pictures of {name} are not shown: they are too many or too large.")
        if pictures.note and pictures.images:
            yield _Part(f"That is {pictures.note}.")
        elif pictures.note:
            yield _Part(f"No picture of {name} is shown: {pictures.note}.")

    def _drawn(self, name: str, files: Mapping[str, bytes]) -> Pictures:
        pictures = pictures_of(name, files, confined=self._confined)
        if pictures.missing:
            self.missing.append(pictures.missing)
        if pictures.note and not pictures.images:
            _warn_once(pictures.note)
        return pictures


@cache
def _warn_once(note: str) -> None:
    _log.warning("The judge gets no picture of a file: %s. `harness eval --regrade` grades kept work again.", note)


def exhibit_of(
    task: Task, rollouts: Sequence[Rollout], skill: str | None, *, pictures: bool = False, confined: bool = True
) -> Exhibit:
    """The judge cannot tell from it which side a rollout is from. Raises RolloutError where our own reader fails."""
    inputs = _inputs_of(task)
    kept_inputs = {name: data for name, data in inputs.items() if data is not None}
    gallery = _Gallery(pictures, confined)
    works = []
    for rollout in rollouts:
        gallery.room = MOST_PICTURES
        works.append([*_messages(rollout.transcript, skill), *_produced(rollout.files, kept_inputs, gallery)])
    given = []
    documents = _Documents()
    for name, data in inputs.items():
        given.append(documents.part(f"The input file {name}", name, data, _INPUT, scrub=True))
        if data is not None and can_be_drawn(name, data):
            given += gallery.captions(name, kept_inputs)
    if len(inputs) == _MOST_INPUTS:
        given.append(_Part(f"Any input files after the first {_MOST_INPUTS} are not shown."))
    shown_inputs, *shown_works = _fitted([given, *works], MAX_EXHIBIT_BYTES * len(rollouts))
    return Exhibit(shown_inputs, tuple(shown_works), tuple(gallery.images), tuple(dict.fromkeys(gallery.missing)))


def work_digest(rollout: Rollout, skill: str | None) -> str:
    """The same for two rollouts of one task that a judge cannot tell apart."""
    parts = [f"{part.heading}\n{part.text}" for part in _messages(rollout.transcript, skill)]
    for file in rollout.files:
        parts += [file.path, file.status, str(file.size), hashlib.sha256(file.data or b"").hexdigest()]
    return digest(*parts)


def _inputs_of(task: Task) -> dict[str, bytes | None]:
    """None for a file that is too large, or cannot be read."""
    inputs: dict[str, bytes | None] = {}
    room = MAX_KEPT_BYTES
    for name, path in islice(task_files(task), _MOST_INPUTS):
        inputs[name] = None
        with suppress(OSError):
            if (size := path.stat().st_size) <= min(room, MAX_KEPT_FILE_BYTES):
                inputs[name] = path.read_bytes()
                room -= size
    return inputs


def _messages(transcript: Transcript, skill: str | None) -> Iterator[_Part]:
    if transcript.conversation:
        yield _Part("The conversation, in which only the numbered replies are the assistant's work:")
    for speaker, said in labelled(transcript.conversation):
        if said.tool_calls:
            speaker += f" (after calling {', '.join(call.name for call in said.tool_calls)})"
        yield _Part(f"{speaker}:", said.content)
    yield _Part("The final reply:", transcript.reply or "(empty)")
    for number, call in enumerate(transcript.tool_calls, start=1):
        if call.said.strip():
            yield _Part(f"Before tool call {number}, the assistant said:", call.said)
        yield _Part(f"Tool call {number}: {call.name}", call.arguments, _STEP)
        if _reads_the_skill(call, skill):
            yield _Part("Its result:", "(not shown)")
        else:
            yield _Part("Its result:", call.result, _STEP)


def _reads_the_skill(call: ToolCall, skill: str | None) -> bool:
    """What one of the skill's scripts prints is work, and is shown."""
    kind = tool_kind(call.name)
    arguments = call.arguments.lower()
    if kind == "load_skill" or "skill.md" in arguments:
        return True
    in_its_folder = skill is not None and f"skills/{safe_name(skill).lower()}" in arguments
    return in_its_folder and (kind in ("read_file", "search") or "references/" in arguments)


def _produced(files: Sequence[WorkFile], inputs: Mapping[str, bytes], gallery: _Gallery) -> Iterator[_Part]:
    deleted = {file.path for file in files if file.status == "deleted"}
    site = {name: data for name, data in inputs.items() if name not in deleted}
    site |= {file.path: file.data for file in files if file.data is not None}
    documents = _Documents()
    for file in files:
        heading = f"The file {file.path} was {file.status}"
        if file.status == "deleted":
            yield _Part(f"{heading}.")
        else:
            yield (now := documents.part(heading, file.path, file.data, _WORK))
        if file.status != "added" and file.before is not None:
            before = documents.part(f"Before, {file.path} was this", file.path, file.before, _INPUT)
            yield before if file.status == "deleted" else _as_a_difference(file.path, before, now)
        if file.data is not None and can_be_drawn(file.path, file.data):
            yield from gallery.captions(file.path, site)


def _as_a_difference(path: str, before: _Part, now: _Part) -> _Part:
    """The changed lines alone stay whole where a long old text would be cut."""
    old = before.text.splitlines()
    new = now.text.splitlines()
    if not old or not new or len(old) + len(new) > _MOST_COMPARED_LINES:
        return before
    lines = islice(difflib.unified_diff(old, new, n=2, lineterm=""), 2, None)
    return _Part(f"What changed in {path}, with its old lines after a minus:", "\n".join(lines) or "(no text)")


class _Documents:
    """Turns files into parts. Each document takes a process of its own, so only so many are opened."""

    def __init__(self) -> None:
        self._opened = 0

    def part(self, heading: str, name: str, data: bytes | None, share: float, *, scrub: bool = False) -> _Part:
        if data is None:
            return _Part(f"{heading}. It is a link or is too large, and is not shown.")
        if is_document(name, data):
            self._opened += 1
            if self._opened > _MOST_DOCUMENTS:
                return _Part(f"{heading}. It is not shown, since there are too many documents.")
            heading += ", here as text"
            scrub = True  # Nothing could look into it when the rollout was scrubbed.
        try:
            text = text_of(name, data)
        except UnreadableError as error:
            return _Part(f"{heading.removesuffix(', here as text')}. It is damaged, and does not open: {error}")
        if text is None:
            return _Part(f"{heading}. It holds {len(data):,} bytes that are not text.")
        if scrub:
            text = hide_credentials(text)
        return _Part(f"{heading}:", text or "(empty)", share)


def _fitted(sections: Sequence[Sequence[_Part]], budget: int) -> list[str]:
    """Whole where all fits. Every cut is marked."""

    def texts(room: int) -> list[str]:
        joined = ("\n\n".join(part.cut_to(room) for part in parts) for parts in sections)
        return [text.encode(errors="replace").decode() for text in joined]

    def too_long(shown: Sequence[str]) -> bool:
        return sum(len(text.encode()) for text in shown) > budget

    rooms = range(_LEAST_CHARACTERS, int(budget / _STEP) + 100, 100)
    shown = texts(rooms[-1])
    if too_long(shown):
        first_too_long = bisect_left(rooms, True, key=lambda room: too_long(texts(room)))
        shown = texts(rooms[max(first_too_long - 1, 0)])
    whole = shown
    limit = budget
    while too_long(shown):  # There are too many parts for even the start of each.
        limit = limit * 3 // 4
        shown = [trim(text, limit) for text in whole]
    return shown
