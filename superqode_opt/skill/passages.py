"""A skill as passages, the pieces of its Markdown that can be taken out one by one, and what their words tell.

Each test of meaning leans towards keeping a passage.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import groupby, pairwise
from typing import Literal

from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.document import kept_lines, split_frontmatter
from superqode_opt.skill.links import linked_files
from superqode_opt.skill.snapshot import BOM, MAIN, MARKDOWN, Snapshot, plain, split_lines

Status = Literal["needed", "redundant", "untested"]
_INTRODUCED = ("fence", "code_block", "table", "blockquote")
_LEAD_IN = 7
"""The level of a line that introduces a list, which is below that of any heading."""

# Scripts written without spaces count each character as a word.
_TERM = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
_MARKER = re.compile(r"\A\ufeff?\s*(?:[-*+]|\d+[.)])\s+")
_CODE_OR_WORD = re.compile(r"(?ms)^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|`[^`\n]+`|(?a:[\w.~:/-]+)")
_END_OF_SENTENCE = re.compile(r"(?<=[.!?;])\s|[\u3002\uff01]")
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


@dataclass(frozen=True, slots=True)
class SkillHeading:
    """It is no passage: it stays while anything under it does."""

    file: str
    start: int
    end: int
    level: int
    text: str


@dataclass(frozen=True, eq=False)
class Passage:
    """A paragraph with the code or table that it introduces, or a list item with all that is nested in it."""

    file: str
    start: int
    end: int
    """Its lines, counted from 0, without the blank ones after it."""
    text: str
    headings: tuple[SkillHeading, ...] = field(repr=False)
    protected: bool = False
    """A keep block holds some of it."""


@dataclass(frozen=True)
class Worth:
    status: Status
    why: str
    tasks: tuple[str, ...] = ()
    """Those that need it, or that exercise it."""


class Outline:
    """The passages of SKILL.md and of the Markdown that it points to, in the order of the text."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.files = [MAIN, *(path for path in linked_files(snapshot) if path.lower().endswith(MARKDOWN))]
        self.passages = tuple(each for path in self.files for each in _passages(path, snapshot.text_of(path)))

    @cached_property
    def _lines(self) -> dict[str, list[str]]:
        return {path: split_lines(self.snapshot.text_of(path)) for path in self.files}

    def without(self, gone: Collection[Passage], apart: Collection[Passage] = ()) -> Candidate:
        """The headings that have nothing left under them go too, but a file's title stays.

        Neighbours go in one edit, except that each passage in `apart` has its own.
        """
        gone = set(gone)
        blocks: list[Passage | SkillHeading] = [*gone, *self._emptied_headings(gone)]
        blocks.sort(key=lambda block: (block.file, block.start))
        edits = []
        for path, grouped in groupby(blocks, key=lambda block: block.file):
            of_file = list(grouped)
            lines = self._lines[path]
            borders = _borders(of_file, apart)
            for start, end in _runs(lines, of_file):
                inside = borders[bisect_right(borders, start) : bisect_left(borders, end)]
                for first, last in pairwise([start, *inside, end]):
                    keeps_bom = first == 0 and lines[0].startswith(BOM)
                    edits.append(Edit(first, last, BOM if keeps_bom else "", file=path))
        return Candidate(self.snapshot, tuple(edits))

    def _emptied_headings(self, gone: Collection[Passage]) -> set[SkillHeading]:
        emptied: set[SkillHeading] = set()
        standing: set[SkillHeading] = set()
        seen_files = set()
        for passage in self.passages:
            if passage in gone:
                emptied.update(passage.headings)
            else:
                standing.update(passage.headings)
            if passage.file not in seen_files:
                seen_files.add(passage.file)
                standing.update(title for title in passage.headings[:1] if title.level == 1)
        return emptied - standing


def with_cuts_redone(subset: Candidate) -> Candidate:
    """Some of a shrink's edits, mended so that a passage which now stays keeps its headings and its blank lines."""
    outline = Outline(subset.baseline)
    others = [edit for edit in subset.edits if plain(edit.text)]
    cuts = [edit for edit in subset.edits if not plain(edit.text)]
    cut_lines = {(edit.file, line) for edit in cuts for line in range(edit.start, edit.end)}
    gone = {each for each in outline.passages if (each.file, each.start) in cut_lines}
    redone = [edit for edit in outline.without(gone, gone).edits if not any(map(edit.overlaps, others))]
    return Candidate(subset.baseline, tuple(sorted([*others, *redone], key=lambda edit: (edit.file, edit.start))))


def _borders(blocks: Sequence[Passage | SkillHeading], apart: Collection[Passage]) -> list[int]:
    """The lines at which one edit ends and the next begins. A heading goes with the first passage under it."""
    return [
        later.start
        for earlier, later in pairwise(blocks)
        if isinstance(earlier, Passage) and (earlier in apart or later in apart or isinstance(later, SkillHeading))
    ]


def _runs(lines: Sequence[str], blocks: Iterable[Passage | SkillHeading]) -> Iterator[tuple[int, int]]:
    """The blocks' lines, joined over blank ones. A blank line stays where it parts the neighbours that are left."""
    runs: list[list[int]] = []
    for block in blocks:
        if runs and not "".join(lines[runs[-1][1] : block.start]).strip():
            runs[-1][1] = block.end
        else:
            runs.append([block.start, block.end])
    for start, end in runs:
        above = start
        below = end
        while above and not lines[above - 1].strip():
            above -= 1
        while below < len(lines) and not lines[below].strip():
            below += 1
        if below == len(lines):
            yield above, below
        elif above < start or not start:
            yield start, below
        elif below == end and (gap := next((at for at in range(start, end) if not lines[at].strip()), None)):
            yield from ((start, gap), (gap + 1, end))
        else:
            yield start, end


def _passages(path: str, text: str) -> Iterator[Passage]:
    lines = split_lines(text)
    kept = kept_lines(text)
    blocks = [
        (kind, start, end) if kept.isdisjoint(range(start, end)) else ("kept", start, end)
        for kind, start, end in _blocks(text, lines)
    ]
    above: list[SkillHeading] = []
    held: Passage | None = None
    for (kind, start, end), following in zip(blocks, [*(block[0] for block in blocks[1:]), "h0"], strict=False):
        said = "".join(lines[start:end])
        if held and kind in (("kept",) if held.protected else _INTRODUCED):
            held = replace(held, end=end, text="".join(lines[held.start : end]))
            continue
        if held:
            yield held
        level = _level(kind)
        if (
            kind == "paragraph"
            and following in ("list_item", "kept")
            and said.rstrip(" *_\r\n").endswith((":", "\uff1a"))
        ):
            level = _LEAD_IN
        if kind not in ("list_item", "kept"):
            above = [each for each in above if each.level < (level or _LEAD_IN)]
        next_level = _level(following)
        if level and (next_level is None or next_level > level):
            above.append(SkillHeading(path, start, end, level, said))
            held = None
        else:  # A heading with nothing under it may be an instruction.
            held = Passage(path, start, end, said, tuple(above), kind == "kept")
    if held:
        yield held


def _level(kind: str) -> int | None:
    return int(kind[1]) if kind[1:].isdigit() else None


def _blocks(text: str, lines: Sequence[str]) -> Iterator[tuple[str, int, int]]:
    from markdown_it import MarkdownIt

    head, body = split_frontmatter(text)
    first = head.count("\n")
    # The parser would count a lone carriage return as a line end, and nothing else here does.
    for token in MarkdownIt().enable("table").disable("inline").parse(body.replace("\r", " ")):
        kind = token.type.removesuffix("_open")
        if token.map and token.level == (1 if kind == "list_item" else 0) and not kind.endswith("_list"):
            start, end = (first + line for line in token.map)
            while end > start + 1 and not "".join(lines[end - 1 : end]).strip():
                end -= 1
            yield token.tag if kind == "heading" else kind, start, end


def words(text: str) -> list[str]:
    return _TERM.findall(text.casefold())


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
    return [each.rstrip(".!;") for each in _END_OF_SENTENCE.split(gist(text)) if terms(each)]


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
