import json
import re
from collections import Counter
from pathlib import Path

from tests.pipeline.project import behave, is_task, prompt, result_of, rule


def breaking(victim):
    """Any edit at all breaks this one task."""

    def handler(call):
        edited = is_task(call) and (rule("unit") in call.system or rule("link") in call.system)
        return "garbled" if edited and call.prompt == victim else behave(call)

    return handler


def test_a_real_gain_is_improved_and_the_live_skill_is_left_alone(project):
    before = project.skill.read_text()
    report = project.optimize().json
    assert report["verdict"] == "improved" and "33% to 100% passed (p = 0.016)" in report["summary"]
    assert report["total_rollouts"] == project.rollouts == sum(report["spend"]["rollouts"].values())
    assert project.skill.read_text() == before and rule("unit") in Path(report["staged_skill_path"]).read_text()
    assert not [call for call in project.api.calls if not is_task(call) and "number 5" in call.prompt]


def test_a_higher_mean_is_rejected_for_one_broken_task(project):
    project.api.handler = breaking(prompt("date", 1))
    (project.root / "new.md").write_text(project.skill.read_text() + rule("unit") + "\n")
    check = "skillopt check --baseline style/SKILL.md --candidate new.md --harness harness.yaml --tasks tasks.json"
    run = project.run(*check.split(), "--live", "--json")
    assert (run.code, run.json["regressions"], len(run.json["fixed"])) == (2, ["date-1"], 6)

    report = project.optimize().json
    assert (
        report["verdict"] == "unchanged" and Path(report["staged_skill_path"]).read_text() == project.skill.read_text()
    )
    assert any(candidate["broke"] == ["date-1"] for candidate in report["candidates"])


def test_a_blocked_net_gain_is_staged_with_no_new_search(project):
    project.write_tasks(held_in=10)
    victim = prompt("date", 7)
    project.api.handler = breaking(victim)
    # A search this small cannot see every task, so it is the gate that finds the break.
    blocked = project.optimize("--max-metric-calls", 4).json
    gain = blocked["trade"]
    assert blocked["verdict"] == "unchanged" and "it broke date-7" in blocked["summary"] and not blocked["held_out"]
    assert gain["held_in"]["best_score"] > blocked["baseline_score"]
    project.api.calls.clear()
    staged = project.resume("--allow-regressions").json
    assert staged["diff"] == gain["diff"] and "broke date-7" in staged["summary"] and staged["adopt_command"]
    assert not project.api.calls
    assert staged["total_metric_calls"] == blocked["total_metric_calls"]


def test_a_broken_held_out_task_is_regressed_and_exits_2(project):
    project.api.handler = breaking(prompt("date", 4))
    run = project.optimize()
    assert (run.code, run.json["verdict"], run.json["adopt_command"]) == (2, "regressed", None)
    assert "date-4" in run.json["summary"]


def test_too_few_held_out_tasks_are_warned_of_and_the_verdict_says_how_many_more(project):
    project.write_tasks(held_out=1)
    run = project.optimize()
    assert run.stderr.index("no gain can be shown") < run.stderr.index("Running the tasks:")
    needed = run.json["metadata"]["heldout_gate"]["more_tasks_needed"]
    assert run.json["verdict"] == "inconclusive" and f"about {needed} more" in run.json["summary"]
    project.write_tasks(held_out=1 - (-needed // 3))
    assert project.optimize().json["verdict"] == "improved"


def test_no_held_out_tasks_is_inconclusive_and_says_what_is_known(project):
    project.write_tasks(held_out=0)
    report = project.optimize().json
    assert report["verdict"] == "inconclusive"
    assert re.fullmatch(
        r"The candidate broke nothing. .* to 100% passed. It is untested on new tasks.", report["summary"]
    )


def test_a_search_says_why_it_stopped(project):
    assert "the budget ran out after 1 proposal" in project.optimize("--max-metric-calls", 1).json["stop_reason"]
    project.api.handler = lambda call: "well done"
    report = project.optimize().json
    assert report["verdict"] == "unchanged" and "nothing to fix" in report["summary"]


def test_a_held_out_task_that_repeats_a_held_in_one_is_named(project):
    file = json.loads(project.tasks.read_text())
    file["tasks"][-1]["prompt"] = prompt("link", 0)
    project.tasks.write_text(json.dumps(file))
    assert any("link-5 (as link-0)" in note for note in project.optimize().json["notes"])


def test_earlier_runs_on_the_same_held_out_tasks_are_counted(project):
    def earlier(run):
        return run.json["metadata"]["heldout_gate"]["earlier_runs"]

    project.optimize("--max-metric-calls", 0)  # It never reaches them.
    assert [earlier(project.optimize()), earlier(project.optimize("--output", "out")), earlier(project.resume())] == [
        0,
        1,
        1,
    ]
    assert any("2 earlier runs" in note for note in project.optimize().json["notes"])
    assert earlier(project.optimize("--output", "out", "--force")) == 3
    project.write_tasks(held_out=4)
    assert earlier(project.optimize()) == 4
    project.write_tasks(held_in=6)
    assert earlier(project.optimize()) == 0


def test_repeats_sample_each_side_that_often_and_name_the_flaky(project):
    asked = Counter()

    def handler(call):
        asked[call.system, call.prompt] += 1
        return "oops" if call.prompt == prompt("date", 5) and asked[call.system, call.prompt] == 2 else behave(call)

    project.api.handler = handler
    report = project.optimize("--repeats", 3, "--max-workers", 1).json
    assert [count for (_, text), count in asked.items() if text == prompt("unit", 4)] == [3, 3]
    assert report["held_out"]["flaky"] == ["date-5"] and report["verdict"] == "improved"


def test_the_cache_is_used_only_when_asked_for_and_only_for_the_same_harness(project):
    first = result_of(project.optimize("--cache-evaluation"))
    spent = project.rollouts
    again = project.optimize("--cache-evaluation").json
    assert spent == again["spend"]["cached_rollouts"] and again["total_rollouts"] == 0
    assert again["diff"] == first["diff"]
    assert project.optimize().json["total_rollouts"] == spent
    project.write_spec(max_tokens=77)
    assert project.optimize("--cache-evaluation").json["total_rollouts"] == spent
