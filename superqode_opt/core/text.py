"""Names, numbers and text from users and models, as they are compared and shown."""

import re
import shlex
import unicodedata
from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Literal

PROGRAM = "superqode-opt"
ANY_SKILL = "*"
Scale = Literal["share", "open"]
"""What a score is measured on: the share of tasks passed, or whatever an evaluator script prints."""

_LONGEST_NAME = 100  # Leaves room for a prefix and a timestamp under the usual limit of 255.
# Controls, the overrides that reorder text on screen, and code points that no encoder takes.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """The text with each control character spelt out, so that it cannot drive a terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def trim(text: str, limit: int) -> str:
    """At most about `limit` characters: the start and the end, with the cut marked."""
    if len(text) <= limit:
        return text
    tail = limit // 3
    return f"{text[: limit - tail]} [... {len(text) - limit:,} characters cut ...] {text[-tail:]}"


def one_line(text: str, limit: int = 100) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def listing(names: Sequence[str], limit: int = 8) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def dollars(cost: float | None) -> str:
    if cost is None:
        return "price unknown"
    if cost >= 0.1 or not cost:
        return f"${cost:,.2f}"
    return f"${cost:.4f}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    if minutes:
        return f"{minutes} min {rest} s"
    return f"{rest} s"


def format_score(score: float | None, scale: Scale = "share") -> str:
    if score is None:
        return "no score"
    if scale == "share":
        return f"{score:.0%}"
    return f"{score:,.0f}" if 1e5 <= abs(score) < 1e15 else f"{score + 0.0:,.6g}"  # Adding 0 turns -0 into 0.


def flag_of(field_name: str) -> str:
    return "--" + field_name.replace("_", "-")


def command_line(*words: str, **flags: object) -> str:
    """A flag that is None or False is left out, and so is a `root` that is the current folder."""
    parts = [PROGRAM, *words]
    for name, value in flags.items():
        if value is None or value is False or (name == "root" and value == Path()):
            continue
        if value is True:
            parts.append(flag_of(name))
        elif isinstance(value, tuple):
            for each in value:
                parts += [flag_of(name), str(each)]
        else:
            parts += [flag_of(name), str(value)]
    return shlex.join(parts)


@lru_cache(maxsize=4096)  # Asked of every key of a document.
def fold(name: str) -> str:
    """One spelling for a name, whatever its letter case and its separators."""
    return name.strip().lower().replace("-", "_").replace(" ", "_")


def same_key(one: str, other: str) -> bool:
    return fold(one).replace("_", "") == fold(other).replace("_", "")


def suggestion(name: str, known: Collection[str]) -> str:
    """The fix for a name that is not among the known ones."""
    from difflib import get_close_matches

    if close := get_close_matches(fold(name[:100]), known, n=1, cutoff=0.65):
        return f'Did you mean "{close[0]}"?'
    return f"Use one of: {listing(list(known), 20)}."


@lru_cache(maxsize=4096)
def safe_name(name: str) -> str:
    """One harmless path component. Letters and digits of every script are kept."""
    kept = "".join(
        char if char in "._" or unicodedata.category(char)[0] in "LMN" else " "
        for char in unicodedata.normalize("NFC", name)
    )
    joined = "-".join(kept.replace("..", " ").split()).lstrip(".-")
    return joined.encode()[:_LONGEST_NAME].decode(errors="ignore").rstrip(".-") or "unnamed"


def skill_key(name: str) -> str:
    """Equal for the names of one skill. An agent may report a skill by its folder."""
    return safe_name(name).casefold()


def same_skill(one: str, other: str) -> bool:
    return skill_key(one) == skill_key(other)


def has_loaded(wanted: str | None, loaded: Sequence[str]) -> bool:
    """`wanted` is a skill's name, ANY_SKILL, or None for no skill."""
    if wanted == ANY_SKILL:
        return bool(loaded)
    return wanted is not None and skill_key(wanted) in map(skill_key, loaded)
