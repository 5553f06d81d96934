import re
import shlex
import shutil
import subprocess

import pytest
import yaml

from tests.review.project import SKILL
from tests.support.shared import REPOSITORY

pytestmark = pytest.mark.skipif(not shutil.which("git", path="/usr/bin:/bin"), reason="needs git")
LONG = "- More.\n" * 41


def git(project, *args, check=True):
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", *args]
    return subprocess.run(command, cwd=project.root, check=check, capture_output=True, text=True)


def commit(project):
    git(project, "add", ".")
    git(project, "commit", "-m", "Change")


def check(project, *args, ref="HEAD"):
    return project("skillopt", "check", "--baseline", f"git:{ref}", *(args or ["notes"]), "--json")


@pytest.fixture
def repository(project):
    git(project, "init")
    commit(project)
    return project


def test_bounds_warn_unless_asked_for(repository):
    repository.skill.write_text(SKILL.replace("description:", "license: MIT\ndescription:") + LONG)
    result = check(repository)
    assert (result.code, len(result.json["exceeded"])) == (0, 2)
    assert "Warning: notes: The frontmatter changed" in result.stderr
    assert len(check(repository, "notes", "--max-changed-lines", "40").json["errors"]) == 1
    assert len(check(repository, "notes", "--strict").json["errors"]) == 2


def test_a_strict_hook_lets_a_new_description_through(repository):
    repository.skill.write_text(SKILL.replace("Write notes", "Take notes"))
    assert check(repository, "notes", "--strict").code == 0


def test_a_new_skill_passes_even_before_the_first_commit(project):
    git(project, "init")
    assert check(project, "notes", "--strict").json["new_skill"]
    commit(project)
    (project.root / "new [1].md").write_text(LONG)
    result = check(project, "./new [1].md", "--strict", "--harness", "harness.yaml", "--tasks", "tasks.json", "--live")
    assert (result.code, result.json["new_skill"], project.api.calls) == (0, True, [])


def test_a_skill_that_git_ignores_is_an_error_and_no_new_skill(repository):
    (repository.root / ".gitignore").write_text("build/\n")
    (repository.root / "build").mkdir()
    (repository.root / "build/SKILL.md").write_text(SKILL)
    result = check(repository, "build/SKILL.md")
    assert result.code == 1
    assert "git ignores it" in result.stderr


def test_a_moved_or_linked_skill_keeps_its_baseline(repository):
    git(repository, "mv", ".agents/skills/notes", ".agents/skills/memos")
    (repository.root / "link.md").symlink_to(".agents/skills/memos/SKILL.md")
    (repository.root / "link.md").write_text(SKILL + "- One more.\n")
    report = check(repository, "./link.md").json
    assert (report["new_skill"], report["changed_lines"]) == (False, 1)


def test_line_ends_that_git_converts_are_no_change(repository):
    git(repository, "config", "core.autocrlf", "true")
    repository.skill.write_bytes(SKILL.replace("\n", "\r\n").encode())
    assert check(repository).json["changed_lines"] == 0


@pytest.mark.parametrize("ref", ["origin/main", "", "--all"])
def test_an_unknown_ref_is_an_error_and_no_new_skill(repository, ref):
    result = check(repository, ref=ref)
    assert result.code == 1 and "fetch-depth" in result.stderr


def test_outside_a_repository(project):
    assert "no history" in check(project).stderr


def test_several_files(repository):
    (repository.root / "new.md").write_text(SKILL)
    repository.skill.write_text(SKILL + LONG)
    result = check(repository, "new.md", "notes", "--strict")
    assert (result.code, [each["ok"] for each in result.json["checks"]]) == (1, [True, False])
    assert "--changed" in check(repository, "new.md", "notes", "--tasks", "tasks.json").stderr


def test_the_hook_stops_a_commit_in_a_linked_worktree(repository, tmp_path):
    (hook,) = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())
    name = ".agents/skills/notes/SKILL.md"
    assert re.search(hook["files"], name) and not re.search(hook["files"], "staged/best_skill.md")
    script = repository.root / ".git/hooks/pre-commit"
    script.parent.mkdir(exist_ok=True)
    script.write_text(f"#!/bin/sh\n{hook['entry']} {shlex.join(hook['args'])} {name}\n")
    script.chmod(0o755)
    git(repository, "worktree", "add", str(tmp_path / "other"))
    (tmp_path / "other" / name).write_text(SKILL + LONG * 200)
    result = git(repository, "-C", str(tmp_path / "other"), "commit", "-am", "Grow", check=False)
    assert result.returncode == 1 and "notes: out of bounds" in result.stderr
