import pytest

from superqode_opt.skill.document import keep_regions, reworded, split_frontmatter

HEAD = "---\nname: notes\ndescription: Writes notes.\n---\n"
SKILLS = [
    f"{HEAD}# Notes\n\n- Be brief.\n",
    f"\ufeff{HEAD}Be brief.".replace("\n", "\r\n"),
    "No frontmatter.\n\n```sh\nmake test\n```\n",
    f"{HEAD}Run this:\n```sh\nmake test\n",
    f"{HEAD}<!-- skillopt:keep -->\nNever share keys.\n",
]


@pytest.mark.parametrize("text", SKILLS)
def test_each_rewording_is_new_and_leaves_the_authors_text_whole(text):
    head, body = split_frontmatter(text)
    versions = [reworded(text, "task", number) for number in range(150)]
    assert len({text, *versions}) == 151
    for version in versions:
        assert split_frontmatter(version)[0] == head
        assert body in version
        assert keep_regions(version) == keep_regions(text)
        assert version.count("\r\n") in (0, version.count("\n"))


def test_no_line_lands_inside_a_code_block_that_is_never_closed():
    assert all(reworded(SKILLS[3], "task", number).endswith("make test\n") for number in range(64))


def test_the_seed_picks_the_line():
    assert reworded(SKILLS[0], "a", 0) == reworded(SKILLS[0], "a", 0)
    assert len({reworded(SKILLS[0], f"task {number}", 0) for number in range(20)}) > 10


def test_an_absent_skill_stays_absent():
    assert reworded("", "task", 0) == ""
