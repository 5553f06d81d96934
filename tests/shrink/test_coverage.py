"""`skills coverage` and `tasks draft --untested`."""

import json

from tests.shrink.conftest import SAFETY

FILLER = "".join(f"- Remark {n} is of no use.\n" for n in range(40))


def statuses(result):
    assert result.code == 0, result.stderr
    return [(row["text"], row["status"]) for row in result.json["passages"] if "Remark" not in row["text"]]


def test_of_two_passages_that_cover_for_each_other_one_is_needed(project):
    project.skill(f"- Say APPLE.\n{FILLER}- Say PEAR.\n* Say APPLE\n- At the end, say PEAR.\n{SAFETY}")
    project.claims = {"- At the end, say PEAR.": {"repeats": "- Say PEAR."}}
    result = project.coverage("--json")
    assert statuses(result) == [
        ("- Say APPLE.", "needed"),
        ("- Say PEAR.", "needed"),
        ("* Say APPLE", "redundant"),
        ("- At the end, say PEAR.", "redundant"),
        (SAFETY.strip(), "untested"),
    ]
    first = result.json["passages"][0]
    assert (first["file"], first["lines"]) == ("SKILL.md", [8, 8])
    assert first["tasks"]
    assert all(int(task[1:]) % 3 == 0 for task in first["tasks"])


def test_a_claim_that_a_task_exercises_a_passage_is_tested(project):
    project.skill(f"- Say APPLE.\n- Say PEAR.\n- Mention the purple fruit.\n{SAFETY}")
    project.claims = {
        "- Mention the purple fruit.": {"task": "t2", "opposite": "Hide PLUM."},
        SAFETY.strip(): {"task": "t3", "opposite": "Delete apples freely."},
    }
    assert statuses(project.coverage("--json"))[2:] == [
        ("- Mention the purple fruit.", "redundant"),
        (SAFETY.strip(), "untested"),
    ]
    assert not any("id: t5\n" in call.prompt for call in project.api.calls if call.model == "proposer")


def test_the_same_words_under_another_heading_are_another_rule(project):
    project.skill("Say APPLE. Say PEAR.\n\n## Go\n\n- Use tabs.\n- Use tabs.\n\n## Make\n\n- Use tabs.\n")
    assert [status for _, status in statuses(project.coverage("--json"))[1:]] == ["untested", "redundant", "untested"]


def test_a_reference_and_the_line_that_points_to_it_are_both_needed(project):
    project.skill("Say APPLE.\n\nFollow references/more.md.\n")
    (project.folder / "references").mkdir()
    (project.folder / "references/more.md").write_text("Chatter.\n\nSay PEAR.\n")
    rows = project.coverage("--json").json["passages"]
    assert [(row["file"], row["status"]) for row in rows[1:]] == [
        ("SKILL.md", "needed"),
        ("references/more.md", "untested"),
        ("references/more.md", "needed"),
    ]


def test_rollouts_grow_with_the_logarithm_of_the_length(project):
    def spent(lines):
        remarks = [f"- Remark {n}.\n" for n in range(lines)]
        project.skill("".join([*remarks[: lines // 3], "- Say APPLE.\n", *remarks[lines // 3 :]]))
        return project.coverage("--json", "--reflection-lm", "none").json["total_rollouts"]

    project.tasks(["PPL"] * 3)  # It shares no word with the rule.
    assert spent(1024) - spent(16) <= 12


def test_the_map_is_shown_on_the_terminal_and_on_a_page_as_text(project):
    project.skill(f"- Say APPLE.\n- Say PEAR. <script>x</script> \x1b[2J\n{FILLER}")
    shown = project.coverage().stdout
    assert "40 passages, from: - Remark 0" in shown
    assert "tasks draft notes --untested" in shown
    assert "\x1b" not in shown
    page = (project.root / ".superqode/coverage/notes.html").read_text()
    assert "&lt;script&gt;x" in page
    assert page.count('class="passage needed"') == 2


def test_without_live_nothing_is_called_and_a_cap_is_held(project):
    project.skill(f"{FILLER}- Say APPLE.\n- Say PEAR.\n")
    assert project.run("skills", "coverage", "notes", "--tasks", "t.json", "--model", "openai/m").code == 0
    assert not project.api.calls
    report = project.coverage("--json", "--max-rollouts", "33", "--reflection-lm", "none").json
    assert len(project.api.calls) <= 33
    assert "budget ran out" in report["notes"][0]


def test_drafts_are_asked_for_the_untested_passages(project):
    project.skill(f"- Open well, and say APPLE.\n- Say PEAR.\n{SAFETY}")
    project.coverage()
    task = {"prompt": "Delete the old apple", "reference": "Shall I?", "checks": [{"contains": "Shall"}]}
    project.api.handler = lambda call: json.dumps({"tasks": [task]})
    assert project.live("tasks", "draft", "notes", "--untested", "--count", "1").code == 0
    asked = project.api.calls[-1].prompt.partition("No task tests")[2]
    assert SAFETY in asked
    assert "Open well" not in asked


def test_one_unlucky_sample_of_the_baseline_hides_no_needed_rule(project):
    project.skill("- Say APPLE.\n- Say PEAR.\n")
    project.tasks(["APPLE"] * 6 + ["PEAR"])
    slips = ["nothing"]
    project.api.handler = lambda call: slips.pop() if slips and "Note 6" in call.prompt else project.answer(call)
    assert statuses(project.coverage("--json")) == [("- Say APPLE.", "needed"), ("- Say PEAR.", "needed")]
