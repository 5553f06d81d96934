"""The limits that we put on a reply where the user gave none, and what a reply that hits a limit is worth."""

import re

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.transcript import Transcript
from superqode_opt.models.base import Model

PLAIN_LIMIT = 4_096
THINKING_LIMIT = 16_384
# A model that is missing here gets the lower limit, and at worst an error that names the fix.
_THINKS_UNASKED = re.compile(
    r"\b(o\d|gpt-([5-9]|oss)|claude-[a-z]+-[5-9]|gemini-(2\.5|[3-9])|grok-[4-9]|deepseek-(r|v[4-9])|qwen[3-9]|kimi|glm)"
    r"|think|reason",
    re.IGNORECASE,
)
RAISE_THE_LIMIT = "Set a higher model_policy.config.max_tokens in the harness spec."


def thinks(model: Model, reasoning: str | None = None) -> bool:
    """Whether hidden reasoning is likely to count against a reply's limit."""
    return reasoning != "none" if reasoning else bool(_THINKS_UNASKED.search(model.name))


def limit_under_a_cap(model: Model, reasoning: str | None = None) -> int:
    """A cost cap sets each call's highest cost aside, so a limit that is higher than needed turns small caps away."""
    return THINKING_LIMIT if thinks(model, reasoning) else PLAIN_LIMIT


def gradable(transcript: Transcript, own_limit: int | None, fix: str = RAISE_THE_LIMIT) -> Transcript:
    """Raises RolloutError for a cut reply, unless it holds text and the limit is the user's own."""
    if not transcript.truncated:
        return transcript
    if not transcript.reply.strip():
        raise RolloutError(f"The token limit was reached before any answer was written. {fix}", transcript.usage)
    if own_limit is None:
        raise RolloutError(f"The reply was cut off by a token limit that the spec did not set. {fix}", transcript.usage)
    return transcript
