"""The files that give a skill's tests away: eval files, ours and other tools', and their results."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePath

EXPORT_MANIFEST = "superqode-opt.json"
RESULT_MARK = "<!-- superqode-opt result -->"
"""Follows the title of each Markdown report, and the doctype of each page."""
WORK_MARK = ".superqode-opt-work"
"""Lies in the folder beside a page, which holds the files that agents made."""
_DATA = r"\.(?:json|jsonl|ya?ml|csv|tsv)"
_ANYWHERE = re.compile(
    rf"(?:evals|test[-_]prompts|trigger[-_](?:evals?|queries|tests)|eval[-_](?:set|queries|metadata)){_DATA}"
    r"|promptfooconfig\..+|\.promptfoo|\.superqode",
    re.IGNORECASE,
)
# These names mean something else in a project at large.
_IN_A_SKILL = re.compile(
    rf"evals?|evaluations?|eval[-_]results|(?:evals?|evaluations?|test[-_]cases|grading|benchmark){_DATA}|results\.tsv",
    re.IGNORECASE,
)
_RESULT_OPENING = re.compile(
    rb'\s*\{\s*"schema_version": \d+,\s*(?:"name": ".*",\s*)?"(?:tasks_file|ok|live|results|created)":'  # --json
    rb'|<\?xml[^>]*>\s*<testsuites [^>]*name="(?:harness eval|skillopt \w+)"'  # --junit
    rb"|.*\n\n?" + RESULT_MARK.encode() + rb"\n"  # --summary, --page and a run's reports
    rb"|## (?:harness eval|Changed skills): "  # The same, as earlier releases wrote them
    rb"|## .+: (?:passed \()?(?:improved|inconclusive|unchanged|regressed|error)\)?\n"
    rb"|## .+: (?:within bounds|out of bounds|accepted with warnings)\n"
    rb'|\s*\{\s*"evalId":'  # promptfoo's --output
)


def is_eval_name(name: str) -> bool:
    """Whether a file or folder of this name is an eval file or a result, wherever it lies."""
    return bool(_ANYWHERE.fullmatch(name))


def is_eval_path(in_skill: PurePath) -> bool:
    """The same for a path that starts at a skill's folder."""
    return bool(_IN_A_SKILL.fullmatch(in_skill.parts[0])) or any(map(is_eval_name, in_skill.parts))


def holds_evals(folder: Path) -> bool:
    """A run or an export of ours, skill-creator's results, or a Claude Code plugin's cases."""
    if (folder / EXPORT_MANIFEST).is_file() or (folder / WORK_MARK).is_file():
        return True
    if folder.name.endswith("-workspace"):
        return (folder / "iteration-1").is_dir()
    return is_run(folder) or (folder.name == "evals" and (folder.parent / ".claude-plugin").is_dir())


def is_run(folder: Path) -> bool:
    """`--output` can put a run anywhere."""
    return (folder / "baseline").is_dir() and any((folder / name).exists() for name in ("journal.jsonl", "staged"))


def is_saved_result(path: str, status: os.stat_result) -> bool:
    """Told by its first bytes, since the user chooses its name."""
    return _opens_as_result(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=100_000)
def _opens_as_result(path: str, *_version: int) -> bool:
    with suppress(OSError), Path(path).open("rb") as file:
        return bool(_RESULT_OPENING.match(file.read(2000)))
    return False
