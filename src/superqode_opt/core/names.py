"""Turning a name that a user chose into a piece of a path."""

import unicodedata

_MAX_BYTES = 100  # Leaves room for a prefix and a timestamp under the usual limit of 255.


def safe_name(name: str) -> str:
    """One harmless path component. Letters and digits of every script are kept."""
    kept = "".join(
        char if char in "._" or unicodedata.category(char)[0] in "LMN" else " "
        for char in unicodedata.normalize("NFC", name)
    )
    joined = "-".join(kept.replace("..", " ").split()).lstrip(".-")
    return joined.encode()[:_MAX_BYTES].decode(errors="ignore").rstrip(".-") or "unnamed"
