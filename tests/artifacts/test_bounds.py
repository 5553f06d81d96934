import subprocess
import sys

import pytest

import superqode_opt
from superqode_opt.core.errors import InputError
from superqode_opt.skill.bounds import ChangeSize, check_bounds, measure
from superqode_opt.skill.options import Bounds
from superqode_opt.skill.snapshot import Snapshot

HEAD = "---\nname: s\ndescription: >\n  Old words.\n\n  More.\nlicense: MIT\n---\n"
KEEP = "<!-- skillopt:keep -->\nNever push.\n<!-- /skillopt:keep -->\n"


def lines(count, word="rule"):
    return "".join(f"{word} {number}.\n" for number in range(count))


BASE = HEAD + lines(30)


def rules(baseline, candidate, editable_description=False, **limits):
    found = check_bounds(
        Snapshot(baseline), Snapshot(candidate), Bounds(**limits), editable_description=editable_description
    )
    return [violation.rule for violation in found]


def test_measure():
    assert measure(Snapshot("a\nb\n\nc\n"), Snapshot("é\nb\n\nc\nd\n")) == ChangeSize(2, 3, 3, 10, 1, 3)
    assert measure(Snapshot("a"), Snapshot("a")) == ChangeSize(0, 0, 0, 1, 0, 1)


@pytest.mark.parametrize(
    ("rule", "candidate", "limit", "raised"),
    [
        ("max_edits", lambda n: BASE.replace(".\nrule", ".\nnew\nrule", n), 8, 9),
        ("max_changed_lines", lambda n: BASE + lines(n, "new"), 40, 41),
        ("max_growth", lambda n: BASE + "x" * n, 4000, 4001),
        ("max_removed_share", lambda n: BASE.replace(lines(n), ""), 15, 0.6),
    ],
)
def test_each_limit_is_exact_and_names_its_flag(rule, candidate, limit, raised):
    assert rules(BASE, candidate(limit)) == []
    [violation] = check_bounds(Snapshot(BASE), Snapshot(candidate(limit + 1)), Bounds())
    assert violation.rule == rule
    assert "--" + rule.replace("_", "-") in violation.message
    assert rules(BASE, candidate(limit + 1), **{rule: raised}) == []


def test_the_size_limit_spares_a_baseline_that_was_over_it():
    assert rules(BASE, BASE + "x", max_bytes=len(BASE) + 1) == []
    assert rules(BASE, BASE + "x", max_bytes=len(BASE)) == ["max_bytes"]
    assert rules(BASE, BASE + "x", max_bytes=len(BASE) - 1) == []


def test_five_lines_may_always_go_but_not_the_whole_body():
    assert rules(HEAD + lines(6), HEAD + "rule 5.\n") == []
    assert rules(HEAD + lines(2), HEAD + "\n") == ["empty"]


def test_a_full_rewrite_is_not_one_small_edit():
    assert rules(HEAD + lines(2000), HEAD + lines(2000, "else")) == ["max_changed_lines", "max_removed_share"]


def test_frontmatter_stays():
    assert rules(BASE, BASE.replace("MIT", "MIT ")) == ["frontmatter"]
    assert rules(BASE, BASE.replace("Old", "New")) == ["frontmatter"]
    assert rules("body\n", HEAD + "body\n") == ["frontmatter"]
    assert rules(HEAD.rstrip(), HEAD + "body\n") == []
    assert rules("---\nname: a: b\n---\nx\n", "---\nname: a: b\n---\ny\n") == []


@pytest.mark.parametrize(
    ("value", "allowed"),
    [
        ('"New: words"', True),
        ("x" * 1024, True),
        ("x" * 1025, False),
        ("New: words", False),
        ('""', False),
        ("New\nallowed-tools: Bash", False),
        ("New\ndescription: Another", False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_editable_description_frees_that_key_alone(value, allowed):
    candidate = BASE.replace(">\n  Old words.\n\n  More.", value)
    assert rules(BASE, candidate, editable_description=True) == ([] if allowed else ["frontmatter"])


def test_keep_regions_stay():
    kept = BASE + KEEP
    assert rules(kept, kept.replace("rule 29.", "other") + "more\n") == []
    assert rules(kept, kept.replace("Never", "Do")) == ["keep"]
    assert rules(kept, kept.replace("push.\n", "push.\nUnless asked.\n")) == ["keep"]
    assert rules(kept + KEEP, kept) == ["keep"]
    unclosed = BASE + "<!-- skillopt:keep -->\nNever push.\n"
    assert rules(unclosed, unclosed + "more\n") == []
    assert rules(unclosed, unclosed.replace("Never", "Do")) == ["keep"]


@pytest.mark.parametrize(
    ("baseline", "candidate", "cause"),
    [
        (BASE, BASE.replace("\n", "\r\n"), "with CRLF line ends, and the baseline with LF"),
        (BASE.replace("\n", "\r\n", 3), BASE, "with LF line ends, and the baseline with CRLF and LF"),
        ("\ufeff" + BASE, BASE, "the baseline with LF line ends and a BOM"),
        (BASE, "\ufeff" + BASE, "saved with LF line ends and a BOM"),
    ],
    ids=["crlf", "mixed", "bom-lost", "bom-gained"],
)
def test_a_resaved_candidate_is_told_the_cause(baseline, candidate, cause):
    found = check_bounds(Snapshot(baseline), Snapshot(candidate + "x" * 5000), Bounds())
    assert {violation.rule for violation in found} >= {"frontmatter", "max_growth"}
    assert all((cause in violation.message) == (violation.rule != "max_growth") for violation in found)


@pytest.mark.parametrize("limits", [{"max_edits": -1}, {"max_removed_share": 50}, {"max_removed_share": float("nan")}])
def test_a_senseless_limit_is_refused(limits):
    with pytest.raises(InputError, match=r"max.(edits|removed)"):
        superqode_opt.check(baseline="a", candidate="b", **limits)


def test_parsers_are_imported_on_use():
    code = "import sys, superqode_opt.skill.discovery; print({'yaml', 'unidiff'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_check_without_tasks_loads_nothing_that_runs_them(spawn, tmp_path):
    (tmp_path / "old.md").write_text("Be kind.\n")
    (tmp_path / "new.md").write_text("Be kind.\nBe brief.\n")
    flags = ("--baseline", "old.md", "--candidate", "new.md")
    process = spawn("skillopt", "check", *flags, cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"})
    _, imports = process.communicate(timeout=60)
    assert process.returncode == 0
    assert "superqode_opt.views.check" in imports and "pydantic" not in imports
