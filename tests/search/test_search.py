"""The search through the command line, with a scripted model and proposer."""

import json
import shlex
from itertools import chain, product, repeat
from pathlib import Path
from string import ascii_lowercase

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
    assert record["stop_reason"] == "no held-in failure was left to fix"
    assert record["total_metric_calls"] < record["metadata"]["max_metric_calls"]


def test_the_proposer_sees_the_skill_and_each_failure_but_no_held_out_task(shop):
    unseen = {"id": "unseen", "prompt": "Secret question on refunds", "expect_contains": "RIGHT", "split": "held-out"}
    project = shop([*tasks(), unseen], answer, in_turn(edits("- Explain refunds.")))
    project.optimize(*PROPOSER)
    for part in ("name: shop", "- Be polite.", "on refunds", "I know nothing of shipping.", 'contain "RIGHT"'):
        assert part in project.proposer_prompts[0]
    assert not any("Secret" in prompt for prompt in project.proposer_prompts)


def test_an_edit_that_rides_along_is_pruned(shop):
    project = shop(tasks(), answer, in_turn(edits("- Explain refunds.", "- Mind the refunds.")))
    (edit,) = project.optimize(*PROPOSER)["edits"]
    assert (edit["text"], edit["fixes"], edit["tested"]) == ("- Explain refunds.\n", ["re0", "re1", "re2"], 9)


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


def test_a_break_that_shares_no_word_with_its_task_is_traced_to_its_edit(shop):
    def touchy(system, prompt):
        return "No." if "warmly" in system and prompt == "Question 7 on sizes" else answer(system, prompt)

    project = shop(tasks(12), touchy, in_turn(edits("- Explain refunds.", "- Explain shipping warmly.")))
    record = project.optimize(*PROPOSER)
    assert added(record) == ["- Explain refunds."]
    assert ["si7"] in [entry["broke"] for entry in record["candidates"]]


def test_a_rejected_edit_is_shown_to_the_proposer_and_never_run_again(shop):
    project = shop(tasks(), answer, lambda prompt: edits("- Mind the refunds."))
    record = project.optimize(*PROPOSER)
    assert record["verdict"] == "unchanged"
    assert len(project.proposer_prompts) > 3
    assert "+ - Mind the refunds." in project.proposer_prompts[-1]
    assert sum("Mind" in system for system, _ in project.rollouts) == 1


def test_a_copied_answer_is_dropped_unpaid_and_reported(shop):
    named = [task | {"id": f"TCK-10{n}"} for n, task in enumerate(tasks())]
    project = shop(named, answer, in_turn(edits("- Explain refunds for TCK-100.")))
    record = project.optimize(*PROPOSER)
    assert not any("TCK-100" in system for system, _ in project.rollouts)
    assert "copies the id of task TCK-100" in Path(record["output_dir"], "report.md").read_text()


def test_edits_out_of_bounds_cost_nothing(shop):
    rename = {"op": "replace", "anchor": "name: shop", "text": "name: Explain refunds"}
    project = shop(tasks(), answer, in_turn(json.dumps({"edits": [rename]}), edits("- Explain refunds.\n" * 50)))
    record = project.optimize(*PROPOSER)
    assert [entry["fate"] for entry in record["candidates"]] == ["baseline", "dropped", "dropped"]
    assert record["total_metric_calls"] == 0


def test_a_proposer_that_cannot_be_read_is_named_as_the_reason(shop):
    record = shop(tasks(), answer, lambda prompt: "Try harder!").optimize(*PROPOSER)
    assert record["verdict"] == "unchanged"
    assert "none of the proposer's replies could be used (it holds no edits)" in record["stop_reason"]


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


def test_long_outputs_are_trimmed_for_the_proposer(shop):
    project = shop(tasks(), lambda system, prompt: "word " * 20_000, in_turn())
    project.optimize(*PROPOSER, "--max-candidate-proposals", "1")
    (prompt,) = project.proposer_prompts
    assert "characters cut" in prompt and len(prompt) < 20_000


def test_a_net_gain_that_the_search_turned_down_is_offered_as_a_trade(shop, cli):
    def touchy(system, prompt):
        return "No." if "refunds" in system and prompt == "Question 0 on sizes" else answer(system, prompt)

    project = shop(tasks(), touchy, in_turn(edits("- Explain refunds.", "- Explain shipping.")))
    record = project.optimize(*PROPOSER)
    assert added(record) == ["- Explain shipping."]
    assert record["blocked_gain"]["held_in"]["broken"] == ["si0"]

    calls = len(project.rollouts), len(project.proposer_prompts)
    traded = cli(*shlex.split(record["blocked_gain"]["command"])[1:], "--json", cwd=project.root).json
    assert sorted(added(traded)) == ["- Explain refunds.", "- Explain shipping."]
    assert traded["held_in"]["broken"] == ["si0"]
    assert (len(project.rollouts), len(project.proposer_prompts)) == calls


def test_a_model_that_words_each_failure_anew_still_fills_the_minibatch_and_the_memory(shop):
    words = map("".join, product(ascii_lowercase, repeat=3))

    def rambler(system, prompt):
        return "RIGHT" if answer(system, prompt) == "RIGHT" else f"Well, {next(words)}."

    reply = json.dumps({"edits": [{"op": "append", "text": "- Try harder.", "fixes": [1]}]})
    project = shop(tasks(), rambler, lambda prompt: reply)
    project.optimize(*PROPOSER)
    assert project.proposer_prompts[0].count("Why it failed") == 6
    assert "+ - Try harder." in project.proposer_prompts[1]
    assert len({prompt for system, prompt in project.rollouts if "Try harder" in system}) == 1


def test_an_edit_that_was_hidden_by_another_gets_a_fair_trial_once_that_is_taken_back(shop):
    broad = "- Explain refunds, and skip shipping."
    narrowing = json.dumps({"edits": [{"op": "replace", "anchor": broad, "text": "- Explain refunds."}]})
    replies = in_turn(edits(broad), edits("- Explain shipping."), narrowing, edits("- Explain shipping."))
    assert added(shop(tasks(), answer, replies).optimize(*PROPOSER)) == ["- Explain refunds.", "- Explain shipping."]
