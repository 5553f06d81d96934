"""What a server's refusal means for the run."""

import json
import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from superqode_opt.backends.retry import TransientError
from superqode_opt.core.errors import FatalError, RolloutError, SuperqodeOptError

# Servers agree on few status codes, so these two are told by their wording.
_PROMPT_REFUSED = re.compile(
    r"context[ _](length|size|window|limit)|(prompt|input) is too long|request[ _]too[ _]large"
    r"|content[ _](filter|policy|management)|flagged",
    re.IGNORECASE,
)
_NO_CALL_CAN_SUCCEED = re.compile(
    r"insufficient_quota|billing_hard_limit|credit balance|api usage limits|spend(ing)?[ _]limit"
    r"|(invalid|incorrect)[ _]api[ _]key|api key not valid|model_not_found|(invalid|unknown) model|not a valid model"
    r"|\bmodel( \S+)? (not found|does not exist)",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Refusal:
    status: int
    message: str
    labels: str = ""
    """The error's code, type and parameter."""
    retry_after: float = 0.0

    @classmethod
    def read(cls, status: int, body: str, headers: Mapping[str, str]) -> "Refusal":
        try:
            error = json.loads(body)
        except (ValueError, RecursionError):
            error = body
        if isinstance(error, dict):
            error = error.get("error") or error
        if not isinstance(error, dict):
            return cls(status, str(error), "", _retry_after(headers))
        code = error.get("code")
        if status < 300 and isinstance(code, int):  # Gateways report an upstream failure inside a 200.
            status = code
        labels = " ".join(str(error[key]) for key in ("code", "type", "param") if error.get(key))
        return cls(status, str(error.get("message") or body), labels, _retry_after(headers))

    @property
    def _words(self) -> str:
        return f"{self.labels} {self.message}"

    def blames(self, *names: str) -> bool:
        """Whether the server rejected the request over a parameter of one of these names."""
        if self.status not in (400, 422) or _PROMPT_REFUSED.search(self._words):
            return False
        return any(name in self._words.lower() for name in names)

    def error(self, message: str) -> SuperqodeOptError:
        if self.status == 401 or _NO_CALL_CAN_SUCCEED.search(self._words):
            return FatalError(message)
        if _PROMPT_REFUSED.search(self._words):
            return RolloutError(message)
        if self.status in (408, 409, 429) or self.status >= 500:
            return TransientError(message, retry_after=self.retry_after)
        if self.status in (402, 403, 404, 405, 407, 410) or 300 <= self.status < 400:
            return FatalError(message)
        return RolloutError(message)


def _retry_after(headers: Mapping[str, str]) -> float:
    value = headers.get("retry-after", "0")
    try:
        seconds = float(value)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except ValueError:
            return 0.0
    return max(0.0, seconds) if math.isfinite(seconds) else 0.0
