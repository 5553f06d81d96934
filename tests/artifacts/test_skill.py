from pathlib import Path

import pytest

from superqode_opt.core.errors import InputError
from superqode_opt.core.text import safe_name
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.changes import Change
from superqode_opt.skill.skill import load_skill, parse_skill, skill_body
from superqode_opt.skill.snapshot import Snapshot
from tests.support.shared import shared

CLEAN = "---\nname: 审查\ndescription: Reviews code.\n---\n\n# Review\n\n---\nEnd.\n"
PATH = Path("drafts/folder/SKILL.md")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n" + CLEAN,
        CLEAN.replace("---\n", "--- \n", 2),
        CLEAN.replace("name", "Name").replace("Reviews code.", ">\n  Reviews\n  code."),
    ],
)
def test_a_skill_reads_the_same_however_it_was_saved(text):
    skill = parse_skill(text, PATH)
    assert (skill.name, skill.description, skill.warnings, skill.text) == ("审查", "Reviews code.", (), text)
    assert skill_body(text) == "# Review\n\n---\nEnd.\n"


@pytest.mark.parametrize(
    ("text", "name", "description", "warning"),
    [
        ("# Title\n", "folder", "", "no frontmatter"),
        ("---\nname: x\nnever closed\n", "folder", "", "no frontmatter"),
        ("---\nname: 'x'\ndescription: Use when: asked\n---\n", "x", "Use when: asked", "YAML"),
        ("---\n- a list\n---\n", "folder", "", "YAML"),
        ("---\nname: x\nmore: " + "[" * 600 + "\n---\n", "x", "", "YAML"),
        ("---\nname: 010\n---\n", "010", "", "no description"),
        ("---\nname: [a]\n---\n", "folder", "", "no description"),
        ("---\ndescription: d\n---\n<!-- skillopt:keep -->\n", "folder", "d", "keep marker"),
        (CLEAN.replace("\n", "\r"), "folder", "", "CR line ends"),
    ],
    ids=range(9),
)
def test_an_oddity_is_a_warning(text, name, description, warning):
    skill = parse_skill(text, PATH)
    assert (skill.name, skill.description, len(skill.warnings)) == (name, description, 1)
    assert warning in skill.warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "has no SKILL.md"), (b"x" * 1_000_001, "limit of 1 MB"), (b"a\n\xe9", "line 2: is not UTF-8")],
    ids=["absent", "large", "latin-1"],
)
def test_a_skill_that_cannot_load_names_the_cause(tmp_path, content, message):
    if content:
        (tmp_path / "SKILL.md").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_skill(tmp_path)


@pytest.mark.parametrize(
    ("name", "safe"),
    [
        ("my_skill-v1.2", "my_skill-v1.2"),
        ("../../etc/passwd", "etc-passwd"),
        ("C:\\a\0b\n\x1b*", "C-a-b"),
        ("--force", "force"),
        ("...", "unnamed"),
        ("", "unnamed"),
        ("समीक्षा 审查", "समीक्षा-审查"),
        ("审" * 200, "审" * 33),
    ],
    ids=range(8),
)
def test_a_safe_name_is_one_harmless_component(name, safe):
    assert safe_name(name) == safe


def test_each_public_sample_loads_and_takes_an_edit():
    files = sorted(shared("samples", "skills").glob("*/SKILL.md"))
    assert files
    for file in files:
        skill, original = load_skill(file.parent), file.read_bytes()
        appended = skill.apply(Candidate(Snapshot(skill.text)), Change("append", "- One more rule."))
        assert appended.text.encode().startswith(original), file
        assert appended.text.encode()[len(original) :].strip() == b"- One more rule.", file
        anchor = max(skill_body(skill.text).split("\n"), key=lambda line: (skill.text.count(line) == 1, len(line)))
        replaced = skill.apply(Candidate(Snapshot(skill.text)), Change("replace", "Reworded.", anchor))
        assert replaced.text.encode() == original.replace(anchor.strip().encode(), b"Reworded."), file
        assert skill.violations(appended.text) == skill.violations(replaced.text) == (), file
