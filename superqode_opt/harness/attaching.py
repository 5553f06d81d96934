"""Which of a task's files go to the model as images and PDFs."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.files import MEGABYTE
from superqode_opt.core.transcript import Attachment, Medium, media_type_of, medium_of
from superqode_opt.harness.prompts import task_files
from superqode_opt.models.base import Model
from superqode_opt.models.servers import SERVERS
from superqode_opt.tasks.task import Task

MAX_MEDIA_BYTES = 20 * MEGABYTE
_SNIFFED_BYTES = 8_192
# For any other model, the spec says what it takes.
_TAKES_BOTH = re.compile(r"(^|[/.])(claude-|gemini-|gpt-(4o|4\.[15]|[5-9])|o[13](?!-mini)\b|o4-mini)", re.IGNORECASE)


def media_taken(model: Model | None, declared: Collection[str] | None) -> frozenset[Medium]:
    """`declared` is the spec's `model_policy.config.inputs`."""
    both: tuple[Medium, ...] = ("image", "pdf")
    if model is None or model.provider not in SERVERS:
        return frozenset()
    if declared is not None:
        return frozenset(medium for medium in both if medium in declared)
    return frozenset(both if _TAKES_BOTH.search(model.name) else ())


def files_without_text(task: Task) -> Iterator[tuple[str, Path, str | None]]:
    """Each with its media type, where it is an image or a PDF."""
    for name, path in task_files(task):
        with suppress(OSError):  # A missing file has a message of its own.
            with path.open("rb") as file:
                start = file.read(_SNIFFED_BYTES)
            if (media_type := media_type_of(start)) or b"\0" in start:
                yield name, path, media_type


def attachments_of(task: Task, taken: Collection[Medium]) -> tuple[Attachment, ...]:
    """Raises RolloutError where they are too large."""
    found, room = [], MAX_MEDIA_BYTES
    for name, path, media_type in files_without_text(task) if taken else ():
        if media_type and medium_of(media_type) in taken:
            if (room := room - path.stat().st_size) < 0:
                limit = MAX_MEDIA_BYTES // MEGABYTE
                raise RolloutError(
                    f"The task's images and PDFs are over the limit of {limit} MB. List fewer or smaller ones."
                )
            found.append(Attachment(name, media_type, path.read_bytes()))
    return tuple(found)
