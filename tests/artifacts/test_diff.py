import shutil
import subprocess
from random import Random

import pytest

from superqode_opt.skill.diff import changed_spans, unified_diff
from tests.artifacts.test_properties import distinct, repetitive


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_applies_the_diff(tmp_path):
    expected, patch = {}, ""
    for seed in range(150):
        rng, name = Random(seed), f"技能 {seed}.md" if seed % 3 else f"{seed}.md"
        old = rng.choice([distinct, repetitive])(rng)
        expected[name] = repetitive(rng) if seed % 2 else old.replace("<0>", "x").replace("<7>", "y\nz")
        (tmp_path / name).write_bytes(old.encode())
        patch += unified_diff(old, expected[name], name)
    command = ["git", "apply", "--whitespace=nowarn"]
    subprocess.run(command, input=patch.encode(), cwd=tmp_path, check=True)
    assert {name: (tmp_path / name).read_bytes().decode() for name in expected} == expected


def test_the_format():
    assert unified_diff("a\n", "a\n", "f") == ""
    assert unified_diff("a\nb", "a\nc\n", "f") == (
        "--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n a\n-b\n\\ No newline at end of file\n+c\n"
    )


def test_an_added_section_is_one_change_despite_its_blank_line():
    assert changed_spans(["A", "", "B", "x"], ["A", "new", "", "more", "", "B", "y"]) == [(1, 1, 1, 4), (3, 4, 6, 7)]


@pytest.mark.parametrize("block", [["same"], ["a", "b", "", "c"]])
def test_a_few_changes_among_repeated_lines_stay_few(block):
    old = block * (40_000 // len(block))
    new = [*old[:101], "one", *old[101:20_001], *old[20_002:39_000], "two", *old[39_001:]]
    assert sum(end - start + last - first for start, end, first, last in changed_spans(old, new)) <= 4


def test_a_moved_line_does_not_drag_repeated_lines_along():
    assert changed_spans(["moved", *["x"] * 50], [*["x"] * 50, "moved"]) == [(0, 1, 0, 0), (51, 51, 50, 51)]
