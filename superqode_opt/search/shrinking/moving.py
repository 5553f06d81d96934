"""Moving a section that few tasks need into a reference, which an agent reads only when it wants to."""

import re
from collections import defaultdict

from superqode_opt.core.text import one_line
from superqode_opt.core.usage import estimate_tokens
from superqode_opt.search.shrinking.coverage import Coverage
from superqode_opt.search.shrinking.savings import Saving
from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.lines import split_lines
from superqode_opt.skill.meaning import is_firm
from superqode_opt.skill.passages import Heading, Outline, Passage
from superqode_opt.skill.skill import Skill
from superqode_opt.skill.snapshot import MAIN, Snapshot

_RARELY = 0.25
_WORTH_A_READ = 150
"""Tokens. For fewer, the agent's extra turn costs more than the move saves."""


def moves(skill: Skill, coverage: Coverage, parent: Candidate) -> list[Saving]:
    """Only a section that some task needs, so that the gate shows that the agent finds it there."""
    ablation = coverage.ablation
    affinities = {task_id: ablation.affinity.of(task_id) for task_id in ablation.holding}
    closest = {task_id: max(found, key=found.__getitem__, default=None) for task_id, found in affinities.items()}
    found: dict[str, Saving] = {}
    for heading, passages in _sections(coverage.outline).items():
        needing = {task_id for each in passages for task_id in ablation.needed.get(each, ())}
        users = needing | {task_id for task_id, passage in closest.items() if passage in passages}
        # A rule that nothing tests would go unread, and no task would notice.
        must_stay = any(each.protected or (is_firm(each.text) and each not in ablation.needed) for each in passages)
        title = one_line(heading.text.split("\n")[0].strip("# \r"))
        slug = "-".join(re.findall(r"[^\W_]+", title.lower()))[:50]
        path = f"references/{slug or 'detail'}.md"
        free = path not in skill.files and path not in found and skill.may_edit(path)
        if needing and len(users) <= _RARELY * len(ablation.holding) and free and not must_stay:
            found |= _move(parent, heading, passages, title, path)
    return list(found.values())


def _sections(outline: Outline) -> dict[Heading, list[Passage]]:
    """The passages under each `##` heading of SKILL.md."""
    sections = defaultdict(list)
    for passage in outline.passages:
        for heading in passage.headings:
            if passage.file == MAIN and heading.level == 2:
                sections[heading].append(passage)
    return sections


def _move(parent: Candidate, heading: Heading, passages: list[Passage], title: str, path: str) -> dict[str, Saving]:
    start = heading.start
    end = passages[-1].end
    inside = [each for each in parent.edits if each.file == MAIN and each.start < end and start < each.end]
    end = max([end, *(each.end for each in inside)])
    lines = split_lines(parent.baseline.text)
    section = Snapshot("".join(lines[start:end]))
    # It moves in its own words: it is seldom paid for, and the report can then show it unchanged.
    shifted = tuple(Edit(each.start - start, each.end - start, "") for each in inside if not each.text)
    text = Candidate(section, shifted).text
    newline = parent.newline()
    if estimate_tokens(text) < _WORTH_A_READ or any(each.start < start for each in inside):
        return {}
    pointer = f"{heading.text}{newline}When the task involves this, first read [{path}]({path}).{newline}"
    if not lines[end - 1].strip():
        pointer += newline
    why = f'Moves "{title}", which few tasks need, into {path}.'
    return {path: Saving(passages, [Edit(start, end, pointer, why), Edit(0, 0, text, why, file=path)])}
