"""Finding every skill that an agent would, at any depth and through links."""

import os
from pathlib import Path


def skill_files(*folders: Path) -> list[Path]:
    """Each file once, under the first path that reaches it."""
    files, seen = [], set()
    for top in folders:
        for folder, below, names in os.walk(top, followlinks=True):
            if (real := os.path.realpath(folder)) in seen:
                below.clear()
                continue
            seen.add(real)
            below[:] = sorted(name for name in below if name not in (".git", "node_modules"))
            if "SKILL.md" in names:
                files.append(Path(folder, "SKILL.md"))
    return files
