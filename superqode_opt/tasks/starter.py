"""The one task of a starter file. It keeps the file valid, and must never be taken for a real task."""

import textwrap

from superqode_opt.tasks.task import Task

_PROMPT = "TODO: a request that the skill should handle"
_EXPECTED = "TODO: words that only a good reply holds"

PLACEHOLDER = f"""\
  - id: placeholder
    split: held-in
    prompt: "{_PROMPT}"
    expect_contains: "{_EXPECTED}"
"""


def is_placeholder(task: Task) -> bool:
    return task.prompt == _PROMPT or _EXPECTED in task.expected_phrases


def without_placeholder(text: str, newline: str) -> str:
    """The file with its placeholder turned into a comment, unless the user has changed or added to that task."""
    block = PLACEHOLDER.replace("\n", newline)
    before, found, after = text.partition(newline + block)
    following = next((line for line in after.splitlines() if line.strip() and not line.lstrip().startswith("#")), "")
    if not found or following.startswith("   "):
        return text
    return before + newline + textwrap.indent(textwrap.dedent(PLACEHOLDER), "  # ").replace("\n", newline) + after
