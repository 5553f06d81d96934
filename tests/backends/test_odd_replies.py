"""Replies that are cut off, failures that look like replies, and token counts that hide part of the bill."""

import random

import pytest

from superqode_opt.core.errors import FatalError, RolloutError, UnavailableError
from superqode_opt.models.base import Message, Request
from superqode_opt.models.failures import Refusal, error_of
from tests.support.fake_api import Answer, Raw, in_turn

PRICE = {"input": 1, "output": 10}


def tasks_of(result):
    return result.json["variants"][0]["tasks"]


@pytest.mark.parametrize(
    ("text", "limit", "status"),
    [("", None, "error"), ("<think>so", 50, "error"), ("and so the", None, "error"), ("and so the", 50, "passed")],
)
def test_a_cut_reply_is_graded_only_with_text_and_the_users_own_limit(api, evaluate, provider, text, limit, status):
    api.handler = lambda call: Answer(text, truncated=True)
    (task,) = tasks_of(evaluate(provider, "--json", "--max-cost", 5, max_tokens=limit, price=PRICE))
    assert (task["status"], "max_tokens" in task["reason"]) == (status, status == "error")


def test_every_view_counts_the_cut_replies_that_were_graded(api, evaluate, cli, tmp_path):
    api.handler = lambda call: Answer("and so the", truncated=True)
    views = [evaluate("openai", tasks=2, max_tokens=50).stdout]
    (tmp_path / "new.md").write_text((tmp_path / "notes/SKILL.md").read_text() + "Be kind.\n")
    files = ("--harness", "harness.yaml", "--tasks", "tasks.json", "--live")
    sides = ("--baseline", "notes/SKILL.md", "--candidate", "new.md", "--summary", "check.md")
    views.append(cli("skillopt", "check", *sides, *files, cwd=tmp_path).stdout)
    run = ("notes/SKILL.md", "--reflection-lm", "none", "--output", "run")
    views.append(cli("skills", "optimize", *run, *files, cwd=tmp_path).stdout)
    views += [(tmp_path / name).read_text() for name in ("check.md", "run/report.md", "run/report.html")]
    assert "2 replies were graded" in " ".join(views[0].split())
    for view in views:
        assert "replies were graded though cut off" in " ".join(view.split())


def test_an_optimization_stops_before_it_proposes_when_every_reply_is_cut_and_empty(api, evaluate, cli, tmp_path):
    api.handler = lambda call: Answer("", truncated=True)
    evaluate("openai", tasks=2)
    files = ("notes/SKILL.md", "--harness", "harness.yaml", "--tasks", "tasks.json")
    result = cli("skills", "optimize", *files, "--reflection-lm", "proposer", "--live", cwd=tmp_path)
    assert (result.code, "token limit" in result.stderr, {call.model for call in api.calls}) == (1, True, {"m"})


@pytest.mark.parametrize("flavor", ["no_tool", "coding"])
@pytest.mark.parametrize("flags", [(), ("--max-cost", 9)])
def test_our_own_limit_leaves_a_model_room_to_think(api, evaluate, flags, flavor):
    api.handler = lambda call: Answer("ok", output_tokens=12_000, truncated=call.body["max_tokens"] < 12_000)
    result = evaluate("anthropic", "--json", *flags, name="claude-sonnet-5", flavor=flavor, price=PRICE)
    assert result.json["status"] == "passed"


def failures(call):
    """Each holds text that would be graded as wrong, or none, which would pass."""
    body, error = Answer("wrong").body(call), {"code": 502, "message": "upstream failed"}
    found = [body | {"error": error}, body | {"error": "upstream failed"}, {}]
    if "choices" in body:
        (choice,) = body["choices"]
        endings = ("abort", "insufficient_system_resource", "error", "content_filter", "MALFORMED_FUNCTION_CALL")
        spoilt = [{"finish_reason": ending} for ending in endings]
        spoilt += [{"error": error}, {"message": {"content": None}, "finish_reason": None}, {"message": 7}]
        spoilt += [{"message": {"content": "", "tool_calls": []}, "finish_reason": "tool_calls"}]
        return found + [body | {"choices": [choice | change]} for change in spoilt]
    if "output" in body:
        spoilt = [{"status": status} for status in ("failed", "cancelled", "in_progress", "incomplete")]
        spoilt += [{"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}, {"output": [[]]}]
    else:
        spoilt = [{"stop_reason": reason} for reason in ("pause_turn", "model_context_window_exceeded")]
        spoilt += [{"stop_reason": None, "content": []}, {"content": "wrong"}]
    return found + [body | change for change in spoilt]


def test_no_failure_inside_a_200_is_returned_as_a_reply(api, open_backend, provider):
    backend, request = open_backend(provider), Request("", (Message("user", "hello"),))
    backend.complete(request)
    for body in failures(api.calls[0]):
        api.handler = in_turn(Raw(body))
        with pytest.raises(RolloutError) as raised:
            backend.complete(request)
        assert raised.value.usage.calls == 1


def reports(call, sent, thought):
    """Ways to report a call of `sent` tokens in, and 5 out after `thought` hidden ones."""
    chat = call.path.endswith("/completions")
    into, out = ("prompt_tokens", "completion_tokens") if chat else ("input_tokens", "output_tokens")
    return [
        {into: sent, out: 5 + thought},
        {into: str(sent), out: float(5 + thought), "total_tokens": None, f"{into}_details": None},
        {into: sent, out: 5, "total_tokens": sent + 5 + thought},
        {into: sent, out: 5, f"{out}_details": {"reasoning_tokens": thought}},
        {into: sent, out: 5 + thought, f"{into}_details": {"cached_tokens": 10 * sent}},
        {into: 0, out: 0, "total_tokens": 0},
        {into: sent, out: 0},
        {into: -1, out: "many", "total_tokens": 10**400},
        {into: [], out: float("nan")},
        None,
        "none",
    ]


@pytest.mark.parametrize("seed", range(2))
def test_odd_replies_give_no_grade_and_pass_no_cap(api, evaluate, provider, seed):
    bills, answered, cap = [], set(), 0.6

    def odd(call):
        chance = random.Random(f"{seed} {call.prompt}")
        sent, thought = len(call.system + call.prompt) // 4, chance.randrange(1_000, 4_000)
        bills.append((sent * PRICE["input"] + (5 + thought) * PRICE["output"]) / 1e6)
        if chance.random() < 0.5:
            body = chance.choice(failures(call))
        else:
            body = Answer("right").body(call)
            answered.add(call.prompt)
        return Raw(body | {"usage": chance.choice(reports(call, sent, thought))})

    api.handler = odd
    capped = evaluate(provider, "--max-cost", cap, tasks=60, price=PRICE)
    assert (capped.code, "--max-cost" in capped.stdout + capped.stderr) == (1, True)
    assert cap / 4 < sum(bills) <= cap
    for number, task in enumerate(tasks_of(evaluate(provider, "--json", tasks=60))):
        assert task["status"] == ("passed" if f"Write note {number}." in answered else "error")


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        ("API Error: Server is temporarily limiting requests (not your usage limit)", UnavailableError),
        ("API Error: Connection lost mid-response. The response above may be incomplete.", UnavailableError),
        ("You exceeded your current quota. Quota exceeded for metric: x. Please retry in 58.8s.", UnavailableError),
        ("Quota exceeded for quota metric 'Generate Content API requests per minute'", UnavailableError),
        ("Quota exceeded: GenerateRequestsPerDayPerProjectPerModel. Please retry in 5s.", FatalError),
        ("You've hit your usage limit. Try again in 3h20m.", FatalError),
        ("You hit your spend cap set by the owner of your workspace.", FatalError),
        ("OAuth token has expired", FatalError),
        ("API Error: 400 This organization has been disabled.", FatalError),
        ("Your organization has disabled Claude subscription access", FatalError),
    ],
)
def test_an_agents_words_tell_an_outage_from_an_end(words, kind):
    assert type(error_of("agent", Refusal(0, words))) is kind
