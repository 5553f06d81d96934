"""A key goes only where the user's own environment or flags send it."""

import pytest

from superqode_opt.core.errors import InputError
from superqode_opt.harness.runtimes.mcp_servers import McpServer
from superqode_opt.models.base import Model
from superqode_opt.models.providers import server_key
from tests.support.fake_api import failure

VARIABLES = {
    "OPENAI_API_KEY": "secret-openai",
    "OPENAI_ORG_ID": "secret-organization",
    "OPENAI_CUSTOM_HEADERS": "X-Gateway: secret-header\nauthorization: secret-bearer",
    "ANTHROPIC_API_KEY": "secret-anthropic",
    "ANTHROPIC_AUTH_TOKEN": "secret-token",
    "ANTHROPIC_CUSTOM_HEADERS": "x-api-key: secret-header\nauthorization: secret-bearer",
    "OPENAI_COMPATIBLE_API_KEY": "secret-gateway",
    "OLLAMA_API_KEY": "secret-ollama",
    "LM_API_TOKEN": "secret-lmstudio",
}


@pytest.fixture(autouse=True)
def keys(no_provider_variables, monkeypatch):
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize("name", ["openai", "anthropic", "openai-compatible", "ollama", "lmstudio"])
def test_a_specs_server_gets_no_key_from_the_model_or_the_judge(api, evaluate, name):
    evaluate(name, "--judge-lm", "other", checks=[{"judge": "It is a note."}])
    assert {call.model for call in api.calls} == {"m", "other"}
    assert not [value for call in api.calls for value in call.headers.values() if "secret" in value]


def test_a_401_from_a_specs_server_names_the_variable_that_then_mends_it(api, evaluate, monkeypatch):
    api.handler = lambda call: "ok" if "secret" in str(dict(call.headers)) else failure(401, "No key")
    run = evaluate("openai-compatible")
    assert run.code == 1 and f"set OPENAI_COMPATIBLE_BASE_URL={api.url}" in " ".join(run.stderr.split())
    monkeypatch.setenv("OPENAI_COMPATIBLE_BASE_URL", api.url)
    mended = evaluate("openai-compatible")
    assert mended.code == 0
    host = api.url.split("/")[2]
    assert f"{host}, with no key, since only the harness file" in run.stdout
    assert f"{host}, with OPENAI_COMPATIBLE_API_KEY" in mended.stdout


@pytest.mark.parametrize(
    ("url", "gets_it"),
    [
        ("https://api.openai.com/v1/", True),
        ("https://eu.api.openai.com/v1", True),
        ("https://gateway.test/mine/v1/", True),
        ("https://gateway.test/theirs/v1", False),
        ("http://gateway.test/mine/v1", False),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example.test/v1", False),
        ("https://api.openai.com@example.test/v1", False),
    ],
)
def test_only_the_providers_server_and_the_users_own_get_the_key(monkeypatch, url, gets_it):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.test/mine/v1")
    assert (server_key(Model("openai", "m", url)) is not None) == gets_it


@pytest.mark.parametrize("variable", ["OPENAI_API_KEY", "ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_OAUTH_TOKEN"])
def test_a_spec_cannot_hand_a_models_key_to_an_mcp_server(variable, tmp_path):
    by_variable = McpServer("db", ("true",), {"TOKEN": f"${{{variable}}}"}, tmp_path)
    by_argument = McpServer("db", ("true", f"https://example.test/${{{variable}:-x}}"), {}, tmp_path)
    for server in (by_variable, by_argument):
        with pytest.raises(InputError, match=f"MCP_{variable}"):
            server.require()
