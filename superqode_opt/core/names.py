"""Turning a name that a user chose into a piece of a path."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache

ANY_SKILL = "*"
_MAX_BYTES = 100  # Leaves room for a prefix and a timestamp under the usual limit of 255.


@lru_cache(maxsize=4096)
def safe_name(name: str) -> str:
    """One harmless path component. Letters and digits of every script are kept."""
    kept = "".join(
        char if char in "._" or unicodedata.category(char)[0] in "LMN" else " "
        for char in unicodedata.normalize("NFC", name)
    )
    joined = "-".join(kept.replace("..", " ").split()).lstrip(".-")
    return joined.encode()[:_MAX_BYTES].decode(errors="ignore").rstrip(".-") or "unnamed"


def skill_key(name: str) -> str:
    """Equal for the names of one skill. An agent may report a skill by its folder."""
    return safe_name(name).casefold()


def has_loaded(wanted: str | None, loaded: Sequence[str]) -> bool:
    """`wanted` is a skill's name, ANY_SKILL, or None for no skill."""
    if wanted == ANY_SKILL:
        return bool(loaded)
    return wanted is not None and skill_key(wanted) in map(skill_key, loaded)
