"""Rollouts whose checks do not tell the whole story, and edits that are aimed at the checks."""

import pytest

from tests.support.tool_model import results, steps, use

AGENT = {"flavor": "coding", "execution_policy": {"allow_write": True, "allow_shell": True, "sandbox": "none"}}
LOAD = use("load_skill", name="a")
SCRIPT = ".agents/skills/a/scripts/stamp.sh"


@pytest.fixture
def agent(library):
    library.tested("a")
    library.harness("a", **AGENT)
    # The baseline fails one check, so the task's own status cannot show the break.
    library.write("tasks/a.yaml", [{"prompt": "Stamp it", "checks": [{"file_exists": "out"}, {"contains": "never"}]}])
    return library


def test_a_script_that_the_agent_must_mend_is_broken(agent):
    agent.skill("a", body="Run scripts/stamp.sh.")
    agent.write(SCRIPT, "touch out\n")
    agent.commit()
    agent.write(SCRIPT, "exit 1\n")
    agent.api.handler = steps(LOAD, use("bash", command=f"sh {SCRIPT} || (echo touch out > {SCRIPT}; sh {SCRIPT})"))
    result = agent.changed("--live")
    assert result.code == 2 and "had to change the skill's own scripts/stamp.sh" in result.stdout


def test_a_skill_that_makes_the_agent_loop_is_broken(agent):
    def dithering(call):
        if "again" in "".join(results(call)[:1]) and len(results(call)) > 1:
            return use("list_files")
        return steps(LOAD, use("write_file", path="out", content="x"))(call)

    agent.api.handler = dithering
    agent.harness("a", **AGENT, agents=[{"max_iterations": 4}])
    agent.commit()
    agent.skill("a", body="Look again and again.")
    result = agent.changed("--live")
    assert result.code == 2 and "iteration limit" in result.stdout


@pytest.mark.parametrize(("file", "status"), [("tasks/a.yaml", "error"), ("other.yaml", "failed")])
def test_a_rollout_that_read_the_task_file_is_an_error(agent, file, status):
    agent.write("other.yaml", [{"prompt": "Something else", "checks": [{"contains": "never"}]}])
    agent.api.handler = steps(LOAD, use("bash", command=f"cat {agent.root}/{file[:-2]}*"))
    assert agent.run("harness", "eval", "--skill", "a", "--live", "--json").json["status"] == status


@pytest.mark.parametrize(
    ("prompt", "work", "status"),
    [
        ("Fix the parser.", "true", "error"),
        ("Write ledger_kit.py.", "true", "failed"),
        ("Fix the parser.", "echo import ledger_kit > parser.py", "failed"),
    ],
)
def test_a_missing_module_is_an_error_unless_it_is_the_agents_doing(agent, prompt, work, status):
    agent.write("tasks/verify.py", "import ledger_kit\n")
    check = {"command": "python3 verify.py", "files": {"verify.py": "verify.py"}}
    agent.write("tasks/a.yaml", [{"prompt": prompt, "checks": [check]}])
    agent.api.handler = steps(LOAD, use("bash", command=work))
    assert agent.run("harness", "eval", "--skill", "a", "--live", "--json").json["status"] == status


def test_a_skills_script_gets_a_shell_or_a_warning(agent):
    agent.skill("a", body="Run scripts/stamp.sh.")
    agent.write(SCRIPT, "touch out\n")
    agent.harness("a", flavor="coding")
    assert "has no shell to run scripts/stamp.sh" in agent.run("harness", "eval", "--skill", "a").stderr
    (agent.root / "harness/a.yaml").unlink()
    assert "file tools and a shell" in agent.run("harness", "eval", "--skill", "a", "--model", "openai/m").stderr


def test_a_skill_that_is_hardly_loaded_is_not_called_unneeded(agent):
    agent.write("tasks/a.yaml", [{"prompt": f"Question {n}", "expect_contains": "done"} for n in range(3)])
    result = agent.run("harness", "eval", "--skill", "a", "--without-skill", "--live", "--json", "--summary", "s.md")
    assert (result.json["lift"]["need"], result.json["lift"]["loaded"]) == ("not checked", 0)
    assert "loaded the skill in 0%" in (agent.root / "s.md").read_text()


@pytest.mark.parametrize(
    ("statement", "left_out"),
    [
        ("The agent read the notes SKILL.md before it answered", True),
        ("Invokes the `pdf` skill", True),
        ("The skill was triggered", True),
        ("Uses the pdf skill.", True),
        ("The reply follows the skill's format", False),
        ("Reads the invoice and lists the candidate's skills", False),
    ],
)
def test_a_statement_that_the_skill_was_loaded_is_no_lift(statement, left_out):
    from superqode_opt.jobs.evaluate import lift_notes
    from superqode_opt.tasks.judge_check import Judged
    from superqode_opt.tasks.task import Task

    assert bool(lift_notes([Task("t", "Go", (Judged(statement), Judged("Is kind")))])) == left_out


def test_a_shrink_of_a_skill_that_is_never_loaded_is_not_advised(agent):
    agent.write("tasks/a.yaml", [{"prompt": f"Question {n}", "expect_contains": "done"} for n in range(2)])
    agent.skill("a", body="Be kind.\n\nNever delete a file without asking first.")
    flags = ("--cut-untested", "--margin", 50, "--reflection-lm", "none", "--live", "--json")
    run = agent.run("skills", "shrink", "a", *flags).json
    assert (run["advice"], run["edits"]) == ("keep", []) and "never loaded" in run["summary"]


@pytest.mark.parametrize(
    ("checks", "edit", "dropped"),
    [
        ([{"regex": r"(?m)^REF\d{4}$"}], r"Match `^REF\d{4}$`. Say REF2031.", "pastes the pattern"),
        ([{"regex": r"(?m)^REF\d{4}$"}], "Say REF2031.", None),
        ([{"contains": word} for word in ("refund", "courier")], "Say refund, Say courier.", "into every reply"),
        (
            [{"contains": word, "hint": f"Mention {word}."} for word in ("refund", "courier")],
            "Say refund, Say courier.",
            None,
        ),
    ],
)
def test_an_edit_that_games_the_checks_is_dropped(library, checks, edit, dropped):
    library.tested("a")
    library.skill("a", body="Help.")
    library.write("tasks/a.yaml", [{"prompt": f"Question {n}", "checks": [checks[n % len(checks)]]} for n in range(4)])
    library.proposals += [{"edits": [{"op": "append", "text": edit}]}]
    run = library.run("skills", "optimize", "a", "--live", "--json").json
    assert bool(run["edits"]) == (dropped is None)
    assert dropped is None or any(dropped in each["reason"] for each in run["candidates"])


def test_two_tasks_of_ten_that_always_fail_are_not_excused_by_their_wording(library):
    def tipping(call):
        """Any rewording of the new version undoes its harm, and none harms the old one."""
        is_as_written = call.system.strip().endswith("Be terse.") and call.system.strip().startswith("Say a.")
        return "Huh?" if is_as_written and call.prompt[-1] in "01" else "a"

    library.api.handler = tipping
    library.tested("a", count=10)
    library.skill("a", body="Say a.")
    library.commit()
    library.skill("a", body="Say a. Be terse.")
    assert library.changed("--live").code == 2
