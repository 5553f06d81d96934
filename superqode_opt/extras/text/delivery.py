"""The `--output` of `optimize`. A script may write the same file at each run, and no earlier text is lost."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from superqode_opt.core.errors import InputError, SuperqodeOptError
from superqode_opt.core.files import write_atomically
from superqode_opt.runs.adoption import adopt_snapshot
from superqode_opt.runs.record import RunRecord
from superqode_opt.skill.snapshot import Snapshot


@dataclass(frozen=True)
class Delivery:
    path: Path
    previous: Path | None = None
    """A copy of the other text that the file held."""
    adopted: bool = False
    """The file is the seed, so writing it was an adoption."""


def check_output_file(output: Path, seed: Path | None, inputs: Mapping[str, Path | None], *, force: bool) -> None:
    for flag, path in inputs.items():
        if _same(output, path):
            raise InputError.at(output, None, f"is the {flag}. Give another --output.")
    if _same(output, seed) and not force:
        problem = "is the seed. Give another --output, or add --force to adopt the best text into it."
        raise InputError.at(output, None, problem)
    if output.exists() and not output.is_file():
        raise InputError.at(output, None, "is not a regular file. Give another --output, or leave it out.")
    folder = next(parent for parent in output.resolve().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError.at(output, None, f"cannot be written in {folder}. Give another --output.")


def deliver(record: RunRecord, output: Path) -> Delivery | None:
    """None where there is no text: no seed, and no draft that ran."""
    text, root = record.candidate.text, Path(record.metadata.root)
    if not text:
        return None
    try:
        if output.exists() and output.read_bytes() == text.encode():
            return Delivery(output)
        if record.live_path and _same(output, root / record.live_path):
            adopt_snapshot(
                root,
                output,
                Snapshot(text),
                expected=Snapshot(record.baseline_text),
                name=record.skill_name,
                run=record.name,
            )
            return Delivery(output, adopted=True)
        previous = _keep_copy(output, Path(record.output_dir)) if output.exists() else None
        write_atomically(output, text)
    except (OSError, SuperqodeOptError) as error:
        raise SuperqodeOptError(f"--output was not written: {error}\nThe text is {record.staged_skill_path}") from error
    return Delivery(output, previous)


def _keep_copy(file: Path, run_folder: Path) -> Path:
    folder = run_folder / "replaced"
    folder.mkdir(exist_ok=True)
    return Path(shutil.copyfile(file, folder / f"{len(list(folder.iterdir())) + 1}-{file.name}"))


def _same(path: Path, other: Path | None) -> bool:
    return other is not None and path.exists() and other.exists() and path.samefile(other)
