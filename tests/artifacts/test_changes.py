import pytest

from superqode_opt.skill.candidate import Candidate, Edit
from superqode_opt.skill.changes import AnchorError, Change, apply_change, changes_between
from superqode_opt.skill.snapshot import Snapshot

BOM = "\ufeff"


def changed(text, *changes):
    candidate = Candidate(Snapshot(text))
    for change in changes:
        candidate = apply_change(candidate, change)
    return candidate


@pytest.mark.parametrize(
    ("before", "change", "after"),
    [
        ("", Change("append", "a"), "a\n"),
        ("a\r\nb", Change("append", "c\nd"), "a\r\nb\r\nc\r\nd\r\n"),
        ("a\nb\r\nc\n", Change("insert_after", "x", "b"), "a\nb\r\nx\r\nc\n"),
        ("a\nb", Change("replace", "x", "b"), "a\nx"),
        ("Be brief\r\n  and kind.\r\n", Change("replace", "calm", "brief and kind"), "Be calm.\r\n"),
        ("Use tabs here\nUse tabs\n", Change("delete", anchor="Use tabs"), "Use tabs here\n"),
        ("- One.\n- Two.\n", Change("delete", anchor="One."), "- Two.\n"),
        ("  - One.\n", Change("replace", "- Uno.", "One."), "  - Uno.\n"),
        ("  - One.\n", Change("replace", "  - Uno.", "- One."), "  - Uno.\n"),
        ("a (.*) b\n", Change("replace", r"\1 \g<0>", "(.*)"), "a \\1 \\g<0> b\n"),
        ("a\u2028b\fc\nd\n", Change("delete", anchor="d"), "a\u2028b\fc\n"),
        (BOM + "a\nb\n", Change("delete", anchor="a"), BOM + "b\n"),
        (BOM + "a\nb\n", Change("replace", "x", "a"), BOM + "x\nb\n"),
        ("x\ny\n  x\n", Change("replace", "z", "x", line=1), "x\ny\n  z\n"),
    ],
)
def test_a_change_lands_where_a_reader_expects(before, change, after):
    assert changed(before, change).text == after


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (Change("delete", anchor="same"), "occurs 2 times"),
        (Change("replace", "x", "absent"), "is not in the text"),
        (Change("replace", "x", " "), "needs an anchor"),
        (Change("append", "\n"), "needs a text"),
        (Change("append", "\ud800"), "not valid Unicode"),
    ],
)
def test_a_change_that_cannot_be_made_says_why(change, message):
    with pytest.raises(AnchorError, match=message):
        changed("same\nsame\n", change)


def test_a_text_emptied_down_to_its_bom_still_takes_an_edit():
    assert changed(BOM + "a\n", Change("delete", anchor="a"), Change("append", "b")).text.split() == [BOM, "b"]


def test_a_rule_is_added_once_however_it_is_placed_or_spaced():
    repeats = Change("append", "be  brief"), Change("insert_after", "Be brief", "b")
    assert changed("a\nb\n", Change("insert_after", "Be brief", "a"), *repeats).text == "a\nBe brief\nb\n"


def test_a_change_to_an_edit_folds_into_it_and_can_undo_it():
    twice = changed("a\nb\n", Change("replace", "x", "a"), Change("replace", "y", "x", why="better"))
    assert twice.edits == (Edit(0, 1, "y\n", "better"),)
    assert apply_change(twice, Change("replace", "a", "y")).edits == ()


def test_a_worked_example_stays_labelled_until_it_is_gone():
    first, second = (Change("append", f"example {id}", origin="example", example_of=id) for id in "pq")
    both = changed("a\n", first, second, Change("append", "rule"))
    assert both.text == "a\nrule\nexample p\nexample q\n"
    assert apply_change(both, Change("replace", "sample p", "example p")).examples == {"p", "q"}
    assert apply_change(both, Change("delete", anchor="example p")).examples == {"q"}
    with pytest.raises(AnchorError, match="two worked examples"):
        apply_change(both, Change("replace", "samples p, q", "example p example q"))


def test_merging_leaves_out_an_edit_that_overlaps():
    ours = changed("a\nb\nc\n", Change("replace", "x", "a b"))
    theirs = changed("a\nb\nc\n", Change("replace", "y", "b"), Change("replace", "z", "c"))
    assert ours.plus(theirs.edits).text == "x\nz\n"


def test_a_rewrite_with_very_many_changes_becomes_one():
    old, new = ("".join(f"keep {n}\n{word} {n}\n" for n in range(5000)) for word in ("old", "new"))
    changes = changes_between(old, new, "")
    assert len(changes) == 1
    assert changed(old, *changes).text == new
