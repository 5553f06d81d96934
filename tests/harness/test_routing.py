from pathlib import Path

import pytest

from superqode_opt.core.errors import InputError
from superqode_opt.harness.assembly import build_harness
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.routing import assistant_model
from superqode_opt.harness.spec.schema import parse_spec
from superqode_opt.models.base import Model, Price

URL = "http://127.0.0.1:1/v1"
PRICE = Price(1, 2)
SETTINGS = f"base_url: '{URL}', price: {{input: 1, output: 2}}"
BESIDE = f"model_policy: {{primary: small, config: {{provider: openai, {SETTINGS}}}}}"
PREFIXED = f"model_policy: {{primary: 'openai:small', config: {{{SETTINGS}}}}}"


def harness_of(text, **options):
    return build_harness(parse_spec(text, Path("h.yaml")), HarnessOptions(**options))


@pytest.mark.parametrize("spec", [BESIDE, PREFIXED])
@pytest.mark.parametrize(
    ("flags", "environment", "expected"),
    [
        ({}, {}, Model("openai", "small", URL, PRICE)),
        ({"model": "OpenAI/small"}, {}, Model("openai", "small", URL, PRICE)),
        ({"model": "large"}, {}, Model("openai", "large", URL)),
        ({"model": "anthropic/large"}, {}, Model("anthropic", "large")),
        ({"provider": "ollama"}, {}, Model("ollama", "small")),
        ({}, {"MODEL": "large"}, Model("openai", "large", URL)),
        ({}, {"MODEL": "", "PROVIDER": "ollama"}, Model("ollama", "small")),
        ({"model": "qwen3.5:9b"}, {"MODEL": "large", "PROVIDER": "ollama"}, Model("ollama", "qwen3.5:9b")),
        ({"model": "anthropic/large"}, {"PROVIDER": "lmstudio"}, Model("anthropic", "large")),
        ({"model": "openai/oss", "provider": "lmstudio"}, {}, Model("lmstudio", "openai/oss")),
    ],
)
def test_flags_then_environment_then_spec(monkeypatch, spec, flags, environment, expected):
    for name, value in environment.items():
        monkeypatch.setenv(f"SUPERQODE_{name}", value)
    assert harness_of(spec, **flags).model == expected


def test_an_agent_may_name_its_own_model():
    assert harness_of(PREFIXED + "\nagents: [{model: large}]").model == Model("openai", "large", URL)


def test_a_flag_rescues_a_spec_with_an_unknown_provider():
    spec = f"model_policy: {{primary: x, config: {{provider: nowhere, {SETTINGS}}}}}"
    assert "nowhere" in harness_of(spec).blockers[0]
    assert harness_of(spec, model="openai/x").model == Model("openai", "x")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (None, Model("openai", "small", URL, PRICE)),
        ("None", None),
        ("large", Model("openai", "large", URL)),
        ("openai/large", Model("openai", "large", URL)),
        ("openai/small", Model("openai", "small", URL, PRICE)),
        ("anthropic/large", Model("anthropic", "large")),
    ],
)
def test_an_assistant_follows_the_harness(value, expected):
    assert assistant_model("--reflection-lm", value, harness_of(BESIDE)) == expected


def test_an_assistant_without_a_harness(monkeypatch):
    for value in (None, "large"):
        with pytest.raises(InputError, match="--judge-lm"):
            assistant_model("--judge-lm", value, None)
    monkeypatch.setenv("SUPERQODE_MODEL", "ollama/small")
    assert assistant_model("--judge-lm", None, None) == Model("ollama", "small")
    assert assistant_model("--judge-lm", "large", None) == Model("ollama", "large")
