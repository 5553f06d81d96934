"""Seeded properties of edits, on texts with every kind of line end."""

from itertools import combinations
from pathlib import Path
from random import Random

import pytest

from superqode_opt.skill.bounds import measure
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.changes import Change, apply_change, changes_between
from superqode_opt.skill.options import Bounds
from superqode_opt.skill.skill import parse_skill
from superqode_opt.skill.snapshot import BOM, Snapshot, plain, split_lines

SEEDS = range(400)
ALIKE = ["", "", "  ", "```", "- a", "- b", "  indented", "规则", "--- x", "\\ y", "@@ z", *map(str, range(9))]


def saved(rng, lines):
    """The lines as some editor would save them."""
    ends = rng.choice([["\n"], ["\r\n"], ["\n", "\r\n"]])
    text = "".join(line + rng.choice(ends) for line in lines)
    return rng.choice(["", BOM]) + rng.choice([text, text.rstrip("\r\n")])


def repetitive(rng):
    return saved(rng, rng.choices(ALIKE, k=rng.randrange(12)))


def distinct(rng):
    return saved(rng, [f"{rng.choice(['', '- ', '  '])}<{number}>" for number in range(rng.randint(2, 9))])


def random_change(rng, text, step):
    anchors = [line.strip() for line in split_lines(plain(text)) if line.strip()]
    op = rng.choice(["append", "insert_after", "replace", "delete"]) if anchors else "append"
    added = "\n".join(f"<new {step}.{number}>" for number in range(rng.randint(1, 3)))
    first = rng.randrange(len(anchors) or 1)
    return Change(op, added, "\n".join(anchors[first : first + rng.randint(1, 2)]))


def bare(text):
    return [line.rstrip("\r\n") for line in split_lines(text.removeprefix(BOM))]


def edited(rng, steps):
    candidate = Candidate(Snapshot(distinct(rng)))
    for step in range(steps):
        candidate = apply_change(candidate, random_change(rng, candidate.text, step))
    return candidate


@pytest.mark.parametrize("op", ["append", "insert_after", "replace", "delete"])
def test_a_change_keeps_every_other_byte(op):
    for seed in SEEDS:
        rng = Random(seed)
        text = distinct(rng)
        bom, lines = BOM * text.startswith(BOM), split_lines(text.removeprefix(BOM))
        at = len(lines) - 1 if op == "append" else rng.randrange(len(lines))
        result = apply_change(Candidate(Snapshot(text)), Change(op, "NEW", f"<{at}>")).text
        before = bom + "".join(lines[: at + (op in ("append", "insert_after"))])
        after = "".join(lines[at + 1 :])
        assert result.startswith(before) and result.endswith(after), seed
        middle = result[len(before) : len(result) - len(after)]
        if op in ("replace", "delete"):
            assert middle == (lines[at].replace(f"<{at}>", "NEW") if op == "replace" else ""), seed
        else:
            assert middle.strip("\r\n") == "NEW" and "NEW" in bare(result), seed


def test_changes_in_a_row_give_what_they_give_one_at_a_time():
    for seed in SEEDS:
        rng = Random(seed)
        candidate = Candidate(Snapshot(distinct(rng)))
        for step in range(6):
            change = random_change(rng, candidate.text, step)
            expected = apply_change(Candidate(Snapshot(candidate.text)), change).text
            candidate = apply_change(candidate, change)
            assert bare(candidate.text) == bare(expected), seed
            if candidate.text == BOM:  # It stands as a line of its own from here; test_changes.py has that case.
                break


def test_any_subset_of_edits_renders_just_those_edits():
    for seed in SEEDS:
        candidate = edited(Random(seed), 4)
        assert not any(one.overlaps(other) for one, other in combinations(candidate.edits, 2))
        for size in range(len(candidate.edits) + 1):
            for dropped in combinations(candidate.edits, size):
                subset, expected = candidate.without(dropped), bare(candidate.baseline.text)
                for edit in reversed(subset.edits):
                    expected[edit.start : edit.end] = bare(edit.text)
                assert [line for line in bare(subset.text) if line] == expected, seed
                assert subset.text.count(BOM) == subset.text.startswith(BOM) == candidate.baseline.text.startswith(BOM)
        assert candidate.without(candidate.edits).text == candidate.baseline.text


def test_an_outside_text_is_reproduced_exactly():
    for seed in SEEDS:
        rng = Random(seed)
        old, new = repetitive(rng), repetitive(rng)
        assert Candidate.between(Snapshot(old), Snapshot(new)).text == new, seed


def test_the_changes_of_a_rewrite_reproduce_it():
    for seed in range(2000):
        rng = Random(seed)
        candidate = edited(rng, 2) if seed % 2 else Candidate(Snapshot(repetitive(rng)))
        shown, lines = plain(candidate.text), bare(candidate.text)
        for _ in range(3):
            at = rng.randint(0, len(lines))
            lines[at : at + rng.randrange(3)] = rng.choices(ALIKE, k=rng.randrange(3))
        for change in changes_between(shown, "".join(line + "\n" for line in lines), "why"):
            candidate = apply_change(candidate, change)
        assert bare(candidate.text) == lines, seed
        assert candidate.text.startswith(BOM) == candidate.baseline.text.startswith(BOM)


def test_no_accepted_candidate_exceeds_the_bounds():
    bounds = Bounds(max_edits=2, max_changed_lines=6, max_growth=30)
    accepted = 0
    for seed in SEEDS:
        candidate = edited(Random(seed), 1 + seed % 5)
        if not parse_skill(candidate.baseline.text, Path("s/SKILL.md"), bounds).violations(candidate.text):
            accepted += 1
            assert len(set(split_lines(candidate.baseline.text)) ^ set(split_lines(candidate.text))) <= 6
            assert len(candidate.text.encode()) - len(candidate.baseline.text.encode()) <= 30
            assert measure(Snapshot(candidate.baseline.text), Snapshot(candidate.text)).hunks <= 2
    assert 0 < accepted < len(SEEDS)
