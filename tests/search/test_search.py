"""The search through the command line, with a scripted model and proposer."""

import json
import re
import time
from itertools import chain, count, groupby, repeat
from pathlib import Path

import pytest

TOPICS = ("refunds", "shipping", "sizes")
PROPOSER = ("--reflection-lm", "proposer")


def tasks(each=3, **extra):
    return [
        {
            "id": f"{topic[:2]}{n}",
            "prompt": f"Question {n} on {topic}",
            "expect_contains": "RIGHT",
            "split": "held-in",
            **extra,
        }
        for topic in TOPICS
        for n in range(each)
    ]


def answer(system, prompt):
    """It knows sizes. Each other topic needs its rule, and a rule that says to skip a topic breaks it."""
    topic = prompt.split()[-1]
    knows = (topic == "sizes" or f"Explain {topic}" in system) and f"skip {topic}" not in system
    return "RIGHT" if knows else f"I know nothing of {topic}."


def edits(*texts):
    return json.dumps({"edits": [{"op": "append", "text": text, "why": f"Because: {text}"} for text in texts]})


def in_turn(*replies):
    script = chain(replies, repeat(edits()))
    return lambda prompt: next(script)


def added(record):
    return [edit["text"].strip() for edit in record["edits"]]


def test_each_edit_is_staged_with_the_tasks_that_it_fixes(shop):
    project = shop(tasks(), answer, in_turn(edits("- Explain refunds.", "- Explain shipping.")))
    record = project.optimize(*PROPOSER)
    evidence = {edit["text"].strip(): sorted(edit["fixes"]) for edit in record["edits"]}
    assert evidence == {"- Explain refunds.": ["re0", "re1", "re2"], "- Explain shipping.": ["sh0", "sh1", "sh2"]}
    assert all(edit["tested"] and edit["tokens"] > 0 and edit["why"].startswith("Because") for edit in record["edits"])
    assert record["stop_reason"] == "no failure that it may see was left to fix"
    assert record["total_metric_calls"] < record["metadata"]["max_metric_calls"]


def test_the_proposer_sees_the_skill_its_failures_and_its_passes_but_no_held_out_task(shop):
    unseen = {"id": "unseen", "prompt": "Secret question on refunds", "expect_contains": "RIGHT", "split": "held-out"}
    project = shop([*tasks(reference="A model answer."), unseen], answer, in_turn(edits("- Explain refunds.")))
    project.optimize(*PROPOSER)
    first, second = project.proposer_prompts[:2]
    for part in ("name: shop", "on refunds", "I know nothing of shipping.", 'contain "RIGHT"', "A model answer."):
        assert part in first
    assert first.count("on sizes") == 3 and "no tools" in first
    assert "+ - Explain refunds.\nResult: better on 3 and worse on 0" in second
    assert "so far leave" not in first and "so far leave 39 of those lines" in second
    assert not any("Secret" in prompt for prompt in project.proposer_prompts)


def test_an_edit_that_rides_along_is_pruned(shop):
    project = shop(tasks(), answer, in_turn(edits("- Explain refunds.", "- Mind the refunds.")))
    (edit,) = project.optimize(*PROPOSER)["edits"]
    assert (edit["text"], edit["fixes"], edit["tested"]) == ("- Explain refunds.\n", ["re0", "re1", "re2"], 3)


def test_a_break_goes_back_to_the_proposer_with_its_edit(shop):
    def propose(prompt):
        if "- Explain refunds.\n" in prompt:
            return edits()
        repairing = "skip sizes" in prompt and "I know nothing of sizes." in prompt
        return edits("- Explain refunds." if repairing else "- Explain refunds, and skip sizes.")

    record = shop(tasks(), answer, propose).optimize(*PROPOSER)
    assert added(record) == ["- Explain refunds."]
    (guilty,) = [entry for entry in record["candidates"] if entry["broke"]]
    assert "skip sizes" in guilty["change"] and guilty["broke"][0].startswith("si")


def touchy(word, task):
    return lambda system, prompt: "No." if word in system and prompt == task else answer(system, prompt)


def test_a_net_gain_with_a_break_is_climbed_on_and_then_mended(shop):
    warm = "- Explain shipping warmly."

    def propose(prompt):
        if "BROKEN" in prompt:
            return json.dumps({"edits": [{"op": "replace", "anchor": warm, "text": "- Explain shipping."}]})
        return edits(warm, "- Explain refunds.")

    record = shop(tasks(12), touchy("warmly", "Question 7 on sizes"), propose).optimize(*PROPOSER)
    assert sorted(added(record)) == ["- Explain refunds.", "- Explain shipping."]
    assert record["best_score"] == 1


def test_a_break_that_the_proposer_cannot_mend_is_traced_to_its_edit(shop):
    replies = in_turn(edits("- Explain refunds.", "- Explain shipping warmly."))
    record = shop(tasks(12), touchy("warmly", "Question 7 on sizes"), replies).optimize(*PROPOSER)
    assert added(record) == ["- Explain refunds."]


def test_a_check_that_is_lost_in_a_failing_task_is_repaired_too(shop):
    def reply(system, prompt):
        return answer(system, prompt) + ("" if "briskly" in system and "shipping" in prompt else " Thanks.")

    both = [task | {"expect_contains": ["RIGHT", "Thanks"]} for task in tasks()]
    both += [task | {"id": task["id"] + "b", "prompt": f"Another {task['prompt']}"} for task in both[:3]]
    replies = in_turn(edits("- Explain refunds.", "- Answer briskly."))
    assert added(shop(both, reply, replies).optimize(*PROPOSER)) == ["- Explain refunds."]


def test_one_bad_edit_does_not_sink_the_others_of_its_proposal(shop):
    replies = in_turn(edits("- Explain refunds.", "- Always skip sizes."))
    assert added(shop(tasks(), answer, replies).optimize(*PROPOSER)) == ["- Explain refunds."]


def test_a_rejected_edit_is_shown_to_the_proposer_and_does_not_race_again(shop):
    project = shop(tasks(), answer, lambda prompt: edits("- Mind the refunds."))
    record = project.optimize(*PROPOSER)
    assert record["verdict"] == "unchanged"
    assert "+ - Mind the refunds.\nResult: better on 0 and worse on 0 of 6" in project.proposer_prompts[1]
    assert sum("Mind" in system for system, _ in project.rollouts) == 10
    assert "tried already" in record["stop_reason"]


def test_a_good_edit_that_was_unlucky_once_is_not_dropped(shop):
    unlucky = {task["prompt"] for task in tasks() if "refunds" in task["prompt"]}

    def reply(system, prompt):
        if "Explain" in system and prompt in unlucky:
            unlucky.remove(prompt)
            return "Not now."
        return answer(system, prompt)

    few = [task for task in tasks() if "shipping" not in task["prompt"]]
    project = shop(few, reply, in_turn(edits("- Explain refunds.")))
    record = project.optimize(*PROPOSER)
    assert not unlucky and (added(record), record["advice"]) == (["- Explain refunds."], "adopt")


def test_a_chance_failure_on_a_passing_task_does_not_drop_a_good_edit(shop):
    unlucky = {task["prompt"] for task in tasks() if "sizes" in task["prompt"]}

    def reply(system, prompt):
        if "Explain" in system and prompt in unlucky:
            unlucky.remove(prompt)
            return "Not now."
        return answer(system, prompt)

    few = [task for task in tasks() if task["id"] == "re0" or "sizes" in task["prompt"]]
    record = shop(few, reply, in_turn(edits("- Explain refunds."))).optimize(*PROPOSER)
    assert not unlucky and added(record) == ["- Explain refunds."]


def test_after_one_look_at_everything_an_edit_must_fix_failures_that_it_was_not_shown(shop):
    def patched(system, prompt):
        return "RIGHT" if f"case {prompt.split()[1]}." in system else answer(system, prompt)

    def propose(prompt):
        shown = re.findall(r"Question (\d+) on shipping", prompt)
        if "one look at all the evidence" in prompt:
            return edits("- Explain refunds.")
        if "was not shown" in prompt:
            return edits("- Explain shipping.")
        return edits(" ".join(f"Know case {number}." for number in shown))

    project = shop(tasks(12), patched, propose)
    record = project.optimize(*PROPOSER)
    first, second = (prompt.count("Why it failed") for prompt in project.proposer_prompts[:2])
    assert (first, second) == (24, 6)
    assert added(record) == ["- Explain refunds.", "- Explain shipping."]
    assert [entry["fate"] for entry in record["candidates"] if "Know case" in entry["change"]] == ["rejected"]


def test_a_child_gets_no_credit_for_failures_that_its_parent_had_fixed(shop):
    mostly_refunds = [task for task in tasks(48) if "refunds" in task["prompt"] or int(task["id"][2:]) < 8]
    record = shop(mostly_refunds, answer, in_turn(edits("- Explain refunds."), edits("- Mind it."))).optimize(*PROPOSER)
    assert [entry["fate"] for entry in record["candidates"] if "+ - Mind it" in entry["change"]] == ["rejected"]


def test_a_broad_edit_that_loses_a_task_is_weighed_on_all_of_its_gains(shop):
    def reply(system, prompt):
        if "Think" not in system:
            return answer(system, prompt)
        if "sizes" in prompt:
            return "No." if prompt.split()[1] in "01" else "RIGHT"
        return "RIGHT" if int(prompt.split()[1]) % 4 == 0 else "No."

    few_passes = [task for task in tasks(12) if "sizes" not in task["prompt"] or int(task["id"][2:]) < 6]
    project = shop(few_passes, reply, in_turn(edits("- Think.")))
    record = project.optimize(*PROPOSER)
    assert "better on 6 and worse on 2" in project.proposer_prompts[1]
    assert sorted(record["trade"]["held_in"]["broken"]) == ["si0", "si1"]


def test_the_climb_stops_when_its_steps_no_longer_pay(shop):
    numbers = count()
    few_failures = [task for task in tasks(36) if "sizes" in task["prompt"] or task["id"] in ("re0", "re1")]
    project = shop(few_failures, answer, lambda prompt: edits(f"- Mind point {next(numbers)}."))
    record = project.optimize(*PROPOSER, "--acceptance", "improvement_or_equal")
    assert "in a row gained nothing" in record["stop_reason"]
    assert record["total_metric_calls"] < record["metadata"]["max_metric_calls"] * 0.6


def test_pruning_goes_on_when_the_search_has_spent_its_rollouts(shop):
    project = shop(tasks(), answer, in_turn(edits("- Explain refunds.", "- Mind the refunds.")))
    record = project.optimize(*PROPOSER, "--max-metric-calls", "9")
    assert (added(record), record["total_metric_calls"]) == (["- Explain refunds."], 9)
    resumed = project.optimize(*PROPOSER, "--resume", "latest")
    assert (added(resumed), resumed["total_rollouts"]) == (added(record), record["total_rollouts"])


def test_the_rollouts_of_one_version_run_together(shop):
    project = shop(tasks(), answer, in_turn(edits("- Explain refunds.")))
    project.optimize(*PROPOSER, "--max-workers", "1")
    proving = ["Explain refunds" in system for system, _ in project.rollouts[9 + 9 :]]
    assert len(proving) >= 12 and len(list(groupby(proving))) <= 4


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("- Explain refunds for TCK-100.", "copies the id"),
        ("- Explain refunds, as in question 1 on refunds.", "memorises the input of task TCK-101"),
        ("- Be polite.", "changes nothing"),
    ],
)
def test_the_proposer_and_the_user_are_told_why_edits_were_dropped(shop, text, why):
    named = [task | {"id": f"TCK-10{n}"} for n, task in enumerate(tasks())]
    project = shop(named, answer, lambda prompt: edits(text))
    record = project.optimize(*PROPOSER)
    assert why in project.proposer_prompts[1] and why in record["summary"]
    assert why in Path(record["output_dir"], "report.md").read_text()
    assert len(set(project.proposer_prompts)) == len(project.proposer_prompts) == 4
    assert record["total_metric_calls"] == 0


def test_rewording_an_edit_into_the_twin_of_another_leaves_one(shop):
    twin = {"op": "replace", "anchor": "- Explain refunds, always.", "text": "- Explain refunds."}
    mend = json.dumps({"edits": [twin, {"op": "append", "text": "- Explain shipping."}]})
    project = shop(tasks(), answer, in_turn(edits("- Explain refunds.", "- Explain refunds, always."), mend))
    project.optimize(*PROPOSER)
    assert max(system.count("- Explain refunds.") for system, _ in project.rollouts) == 1


def test_edits_out_of_bounds_cost_nothing(shop):
    rename = {"op": "replace", "anchor": "name: shop", "text": "name: Explain refunds"}
    project = shop(tasks(), answer, in_turn(json.dumps({"edits": [rename]}), edits("- Explain refunds.\n" * 50)))
    record = project.optimize(*PROPOSER)
    assert [entry["fate"] for entry in record["candidates"] if entry["change"]] == ["dropped", "dropped"]
    assert record["total_metric_calls"] == 0


def test_a_proposer_that_cannot_be_read_is_named_as_the_reason(shop):
    record = shop(tasks(), answer, lambda prompt: "Try harder!").optimize(*PROPOSER)
    assert record["verdict"] == "unchanged"
    assert "the reply could not be used: it holds no edits" in record["stop_reason"]


def test_nothing_to_fix_calls_no_proposer(shop):
    project = shop(tasks(), lambda system, prompt: "RIGHT", in_turn())
    assert "nothing to fix" in project.optimize(*PROPOSER)["summary"]
    assert project.proposer_prompts == []


def test_hints_become_rules_with_no_model(shop):
    hinted = [
        task | {"checks": [{"contains": "RIGHT", "hint": f"Explain {task['prompt'].split()[-1]}."}]} for task in tasks()
    ]
    record = shop(hinted, answer).optimize("--reflection-lm", "none")
    assert sorted(added(record)) == ["- Explain refunds.", "- Explain shipping."]
    assert {edit["origin"] for edit in record["edits"]} == {"hint"}


def test_examples_are_tried_together_labelled_and_earn_no_credit_on_their_own_tasks(shop):
    def imitator(system, prompt):
        return "RIGHT" if system.count("Example output: RIGHT") >= 2 else "Pardon?"

    record = shop(tasks(reference="RIGHT"), imitator).optimize("--reflection-lm", "none")
    examples = {edit["example_of"] for edit in record["edits"]}
    assert len(examples) == 2
    assert record["best_score"] == 7 / 9
    assert not examples & set(record["held_in"]["fixed"])
    assert "Worked example" in Path(record["output_dir"], "report.md").read_text()


def test_an_example_that_fixes_only_its_own_task_is_no_gain(shop):
    def parrot(system, prompt):
        return "RIGHT" if prompt in system else "Pardon?"

    project = shop(tasks(reference="RIGHT"), parrot)
    assert project.optimize("--reflection-lm", "none")["verdict"] == "unchanged"
    assert max(system.count("Example output") for system, _ in project.rollouts) == 3


def test_acceptance_decides_whether_a_tie_is_built_on(shop):
    def two_step(system, prompt):
        return answer(system if "Know the shop" in system else "", prompt)

    def propose(prompt):
        return edits("- Explain refunds." if "\n- Know the shop.\n" in prompt else "- Know the shop.")

    project = shop(tasks(), two_step, propose)
    assert added(project.optimize(*PROPOSER)) == []
    record = project.optimize(*PROPOSER, "--acceptance", "improvement_or_equal")
    assert added(record) == ["- Know the shop.", "- Explain refunds."]


def test_the_prompt_is_a_template_that_users_can_replace(shop):
    project = shop(tasks(), answer, in_turn(edits("- Explain refunds.")))
    (project.root / "SKILL.md").write_text("Say {{ 6 * 7 }} and {% raw %}.\n")
    (project.root / "mine.j2").write_text("MINE {{ text }} {{ failures | length }}")
    project.optimize(*PROPOSER, "--proposer-template", "mine.j2", "--minibatch-size", "2")
    assert project.proposer_prompts[0] == "MINE Say {{ 6 * 7 }} and {% raw %}. 2"


def test_a_faulty_template_is_refused_before_anything_is_spent(shop):
    project = shop(tasks(), answer, in_turn())
    (project.root / "mine.j2").write_text("{{ skil }}")
    project.optimize(*PROPOSER, "--proposer-template", "mine.j2")
    assert project.code == 1
    assert "mine.j2" in project.stderr and "skil" in project.stderr
    assert project.rollouts == []


@pytest.mark.parametrize(("words", "cut"), [(1_000, False), (20_000, True)])
def test_outputs_reach_the_proposer_whole_where_they_fit_its_budget(shop, words, cut):
    project = shop(tasks(), lambda system, prompt: "word " * words, in_turn())
    project.optimize(*PROPOSER, "--max-candidate-proposals", "1")
    (prompt,) = project.proposer_prompts
    assert ("characters cut" in prompt) == cut
    assert prompt.count("Why it failed") == 3 and len(prompt) < 30_000


def test_with_a_proposer_a_hint_is_a_lead_and_no_edit(shop):
    hinted = [task | {"checks": [{"contains": "RIGHT", "hint": "Know your stuff."}]} for task in tasks()]
    project = shop(hinted, answer, in_turn(edits("- Explain refunds.", "- Explain shipping.")))
    project.optimize(*PROPOSER)
    assert "Know your stuff." in project.proposer_prompts[0]
    assert not any("Know your stuff." in system for system, _ in project.rollouts)


def test_hints_take_over_from_a_proposer_that_is_no_use(shop):
    hinted = [task | {"checks": [{"contains": "RIGHT", "hint": "Explain refunds."}]} for task in tasks()]
    assert added(shop(hinted, answer, lambda prompt: "Try harder!").optimize(*PROPOSER)) == ["- Explain refunds."]


def test_a_net_gain_that_cannot_be_repaired_is_offered_as_a_trade(shop, cli):
    project = shop(
        tasks(), touchy("refunds", "Question 0 on sizes"), in_turn(edits("- Explain refunds.", "- Explain shipping."))
    )
    record = project.optimize(*PROPOSER)
    assert added(record) == ["- Explain shipping."]
    assert record["trade"]["held_in"]["broken"] == ["si0"]

    calls = record["total_metric_calls"], len(project.proposer_prompts)
    traded = cli(
        "skills", "optimize", "--resume", "latest", "--live", "--allow-regressions", "--json", cwd=project.root
    ).json
    assert sorted(added(traded)) == ["- Explain refunds.", "- Explain shipping."]
    assert traded["held_in"]["broken"] == ["si0"]
    assert (traded["total_metric_calls"], len(project.proposer_prompts)) == calls


def test_an_edit_that_was_hidden_by_another_gets_a_fair_trial_once_that_is_taken_back(shop):
    broad = "- Explain refunds, and skip shipping."
    narrowing = json.dumps({"edits": [{"op": "replace", "anchor": broad, "text": "- Explain refunds."}]})
    replies = in_turn(edits(broad), edits("- Explain shipping."), narrowing, edits("- Explain shipping."))
    assert added(shop(tasks(), answer, replies).optimize(*PROPOSER)) == ["- Explain refunds.", "- Explain shipping."]


def test_an_edit_that_makes_the_model_time_out_is_turned_down_and_the_run_goes_on(shop):
    def reply(system, prompt):
        if "Ponder" in system:
            time.sleep(0.5)
        return answer(system, prompt)

    replies = in_turn(edits("- Ponder for ever."), edits("- Explain refunds."))
    project = shop(tasks(1), reply, replies)
    record = project.optimize(*PROPOSER, "--timeout", "0.2")
    assert added(record) == ["- Explain refunds."]
    assert "could not be graded" in record["candidates"][1]["reason"]


def test_a_diagnosis_is_reported_and_ends_the_asking(shop, cli):
    diagnosis = "These tasks need a <b>search</b> tool."
    project = shop(tasks(), answer, lambda prompt: json.dumps({"edits": [], "diagnosis": diagnosis}))
    record = project.optimize(*PROPOSER)
    assert (record["diagnosis"], len(project.proposer_prompts)) == (diagnosis, 1)
    assert "These tasks need a" in Path(record["output_dir"], "report.md").read_text()
    assert "need a &lt;b&gt;search" in Path(record["output_dir"], "report.html").read_text()
    for command in (("optimize", "--resume", "latest", "--live"), ("review", "latest")):
        assert diagnosis in cli("skills", *command, cwd=project.root).stdout
