"""Which held-out prompts each run was proved on. It outlives the runs, so `--force` does not reset the count."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import digest, make_ignored_folder
from superqode_opt.core.text import trim
from superqode_opt.runs.results import STORED_CHARACTERS
from superqode_opt.runs.run_folder import RUNS, RunFolder, all_runs
from superqode_opt.runs.store import read_record

_FILE = RUNS / "held-out-uses.jsonl"


def note_use(root: Path, folder: RunFolder, prompts: Sequence[str]) -> int:
    """Gives the number of other runs that were proved on at least half of these prompts."""
    ours = _digests(prompts)
    uses = dict(_noted(root))
    own_name = _name(folder)
    if own_name not in uses:
        make_ignored_folder(root / RUNS)
        with (root / _FILE).open("a", encoding="utf-8") as file:
            file.write(f"\n{json.dumps({'run': own_name, 'prompts': sorted(ours)})}")
    for other in all_runs(root):
        if (name := _name(other)) not in uses:  # From a release that kept no such file.
            with suppress(InputError):
                uses[name] = _digests([row.prompt for row in read_record(other).tasks if row.split == "held-out"])
    return sum(2 * len(ours & theirs) >= len(ours) for name, theirs in uses.items() if name != own_name)


def _name(folder: RunFolder) -> str:
    """It stays when the folder moves, and changes when `--force` puts another run there."""
    return f"{folder.started:.6f}"


def _digests(prompts: Sequence[str]) -> set[str]:
    return {digest(trim(prompt, STORED_CHARACTERS))[:12] for prompt in prompts}


def _noted(root: Path) -> Iterator[tuple[str, set[str]]]:
    if (root / _FILE).exists():
        for line in (root / _FILE).read_bytes().splitlines():
            with suppress(ValueError, KeyError, TypeError):  # A line that a crash tore.
                use = json.loads(line)
                yield use["run"], set(use["prompts"])
