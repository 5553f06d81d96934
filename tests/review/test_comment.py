"""`skills comment`: a remark becomes a check, leads to an edit, and guards it."""

import json
import re

import pytest

import superqode_opt
from superqode_opt.tasks.loading import load_tasks
from tests.review.project import SKILL
from tests.tui.driver import driving

REMARK = "The note is not signed."
CHECK = f'The work heeds this remark of a person on an earlier attempt: "{REMARK}"'
RULE = "- Sign each note.\n"


def sign_when_told(call):
    if call.model == "judge":
        holds = "Yours, Ann" in call.prompt
        return json.dumps({"rulings": [{"statement": 1, "reason": "By its last line.", "holds": holds}]})
    if call.model == "proposer":
        edits = [{"op": "append", "text": RULE, "why": "A person asked."}] if REMARK in call.prompt else []
        return json.dumps({"edits": edits})
    return "HELLO" + " Yours, Ann" * (RULE.strip() in call.system)


def test_a_comment_leads_to_an_edit_and_a_candidate_that_undoes_it_fails_the_gate(project):
    project.api.handler = sign_when_told
    tasks = [{"id": f"t{number}", "prompt": f"Write note {number}.", "expect_contains": "HELLO"} for number in range(3)]
    (project.root / "tasks.json").write_text(json.dumps({"tasks": tasks}))
    inputs = ("--harness", "harness.yaml", "--tasks", "tasks.json", "--judge-lm", "judge", "--live", "--json")
    optimize = ("skills", "optimize", "notes", *inputs, "--reflection-lm", "proposer")
    assert project(*optimize).json["advice"] == "keep"

    commented = project("skills", "comment", "latest", "t1", "--say", REMARK, "--yes", "--json").json
    assert commented["added"] == [{"task": "t1", "remark": REMARK, "check": CHECK, "split": "held-in"}]
    assert project(*optimize).json["advice"] == "adopt"
    assert project("skills", "adopt", "latest", "--yes").code == 0
    assert project.skill.read_text() == SKILL + RULE

    undone = project.check("", *inputs)
    assert (undone.code, undone.json["regressions"]) == (2, ["t1"])
    agent = [call for call in project.api.calls if call.model == "m"]
    assert agent and not any("not signed" in json.dumps(call.body) for call in agent)


LAYOUTS = {
    "block.yaml": "# Mine.\ntasks:\n  - id: a\n    prompt: One.\n    checks:\n      - contains: x  # Why.\n\n"
    "  # The second.\n  - id: b\n    prompt: |\n      Two.\n      # A heading\n",
    "flush.yaml": "tasks:\n- id: a\n  checks:\n  - contains: x\n  prompt: One.\n-\n- id: b\n  prompt: Two.",
    "flow.yaml": "- {id: a, prompt: One é, checks: [{contains: x},]}\n- id: b\n  prompt: Two.\n  checks: []\n",
    "empty.yaml": "Checks:\n  - contains: y\nTasks:\n  - id: a\n    Checks:\n    prompt: One.\n"
    "  - {id: b, prompt: Two.}\n",
    "windows.yaml": "\ufefftasks:\r\n  - id: a\r\n    prompt: One.\r\n\r\n  - id: b\r\n    prompt: Two.\r\n",
    "tabs.json": json.dumps(
        {"tasks": [{"id": "a", "prompt": "One 😀", "checks": [{"contains": "x"}]}, {"id": "b", "prompt": "Two."}]},
        indent="\t",
    ),
    "lines.jsonl": '{"id": "a", "prompt": "One.", "checks": null}\n\n{"id": "b", "prompt": "Two."}\n',
    "evals.json": json.dumps(
        {
            "skill_name": "notes",
            "evals": [
                {"id": "a", "prompt": "One.", "expected_output": "A note.", "expectations": ["It is short."]},
                {"id": "b", "prompt": "Two.", "expected_output": "A longer note."},
            ],
        },
        indent=2,
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("where", ["a", "b", "--all-tasks"])
def test_each_layout_gets_the_check_and_keeps_every_other_character(cli, tmp_path, name, where):
    path = tmp_path / name
    path.write_bytes(LAYOUTS[name].encode())
    before = load_tasks(path).tasks
    remark = 'Don\'t say "hi": # {x} \\ é \x85\x1b\x7f 👩\u200d🔬'
    result = cli("skills", "comment", name, where, "--say", remark, "--yes", cwd=tmp_path)
    assert result.code == 0, result.stderr
    for old, new in zip(before, load_tasks(path).tasks, strict=True):
        added = [check.statement for check in new.checks if check not in old.checks]
        assert len(added) == len(new.checks) - len(old.checks) == (where in (old.id, "--all-tasks"))
        assert all(" ".join(remark.split()) in statement for statement in added)
    text = path.read_bytes().decode()
    rest = iter(text)
    assert all(character in rest for character in LAYOUTS[name].replace("null", ""))
    assert not re.search(r"(?<!\r)\n", text) or "\r" not in text
    assert [each.name for each in tmp_path.iterdir()] == [name]
    assert "nothing changed" in cli("skills", "comment", name, where, "--say", remark, "--yes", cwd=tmp_path).stdout


def test_all_tasks_is_one_top_level_check(tmp_path):
    path = tmp_path / "tasks.yaml"
    path.write_text(LAYOUTS["block.yaml"])
    assert len(superqode_opt.comment(path, say=REMARK, all_tasks=True).added) == 2
    assert path.read_text() == f"{LAYOUTS['block.yaml']}checks:\n  - judge: '{CHECK}'\n"


async def test_it_is_a_colon_command(project):
    async with driving(project.root, (160, 50)) as tui:
        await tui.enter(f"skills comment tasks.json greeting --say '{REMARK}'")
        await tui.sees("y  Add", "heeds this remark")
        assert REMARK not in (project.root / "tasks.json").read_text()
        await tui.press("y")
        await tui.sees("✓ done")
    assert REMARK in (project.root / "tasks.json").read_text()


def test_the_feedback_of_skill_creator(cli, tmp_path):
    evals = [{"id": number, "prompt": f"Note {number}.", "expectations": ["It is short."]} for number in range(3)]
    (tmp_path / "evals.json").write_text(json.dumps({"skill_name": "notes", "evals": evals}))
    said = {"eval-0-with_skill": REMARK, "eval-1-with_skill": "", "eval-2-without_skill-run-1": "Too long."}
    reviews = [{"run_id": name, "feedback": text, "timestamp": "2026"} for name, text in said.items()]
    (tmp_path / "feedback.json").write_text("\ufeff" + json.dumps({"reviews": reviews, "status": "complete"}))
    added = cli("skills", "comment", "evals.json", "--from", "feedback.json", "--yes", "--json", cwd=tmp_path).json
    assert [(each["task"], each["remark"]) for each in added["added"]] == [("0", REMARK), ("2", "Too long.")]
    assert [len(task.checks) for task in load_tasks(tmp_path / "evals.json").tasks] == [2, 1, 2]


SHARED = "- {id: a, prompt: One., checks: &both [{contains: x}]}\n- {id: b, prompt: Two., checks: *both}\n"


@pytest.mark.parametrize(
    ("name", "text", "flags", "message"),
    [
        ("t.yaml", SHARED, ("a", "--say", REMARK, "--yes"), "by hand"),
        ("t.csv", "id,prompt,expect_contains\na,One.,x\n", ("a", "--say", REMARK, "--yes"), "by hand"),
        ("t.yaml", LAYOUTS["block.yaml"], ("a", "--say", REMARK), "Add --yes"),
        ("t.yaml", SHARED, ("c", "--say", REMARK, "--yes"), 'has no task "c"'),
        ("t.yaml", SHARED, ("a", "--say", " "), "--say is empty"),
        ("t.yaml", SHARED, ("a", "--say", "x" * 2001), "over 2,000 characters"),
        ("t.yaml", SHARED, ("--say", REMARK), "--all-tasks"),
        ("t.yaml", SHARED, ("--from", "t.yaml"), "not valid JSON"),
    ],
)
def test_a_refusal_leaves_the_file_as_it_was(cli, tmp_path, name, text, flags, message):
    (tmp_path / name).write_text(text)
    result = cli("skills", "comment", name, *flags, cwd=tmp_path)
    assert (result.code, (tmp_path / name).read_text()) == (1, text)
    assert message in result.stderr


def test_a_remark_on_a_held_out_task_says_that_it_leads_to_no_edit(project):
    assert "cannot lead to one" in project("skills", "comment", "tasks.json", "red-3", "--say", "No.", "--yes").stderr
