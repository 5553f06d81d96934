"""A run's `rulings.json`, and how reports tell of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import write_atomically
from superqode_opt.core.text import one_line, plural
from superqode_opt.experiment.rulings import Ruling
from superqode_opt.runs.run_folder import RunFolder

RULINGS_VERSION = 1
OUT_OF_DATE = "Out of date, because a person's ruling calls for more samples."
NOTE_START = "A person ruled"


@dataclass(frozen=True)
class _Version:
    version: int


@dataclass(frozen=True)
class _Stored(_Version):
    rulings: tuple[Ruling, ...]


def read_rulings(folder: RunFolder) -> tuple[Ruling, ...]:
    path = folder.rulings
    if not path.exists():
        return ()
    data = path.read_bytes()
    try:
        if (version := TypeAdapter(_Version).validate_json(data).version) > RULINGS_VERSION:
            raise InputError.at(
                path, None, f"has format version {version}, which needs a newer superqode-opt. Upgrade."
            )
        return TypeAdapter(_Stored).validate_json(data).rulings
    except ValidationError:
        raise InputError.at(path, None, "is damaged. Delete it, and rule again with `skills overrule`.") from None


def write_rulings(folder: RunFolder, rulings: Sequence[Ruling]) -> None:
    stored = _Stored(RULINGS_VERSION, tuple(rulings))
    write_atomically(folder.rulings, TypeAdapter(_Stored).dump_json(stored, indent=2).decode() + "\n")


def note_on(ruling: Ruling) -> str:
    judge = {None: "gave no ruling", ruling.passed: "said the same"}.get(ruling.judge_passed, "said otherwise")
    answers = plural(len(ruling.answers), "answer")
    return (
        f"{NOTE_START} that the {ruling.side} {'passes' if ruling.passed else 'fails'} check {ruling.check} of "
        f'{one_line(ruling.task)} ("{one_line(ruling.statement)}"), for {answers}. The judge {judge}. '
        f"Why: {one_line(ruling.why, 500)}"
    )
