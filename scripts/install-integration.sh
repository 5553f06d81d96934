#!/bin/sh
# Installs what `make test-integration` needs and this machine lacks. Safe to run again.
set -eu
cd "$(dirname "$0")/.."

missing=""

# need PROGRAM DEBIAN_PACKAGE
need() {
    PATH="$PATH:/usr/sbin:/sbin" command -v "$1" >/dev/null || missing="$missing $2"
}

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

need bwrap bubblewrap
need chromium chromium
need git git
need ip iproute2
need rg ripgrep  # OpenCode would download it.
need soffice "libreoffice-calc libreoffice-impress libreoffice-writer"  # For pictures of documents.
need socat socat  # For Claude Code's sandbox.

if [ -n "$missing" ]; then
    if command -v apt-get >/dev/null; then
        echo "Installing with apt-get (up to about 300 MB of downloads):$missing"
        as_root apt-get update -qq
        # shellcheck disable=SC2086  # One word for each package.
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing
    else
        echo "There is no apt-get here, so the tests that need these cannot run:$missing"
    fi
fi

if ! PATH="$PATH:$PWD/.venv/tools/bin" command -v actionlint >/dev/null; then
    if command -v micromamba >/dev/null; then
        echo "Installing actionlint from conda-forge."
        micromamba create -q -y -p "$PWD/.venv/tools" -c conda-forge actionlint
    else
        echo "There is no actionlint here, nor micromamba to install it, so its test will be skipped."
    fi
fi

# The agent CLIs go in a folder that is on no PATH; tests/support/agent_clis.py runs them from there.
agents=$PWD/.venv/agents
packages="@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 opencode-ai@1.19.5 @earendil-works/pi-coding-agent@1.10.0"
PATH="$agents/node/bin:$PATH"

# pi needs 22.19.
has_node() {
    node -e 'const [a, b] = process.versions.node.split("."); process.exit(a * 100 + +b < 2219 ? 1 : 0)' 2>/dev/null
}

if [ "$(uname)" != Linux ]; then
    echo "The tests of the agent CLIs need Linux namespaces, so they will be skipped."
elif [ "$(cat "$agents/.installed" 2>/dev/null)" != "$packages" ]; then
    mkdir -p "$agents"
    if ! has_node; then
        if ! command -v micromamba >/dev/null; then
            echo "The agent CLIs need Node 22.19 or later. Install it, or micromamba, and run this again." >&2
            exit 1
        fi
        echo "Installing Node 22 from conda-forge."
        micromamba create -q -y -p "$agents/node" -c conda-forge "nodejs>=22.19,<23"
        hash -r
    fi
    # The tests' own PATH may not hold this Node.
    if [ ! -e "$agents/node/bin/node" ]; then
        node=$(node -p process.execPath)
        mkdir -p "$agents/node/bin"
        ln -sf "$node" "$agents/node/bin/node"
    fi
    echo "Installing with npm (about 1.5 GB on disk): $packages"
    # shellcheck disable=SC2086  # One word for each package.
    npm install --prefix "$agents" --save-exact --no-package-lock --no-audit --no-fund --loglevel=error $packages
    echo "$packages" >"$agents/.installed"
fi
