"""What an agent's failure means for the run. Agents pass on little but a sentence, so this goes by wording."""

import re
from dataclasses import replace

from superqode_opt.core.errors import CallError, FatalError, UnavailableError
from superqode_opt.core.secrets import hide_credentials
from superqode_opt.core.text import one_line
from superqode_opt.models.failures import Refusal, asked_wait

_STATUS = re.compile(r"(?:^|status:? |error:? \(?)([45]\d\d)\b", re.IGNORECASE)
_NO_CALL_CAN_SUCCEED = re.compile(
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


def sandbox_failure(agent: str, words: str) -> FatalError:
    """Each command would fail alike on both sides of a comparison, which would then look like no change."""
    return FatalError(
        f"The sandbox of {agent} cannot start here, so it could run no command ({one_line(words, 200)}). It needs user "
        "namespaces. On Ubuntu and on GitHub's runners, allow them with "
        "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`. In a container that you can throw away, give "
        "`--sandbox none` with a policy that allows writing and a shell."
    )


def error_of(agent: str, refusal: Refusal) -> CallError:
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
    if _NO_CALL_CAN_SUCCEED.search(refusal.message):
        return FatalError(message)
    error = refusal.error(message)
    # Not a TransientError: the agent has made its own retries.
    outage = isinstance(error, UnavailableError) or (not refusal.status and _OUTAGE.search(refusal.message))
    return UnavailableError(message) if outage and not isinstance(error, FatalError) else error
