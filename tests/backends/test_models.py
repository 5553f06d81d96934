import math
import subprocess
import sys
from contextlib import closing

import pytest

from superqode_opt.core.errors import InputError
from superqode_opt.core.usage import PriceQuote
from superqode_opt.models.base import Message, Model, Price, Request
from superqode_opt.models.connect import connect, factory_of
from superqode_opt.models.prices import price_of, quote
from superqode_opt.models.providers import endpoint, parse_model, split_model

HELLO = Request("", (Message("user", "hello"),))


@pytest.mark.parametrize(
    ("name", "beside", "expected"),
    [
        ("openai:gpt-4o-mini", None, ("openai", "gpt-4o-mini")),
        (" OpenAI/gpt-4o-mini ", None, ("openai", "gpt-4o-mini")),
        ("openai/ft:gpt-4o:acme", "openai", ("openai", "ft:gpt-4o:acme")),
        ("qwen3.5:9b", "Ollama", ("ollama", "qwen3.5:9b")),
        ("ollama:qwen3.5:9b", None, ("ollama", "qwen3.5:9b")),
        ("embedded/Acme/Tiny", None, ("embedded", "Acme/Tiny")),
        ("Acme/Tiny", "embedded", ("embedded", "Acme/Tiny")),
        ("/models/tiny", "embedded", ("embedded", "/models/tiny")),
        ("embedded:./tiny", None, ("embedded", "./tiny")),
        ("meta-llama/x", "openai-compatible", ("openai-compatible", "meta-llama/x")),
        ("openai/gpt-oss-20b", "lmstudio", ("lmstudio", "openai/gpt-oss-20b")),
        ("openai:gpt-5-mini", "lmstudio", ("openai", "gpt-5-mini")),
        ("openai/gpt-5-mini", "embedded", ("openai", "gpt-5-mini")),
    ],
)
def test_names(name, beside, expected):
    assert parse_model(name, beside) == Model(*expected)


def test_url_and_price_stay_with_their_provider():
    own = {"base_url": "http://127.0.0.1:1/v1", "price": Price(1, 2)}
    assert parse_model("openai/x", "openai", **own) == Model("openai", "x", **own)
    assert parse_model("anthropic/x", "openai", **own) == Model("anthropic", "x")


@pytest.mark.parametrize(("name", "beside"), [("qwen3.5:9b", None), ("opnai/x", None), ("x", "opnai"), ("", None)])
def test_no_known_provider_lists_the_known(name, beside):
    assert split_model(name) == (None, name)
    with pytest.raises(InputError, match=r"anthropic, .*embedded, gemini, lmstudio"):
        parse_model(name, beside)


def test_a_provider_alone_is_no_model():
    with pytest.raises(InputError, match="openai/MODEL"):
        parse_model("openai/")


def test_a_plug_in_is_a_provider(tmp_path, monkeypatch):
    (tmp_path / "echo-1.dist-info").mkdir()
    (tmp_path / "echo-1.dist-info/METADATA").write_text("Name: echo\nVersion: 1\n")
    (tmp_path / "echo-1.dist-info/entry_points.txt").write_text("[superqode_opt.backends]\necho = echo_plugin:Echo\n")
    (tmp_path / "echo_plugin.py").write_text(
        "from superqode_opt.core.transcript import Transcript\n"
        "class Echo:\n"
        "    def __init__(self, model, *, timeout, max_workers): self.name = model.name\n"
        "    def complete(self, request): return Transcript(self.name + request.messages[0].content)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert connect(parse_model("echo/oh-"), timeout=1, max_workers=1).complete(HELLO).reply == "oh-hello"


def test_endpoint_follows_the_spec_then_the_variable_and_hides_credentials(monkeypatch):
    assert endpoint(Model("openai", "x")) == "https://api.openai.com/v1"
    monkeypatch.setenv("OPENAI_BASE_URL", "https://me:secret@gateway.test/v1/?key=secret")
    assert endpoint(Model("openai", "x")) == "https://gateway.test/v1"
    assert endpoint(Model("openai", "x", "http://localhost:1/v1")) == "http://localhost:1/v1"
    assert endpoint(Model("embedded", "x")) is None


@pytest.mark.parametrize("host", ["box.test", "box.test:11434", "http://box.test:11434/", "http://box.test:11434/v1"])
def test_ollama_host_as_people_set_it(monkeypatch, host):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert endpoint(Model("ollama", "x")) == "http://box.test:11434/v1"


@pytest.mark.parametrize("url", ["localhost:8000", "ftp://x.test", "http://x.test:port", "http://[", "http://"])
def test_a_bad_url_is_named(url):
    with pytest.raises(InputError, match="base_url is not an HTTP URL"):
        endpoint(Model("openai", "x", url))


@pytest.mark.parametrize(
    ("model", "variable"),
    [
        (Model("openai", "x"), "OPENAI_API_KEY"),
        (Model("anthropic", "x"), "ANTHROPIC_API_KEY"),
        (Model("openai-compatible", "x"), "OPENAI_COMPATIBLE_BASE_URL"),
    ],
)
def test_connect_names_the_missing_variable(model, variable):
    with pytest.raises(InputError, match=variable):
        connect(model, timeout=1, max_workers=1)


def test_connect_gives_the_command_for_a_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"pip install .*'torch"):
        connect(Model("embedded", "x"), timeout=1, max_workers=1)


@pytest.mark.parametrize(
    ("model", "path"),
    [
        (Model("openai", "x"), "/responses"),
        (Model("openai", "x", "https://eu.api.openai.com/v1"), "/responses"),
        (Model("openai", "x", api="chat"), "/chat/completions"),
        (Model("openai", "x", "https://gateway.test/v1"), "/chat/completions"),
        (Model("ollama", "x"), "/chat/completions"),
        (Model("ollama", "x", api="responses"), "/responses"),
    ],
)
def test_responses_is_for_openai_itself_unless_the_spec_says_otherwise(monkeypatch, model, path):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    with closing(factory_of(model.provider)(model, timeout=1, max_workers=1)) as backend:  # Nothing is sent.
        assert backend.path == path


def test_prices():
    assert price_of(Model("openai", "gpt-4o-mini")) == Price(0.15, 0.6, cache_read=0.075, cache_write=0.15)
    assert price_of(Model("openai", "gpt-4o-mini", price=Price(1, 2))) == Price(1, 2)
    assert price_of(Model("ollama", "x")) == Price(0, 0)
    assert price_of(Model("openai", "no-such-model")) is None
    assert price_of(Model("openai", "gpt-4o-mini", "https://gateway.test/v1")) is None


def test_the_ceiling_covers_a_token_for_each_byte():
    model = Model("openai", "x", price=Price(1e6, 2e6))
    limited = quote(model, Request("語" * 1000, HELLO.messages, max_tokens=50))
    assert limited.expected < 3005 + 2 * 50 < limited.ceiling < math.inf
    assert quote(model, HELLO).ceiling == math.inf
    assert quote(Model("embedded", "x"), HELLO) == PriceQuote(0, 0)
    assert quote(Model("openai", "no-such-model"), HELLO) is None


def test_planning_for_a_local_server_imports_nothing_heavy():
    code = (
        "import sys; from superqode_opt.models import connect, providers, prices\n"
        "prices.price_of(providers.parse_model('openai/x', base_url='http://127.0.0.1:1/v1'))\n"
        "print({'openai', 'anthropic', 'genai_prices', 'torch', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
