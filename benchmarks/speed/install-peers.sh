#!/bin/sh
# Installs each peer of `make bench-speed` in an environment of its own, under .venv/peers. Safe to run again.
set -eu
cd "$(dirname "$0")/../.."

peers=$PWD/.venv/peers
mkdir -p "$peers"

# conda NAME PACKAGE...: for an interpreter that this machine may lack.
conda() {
    if ! command -v micromamba >/dev/null; then
        echo "The peers need Node 22 and Python 3.12, which this script gets with micromamba. Install that first." >&2
        exit 1
    fi
    folder=$peers/$1
    shift
    [ -d "$folder/conda-meta" ] || micromamba create -q -y -p "$folder" -c conda-forge "$@"
}

promptfoo() {
    conda node "nodejs>=22.22,<23"
    PATH="$peers/node/bin:$PATH" npm install --prefix "$peers/promptfoo" --no-package-lock --no-audit --no-fund \
        --loglevel=error "$@"
}

inspect_ai() {
    .venv/bin/python -m venv "$peers/inspect_ai"
    "$peers/inspect_ai/bin/pip" install --quiet "$@"
}

superqode() {
    conda python "python=3.12"
    "$peers/python/bin/python" -m venv "$peers/superqode"
    "$peers/superqode/bin/pip" install --quiet "$@"
}

# once PEER PACKAGE...
once() {
    if [ "$(cat "$peers/$1.installed" 2>/dev/null)" != "$*" ]; then
        echo "Installing $*"
        "$@"
        echo "$*" >"$peers/$1.installed"
    fi
}

once promptfoo promptfoo@0.126.0
once inspect_ai inspect-ai==0.3.298 openai
once superqode superqode==2.25.0
