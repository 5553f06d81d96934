"""What words alone can tell about meaning. Each test leans towards keeping a passage."""

import re
from collections.abc import Iterable
from functools import lru_cache

# Scripts written without spaces count each character as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
_MARKER = re.compile(r"\A\ufeff?\s*(?:[-*+]|\d+[.)])\s+")
_CODE_OR_WORD = re.compile(r"(?ms)^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|`[^`\n]+`|(?a:[\w.~:/-]+)")
_SENTENCE_END = re.compile(r"(?<=[.!?;])\s|[\u3002\uff01]")
_LITERAL = re.compile(r"[`\d\n]|\w[/.]\w")
_NEGATION = re.compile(r"(?i)\b(?:no|not|never|none|nor|nothing|cannot|avoid|without)\b|n['\u2019]t\b")
_CONDITION = re.compile(r"(?i)\b(?:unless|except|until|only)\b")
_FIRM = re.compile(r"(?i)\b(?:never|must|always|do not|don['\u2019]t|forbidden)\b")
_LISTED = re.compile(r"(\w+)(?:,? (?:or|and|nor)|,) (?=(\w+))")
_COMMON_WORDS = (
    "a all an and any are as at be by can do each every for from has have if in into is it its of on or please "
    "should so that the their them then there these they this to use was we what when which will with you your"
)
_COMMON = frozenset(_COMMON_WORDS.split())


def words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


@lru_cache(maxsize=16_384)
def terms(text: str) -> frozenset[str]:
    """The words that carry it, with no plural ending."""
    return frozenset(word.removesuffix("s") or word for word in words(text) if word not in _COMMON)


def gist(text: str) -> str:
    """Equal for two passages that differ only in their list marker, emphasis, wrapping or last full stop."""
    return " ".join(_MARKER.sub("", text).replace("**", "").split()).rstrip(".")


def is_firm(text: str) -> bool:
    """It reads as a rule that allows no exception."""
    return bool(_FIRM.search(text))


def sentences(text: str) -> list[str]:
    """Those that have a word of their own."""
    return [each.rstrip(".!;") for each in _SENTENCE_END.split(gist(text)) if terms(each)]


def is_kept_in(sentence: str, new_sentences: Iterable[str]) -> bool:
    """Whether one of the new sentences looks like this one reworded or amended, so that it was not simply dropped."""
    old = terms(sentence)
    for other in new_sentences:
        new = terms(other)
        if 2 * len(old & new) < len(old):
            continue
        keeps_negation = bool(_NEGATION.search(other)) or not _NEGATION.search(sentence)
        if not is_firm(sentence) or (keeps_negation and len(new) >= len(old)):
            return True
    return False


def lost_in(old: str, new: str) -> str | None:
    """What a new wording has plainly lost. None is no proof that it has lost nothing."""
    old, new = (_MARKER.sub("", text).replace("\r\n", "\n") for text in (old, new))
    if missing := sorted(_literals(old) - _literals(new)):
        return f"it leaves out {missing[0]}"
    if bool(_NEGATION.search(old)) != bool(_NEGATION.search(new)):
        return "it drops or adds a negation"
    if _CONDITION.search(old) and not _CONDITION.search(new):
        return "it drops a condition"
    for sentence in filter(is_firm, sentences(old)):
        listed = terms(" ".join(word for pair in _LISTED.findall(sentence) for word in pair))
        if missing := sorted(listed - terms(new)):
            return f"it leaves out {missing[0]}"
        if 3 * len(terms(sentence) & terms(new)) < len(terms(sentence)):
            return "it keeps too little of a firm rule"
    if 4 * len(terms(old) & terms(new)) < len(terms(old)):
        return "it keeps too little of the passage"
    return None


def _literals(text: str) -> set[str]:
    """Code, numbers and paths."""
    found = (match[0].strip(" .:") for match in _CODE_OR_WORD.finditer(text))
    return {each for each in found if _LITERAL.search(each)} - {"e.g", "i.e"}
