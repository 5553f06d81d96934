#!/bin/sh
# Creates .venv where it is missing, and installs the project into it. The Makefile calls this.
set -eu
cd "$(dirname "$0")/.."

TORCH=torch==2.13.0

is_recent() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null
}

find_python() {
    if [ -n "${PYTHON:-}" ]; then
        set -- "$PYTHON"
    else
        set -- python3 python3.14 python3.13 python3.12 python3.11 python
    fi
    for python in "$@"; do
        if is_recent "$python"; then
            echo "$python"
            return
        fi
    done
    cat >&2 <<TEXT
Python 3.11 or newer is needed. Tried: $*
  macOS:           brew install python
  Debian, Ubuntu:  sudo apt-get install python3 python3-venv
  anywhere:        https://www.python.org/downloads/
If you have one elsewhere, name it: make PYTHON=/path/to/python3.12 demo
TEXT
    return 1
}

if ! .venv/bin/python -m pip --version >/dev/null 2>&1; then
    python=$(find_python)
    echo "Creating .venv with $("$python" --version)."
    if ! "$python" -m venv .venv; then
        echo "Could not create .venv. On Debian or Ubuntu: sudo apt-get install python3-venv" >&2
        exit 1
    fi
fi

if ! .venv/bin/python -m pip show --quiet torch 2>/dev/null; then
    echo "Downloading about 300 MB: PyTorch's CPU build and the other dependencies."
    if [ "$(uname)" = Linux ] && [ -z "${TORCH_INDEX:-}" ]; then
        echo "On Linux, PyPI's PyTorch is a CUDA build of several GB instead. For the CPU build, press Ctrl-C and add"
        echo "  TORCH_INDEX=https://download.pytorch.org/whl/cpu"
        echo "to your make command."
    fi
    # First and alone, so that the `embedded` extra does not choose another build.
    .venv/bin/python -m pip install --quiet ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} "$TORCH"
fi

echo "Installing superqode-opt and its dependencies into .venv."
.venv/bin/python -m pip install --quiet --editable '.[embedded,dev]'
