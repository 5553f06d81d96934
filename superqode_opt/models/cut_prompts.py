"""Telling from a server's token count that it cut a prompt without saying so."""

import re
from collections.abc import Iterable

from superqode_opt.models.base import Request

_TOKEN_AT_LEAST = re.compile(r"\w{1,12}|[^\w\s]+")
_LEAST_REAL_COUNT = 64
"""Below it, a count is a proxy's placeholder."""


def cut_to_a_context(request: Request, prompt_tokens: int) -> bool:
    """Whether any server read just one usual context's worth of a prompt that is surely longer.

    A low count alone proves nothing: servers leave out cached tokens, or report a constant.
    """
    at_a_power = any(abs(prompt_tokens - 2**power) <= 8 for power in range(10, 21))
    return at_a_power and prompt_tokens < 0.95 * _fewest_tokens(request.texts)


def cut_by_ollama(request: Request, prompt_tokens: int, earlier_tokens: int) -> bool:
    """Ollama counts cached tokens too, and drops the oldest messages until a chat fits, so a cut has any size.

    `earlier_tokens` is its count for this conversation's previous call, which the next must pass by what was added.
    """
    if prompt_tokens < _LEAST_REAL_COUNT:
        return False
    if earlier_tokens:
        last = request.messages[-1]
        added = [last.content, *(call.result for call in last.tool_calls)]
        return prompt_tokens <= earlier_tokens + 0.75 * _fewest_tokens(added)
    return prompt_tokens < 0.75 * _fewest_tokens(request.texts)


def _fewest_tokens(texts: Iterable[str]) -> float:
    text = "\n".join(texts)
    return min(len(text) / 4, len(_TOKEN_AT_LEAST.findall(text)))
