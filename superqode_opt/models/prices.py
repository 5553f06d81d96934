"""What a model's tokens cost."""

import math
from dataclasses import replace
from decimal import Decimal
from functools import cache
from typing import Any

from superqode_opt.core.usage import PriceQuote, Usage
from superqode_opt.models.agents.user_settings import full_model_name
from superqode_opt.models.base import AGENT_CLIS, Model, Price, Request
from superqode_opt.models.providers import at_openai, endpoint, is_loopback

_FREE_PROVIDERS = {"embedded", "lmstudio", "ollama"}

_PRICE_LISTS = {"azure": "azure", "bedrock": "aws", "gemini": "google", "openrouter": "openrouter", "vertex": "google"}
"""The table's names for the providers whose prices hold behind a gateway too."""
_MILLION = 1_000_000
_TYPICAL_REPLY_TOKENS = 400
_TIER_STEP = 1_000
"""Long-context prices start at a multiple of this many input tokens."""
# A chat template adds a preamble to the request and markers around each message.
_MOST_PREAMBLE_TOKENS = 128
_MOST_MARKER_TOKENS = 16
_MOST_TOOL_PREAMBLE_TOKENS = 1_024
# An agent CLI adds its own instructions and tools, and takes no limit on a reply.
_AGENT_PREAMBLE_TOKENS = 15_000
_AGENT_REPLY_TOKENS = 32_000
_TYPICAL_AGENT_ROLLOUT = Usage(12, 400_000, 7_000, cached_tokens=360_000, cache_write_tokens=40_000)
"""On Opus 4.7 this comes to $0.61, the mean of public records of skills' tasks."""
_TYPICAL_AGENT_SECONDS = 120
_DEAREST_AGENT_ROLLOUT = 6
"""Times the typical one. The dearest task in those records cost under three times the mean."""


def price_of(model: Model, input_tokens: float = 0, tier: str = "") -> Price | None:
    """The spec's price, else the table's for a call of that size and service tier. None where it is not known."""
    if price := model.price:
        if model.provider in ("anthropic", "claude") and price.cache_read is None:
            price = replace(price, cache_read=0.1 * price.input)
        if model.provider in ("anthropic", "claude") and price.cache_write is None:
            price = replace(price, cache_write=1.25 * price.input)
        return price
    if model.provider in _FREE_PROVIDERS:
        return Price(0.0, 0.0)
    size = max(1, math.ceil(input_tokens / _TIER_STEP)) * _TIER_STEP
    if model.provider in AGENT_CLIS:
        name = full_model_name(model.provider, model.name)
        if name.partition("/")[0] in _FREE_PROVIDERS:
            return Price(0.0, 0.0)
        return _listed_price(name.rpartition("/")[2], size, tier)
    tier = tier or model.service_tier or ""
    if price_list := "openai" if at_openai(model) else _PRICE_LISTS.get(model.provider):
        name = model.name.removeprefix("google/") if model.provider == "vertex" else model.name
        return _listed_price(name, size, tier, provider_id=price_list)
    url = endpoint(model)
    if url is None or is_loopback(url):
        return None
    return _listed_price(model.name, size, tier, provider_api_url=url)


def with_cost(model: Model, usage: Usage, tier: str = "") -> Usage:
    """A cost that the provider billed stands. Any other is worked out from the tokens, if the price is known."""
    price = price_of(model, usage.input_tokens / max(1, usage.calls), tier)
    if price is None:
        return usage
    worked_out = priced(price, usage)
    return worked_out if usage.cost is None else replace(worked_out, cost=usage.cost)


def priced(price: Price, usage: Usage) -> Usage:
    saving = 0.0
    for tokens, rate in ((usage.cached_tokens, price.cache_read), (usage.cache_write_tokens, price.cache_write)):
        if rate is not None:
            saving += tokens * (price.input - rate) / _MILLION
    return replace(usage, cost=cost_of(price, usage.input_tokens, usage.output_tokens) - saving, cache_saving=saving)


def cost_of(price: Price, input_tokens: float, output_tokens: float) -> float:
    # Free output stays free without a limit, where 0 * inf would be NaN.
    output = price.output * output_tokens if price.output else 0.0
    return (price.input * input_tokens + output) / _MILLION


def dearest(price: Price) -> Price:
    """With all the input written to the cache, where that costs more."""
    return replace(price, input=max(price.input, price.cache_read or 0.0, price.cache_write or 0.0))


def most_input_tokens(request: Request) -> int:
    """No token is under a byte."""
    texts = request.texts
    most = _size(texts) + _MOST_PREAMBLE_TOKENS + _MOST_MARKER_TOKENS * len(texts)
    for message in request.messages:
        most += len(message.echo) + sum(each.most_tokens for each in message.attachments)
    if request.tools:
        most += _MOST_TOOL_PREAMBLE_TOKENS
    return most


def quote(model: Model, request: Request) -> PriceQuote | None:
    """The likely and the highest cost of one request. None where the price is not known."""
    texts = request.texts
    usual_input = _size(texts) / 4 + 4 * len(texts)
    for message in request.messages:
        usual_input += sum(each.typical_tokens for each in message.attachments)
    most_input = most_input_tokens(request)
    most_output = request.max_tokens or math.inf
    if model.provider in AGENT_CLIS:
        usual_input += _AGENT_PREAMBLE_TOKENS
        most_input += 2 * _AGENT_PREAMBLE_TOKENS
        most_output = _AGENT_REPLY_TOKENS
    price = price_of(model, usual_input)
    if price is None:
        return None
    expected = cost_of(price, usual_input, min(most_output, _TYPICAL_REPLY_TOKENS))
    return PriceQuote(expected, cost_of(dearest(price_of(model, most_input) or price), most_input, most_output))


def quote_agent_rollout(model: Model) -> PriceQuote | None:
    """Nothing bounds an agent's work beforehand, so it is stopped when it reaches this ceiling."""
    expected = with_cost(model, _TYPICAL_AGENT_ROLLOUT).cost
    if expected is None:
        return None
    return PriceQuote(expected, expected * _DEAREST_AGENT_ROLLOUT, _TYPICAL_AGENT_SECONDS)


def _size(texts: list[str]) -> int:
    return sum(len(text.encode(errors="surrogatepass")) for text in texts)


@cache
def _listed_price(
    name: str, size: int, tier: str, provider_id: str | None = None, provider_api_url: str | None = None
) -> Price | None:
    """The table prices whole calls, so each rate is read from a call of `size` input tokens."""
    import genai_prices

    where: dict[str, Any] = {"provider_id": provider_id, "provider_api_url": provider_api_url}
    if tier:
        where["price_context"] = {"service_tier": tier}

    def total(**tokens: int) -> Decimal:
        usage = genai_prices.Usage(input_tokens=size, **tokens)
        return genai_prices.calc_price(usage, name, **where).total_price * _MILLION / size

    try:
        plain = total()
        output = total(output_tokens=size) - plain
        read = total(cache_read_tokens=size)
        written = total(cache_write_tokens=size)
    except LookupError:
        return None
    return Price(float(plain), float(output), float(read), float(written))
