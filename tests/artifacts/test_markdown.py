from pathlib import Path

import pytest

from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.changes import Change
from superqode_opt.skill.skill import Artifact

TABLE = "| a |\n| - |\n| b |\n"


def changed(text, *changes, name="notes.md"):
    artifact = Artifact("notes", Path(name), text)
    candidate = Candidate(artifact.snapshot)
    for change in changes:
        candidate = artifact.apply(candidate, change)
    return candidate


@pytest.mark.parametrize(
    ("text", "change", "expected"),
    [
        (TABLE, Change("append", "Rule."), f"{TABLE}\nRule.\n"),
        (TABLE, Change("append", "| c |"), f"{TABLE}| c |\n"),
        (TABLE, Change("insert_after", "Rule.", "| a |"), f"{TABLE}\nRule.\n"),
        ("- a\r\n", Change("append", "Rule."), "- a\r\n\r\nRule.\r\n"),
        ("- a\n", Change("append", "- b"), "- a\n- b\n"),
        ("- a\n  more\n- c\n", Change("insert_after", "- b", "- a"), "- a\n  more\n- b\n- c\n"),
        ("> a\n", Change("append", "Rule."), "> a\n\nRule.\n"),
        ("# A\n---\n", Change("insert_after", "Rule.", "# A"), "# A\nRule.\n\n---\n"),
        ("```\n| a |\n```\n", Change("insert_after", "b", "| a |"), "```\n| a |\nb\n```\n"),
    ],
)
def test_new_text_does_not_join_the_block_beside_it(text, change, expected):
    assert changed(text, change).text == expected


def test_an_appended_rule_stays_out_of_a_table_when_the_edit_above_it_is_taken_out():
    both = changed(TABLE, Change("append", "One."), Change("append", "Two."))
    assert both.without(both.edits[:1]).text == f"{TABLE}\nTwo.\n"


def test_other_formats_get_no_blank_line():
    assert changed("- a\n", Change("append", "b: 1"), name="harness.yaml").text == "- a\nb: 1\n"
