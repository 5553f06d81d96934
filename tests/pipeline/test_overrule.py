"""`skills overrule`: a person's ruling in the place of the judge's, with nothing spent."""

import json
import shlex

import pytest

import superqode_opt
from tests.support.fake_api import FakeApi

SKILL = "---\nname: notes\ndescription: Writes notes.\n---\nBe brief.\nUse plain words.\n"
RULE = "End with DONE."
TASKS = [
    *({"id": f"in{n}", "prompt": f"Note {n}", "split": "held-in", "expect_contains": "DONE"} for n in range(3)),
    *({"id": f"out{n}", "prompt": f"Memo {n}", "split": "held-out", "expect_contains": "DONE"} for n in range(8)),
]
KIND = {"id": "kind", "prompt": "Greet", "checks": [{"contains": "ok"}, {"judge": "It is kind."}]}
RULING = ("skills", "overrule", "latest", "kind", "--side", "candidate", "--why", "I <read> it.")


@pytest.fixture
def finished(cli, tmp_path):
    """A run in which the judge passes the baseline, and says `holds` of the candidate."""
    grade = {}

    def model(call):
        if call.model == "proposer":
            return json.dumps({"edits": [{"op": "append", "text": RULE, "why": "It is asked for."}]})
        if call.model == "judge":
            return json.dumps({"rulings": [{"holds": grade["holds"] if "DONE" in call.prompt else True}]})
        return "ok DONE" if RULE in call.system else "ok"

    with FakeApi(model) as api:

        def run(*words):
            return cli(*words, cwd=tmp_path, env={"OPENAI_BASE_URL": api.url})

        def finish(holds, split="held-out", command="optimize", more=()):
            grade["holds"] = holds
            (tmp_path / "notes").mkdir(exist_ok=True)
            (tmp_path / "notes/SKILL.md").write_text(SKILL)
            (tmp_path / "new.md").write_text(f"{SKILL}{RULE}\n")
            (tmp_path / "t.json").write_text(json.dumps([*TASKS, KIND | {"split": split}]))
            words = ("skills", "optimize", "./notes", "--reflection-lm", "proposer")
            if command == "stage":
                words = ("skillopt", "stage", "--baseline", "./notes", "--candidate", "new.md")
            flags = ("--tasks", "t.json", "--model", "openai/m", "--judge-lm", "judge", "--live", "--json")
            report = run(*words, *flags, *more, "--output", "run", "--force").json
            api.calls.clear()
            return report

        finish.run, finish.api = run, api
        yield finish


@pytest.mark.parametrize(("holds", "judge"), [(False, "too_strict"), ("cannot tell", "undecided")])
def test_a_ruling_changes_the_verdict_and_every_report_shows_it(finished, tmp_path, holds, judge):
    before = finished(holds)
    result = finished.run(*RULING, "--check", "2", "--pass", "--json")
    assert (before["verdict"] == "improved", result.json["verdict"], result.code) == (False, "improved", 0)
    assert (finished.api.calls, result.json["total_rollouts"]) == ([], before["total_rollouts"])
    for name in ("report.json", "report.md", "report.html"):
        assert "A person ruled that the candidate passes check 2" in (tmp_path / "run" / name).read_text()
    assert "<read>" not in (tmp_path / "run/report.html").read_text()
    (agreement,) = finished.run("tasks", "audit", "--tasks", "t.json", "--json").json["judge_agreement"]
    assert (agreement["agreed"], agreement["rulings"], agreement[judge]) == (0, 1, ["kind"])


def test_a_ruling_takes_a_task_on_another_model_by_the_id_that_the_report_gives_it(finished):
    before = finished(False, more=("--also-model", "openai/other"))
    broken = before["held_out"]["broken"]
    assert broken == ["kind", "kind on openai/other"]
    for task_id in broken:
        result = finished.run("skills", "overrule", "latest", task_id, *RULING[4:], "--pass", "--json")
    assert (result.code, result.json["verdict"]) == (0, "improved")


def test_a_second_ruling_replaces_the_first_and_a_new_run_drops_both(finished, tmp_path, monkeypatch):
    finished(False)
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.setenv("OPENAI_BASE_URL", finished.api.url)
    ruling = {"side": "candidate", "why": "Read.", "root": tmp_path}
    verdicts = [superqode_opt.overrule("latest", "kind", passed=each, **ruling).verdict for each in (True, False)]
    assert verdicts == ["improved", "regressed"]
    assert "agreed with 1 of 1 ruling" in finished.run("tasks", "audit", "--tasks", "t.json").stdout
    assert "A person" not in json.dumps(finished(False))


def test_a_ruling_that_needs_samples_gives_the_command_that_draws_them(finished):
    assert finished(True)["verdict"] == "improved"
    result = finished.run(*RULING, "--fail")
    assert (result.code, finished.api.calls) == (1, [])
    stale = finished.run("skills", "review", "latest", "--json").json
    assert (stale["summary"].startswith("Out of date"), stale["adopt_command"], stale["advice"]) == (
        True,
        None,
        "measure",
    )
    refused = finished.run("skills", "adopt", "latest", "--yes")
    assert (refused.code, refused.stderr.splitlines()[-1]) == (1, result.stderr.splitlines()[-1])
    resumed = finished.run(*shlex.split(result.stderr.splitlines()[-1])[1:], "--json").json
    assert (resumed["verdict"], resumed["notes"][0].startswith("A person ruled")) == ("regressed", True)


def test_a_ruling_turns_a_proved_trade_into_a_winner_for_nothing(finished):
    assert finished(False, "held-in", "stage")["advice"] == "trade"
    ruled = finished.run(*RULING, "--pass", "--json").json
    assert (ruled["verdict"], ruled["advice"], ruled["trade"], finished.api.calls) == ("improved", "adopt", None, [])


def test_a_ruling_that_cannot_be_made_stores_nothing(finished, tmp_path):
    finished(False)
    for flags, message in [
        ((), "one of --pass and --fail"),
        (("--pass", "--check", "1"), '2 ("It is kind.")'),
        (("--pass", "--why", " "), "--why is empty"),
    ]:
        assert message in finished.run(*RULING, *flags).stderr
    (tmp_path / "notes/SKILL.md").write_text(f"{SKILL}More.\n")
    assert "the skill changed" in finished.run(*RULING, "--pass").stderr
    assert not (tmp_path / "run/rulings.json").exists()


def test_a_ruling_holds_for_a_revision_that_gives_the_same_answer(finished, tmp_path):
    finished(False)
    assert finished.run(*RULING, "--pass", "--json").json["verdict"] == "improved"
    (tmp_path / "mine.md").write_text(f"{SKILL}Please: {RULE}\n")
    revised = finished.run("skills", "revise", "latest", "--from", "mine.md", "--live", "--json").json
    assert (revised["verdict"], [ruling["task"] for ruling in revised["rulings"]]) == ("improved", ["kind"])
    assert "1 ruling by a person" in finished.run("tasks", "audit", "--tasks", "t.json").stdout
