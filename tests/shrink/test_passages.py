from random import Random

import pytest

from superqode_opt.skill.bounds import lasting_violations
from superqode_opt.skill.passages import Outline, lost_in
from superqode_opt.skill.snapshot import File, Snapshot

SKILL = """---
name: x
---

# Title

Run this:

```sh
# not a heading

make
```

## Limits

Never do these:

- push
  - with force
- deploy

Then stop.

<!-- skillopt:keep -->
Stay.

- And stay.
<!-- /skillopt:keep -->

## ASK FIRST

## Table

| a | b |
| - | - |
| 1 | 2 |
"""


def without(text, *starts):
    outline = Outline(Snapshot(text))
    return outline.without([each for each in outline.passages if each.text.startswith(starts)]).text


def test_a_passage_is_what_can_go_by_itself():
    found = [
        (each.text.split("\n")[0], each.end - each.start)
        for each in Outline(Snapshot(SKILL)).passages
        if not each.protected
    ]
    assert found == [
        ("Run this:", 7),
        ("- push", 2),
        ("- deploy", 1),
        ("Then stop.", 1),
        ("## ASK FIRST", 1),
        ("| a | b |", 3),
    ]


def test_the_line_that_introduces_a_list_stays_as_long_as_any_item():
    assert "Never do these:\n\n- deploy\n\nThen stop." in without(SKILL, "- push")
    assert "## Limits\n\nThen stop." in without(SKILL, "- push", "- deploy")


def test_a_heading_goes_with_its_last_passage_but_the_title_stays():
    assert without("# T\n\n## A\n\none\n\n## B\n\ntwo\n", "one") == "# T\n\n## B\n\ntwo\n"
    assert without("# T\n\n## A\n\none\n\n## B\n\ntwo\n", "one", "two") == "# T\n"


def test_neighbours_are_not_run_together():
    assert without("- a\n- b\n\nmiddle\n## Next\ntext\n", "- b", "middle") == "- a\n\n## Next\ntext\n"


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n"), str.rstrip])
def test_any_cut_keeps_the_other_passages_byte_for_byte(saved):
    outline, rng = Outline(Snapshot(saved(SKILL))), Random(0)
    assert len(outline.passages) == len(Outline(Snapshot(SKILL)).passages)
    for _ in range(60):
        gone = [each for each in outline.passages if not each.protected and rng.random() < 0.5]
        version = outline.without(gone).snapshot
        assert not list(lasting_violations(outline.snapshot, version))
        assert [each.text in version.text for each in outline.passages] == [
            each not in gone for each in outline.passages
        ]


def test_only_the_markdown_that_the_skill_points_to_has_passages():
    files = {name: File("text\n") for name in ("references/a.md", "references/unused.md", "scripts/b.py")}
    outline = Outline(Snapshot("See references/a.md and scripts/b.py.\n", files))
    assert [each.file for each in outline.passages] == ["", "references/a.md"]


@pytest.mark.parametrize(
    ("old", "new", "lost"),
    [
        ("Please be sure that you never push to main.", "Never push to main.", None),
        ("3. You should not push to main.", "3. Don't push to main.", None),
        ("Never include the password or card number.", "Never include the card number.", "password"),
        ("Do not be rude to people. Never deploy on Fridays.", "Do not be rude to people.", "firm rule"),
        ("Never push to main.", "Push to main.", "negation"),
        ("Refund at most 500 euros.", "Refund at most 50 euros.", "500"),
        ("Run `make test` before you push.", "Run tests before you push.", "make test"),
        ("Read references/a.md for forms.", "Read about forms.", "references/a.md"),
        ("Push to main unless it is Friday.", "Push to main.", "condition"),
        ("Hand any legal threat to a manager.", "Take care.", "too little"),
        ("Hand any legal threat to a manager.", "", "too little"),
    ],
)
def test_what_a_new_wording_plainly_loses(old, new, lost):
    assert lost in lost_in(old, new) if lost else lost_in(old, new) is None
