"""Taking secrets out of text, at one of three strengths. Each takes time in proportion to the text.

`hide_keys` hides the user's own keys and nothing else, so it is safe on a reply that is yet to be graded.
`hide_credentials` also hides whatever is written like a key or a password. It is for work that is stored.
`scrub` also hides random strings, e-mail addresses, card numbers and the home folder. It is for a user's own logs, and
hides too much sooner than too little.
"""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

from superqode_opt.core.text import one_line, printable

HIDDEN = "[secret]"

_Span = tuple[int, int]

_SHORTEST_KEY = 12
"""Local servers take placeholders such as `not-needed`."""
_SHORTEST_PASSWORD = 8
_SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL|_(?:PASS|PWD|AUTH|PAT)$", re.IGNORECASE)

# A secret of these lengths is also hidden where it comes again with no label. The upper limit keeps that search linear.
_SHORTEST_REPEAT = 6
_LONGEST_REPEAT = 128
_FEW_SECRETS = 100
"""Up to here, a search for each is quicker than a walk over the text."""
_RANDOM_SHARE = 0.36
"""Random letters and digits change between upper case, lower case and digit at 60% of places, and names at 25%."""

_QUOTE = r"""\\?["'`]"""
_NO_PLACEHOLDER = r"(?![$<{(\[%*])"
_QUOTED = rf"""{_QUOTE}{_NO_PLACEHOLDER}((?:[^"'`\\\n]|\\[^"'`\n]){{3,512}}+)"""
_BARE = rf"""{_NO_PLACEHOLDER}([^\s"'`\\,;&]{{3,}}+)"""
_VALUE = rf"(?:{_QUOTED}|{_BARE})"
_IS = rf"(?:{_QUOTE})?\]?[ \t]{{0,40}}(?:=>|:=|[:=])[ \t]{{0,40}}"
_PASSWORD = r"(?:passw(?:or)?d|passphrase|(?<![a-z])(?:pass|pwd|pw))"
_KEY = r"(?:secret|token|(?:api|access|account|secret|private|auth|licen[cs]e|signing|encryption|master)[ _-]?key)"
_KEY_PREFIXES = r"[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|npm_|pypi-|gsk_|xai-|whsec_|AIza|ya29\.|dop_v1_"


class _Rule(NamedTuple):
    """Its pattern is tried only on a text that holds one of its cues, in any case. The last group is the secret."""

    cues: list[str]
    pattern: re.Pattern[str]
    by_line: bool
    """The pattern is slow and never leaves its line, so it is tried only on the lines that hold a cue."""


def _rules(*rules: tuple[str, str], by_line: bool = False) -> list[_Rule]:
    return [_Rule(cues.split(), re.compile(pattern), by_line) for cues, pattern in rules]


_CREDENTIALS = _rules(
    ("-----begin", r"(?s)(-----BEGIN [A-Z ]{0,40}PRIVATE KEY.*?(?:-----END [A-Z ]{0,40}-----|\Z))"),
    ("- _ aiza ya29", rf"(?<![A-Za-z0-9])((?:{_KEY_PREFIXES})[\w-]{{16,}})"),
    ("akia asia", r"\b((?:AKIA|ASIA)[A-Z0-9]{16})"),
    ("eyj", r"(?<![\w-])(eyJ[\w-]{8,}+\.[\w.-]{8,})"),
    ("hooks.slack webhooks/", r"(?:hooks\.slack\.com/services|/api/webhooks)/([\w/-]{16,})"),
    ("://", rf"://[^/\s:@]{{0,128}}+:{_NO_PLACEHOLDER}(?!\d+/)([^\s\"']{{1,128}})@"),
    ("@tcp(", r":([^\s:]{1,128})@tcp\("),
    ("jdbc:oracle sqlplus", r"(?:jdbc:oracle:\w{1,8}:|sqlplus )\w{1,64}/([^\s@]{1,128})"),
    ("sig key=", r"(?i)[?&](?:key|sig|[\w-]{0,12}signature)=([\w%+/.=-]{12,})"),
    ("bearer basic token", r"(?:[Bb]earer|: (?:Basic|[Tt]oken)) ([\w.~+/=-]{12,})"),
    ("cookie:", r"(?i:cookie): ?([\w.-]{1,64}=[^\n\"'\\]{8,})"),
    ("-u", rf"\s(?:-u|--user)[ =](?:{_QUOTE})?[^\s:]{{1,128}}+:(?!\d+\s){_BARE}"),
    ("mysql mariadb", rf"(?:mysql|mariadb)[^\n]{{0,200}}? -p{_VALUE}"),
    ("sshpass login mongo", rf"(?:sshpass|login|mongo(?:sh|dump|restore)?)(?: [^\n]{{0,200}}?)? -p ?{_VALUE}"),
    ("sqlcmd", rf"sqlcmd[^\n]{{0,200}}? -P ?{_VALUE}"),
    ("redis-cli", rf"redis-cli[^\n]{{0,200}}? -a {_VALUE}"),
    ("--", rf"(?i)--(?:[a-z]{{1,20}}-)?(?:{_PASSWORD}|{_KEY})[ =](?!-){_VALUE}"),
    ("identified password", rf"(?:(?i:identified by)|PASSWORD|(?i:with password)) {_QUOTED}"),
    ("machine", rf"machine \S{{1,200}}\s{{1,20}}login \S{{1,200}}\s{{1,20}}password {_BARE}"),
    ("pass secret token key", rf"(?i)<(?:{_PASSWORD}|{_KEY})>{_NO_PLACEHOLDER}([^<\n]{{3,512}})</"),
    ("password= pwd=", rf"(?i)[;?&] ?(?:password|pwd)={_BARE}"),
    # A variable's name in capitals. The value may be any word, but not a call or a lookup in code.
    (
        "pass _pw secret _token _key _auth",
        rf"(?:PASSW(?:OR)?D|SECRET|_(?:PASS|PWD?|TOKEN|KEY|AUTH))(?:{_IS}){_NO_PLACEHOLDER}"
        rf"(?:{_QUOTED}|(?![\w.]{{1,80}}[(\[]|process\.env|None\b)([^\s\"'`\\]{{3,}}))",
    ),
)
_CREDENTIALS += _rules(("pass pw secret token key", rf"(?i)(?:{_PASSWORD}|{_KEY}){_IS}{_QUOTED}"), by_line=True)
_NAMED = _rules(("pass pw secret token key", rf"(?i)(?:{_PASSWORD}|{_KEY}){_IS}{_BARE}"), by_line=True)
"""Code names keys all the time, so here the value must look like one."""
_IN_PROSE = _rules(
    (
        "pass pw secret token key credential",
        rf"(?i)(?:{_PASSWORD}|secret|token|key|credentials?)"
        rf"(?:{_IS}|(?: for [^\n]{{1,40}}?)? (?:is|was|to):? | )(?:{_QUOTE})?{_BARE}",
    ),
    by_line=True,
)
_PERSONAL = _rules(
    ("pass pw", rf"(?i){_PASSWORD}{_IS}{_BARE}"),
    ("pass", rf"(?i)pass(?:word|phrase) (?:is|was|to):? {_QUOTED}"),
    ("@", r"(?<![\w.+-])(?!git@)([\w.+-]++@[\w-]{1,63}(?:\.[\w-]{1,63}){0,8}\.[A-Za-z]{2,24})"),
    ("-", r"\b(\d{3}-\d\d-\d{4})\b"),  # A US social security number.
    by_line=True,
)
_NO_WORD = re.compile(r"[\d!@#%^*+]")
_CODE = re.compile(r"[(\[]")
_LONG_RUN = re.compile(r"[A-Za-z0-9+/_=-]{20,}")
_HEX = re.compile(r"[0-9a-fA-F]{32,}")
_CARD = re.compile(r"\b(?:[2-6]\d{3}(?:[ -]?\d{4}){3}(?:\d{3})?|3\d{3}[ -]?\d{6}[ -]?\d{4,5})\b")
_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?: ?[A-Z0-9]{4})(?: ?\d{4}){2,6}(?: ?\d{1,3})?\b")


def keys_in(variables: Mapping[str, str]) -> list[str]:
    """The keys and passwords among environment variables, longest first, also as JSON would spell them."""
    return list(_keys_in(tuple(variables.items())))


@lru_cache(maxsize=8)  # Every rollout asks about the same environment.
def _keys_in(variables: tuple[tuple[str, str], ...]) -> list[str]:
    found = set()
    for name, value in variables:
        if is_secret_name(name) and not value.startswith("/"):
            found.add(value.strip())
        found.update(credentials_in(value))  # Such as the password in a database's URL.
    keys = {key for key in found if _is_distinctive(key)}
    keys |= {json.dumps(key)[1:-1] for key in keys}
    return sorted(keys, key=lambda key: (-len(key), key))


def is_secret_name(name: str) -> bool:
    """Whether a variable of this name is likely to hold a key."""
    return bool(_SECRET_VARIABLE.search(name))


def hide_keys(text: str, keys: Iterable[str] | None = None) -> str:
    """Hide these exact keys, or those of this process's environment."""
    if keys is None:
        keys = keys_in(os.environ)
    for key in keys:
        text = text.replace(key, HIDDEN)
    return text


def credentials_in(text: str) -> list[str]:
    """Whatever the text spells like a key or a password."""
    return [text[start:end] for start, end in _credentials(text)]


def may_hold_a_credential(texts: Iterable[str]) -> bool:
    """A quick look, which spares harmless work the cost of a Scrubber."""
    keys = keys_in(os.environ)
    return any(any(_credentials(text)) or hide_keys(text, keys) != text for text in texts)


def hide_credentials(text: str) -> str:
    """Hide keys and passwords, and leave the rest as it is."""
    return Scrubber([text], only_credentials=True)(text)


def last_words(output: str, limit: int = 500) -> str:
    """The end of what a failed program printed, as one line that is safe to show."""
    ending = hide_credentials(output)[-limit:]
    return printable(one_line(ending, limit)) or "it gave no reason"


def scrub(text: str) -> str:
    """Hide all that may be private."""
    return Scrubber([text])(text)


class Scrubber:
    """Hides secrets in texts that belong together: one that any of them gives away is hidden in all.

    `keep` is text that is no secret, such as a task's prompt and checks. The user's own keys are hidden even so.
    """

    def __init__(self, texts: Iterable[str] = (), *, only_credentials: bool = False, keep: str = "") -> None:
        self._only_credentials = only_credentials
        self._keep = keep
        self._keys = keys_in(os.environ)
        self._secrets: set[str] = set()
        self._lengths_by_start: defaultdict[str, set[int]] = defaultdict(set)
        self._spans = {text: self._labelled(text) for text in dict.fromkeys(texts)}
        for text, spans in self._spans.items():
            for start, end in spans:
                self._remember(text[start:end])

    def __call__(self, text: str) -> str:
        text = hide_keys(text, self._keys)
        spans = self._spans.get(text)
        if spans is None:
            spans = self._labelled(text)
        text = _hide(text, [*spans, *self._repeats(text)])
        if self._only_credentials or not Path.home().name:
            return text
        return re.sub(rf"{re.escape(str(Path.home()))}(?![\w.-])", "~", text)

    def _labelled(self, text: str) -> list[_Span]:
        spans = list(_credentials(text))
        if not self._only_credentials:
            spans += _private_details(text)
        return [(start, end) for start, end in spans if text[start:end] not in self._keep]

    def _remember(self, secret: str) -> None:
        if self._only_credentials and not _is_distinctive(secret):
            return  # With `POSTGRES_PASSWORD: postgres`, the work would lose that word everywhere.
        if _SHORTEST_REPEAT <= len(secret) <= _LONGEST_REPEAT:
            self._secrets.add(secret)
            self._lengths_by_start[secret[:_SHORTEST_REPEAT]].add(len(secret))

    def _repeats(self, text: str) -> Iterator[_Span]:
        starts: Iterable[int] = range(len(text))
        if len(self._lengths_by_start) <= _FEW_SECRETS:
            starts = chain.from_iterable(_places_of(opening, text) for opening in self._lengths_by_start)
        for start in starts:
            for length in self._lengths_by_start.get(text[start : start + _SHORTEST_REPEAT], ()):
                if text[start : start + length] in self._secrets:
                    yield start, start + length


def _places_of(part: str, text: str) -> Iterator[int]:
    place = text.find(part)
    while place >= 0:
        yield place
        place = text.find(part, place + 1)


def _credentials(text: str) -> Iterator[_Span]:
    yield from _matches(_CREDENTIALS, text)
    for start, end in _matches(_NAMED, text):
        value = text[start:end]
        if len(value) >= _SHORTEST_REPEAT and _NO_WORD.search(value) and not _CODE.search(value):
            yield start, end


def _private_details(text: str) -> Iterator[_Span]:
    yield from _matches(_PERSONAL, text)
    for start, end in _matches(_IN_PROSE, text):
        value = text[start:end].rstrip(".)")
        if len(value) >= _SHORTEST_REPEAT and _NO_WORD.search(value):
            yield start, start + len(value)
    for run in _LONG_RUN.finditer(text):
        if _looks_random(run[0]):
            yield run.span()
    for pattern in (_HEX, _CARD, _IBAN):
        yield from (found.span() for found in pattern.finditer(text))


def _matches(rules: list[_Rule], text: str) -> Iterator[_Span]:
    if not text:
        return
    lowered = text.replace("İ", "i").lower()  # That letter alone would become two, and move every place after it.
    holds = lowered.__contains__
    for cues, pattern, by_line in rules:
        if not any(map(holds, cues)):
            continue
        parts: Iterable[_Span] = [(0, len(text))]
        if by_line:
            parts = _lines_with(cues, lowered)
        for start, end in parts:
            for found in pattern.finditer(text, start, end):
                yield found.span(found.lastindex or 0)


def _lines_with(cues: list[str], text: str) -> Iterator[_Span]:
    any_cue = "|".join(map(re.escape, cues))
    for found in re.finditer(f"(?:{any_cue}).*", text):
        yield text.rfind("\n", 0, found.start()) + 1, found.end()


def _is_distinctive(secret: str) -> bool:
    """Whether it can be hidden everywhere without taking an ordinary word or number along."""
    if len(secret) >= _SHORTEST_KEY:
        return True
    return len(secret) >= _SHORTEST_PASSWORD and bool(_NO_WORD.search(secret)) and not secret.isdigit()


def _looks_random(run: str) -> bool:
    kinds = [(each.isdigit(), each.isupper()) for each in run if each.isalnum()]
    changes = sum(one != other for one, other in pairwise(kinds))
    return len(set(kinds)) > 1 and changes >= _RANDOM_SHARE * len(run)


def _hide(text: str, spans: list[_Span]) -> str:
    """Spans that overlap become one mark."""
    pieces = []
    done = 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], HIDDEN]
        done = max(done, end)
    return "".join(pieces) + text[done:]
