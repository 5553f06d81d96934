#!/bin/sh
# Installs the oldest version of each dependency that pyproject.toml allows into .venv/floors, and runs the tests
# that lean on them. The Makefile calls this.
set -eu
cd "$(dirname "$0")/.."

floors=.venv/floors
pins=$(.venv/bin/python -c '
import pathlib, tomllib
print(*tomllib.loads(pathlib.Path("pyproject.toml").read_text())["project"]["dependencies"])' | sed 's/>=/==/g')

if [ "$(cat "$floors/.installed" 2>/dev/null)" != "$pins" ]; then
    echo "Installing into $floors: $pins"
    .venv/bin/python -m venv --clear "$floors"
    # shellcheck disable=SC2086  # One word for each package.
    "$floors/bin/python" -m pip install --quiet --no-compile $pins hypothesis pytest pytest-asyncio pytest-xdist --editable .
    echo "$pins" >"$floors/.installed"
fi

"$floors/bin/pytest" -q -n 2 --dist worksteal -p no:cacheprovider \
    tests/api/test_functions.py \
    tests/artifacts/test_bounds.py \
    tests/backends/test_http.py \
    tests/backends/test_models.py \
    tests/backends/test_providers.py \
    tests/harness/test_spec.py \
    tests/release/test_completion.py \
    tests/runs/test_adoption.py \
    tests/tasks/test_grading.py \
    tests/tasks/test_loading.py \
    tests/tui/test_command_line.py \
    tests/tui/test_review.py
