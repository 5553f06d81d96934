"""Making a model's reply fit to grade."""

import re

from superqode_opt.backends.base import Request
from superqode_opt.core.usage import Usage, estimate_tokens

_OPENING_TAG = re.compile(r"\s*<(think|thinking|reasoning)>")
_LONE_CLOSING_TAG = re.compile(r"^</think>[ \t]*$", re.MULTILINE)
_TOKEN_AT_LEAST = re.compile(r"\w{1,12}|[^\w\s]+")


def strip_reasoning(text: str) -> str:
    """The text after its leading reasoning blocks. A tag inside the answer is part of the answer."""
    start = 0
    while opening := _OPENING_TAG.match(text, start):
        closing = f"</{opening[1]}>"
        end = text.find(closing, opening.end())
        if end < 0:  # Cut off while reasoning.
            return ""
        start = end + len(closing)
    # Some chat templates put the opening tag in the prompt.
    if not start and (lone := _LONE_CLOSING_TAG.search(text)) and "<think>" not in text[: lone.start()]:
        start = lone.end()
    return text[start:].lstrip() if start else text


def was_cut(request: Request, prompt_tokens: int) -> bool:
    """Whether the server read just one context's worth of a prompt that is surely longer.

    A low count alone proves nothing: servers leave out cached tokens, or report a constant.
    """
    if not any(abs(prompt_tokens - 2**power) <= 8 for power in range(10, 21)):
        return False
    prompt = _prompt(request)
    return prompt_tokens < 0.95 * min(len(prompt) / 4, len(_TOKEN_AT_LEAST.findall(prompt)))


def usage_of(request: Request, reply: str, input_tokens: int | None, output_tokens: int | None) -> Usage:
    """The server's counts, with an estimate for one that it left out, so that no call passes as free."""
    return Usage(
        calls=1,
        input_tokens=estimate_tokens(_prompt(request)) if input_tokens is None else input_tokens,
        output_tokens=estimate_tokens(reply) if output_tokens is None else output_tokens,
    )


def _prompt(request: Request) -> str:
    return "\n".join(request.texts)
