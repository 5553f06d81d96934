import subprocess
from pathlib import Path

import pytest

from superqode_opt.core.errors import InputError
from superqode_opt.skill.discovery import SKILL_FOLDERS, ProjectEvals, SkillNotFoundError, find_skill, list_skills
from superqode_opt.skill.skill import load_skill


def write(folder, body="Body.", name=None, file="SKILL.md"):
    folder.mkdir(parents=True)
    (folder / file).write_text(f"---\nname: {name or folder.name}\ndescription: d\n---\n{body}\n")
    return folder / file


@pytest.mark.parametrize("folder", [*SKILL_FOLDERS, ".agents/skills/group"])
def test_each_agents_folder_is_searched(tmp_path, folder):
    path = write(tmp_path / folder / "review")
    assert find_skill("review", tmp_path) == path


def test_a_skill_is_found_by_either_name_or_by_path(tmp_path, monkeypatch):
    path = write(tmp_path / "mine/folder", name="review", file="Skill.MD")
    for given in ("folder", "review", "REVIEW", "mine/folder", "mine/folder/Skill.MD", str(path)):
        assert find_skill(given, tmp_path, Path("mine")) == path
    monkeypatch.chdir(path.parent)
    assert find_skill(".", tmp_path).resolve() == find_skill("Skill.MD", tmp_path).resolve() == path.resolve()


def test_links_and_copies_are_one_skill(tmp_path):
    path = write(tmp_path / ".agents/skills/review")
    write(tmp_path / ".codex/skills/review")
    (tmp_path / ".claude").symlink_to(tmp_path / ".agents")
    assert find_skill("review", tmp_path) == path
    assert [skill.path for skill in list_skills(tmp_path)] == [path]


def test_two_different_skills_of_one_name_are_both_listed(tmp_path):
    paths = [write(tmp_path / owner / "skills/review", owner) for owner in (".agents", ".claude")]
    with pytest.raises(InputError) as caught:
        find_skill("review", tmp_path)
    assert not isinstance(caught.value, SkillNotFoundError)
    assert all(str(path) in str(caught.value) for path in paths)
    assert [skill.path for skill in list_skills(tmp_path)] == paths


def test_the_project_outranks_the_home_folder(tmp_path):
    write(Path.home() / ".claude/skills/review", "Personal.")
    notes = write(Path.home() / ".claude/skills/notes")
    review = write(tmp_path / ".agents/skills/review")
    assert [find_skill(name, tmp_path) for name in ("notes", "review")] == [notes, review]
    assert [skill.path for skill in list_skills(tmp_path)] == [notes, review]


def test_an_unreadable_skill_does_not_stop_the_rest(tmp_path):
    skills = tmp_path / ".agents/skills"
    good, bad = write(skills / "good"), write(skills / "bad")
    bad.write_bytes(b"\xff")
    (skills / "loop").symlink_to("loop")
    (skills / "README.md").write_text("Not a skill.")
    assert [skill.path for skill in list_skills(tmp_path)] == [good]
    assert find_skill("bad", tmp_path) == bad  # Loading it then names the cause.


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("reveiw", 'Did you mean "review"'),
        ("x" * 300, "Use one of: review"),
        ("", "No skill"),
        ("~nobody-/x", "no such"),
    ],
    ids=range(4),
)
def test_a_missing_skill_gets_advice(tmp_path, given, message):
    write(tmp_path / ".agents/skills/review")
    with pytest.raises(SkillNotFoundError, match=message):
        find_skill(given, tmp_path)


@pytest.mark.parametrize("in_git", [False, True])
def test_skills_are_found_anywhere_but_in_fixtures_packages_and_other_skills(tmp_path, in_git):
    places = ("skills/a", "plugins/p/skills/b", "apps/web/.claude/skills/c", "skills/testing/d", "loose/e")
    found = [write(tmp_path / place) for place in places]
    for place in ("tests/skills/x", "eng/fixtures/y", "node_modules/z", "skills/a/assets/w", "ex/candidate"):
        write(tmp_path / place)
    (tmp_path / "ex/superqode-opt.json").write_text("{}")
    write(tmp_path / "copy", "An edit.", name="a")
    if in_git:
        subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
        (tmp_path / ".gitignore").write_text("dist/")
        write(tmp_path / "dist/skills/a", "A build.")
    assert [skill.path for skill in list_skills(tmp_path)] == found
    assert [find_skill(name, tmp_path) for name in "abcde"] == found


def test_evals_go_to_the_nearest_skill_that_they_name(tmp_path):
    files = {
        "testing/a/evals/evals.json": "[]",
        "testing/a/a-run-workspace/trigger-eval.json": "[]",
        "qa/first/evals.json": '\ufeff{"skill_name": "b"}',
        "one/tests/c/evals.json": "[]",
        "two/tests/c/evals.json": "[]",
        "d/tests/other/evals.json": "not JSON",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    a, b, c, d = (load_skill(write(tmp_path / p)) for p in ("skills/a", "skills/b", "two/skills/c", "d/skills/d"))
    known = ProjectEvals(tmp_path)
    found = [known.of(a), known.of(a, triggers=True), known.of(b), known.of(c)]
    assert found == [tmp_path / list(files)[number] for number in (0, 1, 2, 4)]
    assert known.of(d) is None


def test_a_plugin_s_evals_go_to_its_only_skill_or_to_the_one_that_their_folder_names(cli, tmp_path):
    plugin = tmp_path / "plugins/git"
    subject = load_skill(write(plugin / "skills/subject"))
    (plugin / ".claude-plugin").mkdir()
    (plugin / "evals/subject/short").mkdir(parents=True)
    (plugin / "evals/subject/short/prompt.md").write_text("Write a subject.")
    assert ProjectEvals(tmp_path).of(subject) == plugin / "evals"
    assert ProjectEvals(tmp_path).of(subject, triggers=True) is None

    notes = load_skill(write(plugin / "skills/notes"))
    assert [ProjectEvals(tmp_path).of(skill) for skill in (subject, notes)] == [plugin / "evals/subject", None]
    (plugin / "evals/subject/short/graders").mkdir()
    (plugin / "evals/subject/short/graders/ticket.md").write_text("---\ntype: regex\npattern: VT-\n---\n")
    plan = cli("harness", "eval", "--skill", "subject", "--model", "openai/m", "--json", cwd=tmp_path)
    assert plan.json["task_count"] == 1
