"""Harmless rewordings of a skill: the placebo that tells a task which any change tips from one that an edit broke.

A rewording only adds a line that says nothing. No line of the author's changes, so code, keep-regions and formats
that the skill shows mean what they did, and a real break cannot hide behind damage done to the baseline.
"""

import re
import zlib
from itertools import product

from superqode_opt.skill.document import has_open_keep_region, split_frontmatter

_NOUNS = ("guidance", "guide", "advice", "briefing", "material", "text", "section", "document")
_OPENINGS = ("The {} follows.", "Here is the {}.", "The {} starts here.", "This is the {}.")
_CLOSINGS = ("That is the {}.", "End of the {}.", "The {} ends here.", "That was the {}.")
EMPTY_SENTENCES = tuple(template.format(noun) for noun, template in product(_NOUNS, (*_OPENINGS, *_CLOSINGS)))
_FENCE = re.compile(r"^[ \t]*(?:```|~~~)", re.MULTILINE)
_STRIDE = 13
"""Shares no factor with the number of lines, so a series goes through them all before it repeats."""


def reworded(text: str, seed: str, number: int) -> str:
    """A different text for each number of one seed. Two texts with the same seed and number get the same line."""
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
