"""A run's `rulings.json`, and how reports tell of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from superqode_opt.core.files import write_atomically
from superqode_opt.core.fitting import as_json, read_versioned
from superqode_opt.core.text import one_line, plural
from superqode_opt.experiment.rulings import Ruling
from superqode_opt.runs.run_folder import RunFolder

RULINGS_VERSION = 1


@dataclass(frozen=True)
class _RulingsFile:
    version: int
    rulings: tuple[Ruling, ...]


def read_rulings(folder: RunFolder) -> tuple[Ruling, ...]:
    if not folder.rulings.exists():
        return ()
    remedy = "Delete it, and rule again with `skills overrule`."
    stored: _RulingsFile = read_versioned(folder.rulings, _RulingsFile, RULINGS_VERSION, remedy)
    return stored.rulings


def write_rulings(folder: RunFolder, rulings: Sequence[Ruling]) -> None:
    write_atomically(folder.rulings, as_json(_RulingsFile(RULINGS_VERSION, tuple(rulings))) + "\n")


def note_on(ruling: Ruling) -> str:
    judge = {None: "gave no ruling", ruling.passed: "said the same"}.get(ruling.judge_passed, "said otherwise")
    answers = plural(len(ruling.answers), "answer")
    return (
        f"A person ruled that the {ruling.side} {'passes' if ruling.passed else 'fails'} check {ruling.check} of "
        f'{one_line(ruling.task)} ("{one_line(ruling.statement)}"), for {answers}. The judge {judge}. '
        f"Why: {one_line(ruling.why, 500)}"
    )
