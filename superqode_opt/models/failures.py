"""What a refusal of a server, or the failure of an agent CLI, means for the run."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime

from superqode_opt.core.errors import CallError, FatalError, RolloutError, UnavailableError
from superqode_opt.core.secrets import hide_credentials
from superqode_opt.core.text import one_line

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

_STATUS = re.compile(r"(?:^|status:? |error:? \(?)([45]\d\d)\b", re.IGNORECASE)
_AGENT_CANNOT_GO_ON = re.compile(
    r"usage[ _]limit|hit your [\w -]{0,30}limit|quota exceeded|exceeded your current quota|out of (extra usage|credits)"
    r"|not logged in|/login|log ?in again|sign in again|no api key|missing environment variable"
    r"|ProviderAuthError|ModelNotFound|no models? available|unknown option|unexpected argument"
    r"|spend cap|OAuth (token|session) (has )?(expired|revoked)|login expired|organization has (been )?disabled"
    r"|apiKeyHelper",
    re.IGNORECASE,
)
_THROTTLED = re.compile(r"not your usage limit|temporarily limiting|per ?minute", re.IGNORECASE)
"""These pass by themselves, though they are worded like a spent quota."""
_DAILY_QUOTA = re.compile("per ?day", re.IGNORECASE)
_LONGEST_THROTTLE_SECONDS = 120
_NO_SANDBOX = re.compile("sandbox (is )?(required|unavailable)", re.IGNORECASE)
_OUTAGE = re.compile(
    r"connection (error|refused|failed|reset)|(unable to|cannot) connect|ECONN|ENOTFOUND|fetch failed|timed out"
    r"|stream disconnected|error sending request|waiting for network|overloaded|high demand|at capacity"
    r"|connection lost|mid-response|response (stalled|stopped arriving)|no (internet )?route|EHOSTUNREACH|ENETUNREACH"
    r"|proxy.{0,40}tunnel|can.t reach the API",
    re.IGNORECASE,
)


class TransientError(UnavailableError):
    """One try failed, and the next may not."""

    def __init__(self, message: str, *, retry_after: float = 0.0, timed_out: bool = False) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.timed_out = timed_out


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
        wait = _retry_after(headers.get("retry-after", "0")) or asked_wait(body)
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


def asked_wait(words: str) -> float:
    """The seconds in "retry in 45s" or "try again in 1m30s"; 0 where there is no such phrase."""
    found = _WAIT.search(words)
    parts = re.findall(r"([\d.]+) ?(ms|h|m|s)", found[1].lower()) if found else []
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)


def _retry_after(value: str) -> float:
    """The header gives seconds or a date."""
    seconds = 0.0
    with suppress(ValueError):
        seconds = parsedate_to_datetime(value).timestamp() - time.time()
    with suppress(ValueError):
        seconds = float(value)
    return max(0.0, seconds) if math.isfinite(seconds) else 0.0


def sandbox_failure(agent: str, words: str) -> FatalError:
    """Each command would fail alike on both sides of a comparison, which would then look like no change."""
    return FatalError(
        f"The sandbox of {agent} cannot start here, so it could run no command ({one_line(words, 200)}). It needs user "
        "namespaces. On Ubuntu and on GitHub's runners, allow them with "
        "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`. In a container that you can throw away, give "
        "`--sandbox none` with a policy that allows writing and a shell."
    )


def error_of(agent: str, refusal: Refusal) -> CallError:
    """Agents pass on little but a sentence, so this goes by wording."""
    if not refusal.status and (found := _STATUS.search(refusal.message)):
        refusal = replace(refusal, status=int(found[1]))
    status = f" ({refusal.status})" if refusal.status else ""
    message = f"{agent} failed{status}: {one_line(hide_credentials(refusal.message), 600)}"
    if refusal.status == 401:
        return FatalError(f"{message.rstrip('.')}. Check that `{agent}` is logged in.")
    if _NO_SANDBOX.search(refusal.message):
        return FatalError(f"{message.rstrip('.')}. Or choose `--sandbox none`.")
    throttled = _THROTTLED.search(refusal.message) or 0 < asked_wait(refusal.message) <= _LONGEST_THROTTLE_SECONDS
    if throttled and not _DAILY_QUOTA.search(refusal.message):
        return UnavailableError(message)
    if _AGENT_CANNOT_GO_ON.search(refusal.message):
        return FatalError(message)
    error = refusal.error(message)
    # Not a TransientError: the agent has made its own retries.
    outage = isinstance(error, UnavailableError) or (not refusal.status and _OUTAGE.search(refusal.message))
    return UnavailableError(message) if outage and not isinstance(error, FatalError) else error
