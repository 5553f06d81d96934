"""Each side of a comparison runs with its own folder, and the model can reach it."""

import shutil

import pytest

from superqode_opt.skill.links import linked_files
from superqode_opt.skill.snapshot import File, Snapshot
from tests.folders.conftest import RIGHT, SCRIPT, SKILL, WRONG
from tests.support.shared import shared


def test_a_model_without_tools_gets_the_linked_files_and_no_others(project):
    project.write("references/closing.md", f"{RIGHT} See `more.md`, and ../evals/evals.json.")
    project.write("references/more.md", "Linked twice.")
    project.write("references/idle.md", "Never linked.")
    project.write("evals/evals.json", "The answers.")
    report = project.live("harness", "eval", "--skill", "notes", "--without-skill").json
    assert (report["lift"]["with_skill"], report["lift"]["without_skill"]) == (1, 0)
    sent = "".join(project.prompts("m"))
    assert "Linked twice." in sent and "Never linked." not in sent and "The answers." not in sent


def test_a_listed_skill_gets_its_files_too(project):
    (project.root / "h.yaml").write_text("agents: [{id: main, skills: [notes]}]")
    assert project.live("harness", "eval", "--spec", "h.yaml").json["variants"][0]["score"] == 1


def test_the_plan_names_what_such_a_model_cannot_reach(project):
    project.write("SKILL.md", f"{SKILL}Read references/long.md, look at assets/logo.png and run scripts/sum.sh.\n")
    project.write("references/long.md", "word " * 30_000)
    project.write("assets/logo.png", b"\x89PNG\0")
    project.write("scripts/sum.sh", SCRIPT)
    warnings = " ".join(project.live("harness", "eval", "--skill", "notes").json["plan"]["warnings"])
    assert "references/long.md, assets/logo.png" in warnings and "cannot run scripts/sum.sh" in warnings


def test_the_case_of_unsent_references(project):
    shutil.rmtree(project.folder)
    shutil.copytree(shared("cases", "references-unsent-a"), project.root, dirs_exist_ok=True)
    flags = ("--skill", "notes", "--tasks", "t.yaml", "--model", "openai/m", "--without-skill", "--live", "--json")
    assert project.run("harness", "eval", *flags).json["lift"]["gain"] == 1


def test_repeating_a_rule_of_a_reference_is_no_gain(project):
    project.proposals = [{"op": "append", "text": RIGHT, "why": "repeat it"}]
    assert project.optimize().json["verdict"] == "unchanged"


@pytest.mark.parametrize("fault", ["bug", "run bit", "removed"])
def test_a_pull_request_that_breaks_a_script_is_refused(project, fault):
    project.with_script(SCRIPT, sandbox="none", sums=[(1, 2), (3, 4)])
    project.commit()
    if fault == "bug":
        project.write("scripts/sum.sh", SCRIPT.replace("+", "-"))
    elif fault == "run bit":
        project.write("scripts/sum.sh", SCRIPT, 0o644)
    else:
        (project.folder / "scripts/sum.sh").unlink()
    result = project.check("--harness", "h.json")
    assert (result.code, result.json["regressions"]) == (2, ["t0", "t1"])
    assert "scripts/sum.sh" in result.json["diff"]


def test_a_harmless_rename_passes_as_a_small_change(project):
    project.write("references/closing.md", f"{RIGHT}\n" + "".join(f"Rule {n}.\n" for n in range(200)))
    project.commit()
    (project.folder / "references/closing.md").rename(project.folder / "references/ending.md")
    project.write("SKILL.md", SKILL.replace("closing.md", "ending.md"))
    result = project.check("--strict")
    assert (result.code, result.json["edit_hunks"], result.json["changed_lines"]) == (0, 2, 2)
    assert "rename to references/ending.md" in result.json["diff"]
    printed = project.run("skillopt", "check", "--baseline", "git:HEAD", "--candidate", "notes").stdout
    assert "Changed: SKILL.md, references/closing.md, references/ending.md\n" in printed


def test_a_rename_that_forgets_the_link_is_named(project):
    project.commit()
    project.git("mv", ".agents/skills/notes/references/closing.md", ".agents/skills/notes/references/ending.md")
    result = project.run("skillopt", "check", "--baseline", "git:HEAD", "--candidate", "notes", "--strict", "--json")
    assert result.code == 1 and "points to references/closing.md" in result.json["errors"][0]


def test_what_git_ignores_is_on_both_sides(project):
    (project.root / ".gitignore").write_text("*.db\n")
    project.commit()
    project.write("cache.db", b"\0")
    assert project.check().json["diff"] == ""


def test_an_untracked_copy_is_compared_with_its_namesake(project):
    project.commit()
    copy = shutil.copytree(project.folder, project.root / "copy")
    (copy / "references/closing.md").write_text(WRONG)
    result = project.live("skillopt", "check", "--baseline", "git:HEAD", "--candidate", "./copy")
    assert result.code == 2 and not result.json["new_skill"]


def test_a_lone_file_takes_the_baselines_other_files(project):
    (project.root / "new.md").write_text(f"{SKILL}Be brief.\n")
    result = project.live("skillopt", "check", "--baseline", "notes", "--candidate", "new.md")
    assert (result.code, result.json["edit_hunks"], result.json["held_in"]["best_score"]) == (0, 1, 1)


def test_the_cache_notices_a_changed_reference(project):
    assert project.optimize("--cache-evaluation").json["baseline_score"] == 1
    project.write("references/closing.md", WRONG)
    assert project.optimize("--cache-evaluation").json["baseline_score"] == 0


def test_a_run_is_not_resumed_on_a_changed_folder(project):
    project.optimize()
    project.write("references/closing.md", WRONG)
    assert "skill's folder changed" in project.run("skills", "optimize", "--resume", "latest", "--live").stderr


def test_a_link_to_a_private_file_is_never_followed(project):
    (project.root / ".gitignore").write_text("private.md\n")
    (project.root / "private.md").write_text("A private note.")
    (project.folder / "references/closing.md").unlink()
    (project.folder / "references/closing.md").symlink_to(project.root / "private.md")
    result = project.optimize()
    assert "are not followed: references/closing.md" in result.stderr
    assert not any("A private note." in str(call.body) for call in project.api.calls)


def test_a_folder_past_the_limit_is_refused_unread(project):
    with (project.folder / "huge.bin").open("wb") as file:
        file.truncate(10**11)
    result = project.optimize()
    assert result.code == 1 and "2,000 files and 50 MB" in result.stderr and not project.api.calls


@pytest.mark.parametrize(
    ("text", "linked"),
    [
        ("See `./references/a.md`.", ["references/a.md"]),
        ("Run ${CLAUDE_SKILL_DIR}/scripts/b.py now", ["scripts/b.py"]),
        ("[x](references/my%20notes.md#top) and [y](<references/my notes.md>)", ["references/my notes.md"]),
        ("Read a.md first, then references\\a.md", ["references/a.md"]),
        ("All is in references/.", ["references/a.md", "references/my notes.md"]),
        ("https://example.com/references/a.md and old/a.md", []),
    ],
)
def test_the_ways_that_authors_point_to_a_file(text, linked):
    files = dict.fromkeys(["references/a.md", "references/my notes.md", "scripts/b.py"], File("text"))
    assert linked_files(Snapshot(text, files)) == linked


def test_a_skill_file_alone_in_its_folder_is_warned_of(project):
    (project.root / "new").mkdir()
    (project.root / "new/SKILL.md").write_text(SKILL)
    result = project.run("skillopt", "check", "--baseline", "notes", "--candidate", "new/SKILL.md", "--json")
    assert "removes references/closing.md. To keep them" in result.json["warnings"][-1]


def test_an_export_names_what_may_be_edited_and_is_no_part_of_the_skill(project):
    (project.root / "h.yaml").write_text("optimization: {edit: [references/*.md]}")
    project.commit()
    work = project.folder / "work"
    project.run("skillopt", "export", "notes", "--tasks", "t.json", "--harness", "h.yaml", "--project", work)
    assert "edit or create: references/*.md." in (work / "AGENTS.md").read_text()
    assert project.check().json["edit_hunks"] == 0
