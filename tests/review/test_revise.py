"""`skills revise`."""

import random
import re
import shlex
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import superqode_opt
from superqode_opt.skill.candidate import Candidate, Edit, revised
from superqode_opt.skill.snapshot import File, Snapshot
from tests.review.project import SKILL, editor_that_replaces
from tests.review.runs import Runs
from tests.support.fake_api import failure


def version_of(project, record, old, new):
    (project.root / "mine.md").write_text(Path(record["staged_skill_path"]).read_text().replace(old, new))
    return "mine.md"


def test_a_reworded_edit_is_gated_on_the_baselines_old_samples_and_adopted(project):
    first = project.optimize()
    calls, editor = len(project.api.calls), editor_that_replaces("Say RED.", "Always Say RED, in capitals.")
    unrun = project("skills", "revise", "latest", env={"EDITOR": editor})
    assert unrun.code == 0 and len(project.api.calls) == calls

    flags = shlex.split(unrun.stderr.rpartition("add:")[2])
    second = project("skills", "revise", "latest", "--json", "--confirm-rollouts", "200", *flags).json
    new_calls = project.api.calls[calls:]
    assert second["revised_from"] == first["name"] and second["advice"] == "adopt"
    assert second["spend"]["cached_rollouts"] == 13 and second["spend"]["rollouts"]["baseline"] == 0
    assert second["total_rollouts"] == len(new_calls)
    for old, new in zip(first["edits"], second["edits"], strict=True):
        reworded = "RED" in old["text"]
        assert new["why"] == old["why"] + (" Revised by hand." if reworded else "")
        assert new["origin"] == ("outside" if reworded else "hint") and new["fixes"]
    assert project.skill.read_text() == SKILL
    (red,) = (edit["number"] for edit in second["edits"] if "RED" in edit["text"])
    assert project("skills", "adopt", "latest", "--edits", red, "--live", "--yes").code == 0
    assert "Always Say RED, in capitals." in project.skill.read_text()


def test_a_revision_that_breaks_a_task_exits_2_and_can_be_revised_in_turn(project):
    first = project.optimize()
    mine = version_of(project, first, "Say BLUE", "Avoid blue")
    blocked = project("skills", "revise", "latest", "--from", mine, "--live", "--json")
    assert blocked.code == 2 and blocked.json["trade"]["held_in"]["broken"] == ["greeting"]
    editor = editor_that_replaces("Avoid blue", "Do Say BLUE")
    mended = project("skills", "revise", "latest", "--live", "--json", env={"EDITOR": editor}).json
    assert mended["advice"] == "adopt" and [edit["why"].count("Revised") for edit in mended["edits"]].count(1) == 1


def test_a_stopped_revision_resumes_without_its_file(project):
    first, answer = project.optimize(), project.api.handler
    mine, calls = version_of(project, first, "Say RED.", "Do Say RED."), len(project.api.calls)
    project.api.handler = lambda call: answer(call) if call.number < calls + 3 else failure(401)
    stopped = project("skills", "revise", "latest", "--from", mine, "--live", "--max-workers", "1")
    assert stopped.code == 1
    (project.root / mine).unlink()
    project.api.handler = answer
    resumed = project(*shlex.split(stopped.stderr.splitlines()[-1])[1:], "--json").json
    assert "Do Say RED." in resumed["diff"] and resumed["spend"]["cached_rollouts"] == 13


def test_changed_tasks_are_measured_again_in_a_moved_project(project, tmp_path):
    mine = version_of(project, project.optimize(), "Say RED.", "Do Say RED.")
    project.write_tasks("RED", "BLUE", "GREEN")
    moved = Path(shutil.move(project.root, tmp_path / "moved"))
    record = superqode_opt.revise("latest", moved / mine, live=True, root=moved)
    assert record.spend.cached_rollouts == 0 and any("measured again" in note for note in record.notes)
    assert Path(record.output_dir).is_relative_to(moved)


def test_a_staged_candidate_is_revised_in_another_file_of_its_folder(project):
    (project.root / "theirs.md").write_text(SKILL + "- Say RED.\n- See [more](more.md).\n")
    (project.skill.parent / "more.md").write_text("Be calm.\n")
    flags = ("--harness", "harness.yaml", "--tasks", "tasks.json", "--live")
    first = project("skillopt", "stage", "--baseline", "notes", "--candidate", "theirs.md", *flags, "--json").json
    (project.root / "theirs.md").unlink()
    assert "no editor" in project("skills", "revise", "latest", env={"EDITOR": None, "VISUAL": None}).stderr
    draft = Path(first["output_dir"]) / "draft"
    (draft / "more.md").write_text("Be calm.\nSay BLUE.\n")
    second = project("skills", "revise", "latest", "--from", draft, "--live", "--json").json
    assert [edit["file"] for edit in second["edits"]] == ["SKILL.md", "more.md"]
    assert "blue-0" in second["held_in"]["fixed"]


def test_a_revised_shrink_is_still_a_shrink_and_lists_its_untested_cuts(tmp_path, cli):
    with ExitStack() as stack:
        first = Runs(tmp_path, stack)("shrink")
        root, editor = first["metadata"]["root"], editor_that_replaces("PEAR.\n", "PEAR.\n- Say APPLE.\n")
        env = {"EDITOR": editor, "OPENAI_BASE_URL": first["url"]}
        second = cli("skills", "revise", "latest", "--live", "--json", cwd=root, env=env).json
    assert second["advice"] == "adopt" and first["tokens_after"] < second["tokens_after"] < second["tokens_before"]
    assert second["spend"]["cached_rollouts"] == 30
    assert [row["status"] for row in second["passages"] if row["fate"] == "cut"] == ["untested"] + ["redundant"] * 23


def test_what_cannot_be_revised_is_refused_with_nothing_spent(project):
    first = project.optimize()
    calls = len(project.api.calls)

    def refusal(*flags, editor="false"):
        result = project("skills", "revise", "latest", "--live", *flags, env={"EDITOR": editor})
        assert result.code == 1 and len(project.api.calls) == calls
        return result.stderr

    assert "ended with status 1" in refusal()
    assert "cannot be started" in refusal(editor="no-such-editor")
    assert "same as the staged change" in refusal(editor=f"{sys.executable} -c pass")
    assert "same as the baseline" in refusal("--from", project.skill)
    assert "copies the id of task red-2" in refusal("--from", version_of(project, first, "Say RED", "For red-2"))
    assert "frontmatter" in refusal("--from", version_of(project, first, "Write notes.", "Other.")).lower()
    mine = version_of(project, first, "Say RED.", "Do Say RED.")
    assert "The least is" in refusal("--from", mine, "--max-rollouts", "3")
    assert "another --output" in refusal("--from", mine, "--output", first["output_dir"], "--force")
    project.skill.write_text(SKILL + "- Be new.\n")
    assert "has changed since" in refusal()
    project("skills", "adopt", "latest", "--yes", "--force")
    assert "was adopted" in refusal()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\nd\none red rule\ntwo blue rules\n", {"": "cut", "one red rule\n": "1", "two blue rules\n": "2*"}),
        ("a\nd\ntwo blue rule here\n", {"": "cut", "two blue rule here\n": "2*"}),
        ("a\nb\nc\nd\none red rule\ntwo blue rule\n", {"one red rule\n": "1", "two blue rule\n": "2"}),
        ("a\nc\nd\none red rule\n", {"": "cut*", "one red rule\n": "1"}),
        ("new\na\nd\nfirst\nsecond\n", {"new\n": "*", "": "cut", "first\n": "1*", "second\n": "2*"}),
    ],
)
def test_each_edit_keeps_its_own_reason(text, expected):
    edits = (Edit(1, 3, "", "cut"), Edit(4, 4, "one red rule\n", "1"), Edit(4, 4, "two blue rule\n", "2"))
    result = revised(Candidate(Snapshot("a\nb\nc\nd\n"), edits), Snapshot(text))
    assert {edit.text: edit.why.replace("Revised by hand.", "*").replace(" ", "") for edit in result.edits} == expected


@pytest.mark.parametrize("text", ["a\nnew rule\nold line\n", "a\nold line\nnew rule\n"])
def test_a_replaced_line_that_is_typed_back_is_no_edit(text):
    result = revised(Candidate(Snapshot("a\nold line\n"), (Edit(1, 2, "new rule\n", "why"),)), Snapshot(text))
    assert [(edit.text, edit.end - edit.start) for edit in result.edits] == [("new rule\n", 0)]


def test_progress_counts_towards_the_ceiling_of_the_plan(project):
    first = project.optimize()
    mine = version_of(project, first, "Say RED.", "Do Say RED.")
    result = project("skills", "revise", "latest", "--from", mine, "--live")
    (planned,) = re.findall(r"about \d+, at most (\d+)", result.stdout)
    assert set(re.findall(r"of at most (\d+) rollouts spent", result.stderr)) == {planned}


def test_any_version_is_reproduced_byte_for_byte():
    chance = random.Random(1)

    def snapshot():
        def text():
            return "".join(chance.choices(["a b\n", "a c\n", "d\r\n", "\n"], k=chance.randrange(6))) + chance.choice(
                ["", "e"]
            )

        others = {name: File(text(), executable=chance.random() < 0.3) for name in "xy" if chance.random() < 0.6}
        return Snapshot(text(), others)

    for _ in range(1000):
        version = snapshot()
        assert revised(Candidate.between(snapshot(), snapshot(), "why"), version).snapshot == version
