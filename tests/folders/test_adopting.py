"""Several files are adopted and rolled back together, or not at all."""

import shutil
import subprocess
import sys

import pytest

from tests.folders.conftest import RIGHT, SCRIPT, SKILL, WRONG

KILLED = """
import os, sys
from superqode_opt.cli import main
writes = iter(range(int(sys.argv[1])))
os.fsync = lambda _: next(writes, None) is None and os._exit(9)
main(sys.argv[2:])
"""


@pytest.fixture
def staged(project):
    """A run that edits, adds, removes and renames files, and changes a binary one and a run bit."""
    project.write("references/closing.md", WRONG)
    for name, content in {"old.md": "Old.\n", "a.md": "Moved.\n", "logo.png": b"\0\1", "sum.sh": SCRIPT}.items():
        project.write(name, content)
    project.before = project.state()
    live, project.folder = project.folder, shutil.copytree(project.folder, project.root / "new")
    project.write("SKILL.md", f"{SKILL}Be brief.\n")
    project.write("references/closing.md", RIGHT)
    project.write("logo.png", b"\0\2")
    project.write("sum.sh", SCRIPT, 0o755)
    project.write("deep/er/empty.txt", "")
    (project.folder / "old.md").unlink()
    (project.folder / "a.md").rename(project.folder / "b.md")
    project.after, project.folder = project.state(), live
    project.record = project.live("skillopt", "stage", "--baseline", "notes", "--candidate", "./new").json
    assert project.record["verdict"] == "improved"
    return project


def test_every_kind_of_change_is_adopted_and_rolled_back(staged):
    assert staged.run("skills", "adopt", "latest", "--yes").code == 0
    assert staged.state() == staged.after
    assert staged.run("skills", "rollback", "notes", "--yes").code == 0
    assert staged.state() == staged.before


def test_git_takes_the_diff(staged):
    staged.commit()
    patch = staged.record["diff"].encode()
    subprocess.run(["git", "apply", "--exclude=*.png"], input=patch, cwd=staged.root, check=True)
    assert staged.state() | {"logo.png": None} == staged.after | {"logo.png": None}


def test_a_file_that_changed_since_is_never_lost(staged):
    staged.write("references/closing.md", "Mine.")
    refused = staged.run("skills", "adopt", "latest", "--yes")
    assert refused.code == 1 and "closing.md: changed since" in refused.stderr
    assert staged.state()["SKILL.md"] == staged.before["SKILL.md"]
    staged.run("skills", "adopt", "latest", "--yes", "--force")
    staged.write("b.md", "Mine too.")
    assert "b.md: changed after" in staged.run("skills", "rollback", "notes", "--yes").stderr
    staged.run("skills", "rollback", "notes", "--yes", "--force")
    assert (staged.folder / "references/closing.md").read_text() == "Mine."
    assert "Mine too." in (staged.root / ".superqode/adoptions.json").read_text()


def test_a_subset_writes_only_its_own_files(staged):
    (number,) = [edit["number"] for edit in staged.record["edits"] if edit["file"] == "references/closing.md"]
    staged.run("skills", "adopt", "latest", "--yes", "--edits", str(number), "--force")
    assert staged.state() == staged.before | {"references/closing.md": staged.after["references/closing.md"]}


@pytest.mark.parametrize("command", [("adopt", "latest"), ("rollback", "notes")])
@pytest.mark.parametrize("writes", [1, 3, 6])
def test_a_kill_leaves_all_or_nothing(staged, command, writes):
    if command[0] == "rollback":
        staged.run("skills", "adopt", "latest", "--yes")
    arguments = [sys.executable, "-c", KILLED, str(writes), "skills", *command, "--yes"]
    assert subprocess.run(arguments, cwd=staged.root, capture_output=True, check=False).returncode == 9
    adopted = staged.run("skills", "runs", "--json").json["runs"][0]["adopted"]
    assert staged.state() == (staged.after if adopted else staged.before)


def test_a_change_to_a_file_that_the_run_leaves_alone_is_named(project):
    project.write("references/closing.md", WRONG)
    for name in ("changed.md", "removed.md", "same.md"):
        project.write(name, "Text.\n")
    (project.root / "t.json").rename(project.folder / "t.json")  # Withheld from the run, and so not new.
    (project.root / "t.json").symlink_to(project.folder / "t.json")
    project.proposals = [{"op": "replace", "file": "references/closing.md", "anchor": WRONG, "text": RIGHT}]
    assert project.optimize("--edit", ".agents/skills/notes/references").json["verdict"] == "improved"
    assert project.run("skills", "review", "latest").stderr == ""

    project.write("changed.md", "Other text.\n")
    (project.folder / "removed.md").rename(project.folder / "new.md")
    for words in (["review", "latest"], ["adopt", "latest", "--yes"]):
        result = project.run("skills", *words)
        assert result.code == 0
        assert "hold: changed.md (changed), new.md (new), removed.md (removed)." in " ".join(result.stderr.split())
    assert "into .agents/skills/notes/references/closing.md." in result.stdout
    undone = project.run("skills", "rollback", "notes", "--yes")
    assert "Rolled .agents/skills/notes/references/closing.md " in undone.stdout


def test_a_subset_of_a_staged_candidate_is_gated(staged):
    (number,) = (edit["number"] for edit in staged.record["edits"] if edit["file"] == "references/closing.md")
    result = staged.run("skills", "adopt", "latest", "--edits", number, "--live", "--yes")
    assert "The gate passed the subset" in result.stdout, result.stderr
    assert staged.state() == staged.before | {"references/closing.md": staged.after["references/closing.md"]}


def test_the_files_of_a_run_stand_for_whole_folders(staged):
    def diff(baseline, candidate):
        words = ["skillopt", "check", "--baseline", baseline, "--candidate", candidate, "--json"]
        report = staged.run(*words).json
        return report["edit_hunks"], report["changed_lines"], report["candidate_bytes"]

    for folder in (staged.folder, staged.root / "new"):
        (folder / "untouched.md").write_text("Text.\n")
    before, after = staged.record["baseline_skill_path"], staged.record["staged_skill_path"]
    whole = diff("notes", "./new")
    assert diff("notes", after) == diff(before, "./new") == diff(before, after) == whole
