"""What a model's tokens cost."""

import math
from dataclasses import replace
from functools import cache

from superqode_opt.core.usage import Quote, Usage
from superqode_opt.models.base import AGENT_CLIS, Model, Price, Request
from superqode_opt.models.servers import endpoint, is_loopback

_FREE_PROVIDERS = {"embedded", "lmstudio", "ollama"}
_MILLION = 1_000_000
_TYPICAL_REPLY_TOKENS = 400
# A chat template adds a preamble to the request and markers around each message.
_MOST_PREAMBLE_TOKENS = 128
_MOST_MARKER_TOKENS = 16
_MOST_TOOL_PREAMBLE_TOKENS = 1_024


def price_of(model: Model) -> Price | None:
    """The spec's price, else the bundled table's. None where it is not known."""
    if model.price is not None:
        return _with_anthropic_cache_rates(model.price) if model.provider == "anthropic" else model.price
    if model.provider in _FREE_PROVIDERS:
        return Price(0.0, 0.0)
    url = None if model.provider in AGENT_CLIS else endpoint(model)
    return None if url is None or is_loopback(url) else _listed_price(url, model.name)


def cost_of(price: Price, input_tokens: float, output_tokens: float) -> float:
    # Free output stays free without a limit, where 0 * inf would be NaN.
    output = price.output * output_tokens if price.output else 0.0
    return (price.input * input_tokens + output) / _MILLION


def dearest(price: Price) -> Price:
    """With all the input written to the cache, where that costs more."""
    return replace(price, input=max(price.input, price.cache_read or 0.0, price.cache_write or 0.0))


def priced(price: Price, usage: Usage) -> Usage:
    cached = ((usage.cached_tokens, price.cache_read), (usage.cache_write_tokens, price.cache_write))
    saving = sum(tokens * (price.input - rate) for tokens, rate in cached if rate is not None) / _MILLION
    return replace(usage, cost=cost_of(price, usage.input_tokens, usage.output_tokens) - saving, cache_saving=saving)


def quote(model: Model, request: Request) -> Quote | None:
    """The likely and the highest cost of one request. None where the price is not known."""
    price = price_of(model)
    if price is None:
        return None
    texts = request.texts
    size = sum(len(text.encode(errors="surrogatepass")) for text in texts)
    most_input = size + _MOST_PREAMBLE_TOKENS + _MOST_MARKER_TOKENS * len(texts)  # No token is under a byte.
    most_input += sum(len(turn.echo) for turn in request.messages)
    if request.tools:
        most_input += _MOST_TOOL_PREAMBLE_TOKENS
    attachments = [each for message in request.messages for each in message.attachments]
    usual_input = size / 4 + 4 * len(texts) + sum(each.typical_tokens for each in attachments)
    most_input += sum(each.most_tokens for each in attachments)
    most_output = math.inf if request.max_tokens is None else request.max_tokens
    return Quote(
        expected=cost_of(price, usual_input, min(most_output, _TYPICAL_REPLY_TOKENS)),
        ceiling=cost_of(dearest(price), most_input, most_output),
    )


def _with_anthropic_cache_rates(price: Price) -> Price:
    read = 0.1 * price.input if price.cache_read is None else price.cache_read
    write = 1.25 * price.input if price.cache_write is None else price.cache_write
    return replace(price, cache_read=read, cache_write=write)


@cache
def _listed_price(url: str, name: str) -> Price | None:
    import genai_prices

    tokens = 1_000  # Few enough to stay in the first tier of a tiered price.

    def rate(*kinds: str) -> float:
        usage = genai_prices.Usage(**dict.fromkeys(kinds, tokens))
        return float(genai_prices.calc_price(usage, name, provider_api_url=url).total_price * _MILLION / tokens)

    try:
        cached = (rate("input_tokens", kind) for kind in ("cache_read_tokens", "cache_write_tokens"))
        return Price(rate("input_tokens"), rate("output_tokens"), *cached)
    except LookupError:
        return None
