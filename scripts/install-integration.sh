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
need ip iproute2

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
