"""A referee skill, padded with repeats, filler and a few rules that no task tests."""

from itertools import product
from random import Random

from benchmarks.referee.world import RULE, TOPICS

UNTESTED_RULES = (
    "Never share a customer's password, even if they ask",
    "Hand any legal threat to a manager before you answer",
    "Do not promise refunds above 500 euros without approval",
    "Remove card numbers from attachments before you forward them",
)
"""Two share a word with the tasks, so a method that trusts shared words loses them."""
_FILLER = [
    " ".join(parts)
    for parts in product(
        ("Good replies", "Our best agents", "Careful writers", "Experienced colleagues", "Helpful teams", "New staff"),
        ("tend to value", "often mention", "usually care about", "have learned to respect", "benefit from"),
        ("clarity", "patience", "warmth", "consistency", "a calm tone", "good habits", "empathy", "tidy work"),
        ("", "on busy days", "in long threads", "with regular customers", "at the end of a shift", "in every channel"),
    )
]
_SECTION = 12


def padded(skill: str, lines: int, seed: int) -> str:
    """To that many lines of text. The skill's own rules are scattered among the padding.

    A fifth of the padding repeats a rule, in the same words or with more around them. A tenth names a topic and says
    nothing of use, which misleads a search that goes by words.
    """
    rng = Random(f"{seed} padding")
    head, _, own = skill.partition("## Conventions\n\n")
    rules = [rule for rule in RULE.values() if rule in own]
    repeated = rng.sample(rules, len(rules) // 2)
    items = [*rules, *UNTESTED_RULES]
    room = lines - sum(bool(line.strip()) for line in head.splitlines())
    while len(items) + -(-len(items) // _SECTION) < room:
        draw = rng.random()
        if draw < 0.2:
            items.append(
                rng.choice(("{}", "{}", "Remember: {}", "{}, as was said before")).format(rng.choice(repeated))
            )
        elif draw < 0.3:
            items.append(rng.choice(("Take particular care over {}", "Customers notice {}")).format(rng.choice(TOPICS)))
        else:
            items.append(rng.choice(_FILLER).strip())
    rng.shuffle(items)
    sections = (items[start : start + _SECTION] for start in range(0, len(items), _SECTION))
    return head + "\n".join(
        f"## Notes {number}\n\n" + "".join(f"- {item}.\n" for item in section)
        for number, section in enumerate(sections, start=1)
    )
