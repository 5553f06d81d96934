import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from superqode_opt.core.errors import CancelledError, FatalError, UnavailableError
from superqode_opt.models.base import Message, Request
from superqode_opt.models.failures import Refusal
from tests.support.fake_api import DROP, HANG, Answer, Raw, failure, in_turn

HELLO = Request("", (Message("user", "hello"),))


def test_passing_faults_are_retried(api, open_backend, provider):
    inside_a_200 = Raw({"error": {"code": 502, "message": "upstream failed"}})
    api.handler = in_turn(failure(429, retry_after="soon"), Raw(b"Bad gateway", 502), DROP, inside_a_200, "ok")
    transcript = open_backend(provider).complete(HELLO)
    assert (transcript.reply, transcript.usage.calls, len(api.calls)) == ("ok", 1, 5)


@pytest.mark.parametrize(
    ("reply", "timeout", "tries"),
    [(failure(500), 10, 6), (HANG, 0.2, 3), (failure(429, retry_after="Fri, 01 Jan 2100 00:00:00 GMT"), 10, 1)],
)
def test_an_outage_ends_as_unavailable(api, open_backend, provider, reply, timeout, tries):
    api.handler = in_turn(reply)
    with pytest.raises(UnavailableError):
        open_backend(provider, timeout=timeout).complete(HELLO)
    assert len(api.calls) == tries


def test_retry_after_is_waited_out(api, open_backend):
    api.handler = in_turn(failure(429, retry_after=0.3), "ok")
    backend = open_backend()
    start = time.monotonic()
    backend.complete(HELLO)
    assert time.monotonic() - start >= 0.3


def test_the_timeout_is_a_deadline_for_a_reply_that_trickles(api, open_backend, provider):
    api.handler = lambda call: Raw(Answer("ok").body(call), padding_seconds=3 if call.number else 0)
    backend = open_backend(provider, timeout=0.3)
    backend.complete(HELLO)  # The next call gets a connection that is already open.
    with pytest.raises(UnavailableError, match=r"no answer in 0\.3 s"):
        backend.complete(HELLO)


def gemini_quota(period):
    details = [{"violations": [{"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel"}]}, {"retryDelay": "45s"}]
    return [{"error": {"code": 429, "message": "You exceeded your current quota.", "details": details}}]


@pytest.mark.parametrize(
    ("body", "seconds"),
    [
        (gemini_quota("Minute"), 45),
        ({"error": {"message": "Quota exceeded.\nPlease retry in 58.5s."}}, 58.5),
        ({"error": {"message": "Rate limit reached. Please try again in 1m30s."}}, 90),
        ({"error": {"message": "Please try again in 20ms."}}, 0.02),
        ({"error": {"message": "Please try again later."}}, 0),
    ],
)
def test_a_wait_in_the_body_counts(body, seconds):
    assert Refusal.read(429, json.dumps(body), {}).error("").retry_after == seconds


def test_a_daily_quota_stops_the_run(api, open_backend):
    api.handler = in_turn(Raw(gemini_quota("Day"), 429))
    with pytest.raises(FatalError, match="429: You exceeded"):
        open_backend().complete(HELLO)


def test_concurrency_eases_and_recovers(api, open_backend):
    backend = open_backend(max_workers=4)
    api.handler = in_turn(failure(429))
    with pytest.raises(UnavailableError):
        backend.complete(HELLO)
    api.calls.clear()
    together = threading.Barrier(4)

    def handler(call):
        if call.number == 0:
            time.sleep(0.2)
            return f"{len(api.calls)} in flight"
        if call.number >= 4:
            together.wait(10)
        return "ok"

    api.handler = handler
    with ThreadPoolExecutor(4) as pool:
        assert "1 in flight" in [transcript.reply for transcript in pool.map(backend.complete, [HELLO] * 4)]
        assert [transcript.reply for transcript in pool.map(backend.complete, [HELLO] * 4)] == ["ok"] * 4


def test_close_ends_sleeping_waiting_and_hanging_calls(api, open_backend, provider):
    api.handler = in_turn(failure(429, retry_after=30), HANG)
    backend = open_backend(provider, timeout=30, max_workers=1)
    with ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(backend.complete, HELLO) for _ in range(3)]
        deadline = time.monotonic() + 10
        while len(api.calls) < 2 and time.monotonic() < deadline:
            time.sleep(0.005)
        backend.close()
        assert [type(call.exception(10)) for call in calls] == [CancelledError] * 3
    assert len(api.calls) == 2
