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
from superqode_opt.sandbox.viewing import UnreadableError, can_be_drawn, is_document, pictures_of, text_of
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


class _Viewer:
    """Turns the files of one exhibit into parts, and gathers their pictures."""

    def __init__(self, draws: bool, confined: bool) -> None:
        self._draws = draws
        self._confined = confined
        self._pictures_left = 0
        self._documents_left = 0
        """Each document takes a process of its own, so only so many are opened."""
        self.images: list[Attachment] = []
        self.missing: dict[str, None] = {}

    def produced(self, files: Sequence[WorkFile], inputs: Mapping[str, bytes | None]) -> Iterator[_Part]:
        self._pictures_left = MOST_PICTURES
        self._documents_left = _MOST_DOCUMENTS
        site = {**inputs, **{file.path: file.data for file in files}}
        for file in files:
            now = _Part(f"The file {file.path} was deleted.")
            if file.status != "deleted":
                now = self._text(f"The file {file.path} was {file.status}", file.path, file.data, _WORK)
            yield now
            if file.before is not None:
                before = self._text(f"Before, {file.path} was this", file.path, file.before, _INPUT)
                old = before.text.splitlines()
                new = now.text.splitlines()
                # The changed lines alone stay whole where a long old text would be cut.
                if old and new and len(old) + len(new) <= _MOST_COMPARED_LINES:
                    changed = "\n".join(islice(difflib.unified_diff(old, new, n=2, lineterm=""), 2, None))
                    before = _Part(
                        f"What changed in {file.path}, with its old lines after a minus:", changed or "(no text)"
                    )
                yield before
            yield from self._captions(file.path, site)

    def given(self, inputs: Mapping[str, bytes | None]) -> Iterator[_Part]:
        self._documents_left = _MOST_DOCUMENTS
        for name, data in inputs.items():
            yield self._text(f"The input file {name}", name, data, _INPUT, scrub=True)
            yield from self._captions(name, inputs)
        if len(inputs) == _MOST_INPUTS:
            yield _Part(f"Any input files after the first {_MOST_INPUTS} are not shown.")

    def _text(self, heading: str, name: str, data: bytes | None, share: float, *, scrub: bool = False) -> _Part:
        if data is None:
            return _Part(f"{heading}. It is a link or is too large, and is not shown.")
        if is_opened := is_document(name, data):
            self._documents_left -= 1
            if self._documents_left < 0:
                return _Part(f"{heading}. It is not shown, since there are too many documents.")
        try:
            text = text_of(name, data)
        except UnreadableError as error:
            return _Part(f"{heading}. It is damaged, and does not open: {error}")
        if text is None:
            return _Part(f"{heading}. It holds {len(data):,} bytes that are not text.")
        if scrub or is_opened:  # Nothing could look into a document when the rollout was scrubbed.
            text = hide_credentials(text)
        return _Part(f"{heading}, here as text:" if is_opened else f"{heading}:", text or "(empty)", share)

    def _captions(self, name: str, files: Mapping[str, bytes | None]) -> Iterator[_Part]:
        if not self._draws or (data := files[name]) is None or not can_be_drawn(name, data):
            return
        if not self._pictures_left:
            yield _Part(f"No picture of {name} is shown: there is no room for more.")
            return
        kept = {path: data for path, data in files.items() if data is not None}
        pictures = pictures_of(name, kept, confined=self._confined)
        shown = [image for image in pictures.images if len(image.data) <= _MOST_PICTURE_BYTES][: self._pictures_left]
        self._pictures_left -= len(shown)
        for image in shown:
            self.images.append(image)
            yield _Part(f"Attached picture {len(self.images)} shows {image.name}.")
        if len(shown) < len(pictures.images):
            yield _Part(f"Some pictures of {name} are not shown: they are too many or too large.")
        if pictures.missing:
            self.missing[pictures.missing] = None
        if pictures.note and pictures.images:
            yield _Part(f"That is {pictures.note}.")
        elif pictures.note:
            _warn_once(pictures.note)
            yield _Part(f"No picture of {name} is shown: {pictures.note}.")


@cache
def _warn_once(note: str) -> None:
    _log.warning("The judge gets no picture of a file: %s. `harness eval --regrade` grades kept work again.", note)


def exhibit_of(
    task: Task, rollouts: Sequence[Rollout], skill: str | None, *, pictures: bool = False, confined: bool = True
) -> Exhibit:
    """The judge cannot tell from it which side a rollout is from. Raises RolloutError where our own reader fails."""
    inputs = _inputs_of(task)
    viewer = _Viewer(pictures, confined)
    works = [[*_messages(each.transcript, skill), *viewer.produced(each.files, inputs)] for each in rollouts]
    shown_inputs, *shown_works = _fitted([list(viewer.given(inputs)), *works], MAX_EXHIBIT_BYTES * len(rollouts))
    return Exhibit(shown_inputs, tuple(shown_works), tuple(viewer.images), tuple(viewer.missing))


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
        yield _Part("Its result:", "(not shown)" if _reads_the_skill(call, skill) else call.result, _STEP)


def _reads_the_skill(call: ToolCall, skill: str | None) -> bool:
    """What one of the skill's scripts prints is work, and is shown."""
    kind = tool_kind(call.name)
    arguments = call.arguments.lower()
    if kind == "load_skill" or "skill.md" in arguments:
        return True
    in_its_folder = skill is not None and f"skills/{safe_name(skill).lower()}" in arguments
    return in_its_folder and (kind in ("read_file", "search") or "references/" in arguments)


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
