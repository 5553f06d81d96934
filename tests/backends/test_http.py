import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from superqode_opt.core.errors import FatalError, RolloutError
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import Usage
from superqode_opt.models.base import Message, Price, Request, strip_reasoning
from superqode_opt.models.connect import connect
from tests.backends.conftest import model_at
from tests.support.fake_api import Answer, Raw, failure, in_turn

HELLO = Request("Be brief.", (Message("user", "héllo"),))
LONG = Request("Every rule here matters a lot. " * 1000, HELLO.messages)


def test_a_reply_with_its_usage_and_cost(api, provider):
    api.handler = in_turn(Answer("<think>hm</think>\nhi", truncated=True, input_tokens=100, output_tokens=10))
    with closing(connect(model_at(api, provider, Price(1e4, 1e5)), timeout=10, max_workers=1)) as backend:
        transcript = backend.complete(replace(HELLO, temperature=0.0, max_tokens=10))
    assert transcript == Transcript("hi", Usage(1, 100, 10, 2.0), truncated=True, model="m")
    [call] = api.calls
    assert (call.model, call.system, call.prompt) == ("m", "Be brief.", "héllo")
    assert (call.body["temperature"], call.body["max_output_tokens" if provider == "responses" else "max_tokens"]) == (
        0,
        10,
    )


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("openai", "secret-openai"),
        ("anthropic", "secret-anthropic"),
        ("openai-compatible", "secret-gateway"),
        ("ollama", None),
        ("lmstudio", None),
    ],
)
def test_each_server_gets_only_its_own_key(api, open_backend, monkeypatch, name, key):
    monkeypatch.setenv("OPENAI_API_KEY", "secret-openai\n")
    monkeypatch.setenv("OPENAI_ADMIN_KEY", "secret-admin")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "secret-anthropic")
    monkeypatch.setenv("OPENAI_COMPATIBLE_API_KEY", "secret-gateway")
    monkeypatch.setenv("OLLAMA_HOST" if name == "ollama" else f"{name.upper().replace('-', '_')}_BASE_URL", api.url)
    if name != "openai":
        monkeypatch.setenv("OPENAI_ORG_ID", "secret-organization")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: secret-header\nauthorization: secret-bearer")
    open_backend(name).complete(HELLO)
    sent = {value.removeprefix("Bearer ") for value in api.calls[0].headers.values() if "secret" in value}
    assert sent == {key} - {None}


@pytest.mark.parametrize(
    "reply",
    [
        failure(401, "Incorrect key sk-dummy-1234\x1b[2J"),
        failure(404, "The model does not exist"),
        failure(400, "Invalid model name"),
        failure(429, "You exceeded your current quota", code="insufficient_quota"),
        failure(400, "Your credit balance is too low"),
    ],
)
def test_nothing_is_sent_after_a_fatal_error(api, open_backend, provider, monkeypatch, reply):
    monkeypatch.setenv(f"{model_at(api, provider).provider.upper()}_API_KEY", "sk-dummy-1234")
    monkeypatch.setenv(f"{model_at(api, provider).provider.upper()}_BASE_URL", api.url)
    api.handler = in_turn(reply, "ok")
    backend = open_backend(provider)
    for _ in range(2):
        with pytest.raises(FatalError, match=reply.body["error"]["message"][:13]) as caught:
            backend.complete(HELLO)
        assert "sk-dummy" not in str(caught.value) and "\x1b" not in str(caught.value)
    assert len(api.calls) == 1


def test_a_redirect_is_not_followed(api, open_backend, provider):
    api.handler = lambda call: Raw(b"", 307, {"Location": call.path})
    with pytest.raises(FatalError, match="307"):
        open_backend(provider).complete(HELLO)
    assert len(api.calls) == 1


@pytest.mark.parametrize(
    "reply",
    [
        failure(400, "max_tokens is too large: this model's maximum context length is 4096"),
        failure(400, "prompt is too long: 300000 tokens"),
        failure(400, "The response was filtered", code="content_filter"),
        failure(429, "Request too large for m on tokens per min"),
        Raw(b"<html>Sign in</html>"),
        Raw(b"\xff"),
        Raw(b""),
        Raw([]),
        Raw({"choices": [], "content": None}),
        Raw({"choices": [{"message": {"content": 7}}], "content": [7]}),
        Raw({"choices": [{"message": {}, "finish_reason": "content_filter"}], "content": [], "stop_reason": "aborted"}),
    ],
)
def test_one_bad_exchange_spoils_one_rollout(api, open_backend, provider, reply):
    api.handler = in_turn(reply, "ok")
    backend = open_backend(provider)
    with pytest.raises(RolloutError):
        backend.complete(replace(HELLO, max_tokens=9))
    assert backend.complete(HELLO).reply == "ok"


def test_a_reply_that_ends_in_half_a_character_is_still_a_reply(api, open_backend, provider):
    api.handler = in_turn("d\xe9j\xe0 \U0001f600 \ud83d")
    transcript = open_backend(provider).complete(HELLO)
    assert (transcript.reply, transcript.usage.output_tokens) == ("d\xe9j\xe0 \U0001f600 ?", 5)


def test_a_prompt_that_is_not_text(open_backend, provider):
    with pytest.raises(RolloutError, match="surrogate"):
        open_backend(provider).complete(replace(HELLO, system="\ud800"))


def test_usage_that_is_left_out_is_estimated(api, open_backend, provider):
    text = "12345678"
    api.handler = lambda call: Raw(Answer(text).body(call) | {"usage": None})
    assert open_backend(provider).complete(HELLO).usage == Usage(1, 4, 2, estimated_calls=1)


@pytest.mark.parametrize(("server", "count"), [("openai-compatible", 4096), ("ollama", 4096), ("ollama", 3000)])
def test_a_silently_cut_prompt_is_an_error(api, open_backend, server, count):
    api.handler = in_turn(Answer("ok", input_tokens=count))
    with pytest.raises(RolloutError, match="OLLAMA_CONTEXT_LENGTH"):
        open_backend(server).complete(LONG)


@pytest.mark.parametrize(
    ("system", "count"),
    [(LONG.system, 0), (LONG.system, 10), (LONG.system, 1000), ("a " * 8192, 4096), (" " * 99_000, 4096)],
    ids=["zero", "constant", "cached", "quarter of the characters", "few tokens"],
)
def test_a_low_count_alone_is_no_cut(api, open_backend, system, count):
    api.handler = in_turn(Answer("ok", input_tokens=count))
    server = "lmstudio" if count == 1000 else "ollama"  # Ollama's count includes cached tokens.
    assert open_backend(server).complete(replace(HELLO, system=system)).reply == "ok"


def test_refused_parameters_warn_once_under_concurrency(api, open_backend, caplog):
    together = threading.Barrier(8)

    def picky(call):
        if call.number < 8:
            together.wait(10)
        if "max_tokens" in call.body:
            return failure(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        refused = [name for name in ("temperature", "reasoning_effort") if name in call.body]
        return failure(400, f"Unsupported: {refused[0]}") if refused else str(call.body["max_completion_tokens"])

    api.handler = picky
    request = replace(HELLO, temperature=0.2, max_tokens=77, reasoning="low")
    with ThreadPoolExecutor(8) as pool:
        assert {transcript.reply for transcript in pool.map(open_backend().complete, [request] * 16)} == {"77"}
    assert [record.args[1] for record in caplog.records] == ["max_tokens", "temperature", "reasoning_effort"]


def test_responses_drops_a_refused_effort_and_temperature(api, open_backend):
    refusals = (failure(400, f"Unsupported parameter: '{name}'.") for name in ("reasoning.effort", "temperature"))
    api.handler = in_turn(*refusals, "ok")
    assert open_backend("responses").complete(replace(HELLO, reasoning="low", temperature=0.0)).reply == "ok"
    assert api.calls[0].body["reasoning"] == {"effort": "low"}
    assert api.calls[-1].body.keys() == {"model", "store", "input"}


def test_a_gateway_names_the_upstream_cause(api, open_backend):
    cause = {"raw": '{"error": {"message": "prompt is too long"}}'}
    api.handler = in_turn(Raw({"error": {"code": 502, "message": "Provider returned error", "metadata": cause}}, 502))
    with pytest.raises(RolloutError, match="prompt is too long"):
        open_backend().complete(HELLO)


def test_anthropic_is_told_whether_to_think(api, open_backend):
    api.handler = in_turn("ok", "ok", failure(400, "adaptive thinking is not supported on this model"), "ok")
    for reasoning in ("high", "none", "low"):
        open_backend("anthropic").complete(replace(HELLO, reasoning=reasoning))
    assert [(call.body.get("thinking"), call.body.get("output_config")) for call in api.calls] == [
        ({"type": "adaptive"}, {"effort": "high"}),
        ({"type": "disabled"}, None),
        ({"type": "adaptive"}, {"effort": "low"}),
        (None, {"effort": "low"}),
    ]


def test_a_refusal_of_claude_s_is_a_reply_to_grade(api, open_backend):
    api.handler = in_turn(Raw({"content": [], "stop_reason": "refusal"}))
    assert "refused" in open_backend("anthropic").complete(replace(HELLO, max_tokens=9)).reply


def test_anthropic_drops_a_refused_effort(api, open_backend):
    api.handler = in_turn(failure(400, "This model does not support the effort parameter."), "ok")
    assert open_backend("anthropic").complete(replace(HELLO, reasoning="low")).reply == "ok"
    assert [call.body.get("output_config") for call in api.calls] == [{"effort": "low"}, None]


def test_the_output_limit_is_never_dropped(api, open_backend, provider):
    api.handler = in_turn(failure(400, "max_tokens, max_output_tokens and max_completion_tokens are not supported"))
    with pytest.raises(FatalError, match="not supported"):
        open_backend(provider).complete(replace(HELLO, max_tokens=9))
    assert all(9 in call.body.values() for call in api.calls)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("\n<think>a</think>\n<thinking>b</thinking>\n\nyes", "yes"),
        ("<think>cut off", ""),
        ("opened by the template\n</think>\nyes", "yes"),
        ("  Strip <think> and </think> tags.\n", "  Strip <think> and </think> tags.\n"),
        ("Example:\n<think>\n</think>\nend", "Example:\n<think>\n</think>\nend"),
    ],
)
def test_only_leading_reasoning_is_stripped(text, answer):
    assert strip_reasoning(text) == answer
