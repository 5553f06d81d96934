"""Third-party samples and data sets, which lie in `../shared` and are not part of the repository."""

from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
SHARED = REPOSITORY.parent / "shared"


def shared(*parts):
    """A path under `../shared`. Skips the test, or the module, where it is absent."""
    path = SHARED.joinpath(*parts)
    if not path.exists():
        pytest.skip(f"needs ../shared/{'/'.join(parts)}, which is not in the repository", allow_module_level=True)
    return path
