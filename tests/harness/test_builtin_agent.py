import json
import pickle

import pytest

from superqode_opt.core.errors import FatalError
from superqode_opt.skill.snapshot import Snapshot
from tests.support.fake_api import failure
from tests.support.tool_model import Use, offered, results, steps, use

PRICE = {"price": {"input": 1, "output": 4}}


def answers(coding, *calls, task=None, **keys):
    coding.api.handler = steps(*calls)
    outcome = coding.harness(**keys).run(Snapshot(coding.skill_text()), task or coding.task())
    assert outcome.passed, outcome.reason
    return results(coding.api.calls[-1])


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_an_agent_loads_the_candidate_and_edits_a_file(coding, provider):
    coding.write("a.txt", "one\r\ntwo\r\n")
    checks = {"file_contains": "src/a.txt", "text": "1\n2\n"}, {"tool_used": "Edit"}, {"skill_used": True}
    task = coding.task(*checks, {"command": "grep -c $'\\r' src/a.txt | grep 2"}, files={"src/a.txt": "a.txt"})
    coding.api.handler = steps(
        use("load_skill", name="fix"),
        use("list_files", glob="**/*.txt"),
        use("search", pattern="tw."),
        use("edit_file", path="src/a.txt", old="one\ntwo", new="1\n2"),
        use("read_file", path="src/a.txt", offset=2),
        use("bash", command="echo oops >&2; exit 3"),
    )
    outcome = pickle.loads(pickle.dumps(coding.harness(provider=provider))).run(Snapshot(coding.skill_text()), task)
    assert (outcome.status, outcome.output, outcome.usage.calls) == ("passed", "done", 7)
    last = coding.api.calls[-1]
    assert results(last)[1:] == ["src/a.txt", "src/a.txt:2: two\n", "Written.", "2\r\n", "oops\n\n[exit 3]"]
    assert "- fix: Fixes things.\n- rival: About rival." in last.system
    assert "candidate" in results(last)[0] and "candidate" not in last.system
    assert "live fix" not in json.dumps(last.body)
    assert ("signed" in json.dumps(last.body)) == (provider == "anthropic")
    assert "oops [exit 3]\nFiles: src/a.txt (modified)" in outcome.trace


def test_file_tools_cannot_leave_the_workspace(coding):
    secret = coding.write("outside/secret", "hush")
    links = f"ln -s {secret} file; ln -s {secret.parent} dir; ln -s {secret}2 new; ln -s loop loop; mkfifo pipe"
    paths = [str(secret), "../../../project/outside/secret", "file", "dir/secret", "new", "loop/../file", "pipe"]
    calls = [use("read_file", path=path) for path in paths]
    calls += [use("write_file", path=path, content="x") for path in paths]
    calls += [use("edit_file", path="file", old="hush", new="x"), use("list_files", path="dir")]
    task = coding.task({"command": "test -L file"})
    _, found, *refused = answers(coding, use("bash", command=links), use("search", pattern="hush"), *calls, task=task)
    assert found == "(nothing)"
    assert [text[:6] for text in refused] == ["Error:"] * len(calls)
    assert (secret.read_text(), list(secret.parent.iterdir())) == ("hush", [secret])


def test_a_mistaken_call_is_answered(coding):
    calls = [Use("read_file", arguments=text) for text in ("{", "[]", '{"path": "a\\u0000"}', '{"path": "gone"}')]
    calls += [use("rm"), use("search", pattern="("), use("load_skill", name="rival"), use("bash", command="a\0")]
    assert [text[:6] for text in answers(coding, *calls)] == ["Error:"] * len(calls)


def test_the_policy_and_the_list_decide_the_tools(coding):
    keys = {"execution_policy": {}, "agents": [{"tools": ["grep", "write_file", "todo_write"]}]}
    assert answers(coding, use("write_file", path="a", content=""), **keys)[0].startswith("Error: there is no such")
    assert offered(coding.api.calls[0]) == ["search", "load_skill"]
    unknown, forbidden = coding.built[0].warnings
    assert "does not use the tool todo_write" in unknown
    assert "write_file needs `allow_write: true`" in forbidden


def test_nothing_rides_along_with_an_allowed_command(coding):
    policy = {"sandbox": "none", "allow_shell": True, "allowed_commands": ["echo hi"]}
    commands = ["echo hi $(touch a);touch a\ntouch a", "echo hi && touch a", "echo high", "touch a"]
    task = coding.task({"command": "test ! -e a"})
    first, *rest = answers(coding, *(use("bash", command=c) for c in commands), task=task, execution_policy=policy)
    assert first.startswith("hi $(touch a);touch")
    assert [text[:6] for text in rest] == ["Error:"] * 3


def test_the_iteration_limit_is_graded_and_named(coding):
    coding.api.handler = lambda call: use("list_files")
    outcome = coding.harness(agents=[{"max_iterations": 3}]).run(Snapshot(), coding.task({"file_exists": "a"}))
    assert (outcome.status, outcome.usage.calls) == ("failed", 3)
    assert outcome.reason == "the agent reached its iteration limit; expected a to exist"


def test_an_error_keeps_what_was_paid(coding):
    harness = coding.harness(config=PRICE)
    coding.api.handler = steps(use("list_files"), failure(400, "context length", code="context_length_exceeded"))
    outcome = harness.run(Snapshot(), coding.task())
    assert (outcome.status, outcome.usage.calls, outcome.cost) == ("error", 1, pytest.approx(30e-6))
    coding.api.handler = steps(use("list_files"), failure(401))
    with pytest.raises(FatalError) as raised:
        harness.run(Snapshot(), coding.task())
    assert raised.value.usage == outcome.usage


def test_a_timeout_is_an_error_and_no_miss(coding):
    coding.api.handler = steps(use("bash", command="sleep 30"))
    harness = coding.harness(options={"timeout": 1})
    harness.open()
    outcome = harness.run(Snapshot(coding.skill_text()), coding.task({"skill_used": False}))
    assert (outcome.status, "--timeout" in outcome.reason) == ("error", True)


def test_a_rollout_never_costs_more_than_its_ceiling(coding):
    def greedy(call):
        tokens = sum(len(message["content"] or "") for message in call.body["messages"])
        return Use("bash", input_tokens=tokens, output_tokens=4096, arguments={"command": "seq 9999"})

    coding.api.handler = greedy
    harness, task = coding.harness(config=PRICE, bounded=True), coding.task()
    outcome = harness.run(Snapshot(), task)
    assert "--max-cost" in outcome.reason
    assert 0.8 < outcome.cost / harness.quote(Snapshot(), task).ceiling <= 1


@pytest.mark.parametrize(("value", "passed"), [(True, True), ("No", False), ("FIX", True), ("rival", False)])
def test_a_trigger_ends_once_its_skill_is_loaded(coding, value, passed):
    coding.api.handler = steps(use("load_skill", name="fix"))
    harness = coding.harness(checks={"custom_steps": [{"command": "false"}]})
    outcome = harness.run(Snapshot(coding.skill_text()), coding.task({"skill_used": value}))
    assert (outcome.passed, outcome.usage.calls) == (passed, 2 if value == "rival" else 1)


@pytest.mark.parametrize("flavor", ["coding", "no_tool"])
@pytest.mark.parametrize(("mode", "reply"), [("chain", "n says"), ("parallel", "## a\n\nm says\n\n## b\n\nn says")])
def test_each_agent_of_a_workflow_has_its_own_model(coding, flavor, mode, reply):
    coding.api.handler = lambda call: f"{call.model} says"
    agents = [{"id": "a", "system_prompt": "Plan."}, {"id": "b", "model": "n", "system_prompt": "Do."}]
    harness = coding.harness(flavor=flavor, agents=agents, workflow={"mode": mode})
    outcome = harness.run(Snapshot(), coding.task())
    assert (outcome.output, outcome.usage.calls, harness.label) == (reply, 2, "openai/m, openai/n")
    second = coding.api.calls[1]
    assert (second.system[:3], "m says" in second.prompt) == ("Do.", mode == "chain")
