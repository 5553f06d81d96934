"""An edit goes where the fault is, and nowhere that it may not."""

from pathlib import Path

import pytest
import yaml

from tests.folders.conftest import RIGHT, SCRIPT, SKILL, WRONG

MEND = {"op": "replace", "file": "references/closing.md", "anchor": WRONG, "text": RIGHT, "why": "the wrong word"}


@pytest.fixture
def faulty(project):
    project.write("references/closing.md", f"# Closing\r\n{WRONG}\r\n")
    project.proposals = [MEND]
    return project


def test_a_reference_is_mended_reviewed_adopted_and_rolled_back(faulty):
    before = faulty.state()
    run = faulty.optimize("--edit", "references/*.md").json
    assert (run["verdict"], [edit["file"] for edit in run["edits"]]) == ("improved", ["references/closing.md"])
    assert WRONG in faulty.prompts("proposer")[0] and faulty.state() == before
    folder = Path(run["output_dir"])
    assert (folder / "staged/best_skill.md").read_text() == SKILL
    assert (folder / "baseline/references/closing.md").read_bytes() == before["references/closing.md"][0]
    assert "references/closing.md, line 2" in faulty.run("skills", "review", "latest").stdout
    assert "/references/closing.md<" in (folder / "report.html").read_text()

    assert faulty.run("skills", "adopt", "latest", "--yes").code == 0
    assert (faulty.folder / "references/closing.md").read_bytes() == f"# Closing\r\n{RIGHT}\r\n".encode()
    assert faulty.run("skills", "rollback", "notes", "--yes").code == 0
    assert faulty.state() == before


def test_without_the_flag_the_report_gives_it(faulty):
    run = faulty.optimize().json
    assert run["verdict"] == "unchanged" and "add --edit references/closing.md." in " ".join(run["notes"])


def test_init_lists_the_markdown_and_gives_scripts_a_shell(faulty):
    faulty.write("LICENSE.md", "MIT")
    faulty.run("init", "notes", "--model", "openai/m")
    assert faulty.optimize().json["verdict"] == "improved"
    spec = faulty.root / "harness/notes.yaml"
    spec.unlink()
    faulty.write("scripts/sum.sh", SCRIPT)
    faulty.run("init", "notes", "--model", "openai/m")
    keys = yaml.safe_load(spec.read_text())
    assert keys["optimization"]["edit"] == ["references/closing.md"]
    assert keys["flavor"] == "coding" and keys["execution_policy"]["allow_shell"]


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        ({"op": "create", "file": "../other/SKILL.md"}, "is outside the skill's folder"),
        ({"op": "create", "file": "/tmp/notes.md"}, "is outside the skill's folder"),
        ({"op": "create", "file": "shared/new.md"}, "is behind a link"),
        ({"op": "append", "file": "evals/evals.json"}, "is an eval file"),
        ({"op": "append", "file": "LICENSE"}, "is a licence"),
        ({"op": "create", "file": ".git/config"}, "is not one of the skill's files"),
        ({"op": "replace", "anchor": "references/closing.md", "text": "references/done.md"}, "which its folder lacks"),
    ],
)
def test_a_forbidden_edit_is_dropped_with_its_reason(faulty, edit, reason):
    faulty.write("LICENSE", "MIT")
    faulty.write("evals/evals.json", "[]")
    (faulty.folder / "shared").symlink_to(faulty.root)
    faulty.proposals = [{"text": RIGHT, "why": "try"} | edit]
    run = faulty.optimize("--edit", "**", "--max-candidate-proposals", "1").json
    assert not run["edits"] and any(reason in entry["reason"] for entry in run["candidates"])


def test_a_task_file_in_the_folder_reaches_no_model(faulty):
    faulty.write("SKILL.md", f"{SKILL}The tests are in mine.json.\n")
    (faulty.root / "t.json").rename(faulty.folder / "mine.json")
    (faulty.root / "t.json").symlink_to(faulty.folder / "mine.json")
    assert faulty.optimize("--edit", "**").json["verdict"] == "improved"
    assert not any("held-out" in str(call.body) for call in faulty.api.calls)


def test_the_drafter_sees_the_references(project):
    project.run("tasks", "draft", "notes", "--model", "openai/proposer", "--count", "1", "--live")
    assert RIGHT in project.prompts("proposer")[0]


def test_a_proposers_code_never_runs_outside_a_sandbox(project):
    project.with_script(SCRIPT, sandbox="none")
    result = project.optimize("--harness", "h.json", "--edit", "scripts/**")
    assert result.code == 1 and "only in a sandbox" in result.stderr and not project.api.calls


def script_edit(old, new):
    return [{"op": "replace", "file": "scripts/sum.sh", "anchor": old, "text": new, "why": "it should add"}]


@pytest.mark.integration
def test_a_scripts_bug_is_mended_and_marked_as_code(project):
    project.with_script(SCRIPT.replace("+", "-"))
    project.proposals = script_edit("$1 - $2", "$1 + $2")
    run = project.optimize("--harness", "h.json", "--edit", "scripts/**").json
    assert run["verdict"] == "improved" and run["edits"][0]["code"]
    assert "CODE" in project.run("skills", "review", "latest").stdout
    project.run("skills", "adopt", "latest", "--yes")
    assert project.state()["scripts/sum.sh"] == (SCRIPT.encode(), 0o100755)


@pytest.mark.integration
def test_the_gate_blocks_an_edit_that_breaks_a_script(project):
    """Subtraction is right where the second number is 0. Doubling the second is right only where both are equal."""
    project.with_script(SCRIPT.replace("+", "-"), sums=[(5, 0), (6, 0), *((n, n) for n in range(1, 9))])
    project.proposals = script_edit("$1 - $2", "2 * $2")
    run = project.optimize("--harness", "h.json", "--edit", "scripts/**", "--max-candidate-proposals", "1").json
    assert not run["edits"] and any("t0" in entry["broke"] for entry in run["candidates"])


@pytest.mark.parametrize("glob", ["../other/*.md", "/elsewhere"])
def test_a_glob_outside_the_folder_is_refused(project, glob):
    result = project.optimize("--edit", glob)
    assert (result.code, project.api.calls) == (1, []) and "is outside the skill's folder" in result.stderr
