"""What a call is booked at: the provider's bill, a long context, a service tier, and an agent CLI's work."""

import json
from pathlib import Path

import pytest

from superqode_opt.core.usage import Usage
from superqode_opt.models.agents.user_settings import billing_of
from superqode_opt.models.base import Message, Model, Price, Request
from superqode_opt.models.prices import price_of, quote, quote_agent_rollout, with_cost
from tests.support.fake_api import Answer, Raw


def with_usage(**more):
    def handler(call):
        body = Answer("ok", input_tokens=100, output_tokens=10).body(call)
        return Raw(body | {"usage": body["usage"] | more})

    return handler


@pytest.mark.parametrize(
    ("usage", "price", "each"),
    [
        ({"cost": 0.25}, None, 0.25),
        ({"cost": 0.25}, {"input": 1, "output": 1}, 0.25),
        ({"cost": {"total_cost": 0.25}}, None, 0.25),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, None, 0.21),
        ({"cost": -1}, {"input": 1000, "output": 1000}, 0.11),
        ({"cost": "much"}, {"input": 1000, "output": 1000}, 0.11),
    ],
)
def test_the_providers_bill_outranks_any_price(api, evaluate, usage, price, each):
    api.handler = with_usage(**usage)
    tasks = evaluate("openai", "--json", tasks=8, price=price).json["variants"][0]["tasks"]
    assert sum(task["usage"]["cost"] for task in tasks) == pytest.approx(8 * each)


def test_a_long_context_is_booked_and_set_aside_at_its_own_price():
    model = Model("anthropic", "claude-haiku-5-5")
    short, long = (with_cost(model, Usage(1, tokens)).cost / tokens for tokens in (100_000, 100_001))
    assert long == pytest.approx(5 * short)
    request = Request("", (Message("user", "x" * 200_000),), max_tokens=1)
    assert quote(model, request).ceiling > 200_000 * long


def test_the_tier_that_answered_sets_the_price_in_every_region():
    usage = Usage(1, 1_000, 100)
    plain = with_cost(Model("openai", "gpt-5.5"), usage).cost
    asked = Model("openai", "gpt-5.5", "https://eu.api.openai.com/v1", service_tier="flex")
    costs = [with_cost(asked, usage, tier).cost / plain for tier in ("", "default", "priority")]
    assert costs == pytest.approx([0.5, 1, 2.5])


def test_an_agents_rollout_is_priced_by_its_alias_its_users_choice_or_the_spec():
    assert quote_agent_rollout(Model("claude", "claude-opus-4-7")).expected == pytest.approx(0.61, abs=0.01)
    (Path.home() / ".claude").mkdir()
    (Path.home() / ".claude/settings.json").write_text('{"model": "sonnet[1m]"}')
    assert price_of(Model("claude", "")) == price_of(Model("claude", "sonnet")) != price_of(Model("claude", "opus"))
    assert price_of(Model("pi", "openai/gpt-4o-mini")).input == 0.15
    assert quote_agent_rollout(Model("opencode", "")) is None
    assert quote_agent_rollout(Model("opencode", "", price=Price(1, 0))).expected == pytest.approx(0.4)


def test_a_key_in_the_environment_outranks_an_agents_subscription(monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "dummy")
    (Path.home() / ".codex").mkdir()
    (Path.home() / ".codex/auth.json").write_text(json.dumps({"auth_mode": "chatgpt"}))
    assert all("subscription; costs are" in billing_of(agent) for agent in ("claude", "codex"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setenv("CODEX_API_KEY", "dummy")
    assert billing_of("claude") == "bills ANTHROPIC_API_KEY at API prices"
    assert billing_of("codex") == "bills CODEX_API_KEY at API prices"
