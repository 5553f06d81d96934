"""What happened in one attempt at a task, kept whole so that it can be shown and graded later."""

import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from superqode_opt.core.errors import CallError
from superqode_opt.core.files import MEGABYTE
from superqode_opt.core.outcome import CheckResult, Sight
from superqode_opt.core.secrets import Scrubber, keys_in, may_hold_a_credential
from superqode_opt.core.transcript import ToolCall, Transcript, Utterance
from superqode_opt.core.usage import Usage

MAX_KEPT_FILE_BYTES = 10 * MEGABYTE
MAX_KEPT_BYTES = 20 * MEGABYTE
"""Of all the files of one rollout. The smallest are kept first."""
MAX_KEPT_FILES = 500

_SCRUBBING = threading.Lock()
"""Scrubbing holds several copies of a file, and threads would not make it faster."""


@dataclass(frozen=True, slots=True)
class WorkFile:
    """One file that the agent added, modified or deleted."""

    path: str
    status: Literal["added", "modified", "deleted"]
    size: int = 0
    data: bytes | None = field(default=None, repr=False)
    """What it holds now. None for a deleted file, a link, and a file past the limits."""
    before: bytes | None = field(default=None, repr=False)
    """What it held at the start. None for an added file, and for one past the limits."""
    executable: bool = False

    @property
    def text(self) -> str | None:
        """None where the file is binary or was not kept."""
        if self.data is None or b"\0" in self.data:
            return None
        return self.data.decode(errors="replace")


@dataclass(frozen=True, slots=True)
class Rollout:
    transcript: Transcript
    """The messages, the tool calls, the usage and the model's reported version."""
    files: tuple[WorkFile, ...] = ()
    seen: Mapping[str, Sight] | None = None
    """As in an Outcome."""
    mended: tuple[str, ...] = ()
    """As in an Outcome."""
    seconds: float = 0.0
    error: str = ""
    """Why there is nothing to grade."""
    unkept: tuple[str, ...] = ()
    """The paths at which the agent left something that `files` does not hold, such as `node_modules`."""
    scrubbed: bool = False
    """A secret was taken out, so a new check would not see what the agent wrote."""
    grades: Mapping[str, CheckResult] = field(default_factory=dict)
    """The results that are known so far, each under the key of all that its check tests."""
    faults: Mapping[str, str] = field(default_factory=dict)
    """Why a check could not grade, under the same keys."""
    work: str = ""
    """As in an Outcome."""
    disputed: bool = False
    """It goes to the judge for another vote."""
    score: float | None = None
    """What an evaluator script printed. Such a rollout has no checks."""

    @classmethod
    def failed(cls, error: Exception) -> "Rollout":
        usage = Usage()
        if isinstance(error, CallError):
            usage = error.usage
        return cls(Transcript("", usage), error=str(error))

    def without_secrets(self, keep: str) -> "Rollout":
        """`keep` is text that is no secret, such as the task's own."""
        texts: list[str] = []

        def note(text: str) -> str:
            texts.append(text)
            return text

        replace(self, files=())._with_texts(note)
        if not self.files and not may_hold_a_credential(texts):
            return self
        scrubber = Scrubber(texts, only_credentials=True, keep=keep)
        with _SCRUBBING:
            clean = self._with_texts(scrubber)
        return replace(clean, scrubbed=(clean.transcript, clean.files) != (self.transcript, self.files))

    def _with_texts(self, change: Callable[[str], str]) -> "Rollout":
        def call(old: ToolCall) -> ToolCall:
            return replace(old, arguments=change(old.arguments), result=change(old.result), said=change(old.said))

        def message(old: Utterance) -> Utterance:
            return replace(old, content=change(old.content), tool_calls=tuple(map(call, old.tool_calls)))

        def file(old: WorkFile) -> WorkFile:
            return replace(old, data=_changed(old.data, change), before=_changed(old.before, change))

        transcript = replace(
            self.transcript,
            reply=change(self.transcript.reply),
            tool_calls=tuple(map(call, self.transcript.tool_calls)),
            conversation=tuple(map(message, self.transcript.conversation)),
        )
        grades = {key: replace(result, detail=change(result.detail)) for key, result in self.grades.items()}
        return replace(self, transcript=transcript, files=tuple(map(file, self.files)), grades=grades)


def _changed(data: bytes | None, change: Callable[[str], str]) -> bytes | None:
    """A binary file cannot be edited, so one that holds one of the user's own keys is not kept."""
    if data is None:
        return None
    if b"\0" in data:
        if any(key.encode(errors="replace") in data for key in keys_in(os.environ)):
            return None
        return data
    text = data.decode(errors="surrogateescape")
    changed = change(text)
    if changed == text:
        return data
    return changed.encode(errors="surrogateescape")
