"""Taking keys and passwords out of a log's text. It hides too much sooner than too little."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from superqode_opt.models.agents.failures import secrets_of

HIDDEN = "[secret]"
_NAME = r"(?:key|token|secret|passw(?:or)?d|passphrase|pwd|credentials?|authorization|cookie)"
_QUOTE = r"""\\?["'`]"""
_BARE = r"""[^\s"'`\\,;&]"""
# In each, group 1 is the secret.
_CERTAIN = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        r"(-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:-----END [A-Z ]*-----|\Z))",
        r"\b((?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|pypi-|gsk_|xai-|whsec_|AIza)[\w-]{16,})",
        r"\b((?:AKIA|ASIA)[A-Z0-9]{16})",
        r"\b(eyJ[\w-]{8,}\.[\w.-]{8,})",
        r"://[^/\s:@]{0,200}:([^/\s]{1,200})@",
        r"(?:[Bb]earer|: Basic) ([\w.~+/=-]{12,})",
        rf"\s(?:-u|--user)[ =](?:{_QUOTE})?[^\s:]{{1,200}}:({_BARE}+)",
        rf"(?i:passw(?:or)?d|passphrase|secret)(?:{_QUOTE})?[ \t]*[:=][ \t]*{_QUOTE}([^\"'`\\\n]{{4,}})",
        rf"(?:(?i:password|passwd)|_(?:PASS|PWD|KEY|TOKEN|SECRET))=(?![$<{{])({_BARE}{{4,}})",
    )
]
# Prose and code name keys all the time, so here the value must not be a plain word.
_NAMED = re.compile(
    rf"{_NAME}(?:{_QUOTE})?(?:[ \t]*[:=][ \t]*|[ \t]+(?:is[ \t:]+)?)(?:{_QUOTE})?(?![$<{{(\[])({_BARE}{{6,}})",
    re.IGNORECASE,
)
_NO_WORD = re.compile(r"[\d!@#%^*+]")
_LONG_RUN = re.compile(r"[A-Za-z0-9+/_=-]{20,}")
_HEX = re.compile(r"[0-9a-fA-F]{32,}")
_RANDOM_SHARE = 0.36
"""Random letters and digits change between upper case, lower case and digit at 60% of places, and names at 25%."""


def scrubber(texts: Iterable[str]) -> Callable[[str], str]:
    """A secret that any of the texts gives away is hidden in all of them, and so is the user's home folder."""
    found = {secret for text in texts for secret in _secrets(text)}
    secrets = sorted(found.union(secrets_of(os.environ)), key=lambda secret: (-len(secret), secret))
    home = re.compile(rf"{re.escape(str(Path.home()))}(?![\w.-])" if Path.home().name else "(?!)")

    def scrub(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, HIDDEN)
        return home.sub("~", text)

    return scrub


def _secrets(text: str) -> Iterator[str]:
    for pattern in _CERTAIN:
        yield from pattern.findall(text)
    yield from (value.rstrip(".)") for value in _NAMED.findall(text) if _NO_WORD.search(value))
    yield from filter(_looks_random, _LONG_RUN.findall(text))
    yield from _HEX.findall(text)


def _looks_random(run: str) -> bool:
    kinds = [(each.isdigit(), each.isupper()) for each in run if each.isalnum()]
    changes = sum(one != other for one, other in pairwise(kinds))
    return len(set(kinds)) > 1 and changes >= _RANDOM_SHARE * len(run)
