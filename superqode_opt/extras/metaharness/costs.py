"""What the sessions of metaharness's agent cost."""

from dataclasses import replace
from typing import Any

from superqode_opt.core.usage import Usage
from superqode_opt.extras.metaharness.options import OptimizeHarnessOptions
from superqode_opt.models.base import Model, Price
from superqode_opt.models.prices import price_of, priced

_OPENAI = "https://api.openai.com/v1"


def agent_price(options: OptimizeHarnessOptions) -> Price | None:
    if options.backend == "fake" or options.oss or options.local_provider:
        return Price(0.0, 0.0)
    return price_of(Model("openai", options.model, _OPENAI)) if options.backend == "codex" and options.model else None


def session_usage(result: Any, price: Price | None) -> Usage:
    """From a `ProposalResult`. Only omnigent states a cost, and only codex's tokens have a known price."""
    tokens = result.token_usage
    usage = Usage(1, tokens.get("input_tokens", 0), tokens.get("output_tokens", 0), result.cost_usd)
    usage = replace(usage, cached_tokens=min(usage.input_tokens, tokens.get("cached_input_tokens", 0)))
    return priced(price, usage) if price else usage


def cap_warning(options: OptimizeHarnessOptions) -> str:
    if agent_price(options) or options.backend == "omnigent":
        return "Its cost counts towards --max-cost when each proposal ends, so one proposal can pass the cap."
    return "No cost cap covers its own model calls, whose price is not known."
