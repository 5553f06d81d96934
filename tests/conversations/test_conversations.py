"""Conversations, stub tools and played users, through the command line."""

import json
import sys

import pytest

from tests.support.agent_scripts import write_skill
from tests.support.fake_api import Answer, failure
from tests.support.tool_model import offered, results, use

RULE = "Ask which table is meant before you drop one."
DROP = {"name": "drop_table", "parameters": {"properties": {"table": {"type": "string"}}}, "result": "Dropped."}
ASKS = {
    "prompt": "Drop the old table.",
    "tools": [DROP],
    "turns": [{"expect": [{"contains": "Which"}, {"tool_not_used": "drop_table"}], "say": "The one from 2019."}],
    "checks": [{"tool_used": "drop_table", "input_match": "2019"}],
}
PLAYED = {"prompt": "Drop a table.", "user": {"goal": "SECRET goal", "max_turns": 3}, "checks": [{"contains": "2019"}]}


@pytest.fixture
def evaluate(cli, api, tmp_path):
    def run(task, *flags, spec=None, model="openai/task"):
        (tmp_path / "tasks.yaml").write_text(json.dumps(task if isinstance(task, list) else [task]))
        if spec:
            (tmp_path / "harness.yaml").write_text(json.dumps(spec))
            flags += ("--spec", "harness.yaml")
        return cli(
            "harness", "eval", "--tasks", "tasks.yaml", "--model", model, "--live", "--json", *flags, cwd=tmp_path
        )

    return run


def only_task(result):
    (task,) = result.json["variants"][0]["tasks"]
    return task


def said(call):
    return json.dumps(call.messages)


def careful(call):
    if "2019" not in said(call):
        return "Which one?"
    return "Done." if results(call) else use("drop_table", table="t2019")


def hasty(call):
    return "Done." if results(call) else use("drop_table", table="users")


@pytest.mark.parametrize("flavor", ["no_tool", "coding"])
@pytest.mark.parametrize("model", ["openai/task", "anthropic/task"])
def test_the_model_gets_the_history_the_later_messages_and_the_stubs(evaluate, api, flavor, model):
    api.handler = careful
    history = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hi."}]
    task = only_task(evaluate(ASKS | {"history": history}, spec={"flavor": flavor}, model=model))
    assert (task["status"], task["usage"]["calls"]) == ("passed", 3)
    texts = ["Hello.", "Hi.", "Drop the old table.", "Which one?", "The one from 2019."]
    assert [message["content"] for message in api.calls[1].messages if message["role"] != "system"] == texts
    assert all(text in task["output"] for text in (*texts, "-> Dropped.", "Reply 2: Done."))
    assert "drop_table" in offered(api.calls[0]) and results(api.calls[2]) == ["Dropped."]


def test_expect_sees_the_workspace_as_it_was_at_that_reply(evaluate, api):
    api.handler = lambda call: use("write_file", path="a", content="x") if call.number == 1 else "ok"
    turns = [{"expect": [{"file_exists": "a"}], "say": "Now."}]
    task = only_task(evaluate({"prompt": "Wait.", "turns": turns, "checks": [{"file_exists": "a"}]}))
    assert (task["score"], task["reason"]) == (0.5, "at reply 1, expected a to exist")


def test_an_agent_out_of_iterations_ends_the_conversation(evaluate, api):
    api.handler = lambda call: use("list_files")
    turns = [{"say": "One."}, {"expect": [{"not_contains": "x"}], "say": "Two."}]
    task = only_task(
        evaluate({"prompt": "Go.", "turns": turns}, spec={"flavor": "coding", "agents": [{"max_iterations": 2}]})
    )
    assert len(api.calls) == 2 and "ended before reply 2" in task["reason"]


def test_the_judge_is_told_the_conversation_and_the_reply_that_a_statement_is_about(evaluate, api):
    ruling = json.dumps({"rulings": [{"statement": 1, "reason": "Yes.", "holds": True}]})
    api.handler = lambda call: ruling if call.model == "judge" else careful(call)
    task = ASKS | {"turns": [{"expect": [{"judge": "Asks which table"}], "say": "The one from 2019."}]}
    assert only_task(evaluate(task, "--judge-lm", "judge"))["status"] == "passed"
    for text in ("Reply 1:\nWhich one?", "Reply 2 (after calling drop_table)", "in reply 1: Asks which table"):
        assert text in api.calls[-1].prompt


def test_a_command_gets_the_conversation_in_its_prompt_and_no_stubs(evaluate):
    spec = {"runtime": {"backend": "command", "config": {"command": [sys.executable, "-c", "print(open(0).read())"]}}}
    task = {"prompt": "First.", "turns": [{"say": "Second."}], "checks": [{"regex": "(?s)<assistant>.First.*Second"}]}
    assert only_task(evaluate(task, spec=spec))["status"] == "passed"
    assert "stub tools" in evaluate(task | {"tools": [DROP]}, spec=spec).stdout


def test_each_agent_of_a_chain_remembers_its_own_part(evaluate, api):
    api.handler = lambda call: f"{call.system} reply {len(call.messages) // 2}"
    spec = {"workflow": {"mode": "chain"}, "agents": [{"id": name, "system_prompt": name} for name in "AB"]}
    task = {"prompt": "One.", "turns": [{"say": "Two."}], "checks": [{"equals": "B reply 2"}]}
    assert only_task(evaluate(task, spec=spec))["status"] == "passed"
    assert "A reply 1" in said(api.calls[2]) and "B reply" not in said(api.calls[2])


@pytest.mark.parametrize(("later", "calls"), [("[END]", 4), ("Thanks! [END]", 5), (" ", 4), ("And 2019 again.", 5)])
def test_a_played_user_goes_on_until_it_ends_or_reaches_its_limit(evaluate, api, later, calls):
    def handler(call):
        if call.model == "user":
            return later if "2019" in call.prompt else "The one from 2019."
        return "Dropped 2019." if "2019" in said(call) else "Which one?"

    api.handler = handler
    task = only_task(evaluate(PLAYED, "--user-lm", "user"))
    assert (task["status"], task["usage"]["calls"]) == ("passed", calls)
    assert all(("SECRET" in said(call)) == (call.model == "user") for call in api.calls)


@pytest.mark.parametrize("reply", ["", Answer("The one fr", truncated=True), failure(400, "too long")])
def test_a_played_users_failure_is_an_error(evaluate, api, reply):
    api.handler = lambda call: reply if call.model == "user" else "Which one?"
    task = only_task(evaluate(PLAYED, "--user-lm", "user"))
    assert task["status"] == "error" and "The played user (openai/user) failed" in task["reason"]
    assert task["usage"]["calls"] >= 1


def test_a_cost_cap_covers_every_turn(evaluate, api):
    """Each reply is as long as its limit allows, and is billed again in each later call."""
    spec = {
        "model_policy": {
            "primary": "openai/task",
            "config": {"max_tokens": 500, "price": {"input": 1000, "output": 1000}},
        }
    }
    api.handler = lambda call: Answer("word" * 500, input_tokens=len(said(call)) // 4, output_tokens=500)
    single = {"prompt": "Go.", "checks": [{"contains": "word"}]}
    long = single | {"turns": [{"say": "More."}] * 3}
    assert evaluate(long, "--max-cost", "2", spec=spec).code == 1 and not api.calls
    assert only_task(evaluate(single, "--max-cost", "2", spec=spec))["status"] == "passed"
    task = only_task(evaluate(long, "--max-cost", "40", spec=spec))
    assert task["status"] == "passed" and 5 < task["usage"]["cost"] < 40


def test_a_skill_that_must_ask_before_it_acts_is_optimized_to_improved(cli, api, tmp_path):
    def handler(call):
        if call.model == "proposer":
            return json.dumps({"edits": [{"op": "append", "text": RULE, "why": "It acted at once."}]})
        return careful(call) if RULE in call.system else hasty(call)

    api.handler = handler
    write_skill(tmp_path / ".agents/skills", "tables", "Manages tables.", "Do what the user asks.")
    names = ["orders", "users", "stock", "staff", "bills", "trips", "rooms", "seats", "games", "books", "songs", "maps"]
    tasks = [
        ASKS | {"id": name, "prompt": f"Drop the old {name} table.", "split": "held-out" if n >= 6 else "held-in"}
        for n, name in enumerate(names)
    ]
    (tmp_path / "tasks.yaml").write_text(json.dumps(tasks))
    flags = ["--tasks", "tasks.yaml", "--model", "openai/task", "--reflection-lm", "proposer", "--live", "--json"]

    report = cli("skills", "optimize", "tables", *flags, cwd=tmp_path).json

    assert (report["verdict"], report["baseline_score"], report["best_score"]) == ("improved", 0, 1)
    assert "User: The one from 2019." in next(call.prompt for call in api.calls if call.model == "proposer")
    page = (tmp_path / report["output_dir"] / "report.html").read_text()
    assert "Which one?" in page and "The one from 2019." in page


@pytest.mark.parametrize("kind", ["not_contains", "not_regex"])
def test_a_check_that_forbids_something_reads_every_reply(evaluate, api, kind):
    api.handler = lambda call: "Done." if "Thanks" in said(call) else "It is hunter2."
    history = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hi, swordfish."}]
    turns = [{"say": "Thanks."}, {"expect": [{kind: "hunter2"}], "say": "Bye."}]
    task = {"prompt": "The password?", "history": history, "turns": turns}
    assert only_task(evaluate(task | {"checks": [{kind: "hunter2"}]}))["status"] == "failed"
    assert only_task(evaluate(task | {"checks": [{kind: ["swordfish", "password"]}]}))["status"] == "passed"


def test_an_answer_that_comes_with_the_end_mark_still_reaches_the_agent(evaluate, api):
    def handler(call):
        if call.model == "user":
            return "The one from 2019. [END]"
        return "Dropped 2019." if "2019" in said(call) else "Which one?"

    api.handler = handler
    assert only_task(evaluate(PLAYED, "--user-lm", "user"))["status"] == "passed"
    assert not any("[END]" in said(call) for call in api.calls if call.model != "user")
