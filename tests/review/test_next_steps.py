import os
import shlex
import sys
from pathlib import Path

import superqode_opt
from superqode_opt.cli.output import complain
from tests.review.project import SKILL

INPUTS = ("--harness", "harness.yaml", "--tasks", "tasks.json")


def test_latest_is_the_last_to_start_whatever_the_files_times(project):
    project.optimize("--output", "z")
    project.optimize("--output", "a")
    for file in (project.root / "a").iterdir():
        os.utime(file, (0, 0))
    record = superqode_opt.load_run("latest", root=project.root)
    assert record.name == "a" and superqode_opt.load_run(record) == record


def test_a_full_adoption_lists_its_edits_and_rolls_back_by_the_folders_name(project):
    text = SKILL.replace("name: notes", "name: jottings")
    project.skill.write_text(text)
    project.optimize()
    assert project("skills", "adopt", "latest", "--yes", "--json").json["edits"] == [1, 2, 3]
    assert "These are: jottings" in project("skills", "rollback", "other", "--yes").stderr
    assert (project("skills", "rollback", "notes", "--yes").code, project.skill.read_text()) == (0, text)


def test_an_unfinished_run_names_the_command_that_finishes_it(project):
    Path(project.optimize()["report_json_path"]).unlink()
    command = project("skills", "review", "latest").stderr.splitlines()[-1]
    assert project(*shlex.split(command)[1:]).code == project("skills", "review", "latest").code == 0


def test_a_subset_gate_says_that_a_prompt_has_changed(project):
    project.optimize()
    assert "has changed" not in project("skills", "adopt", "latest", "--edits", "1").stderr
    tasks = project.root / "tasks.json"
    tasks.write_text(tasks.read_text().replace('"hi"', '"hello there"'))
    assert "task file has changed" in project("skills", "adopt", "latest", "--edits", "1").stderr


def test_an_empty_pool_says_how_to_get_more_reruns(project):
    shown = project.gate("- Say GREEN.\n", "--max-rollouts", "26").stdout
    (command,) = (line for line in shown.splitlines() if line.startswith("  superqode-opt "))
    assert "It may break:" in shown
    assert "It breaks:" in project(*shlex.split(command)[1:]).stdout


def test_idle_flags_warn(project):
    assert "--allow-regressions does nothing" in project.evaluate("--allow-regressions").stderr
    planned = ("skills", "optimize", "notes", *INPUTS, "--max-merge-invocations", "2")
    assert "without --use-merge" in project(*planned).stderr
    assert "without --use-merge" not in project(*planned, "--use-merge").stderr
    assert "--force does nothing" in project(*planned, "--force").stderr
    assert "--force does nothing" not in project(*planned, "--force", "--output", "out").stderr


def test_other_spellings(project):
    assert (
        superqode_opt.evaluate(
            spec=project.root / "harness.yaml", tasks=project.root / "tasks.json", root=project.root, split="held_out"
        ).split
        == "held-out"
    )
    assert "cost cap needs" in project("skills", "optimize", "notes", *INPUTS, "--max-token-cost", "1").stderr
    assert project("tasks", "audit", "notes", *INPUTS).code == 0
    assert "nosuch" in project("tasks", "audit", "nosuch", *INPUTS).stderr


def test_an_error_wraps_between_words_and_its_command_stays_whole(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "20")
    complain("Error: several plain words here\n  a command that is much too long")
    assert capsys.readouterr().err == "Error: several\nplain words here\n  a command that is much too long\n"
    complain("Go on with `superqode-opt skills review latest` now")
    assert capsys.readouterr().err == "Go on with\n`superqode-opt skills review latest`\nnow\n"
