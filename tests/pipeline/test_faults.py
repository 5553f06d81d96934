"""Each of the referee's faults, in each command that gates."""

import shlex
from itertools import takewhile

import pytest

from tests.pipeline.project import behave, is_task, prompt, result_of
from tests.support.fake_api import DROP, HANG, Answer, Raw, failure

FAULTS = [401, 429, 500, "hang"]
REPLIES = {401: failure(401, "go away"), 429: failure(429, "go away", retry_after=0), 500: failure(500, "go away")}
REPLIES |= {"hang": HANG, "drop": DROP}


def timeout_for(kind):
    return ("--timeout", "0.2") if kind == "hang" else ()


def counts_agree(run, served, kind):
    """On a busy machine, a short timeout also drops replies that the server has counted."""
    reported, counted = run.json["total_rollouts"], served.stats()["rollouts"]
    return 0 < reported <= counted if kind == "hang" else reported == counted


def command(name, served):
    (served.root / "new.md").write_text(served.world.harmless())
    (served.root / "variant.yaml").write_text(served.harness_path.read_text().replace("tickets.", "tickets well."))
    words = {
        "optimize": "skills optimize house-style --harness harness.yaml --reflection-lm reflector",
        "eval": "harness eval --spec harness.yaml --variant variant.yaml",
        "check": "skillopt check --baseline house-style --candidate new.md --harness harness.yaml",
    }
    small_search = ("--max-metric-calls", 12) if name == "optimize" else ()
    return (*words[name].split(), *small_search, "--tasks", "eval-tasks.yaml", "--live", "--json")


@pytest.mark.parametrize("kind", FAULTS)
@pytest.mark.parametrize("name", ["optimize", "eval", "check"])
def test_an_outage_never_passes_a_gate(cli, referee, name, kind):
    served = referee(held_in=6, held_out=2)
    served.faults(kind=kind, after=4 if name == "optimize" else 14, retry_after=0)
    run = cli(*command(name, served), "--allow-regressions", *timeout_for(kind), cwd=served.root)
    assert run.code == 1 and run.json.get("verdict") is None and not run.json.get("ok")
    assert ("gave no answer" if kind == "hang" else "injected fault") in run.stdout
    assert not list(served.root.rglob("report.json"))
    if name == "optimize":
        served.faults()
        resumed = cli(*shlex.split(run.stderr.splitlines()[-1])[1:], "--json", "--timeout", "60", cwd=served.root)
        assert resumed.code == 0 and counts_agree(resumed, served, kind)


@pytest.mark.parametrize("name", ["optimize", "eval", "check"])
def test_a_bad_key_stops_at_once(cli, referee, name):
    served = referee(held_in=30, held_out=10)
    served.faults(kind=401)
    assert cli(*command(name, served), "--max-workers", "4", cwd=served.root).code == 1
    assert served.stats()["faults"] <= 4


@pytest.mark.parametrize("kind", FAULTS[1:])
@pytest.mark.parametrize("name", ["optimize", "eval", "check"])
def test_a_passing_fault_is_retried_and_not_counted(cli, referee, name, kind):
    served = referee(held_in=6, held_out=2)
    served.faults(kind=kind, after=3, count=2, retry_after=0)
    run = cli(*command(name, served), "--timeout", 1 if kind == "hang" else 60, cwd=served.root)
    assert run.code == 0 and served.stats()["faults"] == 2
    assert counts_agree(run, served, kind)


@pytest.mark.parametrize("kind", FAULTS)
def test_the_referees_faults_stop_the_proposer_too(cli, referee, kind):
    served = referee(held_in=6, held_out=2)
    assert cli(*command("optimize", served), "--output", "clean", cwd=served.root).code == 0
    journal = served.root / "clean/journal.jsonl"
    journal.write_text("".join(takewhile(lambda line: '"proposal"' not in line, journal.read_text().splitlines(True))))
    (served.root / "clean/finalists.json").unlink()
    (served.root / "clean/report.json").unlink()
    served.faults(kind=kind, retry_after=0)
    run = cli("skills", "optimize", "--resume", "clean", "--live", *timeout_for(kind), cwd=served.root)
    assert run.code == 1 and "The proposer (openai/reflector) failed" in run.stderr
    assert served.stats()["faults"] in {401: [1], "hang": [1, 2, 3]}.get(kind, [6])


@pytest.mark.parametrize("kind", [429, 500, "hang", "drop"])
def test_a_passing_fault_of_the_proposer_changes_nothing(project, kind):
    expected, faults = result_of(project.optimize()), [REPLIES[kind]]
    project.api.handler = lambda call: faults.pop() if faults and not is_task(call) else behave(call)
    assert result_of(project.optimize("--timeout", 1 if kind == "hang" else 60)) == expected and not faults


def test_one_filtered_prompt_costs_a_proposal_and_three_in_a_row_stop_the_run(project):
    filtered = failure(400, "blocked by the content filter")
    faults = [filtered]
    project.api.handler = lambda call: faults.pop() if faults and not is_task(call) else behave(call)
    run = project.optimize()
    assert run.json["verdict"] == "improved" and "content filter" in run.stderr
    faults += [filtered] * 3
    run = project.optimize()
    assert run.code == 1 and "content filter" in run.json["errors"][0]


@pytest.mark.parametrize("spoil", [lambda text: Answer(text, truncated=True), lambda text: text[:-5]])
def test_a_cut_proposal_is_never_a_candidate(project, spoil):
    project.api.handler = lambda call: behave(call) if is_task(call) else spoil(behave(call))
    report = project.optimize().json
    assert report["verdict"] == "unchanged" and "reply could not be used" in report["summary"]
    assert len({call.system for call in project.api.calls if is_task(call)}) == 1


def test_a_baseline_that_met_errors_can_be_resumed_once_the_server_is_mended(project):
    project.api.handler = lambda call: Raw(b"<html>down</html>") if call.prompt == prompt("unit", 0) else behave(call)
    run = project.optimize()
    assert run.code == 1 and "cannot be measured on unit-0" in run.stderr
    project.api.handler = behave
    report = project.follow(run.stderr).json
    assert (report["verdict"], report["total_rollouts"]) == ("improved", project.rollouts)


def test_an_error_on_a_held_out_task_proves_nothing_until_it_is_run_again(project):
    project.api.handler = lambda call: Raw(b"<html>down</html>") if call.prompt == prompt("date", 5) else behave(call)
    report = project.optimize().json
    assert report["verdict"] == "inconclusive" and "could not be measured (date-5)" in report["summary"]
    assert not report["metadata"]["heldout_gate"]["passed"]
    assert (report["advice"], report["adopt_command"]) == ("measure", None)
    project.api.handler, spent = behave, project.rollouts
    resumed = project.follow(report["advice_command"]).json
    assert resumed["verdict"] == "improved" and project.rollouts == spent + 2 + resumed["spend"]["rollouts"]["confirm"]


def test_odd_characters_in_replies_break_nothing(project):
    def handler(call):
        if not is_task(call):
            return behave(call).replace('"why": "', '"why": "\\ud83d\\u001b[2J')
        return behave(call) + "\x00\x1b[2J\u2028\r\x85" + "\ud83d" * (call.prompt == prompt("date", 5))

    project.api.handler = handler
    run = project.optimize()
    assert run.code == 0 and run.json["best_score"] == 1
    assert project.resume().json["diff"] == run.json["diff"]
    assert "\x1b" not in (project.journal.parent / "report.md").read_text()


def test_keys_never_reach_the_run_folder(project):
    key, password = "sk-dummy-0123456789", "dummy-password"
    project.write_spec(base_url=project.api.url.replace("//", f"//user:{password}@"))
    echo = failure(400, f"cannot serve {key} {password}")
    project.api.handler = lambda call: echo if call.prompt == prompt("date", 5) else behave(call)
    run = project.optimize("--cache-evaluation", env={"OPENAI_API_KEY": key})
    written = "".join(path.read_text("latin-1") for path in (project.root / ".superqode").rglob("*") if path.is_file())
    assert "cannot serve" in written
    assert not [secret for secret in (key, password) if secret in written + run.stdout + run.stderr]
