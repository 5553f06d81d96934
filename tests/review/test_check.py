from xml.etree import ElementTree

import pytest

from superqode_opt.skill.private import is_saved_result
from tests.review.project import SKILL, follow_rules, results_in
from tests.support.fake_api import failure
from tests.support.shared import shared


def test_every_sample_skill_passes_with_one_edit(cli, tmp_path):
    skills = sorted(file for file in shared("samples", "skills").glob("*/*") if file.name.lower() == "skill.md")
    assert len(skills) > 20
    for skill in skills:
        text = skill.read_bytes()
        newline = b"\r\n" if b"\r\n" in text else b"\n"
        (tmp_path / "new.md").write_bytes(text + newline + b"- Check your work." + newline)
        result = cli("skillopt", "check", "--baseline", skill, "--candidate", tmp_path / "new.md", "--json")
        assert (result.code, result.json["errors"], result.json["edit_hunks"]) == (0, [], 1), skill


def test_out_of_bounds_exits_1_and_spends_nothing(project):
    result = project.gate("- More.\n" * 41, "--junit", "out/j.xml", "--summary", "out/s.md")
    assert (result.code, project.api.calls) == (1, [])
    assert "--max-changed-lines" in result.stdout
    assert results_in(project.root / "out/j.xml") == {"notes": {"bounds": "failure"}}
    assert (project.root / "out/s.md").read_text().startswith("## notes: out of bounds")


def test_without_live_only_the_plan_is_printed(project):
    result = project.check("- Say RED.\n", "--harness", "harness.yaml", "--tasks", "tasks.json", "--junit", "j.xml")
    assert (result.code, project.api.calls) == (0, [])
    assert "Plan for" in result.stdout and "Nothing ran" in result.stdout
    assert results_in(project.root / "j.xml")["notes"]["gate"] == "skipped"


@pytest.mark.parametrize(("extra", "code", "broken"), [((), 2, "failure"), (("--allow-regressions",), 0, "skipped")])
def test_a_higher_mean_that_breaks_one_task(project, extra, code, broken):
    result = project.gate("- Say GREEN.\n", "--json", "--junit", "j.xml", "--summary", "s.md", *extra)
    assert (result.code, result.json["regressions"], len(result.json["fixed"])) == (code, ["greeting"], 4)
    assert result.json["total_rollouts"] == len(project.api.calls)
    cases = results_in(project.root / "j.xml")["notes"]
    assert (cases["greeting"], cases["green-0"], cases["red-0"]) == (broken, "passed", "skipped")
    assert ElementTree.parse(project.root / "j.xml").getroot().get("failures") == ("2" if code else "0")
    assert '- "hi" (greeting): expected to contain "HELLO".' in (project.root / "s.md").read_text()


def test_held_out_alone(project):
    result = project.gate("- Say RED. Say GREEN. Say BLUE.\n", "--split", "held-out", "--json")
    assert (result.json["verdict"], result.json["total_rollouts"]) == ("improved", 12)


def test_a_shorter_candidate_that_could_not_be_measured_is_not_said_to_look_better(project):
    def refuse_the_old_version_after_the_first_pass(call):
        return failure(400) if len(project.api.calls) > 26 and "Be kind" in call.system else follow_rules(call)

    project.api.handler = refuse_the_old_version_after_the_first_pass
    (project.root / "new.md").write_text(SKILL.replace("- Be kind.\n", ""))
    flags = ("--harness", "harness.yaml", "--tasks", "tasks.json", "--live")
    result = project("skillopt", "check", "--baseline", "notes", "--candidate", "new.md", *flags)
    assert result.code == 1 and "could not be measured, so nothing is proved. Mend that" in result.stdout
    assert "better" not in result.stdout


def test_an_error_never_passes(project):
    project.api.handler = lambda call: failure(400) if call.prompt == "hi" else "RED"
    assert project.gate("- Say RED.\n", "--junit", "j.xml", "--summary", "s.md").code == 1
    cases = results_in(project.root / "j.xml")["notes"]
    assert (cases["gate"], cases["greeting"]) == ("error", "error")
    assert (project.root / "s.md").read_text().startswith("## notes: error")


def test_a_failure_replaces_the_earlier_result(project):
    project.gate("- Say RED.\n", "--junit", "j.xml", "--summary", "s.md")
    (project.root / "tasks.json").unlink()
    assert project.gate("- Say RED.\n", "--junit", "j.xml", "--summary", "s.md").code == 1
    assert results_in(project.root / "j.xml") == {"skillopt check": {"skillopt check": "error"}}
    assert "tasks.json" in (project.root / "s.md").read_text()


@pytest.mark.parametrize("flags", [("--junit", "tasks.json/j.xml"), ("--junit", "a", "--summary", "a")])
def test_a_bad_report_path_is_found_before_spending(project, flags):
    assert (project.gate("- Say RED.\n", *flags).code, project.api.calls) == (1, [])
    assert project.skill.read_text() == SKILL


def test_a_static_check_says_which_flags_did_nothing(cli, tmp_path):
    (tmp_path / "old.md").write_text(SKILL)
    (tmp_path / "new.md").write_text(SKILL + "- More.\n")
    sides = ("skillopt", "check", "--baseline", "old.md", "--candidate", "new.md")
    result = cli(*sides, "--model", "openai/m", "--split", "held-in", cwd=tmp_path)
    assert result.code == 0 and "--model, --split did nothing" in result.stderr
    assert "did nothing" not in cli(*sides, "--root", ".", cwd=tmp_path).stderr


def test_every_summary_is_known_for_a_result_so_that_no_workspace_gets_it(project):
    inputs = ("--harness", "harness.yaml", "--tasks", "tasks.json")
    (project.root / "new.md").write_text(SKILL + "- Say RED.\n")
    for command in ("check", "stage"):
        for live in ((), ("--live",)):
            sides = ("--baseline", "notes", "--candidate", "new.md")
            assert project("skillopt", command, *sides, *inputs, *live, "--summary", "s.md").code == 0
            assert is_saved_result(str(project.root / "s.md"), (project.root / "s.md").stat())
