"""One request on its way through an embedded model."""

import threading
import time
from dataclasses import dataclass, field

from superqode_opt.core.errors import SuperqodeOptError
from superqode_opt.core.transcript import Transcript
from superqode_opt.models.base import Request
from superqode_opt.models.failures import TransientError


@dataclass(eq=False)
class GenerationJob:
    request: Request
    timeout: float
    tokens: list[int] = field(default_factory=list)
    """The prompt, then the reply so far."""
    prompt_length: int = 0
    limit: int = 0
    """The most tokens that the reply may have."""
    started: float = 0.0
    _result: Transcript | SuperqodeOptError | None = None
    _ended: threading.Event = field(default_factory=threading.Event)

    @property
    def reply(self) -> list[int]:
        return self.tokens[self.prompt_length :]

    @property
    def ended(self) -> bool:
        return self._ended.is_set()

    def end(self, result: Transcript | SuperqodeOptError) -> None:
        if not self.ended:
            self._result = result
            self._ended.set()

    def end_if_late(self) -> None:
        if time.monotonic() - self.started > self.timeout:
            message = f"The embedded model gave no answer in {self.timeout:g} s: raise --timeout, or lower max_tokens"
            self.end(TransientError(message, timed_out=True))

    def wait(self) -> Transcript:
        self._ended.wait()
        if isinstance(self._result, Transcript):
            return self._result
        assert self._result is not None
        raise self._result
