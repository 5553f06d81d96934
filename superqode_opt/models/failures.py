"""What a server's refusal means for the run."""

import json
import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from superqode_opt.core.errors import CallError, FatalError, RolloutError
from superqode_opt.models.retry import TransientError

# Servers agree on few status codes, so these two are told by their wording.
_PROMPT_REFUSED = re.compile(
    r"context[ _](length|size|window|limit)|(prompt|input) is too long|request[ _]too[ _]large"
    r"|content[ _](filter|policy|management)|flagged",
    re.IGNORECASE,
)
_NO_CALL_CAN_SUCCEED = re.compile(
    r"insufficient_quota|billing_hard_limit|credit balance|api usage limits|spend(ing)?[ _]limit"
    r"|(invalid|incorrect)[ _]api[ _]key|api key not valid|model_not_found|(invalid|unknown) model|not a valid model"
    r"|model identifier is invalid"
    r"|\bmodel( \S+)? (not found|does not exist)|organization has been disabled|PerDay",
    re.IGNORECASE,
)
_ABOUT_THE_MESSAGES = re.compile(r"reasoning_(content|details)|thought_signature")
_WAIT = re.compile(
    r"(?:(?:retry|try again) (?:in|after) |retryDelay\W+)((?:\d+(?:\.\d+)? ?(?:ms|h|m|s))+)", re.IGNORECASE
)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_STATUS_OF_CODE = {"server_error": 500, "api_error": 500, "overloaded_error": 529, "rate_limit": 429}
"""For a failure inside a 200."""


@dataclass(frozen=True, slots=True)
class Refusal:
    status: int
    message: str
    labels: str = ""
    """The error's code, type, parameter and details."""
    retry_after: float = 0.0

    @classmethod
    def read(cls, status: int, body: str, headers: Mapping[str, str]) -> "Refusal":
        try:
            error = json.loads(body)
        except (ValueError, RecursionError):
            error = body
        if isinstance(error, list) and error:  # Gemini's.
            error = error[0]
        if isinstance(error, dict):
            error = error.get("error") or error
        wait = _retry_after(headers) or asked_wait(body)
        if not isinstance(error, dict):
            return cls(status, str(error), "", wait)
        labels = " ".join(str(error[key]) for key in ("code", "type", "param", "details") if error.get(key))
        if status < 300:  # Gateways report an upstream failure inside a 200.
            known = next((number for code, number in _STATUS_OF_CODE.items() if code in labels), status)
            status = int(error["code"]) if re.fullmatch(r"[45]\d\d", str(error.get("code"))) else known
        message = str(error.get("message") or body)
        metadata = error.get("metadata")
        if isinstance(metadata, dict) and metadata.get("raw"):  # OpenRouter's message is "Provider returned error".
            message += f": {metadata['raw']}"
        return cls(status, message, labels, wait)

    @property
    def _words(self) -> str:
        return f"{self.labels} {self.message}"

    def blames(self, *names: str) -> bool:
        """Whether the server rejected the request over a parameter of one of these names."""
        if self.status not in (400, 422) or _PROMPT_REFUSED.search(self._words):
            return False
        return not _ABOUT_THE_MESSAGES.search(self._words) and any(name in self._words.lower() for name in names)

    def error(self, message: str) -> CallError:
        if self.status == 401 or _NO_CALL_CAN_SUCCEED.search(self._words):
            return FatalError(message)
        if _PROMPT_REFUSED.search(self._words):
            return RolloutError(message)
        if self.status in (408, 409, 429) or self.status >= 500:
            return TransientError(message, retry_after=self.retry_after)
        if self.status in (402, 403, 404, 405, 407, 410) or 300 <= self.status < 400:
            return FatalError(message)
        return RolloutError(message)


def error_inside(response: Mapping[str, Any]) -> Any:
    """The error that a 200 carries beside its reply or inside its first choice, if any."""
    choices = response.get("choices")
    first = choices[0] if isinstance(choices, list) and choices else None
    return response.get("error") or (first.get("error") if isinstance(first, dict) else None)


def asked_wait(words: str) -> float:
    """The seconds in "retry in 45s" or "try again in 1m30s"; 0 where there is no such phrase."""
    found = _WAIT.search(words)
    parts = re.findall(r"([\d.]+) ?(ms|h|m|s)", found[1].lower()) if found else []
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)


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
