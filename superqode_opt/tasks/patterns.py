"""Regular expressions from task files, which must neither hang a run nor exhaust its memory."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.text import printable, trim

if TYPE_CHECKING:
    import regex

TIMEOUT_SECONDS = 2.0
MAX_UNROLLED = 100_000
_TOKEN = re.compile(r"\\[xN]\{[^}]*\}|\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]?|\{(\d{1,20})(?:,\d*)?\}|.", re.DOTALL)


def show_pattern(pattern: str) -> str:
    return "/" + printable(trim(pattern, 200)).replace("\n", "\\n") + "/"


@lru_cache(maxsize=4096)
def compile_pattern(pattern: str, ignore_case: bool = False) -> "regex.Pattern[str]":
    """Raises ValueError with the fix."""
    import regex

    if "\b" in pattern:
        raise ValueError("holds a backspace, which is what \\b means in double quotes. Use single quotes, or \\\\b.")
    if len(pattern) > MAX_UNROLLED or ("{" in pattern and _unrolled_size(pattern) > MAX_UNROLLED):
        raise ValueError(f"is over {MAX_UNROLLED:,} characters with its repeats written out. Use smaller counts.")
    try:
        return regex.compile(pattern, regex.IGNORECASE if ignore_case else 0)
    except (regex.error, RecursionError, OverflowError) as error:
        raise ValueError(
            f"{show_pattern(pattern)} is not a regular expression ({error}). Put \\ before a symbol to match it."
        ) from None


def _unrolled_size(pattern: str) -> int:
    """The compiler writes `x{n}` out n times, so nested counts multiply its memory."""
    groups = [0]
    last = 0
    for token in _TOKEN.finditer(pattern):
        if token[0] == "(":
            groups.append(0)
            continue
        if token[1]:
            last *= max(int(token[1]) - 1, 0)
        else:
            last = groups.pop() if token[0] == ")" and len(groups) > 1 else 1
        groups[-1] += last
    return sum(groups)


def occurs(pattern: str, text: str, ignore_case: bool = False) -> bool:
    try:
        return compile_pattern(pattern, ignore_case).search(text, timeout=TIMEOUT_SECONDS) is not None
    except TimeoutError:
        raise RolloutError(
            f"the regex {show_pattern(pattern)} ran for over {TIMEOUT_SECONDS:g} s. Simplify its nested repeats."
        ) from None
