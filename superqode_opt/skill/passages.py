"""A skill as passages: the pieces of its Markdown that can be taken out one by one."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby

from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.document import kept_lines, split_frontmatter
from superqode_opt.skill.lines import BOM, split_lines
from superqode_opt.skill.links import linked_files
from superqode_opt.skill.snapshot import MAIN, Snapshot

_MARKDOWN = (".md", ".mdx", ".markdown")
_INTRODUCED = ("fence", "code_block", "table", "blockquote")
_LEAD_IN = 7
"""The level of a line that introduces a list, which is below that of any heading."""


@dataclass(frozen=True, slots=True)
class Heading:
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
    headings: tuple[Heading, ...] = field(repr=False)
    protected: bool = False
    """A keep block holds some of it."""


class Outline:
    """The passages of SKILL.md and of the Markdown that it points to, in the order of the text."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.files = [MAIN, *(path for path in linked_files(snapshot) if path.lower().endswith(_MARKDOWN))]
        self.passages = tuple(each for path in self.files for each in _passages(path, snapshot.text_of(path)))

    @cached_property
    def _lines(self) -> dict[str, list[str]]:
        return {path: split_lines(self.snapshot.text_of(path)) for path in self.files}

    def without(self, gone: Collection[Passage]) -> Candidate:
        """Neighbours go in one edit, with the headings that have nothing left under them. A file's title stays."""
        gone = set(gone)
        standing = {heading for each in self.passages if each not in gone for heading in each.headings}
        titles = {each.file: each.headings[:1] for each in reversed(self.passages)}
        standing |= {heading for first in titles.values() for heading in first if heading.level == 1}
        blocks: set[Passage | Heading] = gone | ({heading for each in gone for heading in each.headings} - standing)
        ordered = sorted(blocks, key=lambda block: (block.file, block.start))
        edits = (
            Edit(start, end, BOM if not start and self._lines[path][0].startswith(BOM) else "", file=path)
            for path, of_file in groupby(ordered, key=lambda block: block.file)
            for start, end in _runs(self._lines[path], of_file)
        )
        return Candidate(self.snapshot, tuple(edits))


def _runs(lines: Sequence[str], blocks: Iterable[Passage | Heading]) -> Iterator[tuple[int, int]]:
    """The blocks' lines, joined over blank ones. A blank line stays where it parts the neighbours that are left."""
    runs: list[list[int]] = []
    for block in blocks:
        if runs and not "".join(lines[runs[-1][1] : block.start]).strip():
            runs[-1][1] = block.end
        else:
            runs.append([block.start, block.end])
    for start, end in runs:
        above, below = start, end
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
    lines, kept = split_lines(text), kept_lines(text)
    blocks = [
        (kind, start, end) if kept.isdisjoint(range(start, end)) else ("kept", start, end)
        for kind, start, end in _blocks(text, lines)
    ]
    above: list[Heading] = []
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
            above.append(Heading(path, start, end, level, said))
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
