"""Prompt caching, against mocks that bill by the providers' published rules."""

import json
import threading
import time

import pytest

from tests.support.fake_api import Answer, Raw, failure

SKILL = "Say it in few words\n" * 1_001  # 5,000 tokens
PRICE = {"input": 3, "output": 15}


class Billing:
    """A prefix is cached where it is marked and has 1,024 tokens, from when its first response starts."""

    def __init__(self):
        self.cached, self.lock = set(), threading.Lock()
        self.input_bill = self.output_bill = self.uncached_bill = 0.0

    def __call__(self, call):
        shared, own = len(call.system) // 4, len(call.prompt) // 4
        anthropic = call.path.endswith("/messages")
        first = call.body["system"] if anthropic else call.messages[0]["content"]
        marked = ("cache_control" if anthropic else "prompt_cache_breakpoint") in first[-1] and shared >= 1_024
        read = shared if marked and call.system in self.cached else 0
        written = shared - read if marked else 0
        if written:
            time.sleep(0.2)
            self.cached.add(call.system)
        plain = shared + own - read - written
        with self.lock:
            self.input_bill += 3e-6 * (plain + 1.25 * written + 0.1 * read)
            self.uncached_bill += 3e-6 * (shared + own)
            self.output_bill += 15e-6 * 5
        if anthropic:
            usage = {"input_tokens": plain, "cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        else:
            details = {"cached_tokens": read, "cache_write_tokens": written}
            usage = {"input_tokens": shared + own, "input_tokens_details": details}
        return Raw(Answer("ok").body(call) | {"usage": usage | {"output_tokens": 5}})


@pytest.mark.parametrize(
    ("provider", "price"), [("anthropic", PRICE), ("responses", PRICE | {"cache_read": 0.3, "cache_write": 3.75})]
)
def test_a_skill_is_written_to_the_cache_once_and_our_figure_is_the_bill(api, evaluate, provider, price):
    api.handler = billing = Billing()
    usage = evaluate(provider, "--json", tasks=200, skill=SKILL, price=price).json["usage"]
    assert billing.input_bill <= billing.uncached_bill / 4
    assert usage["cached_tokens"] == 199 * usage["cache_write_tokens"] >= 199 * 5_000
    assert usage["cost"] == pytest.approx(billing.input_bill + billing.output_bill)
    assert usage["cache_saving"] == pytest.approx(billing.uncached_bill - billing.input_bill)


@pytest.mark.parametrize(
    ("provider", "mark"), [("anthropic", "cache_control"), ("responses", "prompt_cache_breakpoint")]
)
def test_a_server_that_refuses_the_mark_is_asked_without_it(api, evaluate, provider, mark):
    api.handler = lambda call: failure(400, f"{mark} is not supported") if mark in json.dumps(call.body) else "ok"
    assert evaluate(provider, "--json", skill=SKILL).json["status"] == "passed"
    assert len(api.calls) == 2


def test_the_spend_line_shows_the_saving(api, evaluate):
    api.handler = Billing()
    said = " ".join(evaluate("anthropic", tasks=3, skill=SKILL, price=PRICE).stdout.split())
    assert "from the prompt cache), $0.02" in said and "(caching saved $0.02" in said


def test_the_calls_after_the_first_run_together_even_if_it_failed(api, evaluate):
    together = threading.Barrier(4)

    def handler(call):
        if call.number == 0:
            return failure(529, "Overloaded")
        together.wait(10)
        return "ok"

    api.handler = handler
    assert evaluate("anthropic", "--json", tasks=4, skill=SKILL).json["status"] == "passed"
    assert not together.broken
