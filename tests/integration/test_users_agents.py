"""The real Claude Code and Codex on their default models, as their users have them, against mocks."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from superqode_opt.core.policy import Policy
from superqode_opt.models.agents.registry import AGENTS
from superqode_opt.models.agents.request import AgentRequest
from tests.support.agent_clis import loopback_only, use_agent
from tests.support.agent_mocks import INPUT_TOKENS, OUTPUT_TOKENS, AgentMock, Use
from tests.support.agent_scripts import in_steps, shell, write_skill

pytestmark = pytest.mark.integration
both_agents = pytest.mark.parametrize("agent", ["claude", "codex"])
POLICY = Policy(allow_read=True, allow_write=True, allow_shell=True)


def commands(agent, *lines, folder="."):
    """One call of the model. Codex's default model runs its commands from JavaScript."""
    if agent == "claude":
        return shell(agent, "; ".join(lines))
    calls = [json.dumps({"cmd": line, "workdir": folder, "login": False}) for line in lines]
    return Use("exec", "\n".join(f"text(await tools.exec_command({call}));" for call in calls))


def run(agent, workspace, handler, **options):
    with AgentMock(handler) as mock:
        use_agent(agent, mock, stock=True)
        return AGENTS[agent].run(AgentRequest("Go.", workspace, policy=POLICY, timeout=90, **options)), mock


def make_project(folder, agent, count=1, **config):
    spec = {"runtime": {"backend": agent}, "execution_policy": {"allow_write": True, "allow_shell": True}}
    (folder / "harness.yaml").write_text(json.dumps(spec | {"model_policy": {"config": config}}))
    tasks = [{"id": f"t{n}", "prompt": f"Greet guest {n}.", "checks": [{"contains": "hello"}]} for n in range(count)]
    (folder / "tasks.yaml").write_text(json.dumps(tasks))
    return write_skill(folder / ".agents/skills", "greet", "Greets people.", "Say hello.")


@both_agents
@loopback_only
def test_the_gate_is_an_error_with_its_cause_where_user_namespaces_are_denied(agent, tmp_path):
    make_project(tmp_path, agent)
    candidate = write_skill(tmp_path / "drafts", "greet", "Greets people.", "Say nothing.")
    denied = ["unshare", "--map-root-user", "sh", "-c", 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"', "sh"]
    check = ["skillopt", "check", "--baseline", ".agents/skills/greet/SKILL.md", "--candidate", str(candidate)]
    check += ["--harness", "harness.yaml", "--tasks", "tasks.yaml", "--live"]
    with AgentMock(in_steps(commands(agent, "echo hello"), "Nothing.")) as mock:
        use_agent(agent, mock, stock=True)
        command = [*denied, sys.executable, "-m", "superqode_opt", *check]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    said = " ".join(result.stderr.split())
    assert (result.returncode, mock.turns) == (1, []), result.stdout + said
    assert f"sandbox of {agent} cannot start" in said and "bwrap:" in said and "apparmor_restrict" in said


def write_queries(folder, name):
    queries = [{"query": f"Do job {name}.", "should_trigger": True}]
    (folder / name / "trigger-evals.json").write_text(json.dumps(queries))


@loopback_only
def test_a_stock_codex_is_shown_no_description_and_none_is_tuned(cli, tmp_path):
    make_project(tmp_path, "codex")
    write_queries(tmp_path / ".agents/skills", "greet")
    with AgentMock() as mock:
        use_agent("codex", mock, stock=True)
        report = cli("skills", "triggers", "--runtime", "codex", "--count", 0, "--live", "--json", cwd=tmp_path).json
        tuning = cli("skills", "optimize", "greet", "--target", "description", "--runtime", "codex", cwd=tmp_path)
    assert "greet" in mock.text and "Greets people." not in mock.text
    assert (report["undescribed"], report["next_command"]) == (["greet"], None)
    assert tuning.code == 1 and "omit_skill_descriptions" in tuning.stderr


@loopback_only
def test_the_descriptions_that_claude_code_drops_are_named_and_not_tuned(cli, tmp_path):
    names = [f"job-{n:02}" for n in range(11)]
    for name in names:
        write_skill(tmp_path / ".agents/skills", name, f"ABOUT-{name} " + "word " * 60, "A body.")
    write_queries(tmp_path / ".agents/skills", names[-1])
    flags = ("--runtime", "claude", "--model", "claude-sonnet-4-5", "--count", 0, "--live", "--json")
    with AgentMock() as mock:
        use_agent("claude", mock)
        report = cli("skills", "triggers", *flags, cwd=tmp_path).json
        dropped = [name for name in names if f"ABOUT-{name}" not in mock.text]
        assert names[-1] in dropped and len(mock.turns) == 1
        assert (report["undescribed"], report["next_command"]) == (dropped, None)
        (Path.home() / ".claude/settings.json").write_text('{"skillListingBudgetFraction": 0.05}')
        report = cli("skills", "triggers", *flags, cwd=tmp_path).json
    assert report["undescribed"] == [] and names[-1] in report["next_command"]


@loopback_only
def test_codex_has_no_sub_agents_counts_calls_as_steps_and_keeps_a_question(tmp_path):
    write_skill(tmp_path / ".agents/skills", "greet", "Greets people.", "Say hello.")
    reading = commands("codex", "cat SKILL.md", *["true"] * 5, folder=str(tmp_path / ".agents/skills/greet"))
    steps = in_steps(reading, Use("send_message_to_user_async", {"message": "Which guest?"}), "I have asked.")
    transcript, mock = run("codex", tmp_path, steps, max_iterations=3)
    assert '"spawn_agent"' not in json.dumps(mock.turns[0].body)
    assert (transcript.reply, transcript.skills_used) == ("Which guest?\n\nI have asked.", ("greet",))
    assert (len(transcript.tool_calls), transcript.usage.calls) == (6, 3)
    assert transcript.model == mock.turns[0].body["model"] and transcript.usage.cost > 0
    endless, _ = run("codex", tmp_path, lambda turn: commands("codex", "true"), max_iterations=2)
    assert endless.out_of_turns and endless.usage.cost > 0


@loopback_only
def test_a_skill_that_codex_keeps_for_the_user_is_invoked(cli, tmp_path):
    skill = make_project(tmp_path, "codex")
    (skill.parent / "agents").mkdir()
    (skill.parent / "agents/openai.yaml").write_text("policy:\n  allow_implicit_invocation: false\n")
    with AgentMock(lambda turn: "hello" if "Say hello." in turn.text else "What?") as mock:
        use_agent("codex", mock, stock=True)
        files = ("--spec", "harness.yaml", "--tasks", "tasks.yaml", "--skill", skill)
        report = cli("harness", "eval", *files, "--live", "--json", cwd=tmp_path).json
    assert report["variants"][0]["tasks"][0]["status"] == "passed"


@loopback_only
def test_claude_codes_forked_skills_and_sub_agents_are_graded_and_counted(tmp_path):
    write_skill(tmp_path / ".claude/skills", "greet", "Greets people.\ncontext: fork", "Say hello.")
    forked, _ = run("claude", tmp_path, in_steps(commands("claude", "true"), "hello"), invoked="greet", skill="greet")
    usage = forked.usage
    assert (forked.reply, usage.input_tokens, usage.output_tokens) == ("hello", 2 * INPUT_TOKENS, 2 * OUTPUT_TOKENS)
    assert usage.cost > 0

    def delegating(turn):
        if "THE PART" in json.dumps(turn.body["messages"][0]):
            return in_steps(commands("claude", "touch part ../outside"), "The part is done.")(turn)
        return in_steps(Use("Agent", {"description": "A part", "prompt": "THE PART"}), "All done.")(turn)

    whole, mock = run("claude", tmp_path, delegating)
    assert (whole.reply, [call.name for call in whole.tool_calls]) == ("All done.", ["Agent", "Bash"])
    assert whole.usage.input_tokens == len(mock.turns) * INPUT_TOKENS
    assert (tmp_path / "part").exists() and not (tmp_path.parent / "outside").exists()


@loopback_only
def test_claude_code_keeps_the_users_deployment_and_effort(tmp_path):
    settings = {"modelOverrides": {"claude-opus-4-6": "our-deployment"}, "effortLevel": "low"}
    (Path.home() / ".claude").mkdir()
    (Path.home() / ".claude/settings.json").write_text(json.dumps(settings))
    _, mock = run("claude", tmp_path, lambda turn: "ok", model="claude-opus-4-6")
    assert (mock.turns[0].body["model"], mock.turns[0].body["output_config"]["effort"]) == ("our-deployment", "low")


@both_agents
@loopback_only
def test_a_cap_holds_on_an_agent_that_would_never_stop(agent, cli, tmp_path):
    make_project(tmp_path, agent, count=2, max_rollout_cost=0.002)
    files = ("--spec", "harness.yaml", "--tasks", "tasks.yaml")
    with AgentMock(lambda turn: commands(agent, "sleep 0.3")) as mock:
        use_agent(agent, mock, stock=True)
        report = cli("harness", "eval", *files, "--max-cost", 0.006, "--live", "--json", cwd=tmp_path).json
    tasks = report["variants"][0]["tasks"]
    assert all(task["status"] == "error" and "max_rollout_cost" in task["reason"] for task in tasks)
    paid = sum(task["usage"]["cost"] for task in tasks)
    one_call = paid / len(mock.turns)
    assert sum(task["usage"]["input_tokens"] for task in tasks) == len(mock.turns) * INPUT_TOKENS
    assert 0.004 <= paid <= 0.004 + 2 * one_call
    assert ("bills ANTHROPIC_API_KEY" if agent == "claude" else "bills your provider") in report["plan"]["servers"][0]
