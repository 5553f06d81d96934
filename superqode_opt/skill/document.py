"""The parts of a SKILL.md: frontmatter, body and keep-regions. And rewordings of it that change none of them."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

from superqode_opt.skill.snapshot import BOM, plain

MAX_NAME = 64
MAX_DESCRIPTION = 1024
_MAX_YAML = 20_000
_SHORT_YAML = 900
_FRONTMATTER = re.compile(r"\A\ufeff?[ \t\r\n]*---[ \t]*\r?\n(.*?)^---[ \t]*(?:\r?\n|\Z)", re.DOTALL | re.MULTILINE)
_PORTABLE_NAME = re.compile(r"[^\W_]+(?:-[^\W_]+)*")
# A plain value, and then a # that is part of its sentence: a real comment follows a full stop, with a space after it.
_CUT_AT_HASH = re.compile(r"""\s*+[^"'|>#](?:(?!\s#).)*(?:\s#\S|[^.!?\s]\s+#)""", re.DOTALL)
_KEEP = re.compile(r"<!--\s*skillopt:keep\s*-->.*?(<!--\s*/skillopt:keep\s*-->|\Z)", re.DOTALL | re.IGNORECASE)

_NOUNS = ("guidance", "guide", "advice", "briefing", "material", "text", "section", "document")
_OPENINGS = ("The {} follows.", "Here is the {}.", "The {} starts here.", "This is the {}.")
_CLOSINGS = ("That is the {}.", "End of the {}.", "The {} ends here.", "That was the {}.")
EMPTY_SENTENCES = tuple(template.format(noun) for noun, template in product(_NOUNS, (*_OPENINGS, *_CLOSINGS)))
_FENCE = re.compile(r"^[ \t]*(?:```|~~~)", re.MULTILINE)
_STRIDE = 13
"""Shares no factor with the number of lines, so a series goes through them all before it repeats."""


@dataclass(frozen=True)
class Frontmatter:
    name: str = ""
    description: str = ""
    problem: str | None = None


def split_frontmatter(text: str) -> tuple[str, str]:
    """The head (any BOM, and the frontmatter with its fences) and the body. Together they are the text."""
    match = _FRONTMATTER.match(text)
    cut = match.end() if match else int(text.startswith(BOM))
    return text[:cut], text[cut:]


def find_entry(head: str, key: str) -> re.Match[str] | None:
    """A top-level key of the frontmatter, with its indented lines. Group 1 is the value as written."""
    pattern = rf"""^["']?{key}["']?[ \t]*:(.*\n(?:(?:\r?\n)*+[ \t].*\n)*+)"""
    return re.search(pattern, head, re.MULTILINE | re.IGNORECASE)


def without_entries(head: str, *keys: str) -> str:
    for key in keys:
        if entry := find_entry(head, key):
            head = head[: entry.start()] + head[entry.end() :]
    return head


def read_frontmatter(text: str) -> Frontmatter:
    """Never fails: agents load skills that a YAML parser refuses."""
    match = _FRONTMATTER.match(text)
    if not match:
        return Frontmatter(problem="has no frontmatter between two --- lines")
    source = plain(match[1])
    fields = _as_yaml(source)
    problem = None
    if fields is None:
        fields = {key: _loose_value(source, key) for key in ("name", "description")}
        problem = "has frontmatter that is not a small, valid YAML mapping (quote a value that holds a colon)"
    return Frontmatter(fields.get("name", "").strip(), fields.get("description", "").strip(), problem)


@lru_cache(maxsize=2_048)
def _as_yaml(source: str) -> dict[str, str] | None:
    import yaml

    if len(source) > _MAX_YAML:
        return None
    # The C loader is much quicker, and only a long text can nest deeply enough to crash it.
    loader = yaml.CBaseLoader if yaml.__with_libyaml__ and len(source) < _SHORT_YAML else yaml.BaseLoader
    try:
        data = yaml.load(source, loader) or {}  # Builds only strings, so `name: 1.10` stays as typed.
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        return None
    if not isinstance(data, dict):
        return None
    # An escape can spell a lone surrogate, which no file or terminal takes.
    return {
        key.lower(): value.encode(errors="replace").decode() for key, value in data.items() if isinstance(value, str)
    }


def _loose_value(source: str, key: str) -> str:
    entry = find_entry(source, key)
    return (_as_yaml(entry[0]) or {}).get(key, " ".join(entry[1].split())) if entry else ""


@lru_cache(maxsize=2_048)
def is_manual_only(text: str) -> bool:
    """Whether only a user may load the skill, by its name."""
    entry = find_entry(split_frontmatter(text)[0], "disable-model-invocation")
    return bool(entry and re.match(r"""\s*["']?(true|yes|on)\b""", entry[1], re.IGNORECASE))


def pitch_of(text: str) -> tuple[str, str] | None:
    """What an agent is told of the skill before it loads it. None for one that only a user may call."""
    if is_manual_only(text):
        return None
    front = read_frontmatter(text)
    return front.name, " ".join(front.description.split())


def without_pitch(text: str) -> str:
    head, body = split_frontmatter(plain(text))
    return without_entries(head, "name", "description", "disable-model-invocation") + body


def frontmatter_oddities(text: str, front: Frontmatter, folder: str | None) -> Iterator[str]:
    """What some agent or validator would refuse or misread. `folder` is the name that the skill is installed under."""
    if front.problem:
        yield front.problem
    elif not front.description:
        yield "has no description, so an agent may never pick it"
    elif (entry := find_entry(split_frontmatter(text)[0], "description")) and _CUT_AT_HASH.match(entry[1]):
        yield 'has a description that YAML cuts off at " #", taking the rest for a comment. Put it in quotes'
    if len(front.name) > MAX_NAME:
        yield f"has a name of over {MAX_NAME} characters, which some agents refuse"
    elif front.name and not is_portable_name(front.name):
        yield "has a name that is not lower-case letters and digits with single hyphens, which some agents refuse"
    elif front.name and folder and front.name != folder:
        yield f"has a name other than its folder's, {folder}, which some agents refuse"
    if len(front.description) > MAX_DESCRIPTION:
        yield f"has a description of over {MAX_DESCRIPTION:,} characters, which some agents cut"
    if has_angle_bracket(front.description):
        yield "has < or > in its description, which Claude's upload refuses"


def is_portable_name(name: str) -> bool:
    return len(name) <= MAX_NAME and name == name.lower() and bool(_PORTABLE_NAME.fullmatch(name))


def has_angle_bracket(description: str) -> bool:
    return "<" in description or ">" in description


def keep_regions(text: str) -> list[str]:
    """Each with its markers. One that is never closed runs to the end."""
    return [match[0] for match in _KEEP.finditer(text)]


def kept_lines(text: str) -> set[int]:
    """Those that a keep-region touches, counted from 0."""
    found: set[int] = set()
    line = at = 0
    for match in _KEEP.finditer(text):
        line = line + text.count("\n", at, match.start())
        at = match.start()
        found.update(range(line, line + match[0].count("\n") + 1))
    return found


def has_open_keep_region(text: str) -> bool:
    return any(not match[1] for match in _KEEP.finditer(text))


def reworded(text: str, seed: str, number: int) -> str:
    """The placebo that tells a task which any change tips from one that an edit broke.

    It only adds a line that says nothing, so a real break cannot hide behind damage done to the baseline. Each number
    of one seed gives a different text, and two texts with the same seed and number get the same line.
    """
    head, body = split_frontmatter(text)
    if not body.strip():
        return text
    left_open = has_open_keep_region(body) or len(_FENCE.findall(body)) % 2
    lines = list(product(_NOUNS, _OPENINGS if left_open else (*_OPENINGS, *_CLOSINGS)))
    rounds, at = divmod(number, len(lines))
    noun, template = lines[(zlib.crc32(seed.encode(errors="replace")) + at * _STRIDE) % len(lines)]
    end = "\r\n" if "\r\n" in text else "\n"
    line = template.format(noun)
    gap = end * (2 + rounds)
    return f"{head}{line}{gap}{body}" if template in _OPENINGS else f"{text}{gap}{line}{end}"
