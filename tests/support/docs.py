"""Running the shell examples of a page.

    result = run_page("docs/local.md", tmp_path, replace={"http://127.0.0.1:8000/v1": api.url})

A page's `sh` blocks run in order in one shell, which stops at the first failure. `<!-- not run: WHY -->` above a
block leaves it out. A `text` block right after an `sh` block is its output: `assert_shown` checks it.
"""

import os
import re
import shutil
import subprocess
import textwrap
from itertools import pairwise
from pathlib import Path

from tests.support.cli import Result

ROOT = Path(__file__).parents[2]
_BLOCK = re.compile(r"(<!-- not run\b[^\n]*-->\s*?)?^( *)(`{3,})(\w*)\n(.*?)^\2\3$", re.MULTILINE | re.DOTALL)
_SHELLS = {"sh", "bash", "shell"}


def prose(text):
    """The text with its code blocks blanked out, since a comment in one is no heading."""
    return _BLOCK.sub(lambda block: " " * len(block[0]), text)


def _text(page, section):
    """`page` is absolute, or relative to the project. A section runs from its heading to the next as high."""
    text = (ROOT / page).read_text(encoding="utf-8")
    if section is None:
        return text
    outline = prose(text)
    start = re.search(rf"^(#+) {re.escape(section)}$", outline, re.MULTILINE)
    assert start, f"{page} has no section {section!r}"
    end = re.compile(rf"^#{{1,{len(start[1])}}} ", re.MULTILINE).search(outline, start.end())
    return text[start.end() : end.start() if end else None]


def shell_blocks(page, section=None):
    blocks = _BLOCK.finditer(_text(page, section))
    return [textwrap.dedent(block[5]) for block in blocks if block[4] in _SHELLS and not block[1]]


def run_page(page, cwd, *, section=None, replace=None, env=None, timeout=120):
    """Fails unless every command succeeds. `replace` maps texts of the page, such as a URL, to the test's own."""
    script = "\n".join(shell_blocks(page, section))
    assert script, f"{page} has no shell block to run"
    for old, new in (replace or {}).items():
        assert old in script, f"{old!r} is not in the examples of {page}"
        script = script.replace(old, str(new))
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == 0, f"an example of {page} exited {done.returncode}:\n{done.stdout}\n{done.stderr}"
    return Result(done.returncode, done.stdout, done.stderr)


def assert_shown(page, result, section=None):
    """Each output that the page shows was printed."""
    text = _text(page, section)
    blocks = list(_BLOCK.finditer(text))
    shown = [
        textwrap.dedent(block[5])
        for before, block in pairwise(blocks)
        if before[4] in _SHELLS
        and not before[1]
        and block[4] == "text"
        and text[before.end() : block.start()].isspace()
    ]
    assert shown, f"{page} shows no output"
    for output in shown:
        assert output in result.stdout, f"{page} shows\n{output}\nbut the examples printed\n{result.stdout}"


def as_repository(copy):
    """The working tree, as the one commit of a new repository, for the pages that install from a git URL."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")[:-1]:
        if os.path.lexists(ROOT / name):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "--all"], ["commit", "--message=Snapshot"]):
        subprocess.run([*git, *command], cwd=copy, check=True, capture_output=True)
    return copy
