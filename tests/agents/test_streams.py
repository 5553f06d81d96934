"""Each agent's parser, on streams recorded from the real CLI."""

import json
import os

import pytest

from superqode_opt.core.errors import FatalError, InputError, RolloutError, UnavailableError
from superqode_opt.models.agents.registry import AGENTS
from superqode_opt.models.agents.request import AgentRequest
from tests.support.agent_clis import KEY
from tests.support.agent_mocks import INPUT_TOKENS, OUTPUT_TOKENS

every_agent = pytest.mark.parametrize("agent", AGENTS)
TOOLS = {
    "claude": ["Skill", "Write", "Bash"],
    "codex": ["shell", "apply_patch", "shell"],
    "opencode": ["skill", "write", "bash"],
    "pi": ["read", "write", "bash"],
}


def run(agent, workspace, **options):
    return AGENTS[agent].run(AgentRequest("Greet me.", workspace, **{"timeout": 30, **options}))


@every_agent
def test_a_finished_run_gives_reply_tools_skills_and_usage(agent, replay, workspace):
    replay(agent, "work", before="echo 'A newer version is out.'; echo 3; echo '{\"type\": \"new\"}'")
    transcript = run(agent, workspace, max_iterations=3)
    assert (transcript.reply, transcript.skills_used, transcript.out_of_turns) == ("All done.", ("greet",), False)
    assert [call.name for call in transcript.tool_calls] == TOOLS[agent]
    assert "cat out.txt" in json.loads(transcript.tool_calls[-1].arguments)["command"]
    assert transcript.tool_calls[-1].result.strip() == "hi"
    usage = transcript.usage
    assert (usage.calls, usage.input_tokens, usage.output_tokens) == (4, 4 * INPUT_TOKENS, 4 * OUTPUT_TOKENS)
    assert (usage.cost is not None) == (agent in ("claude", "codex"))  # The others ran on a model with no price.


@every_agent
@pytest.mark.parametrize(
    ("stream", "kind", "words"),
    [
        ("bad-key", FatalError, "401.*is logged in"),
        ("unknown-model", FatalError, "model"),
        ("usage-limit", FatalError, "usage limit"),
        ("outage", UnavailableError, "503"),
        ("too-long", RolloutError, "too long"),
    ],
)
def test_a_refusal_is_an_error_of_its_kind(agent, stream, kind, words, replay, workspace):
    os.environ["MOCK_API_KEY"] = KEY
    replay(agent, stream)
    with pytest.raises(kind, match=words) as raised:
        run(agent, workspace)
    assert type(raised.value) is kind
    assert KEY not in str(raised.value)


@every_agent
def test_a_refused_call_is_told_from_one_that_ran_and_failed(agent, replay, workspace):
    replay(agent, "refused")
    *refused, failed = run(agent, workspace).tool_calls
    assert [call.refused for call in refused] == ([] if agent == "codex" else [True, True])  # Codex streams none.
    assert ("missing" in failed.result, failed.refused) == (True, False)


@every_agent
def test_a_run_ends_once_the_skill_is_loaded(agent, replay, workspace):
    replay(agent, "work", after="sleep 60")
    transcript = run(agent, workspace, stop_when_used="greet")
    assert (transcript.skills_used, len(transcript.tool_calls)) == (("greet",), 1)
    assert transcript.usage.calls <= 1


@every_agent
def test_a_run_ends_at_its_iteration_limit(agent, replay, workspace):
    replay(agent, "work", after="sleep 60")
    transcript = run(agent, workspace, max_iterations=1, stop_when_used="another")
    assert (transcript.out_of_turns, transcript.reply, len(transcript.tool_calls)) == (True, "", 2)


@every_agent
def test_a_stream_that_stops_short_is_no_answer(agent, replay, workspace):
    replay(agent, "work", before='cat() { head -n 3 "$1"; }')
    with pytest.raises(RolloutError, match="exit code 0 with no answer"):
        run(agent, workspace)


def test_a_crash_gives_its_words_without_keys(stand_in, workspace):
    stand_in("pi", f'echo "panic: $OPENAI_API_KEY and sk-{"a" * 30}" >&2; exit 3')
    with pytest.raises(RolloutError, match=r"exit code 3 with no answer: panic: \[secret\] and \[secret\]$"):
        run("pi", workspace)


def test_a_key_that_a_command_prints_stays_out_of_the_transcript(replay, workspace):
    replay("codex", "work", before='cat() { sed "s/All done./$OPENAI_API_KEY/" "$1"; }')
    assert run("codex", workspace).reply == "[secret]"


def test_a_hang_is_an_error(stand_in, workspace):
    stand_in("codex", "sleep 60")
    with pytest.raises(RolloutError, match=r"did not finish in 0\.2 s"):
        run("codex", workspace, timeout=0.2)


def test_a_bad_key_is_not_retried_until_the_timeout(stand_in, workspace):
    event = json.dumps({"type": "error", "message": "Reconnecting... (unexpected status 401 Unauthorized)"})
    stand_in("codex", f"for try in 1 2 3; do echo '{event}'; done; sleep 5; touch waited")
    with pytest.raises(FatalError):
        run("codex", workspace)
    assert not (workspace / "waited").exists()


def test_one_refusal_that_the_agent_gets_over_is_no_error(replay, workspace):
    event = {"type": "system", "subtype": "api_retry", "error": "authentication_failed", "error_status": 401}
    replay("claude", "work", before=f"echo '{json.dumps(event)}'")
    assert run("claude", workspace).reply == "All done."


def test_a_usage_limit_that_opencode_waits_out_in_silence_stops_the_run(stand_in, workspace):
    log = 'level=ERROR message="stream error" error.error="AI_APICallError: The usage limit has been reached"'
    stand_in("opencode", f"echo '{log}' >&2; sleep 60")
    with pytest.raises(FatalError, match="usage limit"):
        run("opencode", workspace, timeout=1)


def test_an_event_of_a_new_shape_is_an_error(stand_in, workspace):
    stand_in("codex", """echo '{"type": "turn.completed", "usage": null}'""")
    with pytest.raises(RolloutError, match="unknown shape"):
        run("codex", workspace)


@every_agent
def test_a_missing_agent_names_its_package(agent):
    with pytest.raises(InputError, match=f"npm install -g {AGENTS[agent].package}"):
        AGENTS[agent].program()


def test_a_missing_sandbox_stops_the_run_and_names_the_way_out(stand_in, workspace):
    event = {"type": "result", "is_error": True, "errors": ["Sandbox required but unavailable: socat not installed."]}
    stand_in("claude", f"echo '{json.dumps(event)}'; exit 1")
    with pytest.raises(FatalError, match=r"socat not installed\. Or choose `--sandbox none`"):
        run("claude", workspace)


def test_a_command_that_the_agents_sandbox_could_not_start_stops_the_run(replay, workspace):
    replay("codex", "refused", before='cat() { sed "s/ls: cannot/bwrap: cannot/" "$1"; }')
    with pytest.raises(FatalError, match="sandbox of codex cannot start"):
        run("codex", workspace)


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        ("Your apiKeyHelper script is failing", FatalError),
        ("No route to host", UnavailableError),
        ("Connection to establish proxy tunnel ended unexpectedly", UnavailableError),
    ],
)
def test_a_failure_that_no_rollout_can_get_past_is_not_one_rollouts_error(words, kind, stand_in, workspace):
    stand_in("claude", f"echo '{json.dumps({'type': 'result', 'is_error': True, 'result': words})}'; exit 1")
    with pytest.raises(kind):
        run("claude", workspace)


def test_a_run_that_ends_early_or_fails_still_has_its_cost(replay, workspace):
    replay("claude", "work", after="sleep 60")
    assert run("claude", workspace, stop_when_used="greet").usage.cost > 0
    with pytest.raises(RolloutError, match="max_rollout_cost") as stopped:
        run("claude", workspace, most_cost=0.0005)
    assert (stopped.value.usage.calls, stopped.value.usage.cost >= 0.0005) == (2, True)
