from pathlib import Path

import pytest

from superqode_opt.skill.bounds import check_bounds
from superqode_opt.skill.options import Bounds
from superqode_opt.skill.skill import parse_skill
from superqode_opt.skill.snapshot import Snapshot


def skill(name="notes", description="Writes notes."):
    return f"---\nname: {name}\ndescription: {description}\n---\nBody\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (skill(description="Writes notes for the #support channel."), "cuts off"),
        (skill(description="Writes notes.\n  For issue # 1."), "cuts off"),
        (skill(description="Writes notes. # mine"), None),
        (skill(description='"Notes for #support" #mine'), None),
        (skill(description=">-\n  Notes on C# for #support"), None),
        (skill(description="Notes for <customer>"), "< or >"),
        *((skill(name), "single hyphens") for name in ("Notes", "my notes", "a--b", "notes-", "my_notes")),
        (skill("other"), "its folder's, notes"),
    ],
)
def test_what_an_agent_would_refuse_or_misread_is_a_warning(text, words):
    warnings = parse_skill(text, Path(".agents/skills/notes/SKILL.md")).warnings
    assert [words in warning for warning in warnings] == [True] if words else not warnings


def test_an_edit_may_not_bring_an_angle_bracket_into_the_description():
    tagged, still_tagged = (Snapshot(skill(description=f"{what} for <customer>.")) for what in ("Notes", "Mail"))
    (violation,) = check_bounds(Snapshot(skill()), tagged, Bounds(), editable_description=True)
    assert "< or >" in violation.message
    assert not check_bounds(tagged, still_tagged, Bounds(), editable_description=True)
