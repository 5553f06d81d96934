"""What a model or an agent did with one prompt."""

from dataclasses import dataclass, field

from superqode_opt.core.usage import Usage


@dataclass(frozen=True, slots=True)
class Transcript:
    reply: str
    """The final answer, without reasoning blocks."""
    usage: Usage = field(default_factory=Usage)
    truncated: bool = False
    """The token limit cut the reply off."""
