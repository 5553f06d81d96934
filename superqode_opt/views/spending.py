"""The parts of a line that says what was spent."""

from superqode_opt.core.text import dollars, plural
from superqode_opt.core.usage import Usage
from superqode_opt.views.blocks import Text


def spent(work: str, usage: Usage) -> Text:
    return Text(f"{work}, {tokens_and_cost(usage, usage.cost)}.", "Spent")


def tokens_and_cost(usage: Usage, cost: float | None) -> str:
    tokens = plural(usage.input_tokens + usage.output_tokens, "token")
    cached = f" ({usage.cached_tokens:,} from the prompt cache)" if usage.cached_tokens else ""
    saved = f" (caching saved {dollars(usage.cache_saving)})" if cost is not None and usage.cache_saving > 0 else ""
    return f"{tokens}{cached}, {dollars(cost)}{saved}"


def cut_off(count: int) -> str:
    """A sentence to follow another, or nothing."""
    if not count:
        return ""
    return f" {'1 reply was' if count == 1 else f'{count:,} replies were'} graded though cut off by max_tokens."
