"""The key-value states of recent prompts, kept for later prompts that start alike."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

States = list[tuple[Any, Any]]
"""Each layer's keys and values, with tokens along the third dimension."""

_MOST_PROMPTS = 6
_MOST_TOKENS = 8_192


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    differences = (at for at, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differences, min(len(first), len(second)))


class Prefixes:
    """One prompt for each system prompt; the least recently used goes first."""

    def __init__(self) -> None:
        self._kept: OrderedDict[str, tuple[tuple[int, ...], States]] = OrderedDict()

    def lacks(self, system: str) -> bool:
        return system not in self._kept

    def keep(self, system: str, tokens: Sequence[int], states: States) -> None:
        self._kept[system] = (tuple(tokens), states)
        while len(self._kept) > 1 and (len(self._kept) > _MOST_PROMPTS or self._size() > _MOST_TOKENS):
            self._kept.popitem(last=False)

    def beyond(self, tokens: Sequence[int], start: int) -> States | None:
        """The states of as many of the tokens from `start` on as any kept prompt has."""
        matches = ((common_length(tokens, kept), system) for system, (kept, _) in self._kept.items())
        length, system = max(matches, default=(0, ""))
        if length <= start:
            return None
        self._kept.move_to_end(system)
        return [(keys[:, :, start:length], values[:, :, start:length]) for keys, values in self._kept[system][1]]

    def _size(self) -> int:
        return sum(len(tokens) for tokens, _ in self._kept.values())
