"""How much a plain `pip install` of the project adds to a new environment."""

import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

_MEGABYTE = 1_000_000


@dataclass(frozen=True)
class Size:
    """In MB, and without pip and setuptools, which an environment starts with."""

    files: float
    """The lengths of all files, with the bytecode that pip compiles."""
    bytecode: float
    on_disk: float
    """With each file rounded up to the disk's blocks, as `du` counts."""
    has_torch: bool


def install(environment: Path) -> Size:
    subprocess.run([sys.executable, "-m", "venv", str(environment)], check=True)
    before = set(environment.rglob("*"))
    project = Path(__file__).parents[2]
    done = subprocess.run([environment / "bin/pip", "install", "--quiet", project], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    added = set(environment.rglob("*")) - before
    return Size(
        files=_megabytes(added),
        bytecode=_megabytes(path for path in added if path.suffix == ".pyc"),
        on_disk=sum(path.lstat().st_blocks * 512 for path in added) / _MEGABYTE,
        has_torch=any(path.name == "torch" and path.parent.name == "site-packages" for path in added),
    )


def _megabytes(paths: Iterable[Path]) -> float:
    return sum(path.lstat().st_size for path in paths if not path.is_dir()) / _MEGABYTE
