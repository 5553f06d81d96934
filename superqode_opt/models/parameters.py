"""Sampling parameters, and what a model turns out to accept of them."""

import logging
import threading
from collections.abc import Mapping, Sequence

from superqode_opt.models.base import Model
from superqode_opt.models.failures import Refusal

logger = logging.getLogger(__name__)

# The parameters that a request can do without, and the words by which a refusal names each.
_OPTIONAL = {
    "temperature": ("temperature",),
    "reasoning_effort": ("reasoning", "think"),
    "reasoning": ("reasoning.effort", "'reasoning'"),
    "output_config": ("output_config", "effort"),
    "thinking": ("thinking.type", "adaptive", "support thinking", "thinking: "),
}
# The user did not ask for these, so they go without a warning.
_HINTS = {
    "cache_control": ("cache_control", "caching"),
    "include": ("include", "encrypted content"),
    "prompt_cache_breakpoint": ("breakpoint",),
    "prompt_cache_key": ("prompt_cache_key",),
}
_DROPPABLE = _HINTS | _OPTIONAL


class Parameters:
    """Learns from refusals. The output limit may change its name, but is never dropped."""

    def __init__(self, model: Model, limit_names: Sequence[str]) -> None:
        self._model = model
        self._limit_names = tuple(limit_names)
        self._dropped: frozenset[str] = frozenset()
        self._lock = threading.Lock()

    def accepted(self, optional: Mapping[str, object], limit: int | None) -> dict[str, object]:
        wanted = {**optional, self._limit_names[0]: limit}
        return {name: value for name, value in wanted.items() if value is not None and name not in self._dropped}

    def adapt(self, sent: Mapping[str, object], refusal: Refusal) -> bool:
        """Whether `accepted` now gives something other than what was sent and refused."""
        with self._lock:
            return self._drop(sent, refusal) or self._rename_limit(sent, refusal)

    def _drop(self, sent: Mapping[str, object], refusal: Refusal) -> bool:
        name = next((name for name, words in _DROPPABLE.items() if name in sent and refusal.blames(*words)), None)
        if name is not None and name not in self._dropped:
            self._dropped |= {name}
            if name not in _HINTS:
                logger.warning("%s refuses %s, so requests go without it.", self._model, name)
        return name is not None

    def _rename_limit(self, sent: Mapping[str, object], refusal: Refusal) -> bool:
        name = next((name for name in sent if name not in _DROPPABLE and refusal.blames(name)), None)
        if name == self._limit_names[0] and len(self._limit_names) > 1:
            self._limit_names = self._limit_names[1:]
            logger.warning("%s refuses %s, so the limit is sent as %s.", self._model, name, self._limit_names[0])
        return name is not None and name != self._limit_names[0]
