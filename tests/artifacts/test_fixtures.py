"""The guarantees of tests/conftest.py, which every other test leans on."""

import os
import shutil
from pathlib import Path


def test_no_agent_cli_or_personal_file_is_in_reach():
    assert [name for name in ("claude", "codex", "opencode", "pi") if shutil.which(name)] == []
    assert list(Path.home().iterdir()) == []
    assert all(value.startswith("dummy") for name, value in os.environ.items() if name.endswith("_KEY"))
