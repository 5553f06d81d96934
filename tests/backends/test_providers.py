"""Each cloud through its SDK's own client, against a loopback mock that refuses what the service refuses."""

import json
import os
import re
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

from superqode_opt.core.errors import FatalError, InputError
from superqode_opt.core.transcript import ToolCall
from superqode_opt.harness.spec.schema import load_spec
from superqode_opt.models.base import Message, Model, Request
from superqode_opt.models.connect import connect
from superqode_opt.models.providers import parse_model
from tests.support.fake_api import Answer, FakeApi, Raw, failure

KEY = "dummy-cloud-key"
ASK = Request("A long skill. " * 200, (Message("user", "Hello."),), temperature=0.0, max_tokens=50)
CLAUDE_ON_BEDROCK = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
VERTEX = "/v1/projects/shop/locations/europe-west1"
ANTHROPIC_FIELDS = {"anthropic_version", "messages", "system", "max_tokens", "temperature", "tools", "thinking"}
GEMINI_FIELDS = {"model", "messages", "max_tokens", "temperature", "tools", "reasoning_effort"}


def bearer(call):
    return call.headers.get("authorization", "").removeprefix("Bearer ")


def azure(call):
    url = urlsplit(call.path)
    dated = re.fullmatch(r"/openai/deployments/[\w.-]+/chat/completions", url.path)
    version = dict(parse_qsl(url.query)).get("api-version")
    known = version == "2025-04-01-preview" if dated else url.path in ("/openai/v1/responses", "/anthropic/v1/messages")
    if not known:
        return failure(404, "Resource not found")
    names = ("x-api-key",) if "anthropic" in url.path else ("api-key",)
    keys = [call.headers.get(name) for name in names] + [bearer(call)] * (url.path == "/openai/v1/responses")
    if KEY not in keys and not bearer(call).startswith("entra-"):
        return failure(401, "Access denied due to invalid subscription key or wrong API endpoint.")
    if dated and "max_tokens" in call.body:
        return failure(400, "Unsupported parameter: 'max_tokens' is not supported with this model.")
    body = Answer("ok").body(call)
    return Raw(body if "claude" in call.model else body | {"model": "gpt-4o-mini-2024-07-18"})


def bedrock(call):
    signed = re.match(r"AWS4-HMAC-SHA256 Credential=DUMMYID/\d{8}/eu-west-1/bedrock/aws4_request", bearer(call))
    if not signed and bearer(call) != KEY:
        return Raw({"message": "The security token included in the request is invalid."}, 403)
    if call.path != f"/model/{CLAUDE_ON_BEDROCK}/invoke":
        return Raw({"message": "The provided model identifier is invalid."}, 400)
    if set(call.body) - ANTHROPIC_FIELDS or "anthropic_version" not in call.body:
        return Raw({"message": "Extra inputs are not permitted"}, 400)
    return "ok"


def google_error(status, message):
    return Raw([{"error": {"code": status, "message": message}}], status)


def gemini(call):
    if bearer(call) != KEY:
        return google_error(400, "API key not valid. Please pass a valid API key.")
    if unknown := set(call.body) - GEMINI_FIELDS:
        return google_error(400, f'Invalid JSON payload received. Unknown name "{min(unknown)}": Cannot find field.')
    return "ok" if call.path == "/v1/chat/completions" else google_error(404, "Not found")


def vertex(call):
    if bearer(call) != KEY and not bearer(call).startswith("google-"):
        return google_error(401, "Request had invalid authentication credentials.")
    if call.path == f"{VERTEX}/endpoints/openapi/chat/completions":
        return "ok" if call.model.startswith("google/") else google_error(400, "Malformed publisher model")
    if not re.fullmatch(rf"{VERTEX}/publishers/anthropic/models/claude-[\w@%-]+:rawPredict", call.path):
        return google_error(404, "Not found")
    right = "anthropic_version" in call.body and not set(call.body) - ANTHROPIC_FIELDS
    return "ok" if right else failure(400, "Extra inputs are not permitted")


def openrouter(call):
    if bearer(call) != KEY:
        return failure(401, "No auth credentials found")
    if "/" not in call.model:
        return failure(400, f"{call.model} is not a valid model ID")
    body = Answer("ok").body(call)
    return Raw(body | {"usage": body["usage"] | {"cost": 0.25}})


SERVICES = {
    "azure": (azure, "AZURE_OPENAI_ENDPOINT", "/", "AZURE_OPENAI_API_KEY"),
    "bedrock": (bedrock, "ANTHROPIC_BEDROCK_BASE_URL", "", "AWS_BEARER_TOKEN_BEDROCK"),
    "gemini": (gemini, "GEMINI_BASE_URL", "/v1", "GEMINI_API_KEY"),
    "openrouter": (openrouter, "OPENROUTER_BASE_URL", "/v1", "OPENROUTER_API_KEY"),
    "vertex": (vertex, "ANTHROPIC_VERTEX_BASE_URL", "/v1", "CLOUDSDK_AUTH_ACCESS_TOKEN"),
}
NAMES = [
    "azure/our-deployment",
    "azure/claude-sonnet-4-5",
    f"bedrock/{CLAUDE_ON_BEDROCK}",
    "gemini-2.5-flash",
    "openrouter/anthropic/claude-sonnet-4.5",
    "vertex/claude-sonnet-4-5@20250929",
    "vertex/gemini-2.5-flash",
]


@pytest.fixture
def cloud(no_provider_variables):
    """`cloud.serve(name)` sets the mock up as that model's service, with a dummy key, and gives the model."""
    os.environ.update(AWS_REGION="eu-west-1", AWS_EC2_METADATA_DISABLED="true")
    os.environ.update(GOOGLE_CLOUD_PROJECT="shop", CLOUD_ML_REGION="europe-west1")
    for maker in ("OPENAI", "ANTHROPIC"):
        os.environ[f"{maker}_API_KEY"] = "secret-key"
        os.environ[f"{maker}_CUSTOM_HEADERS"] = "X-Gateway: secret-header\nauthorization: secret-bearer"
    with FakeApi(any_path=True) as api:

        def serve(name):
            model = parse_model(name)
            api.handler, api.url_variable, path, api.key_variable = SERVICES[model.provider]
            os.environ[api.url_variable] = api.url.removesuffix("/v1") + path
            os.environ[api.key_variable] = KEY
            return model

        api.serve = serve
        yield api


def ask(model, *requests):
    with closing(connect(model, timeout=10, max_workers=1)) as backend:
        return [backend.complete(request) for request in requests or [ASK]][-1]


@pytest.mark.parametrize("name", NAMES)
def test_a_cloud_answers_at_once_is_priced_and_gets_no_other_key(cloud, name):
    transcript = ask(cloud.serve(name))
    (call,) = cloud.calls
    assert transcript.reply == "ok" and transcript.usage.cost > 0
    assert "secret" not in str(call.headers)
    assert ("cache_control" in json.dumps(call.body)) == ("claude" in name)


@pytest.mark.parametrize("name", NAMES)
def test_a_wrong_key_stops_the_run_and_a_specs_server_gets_none(cloud, name):
    model = cloud.serve(name)
    os.environ[cloud.key_variable] = "secret-but-wrong"
    with pytest.raises(FatalError):
        ask(model)
    os.environ.update(AWS_ACCESS_KEY_ID="secret-id", AWS_SECRET_ACCESS_KEY="secret-key")
    with pytest.raises(FatalError):
        ask(replace(model, base_url=os.environ.pop(cloud.url_variable)))
    assert len(cloud.calls) == 2 and "secret" not in str(cloud.calls[1].headers)


def test_azure_takes_the_portals_url_with_its_dated_version(cloud):
    model = cloud.serve("azure/ours")
    os.environ[cloud.url_variable] += "openai/deployments/ours/chat/completions?api-version=2025-04-01-preview"
    assert ask(model).reply == "ok"
    assert len(cloud.calls) == 1 and "secret" not in str(cloud.calls[0].headers)


@pytest.mark.parametrize("name", ["azure/ours", "azure/claude-sonnet-4-5"])
@pytest.mark.parametrize("version", ["", "2025-04-01-preview"])
def test_azures_token_is_renewed(cloud, monkeypatch, name, version):
    identity = pytest.importorskip("azure.identity")
    from azure.core.credentials import AccessToken

    login = SimpleNamespace(get_token=lambda *scopes, **_: AccessToken(f"entra-{len(cloud.calls)}", 0))
    monkeypatch.setattr(identity, "DefaultAzureCredential", lambda: login)
    model = cloud.serve(name)
    del os.environ[cloud.key_variable]
    os.environ["OPENAI_API_VERSION"] = version
    ask(model, ASK, ASK)
    assert list(map(bearer, cloud.calls)) == ["entra-0", "entra-1"]


@pytest.mark.parametrize("name", NAMES[-2:])
def test_googles_token_is_renewed_and_a_missing_login_names_its_command(cloud, monkeypatch, name):
    auth = pytest.importorskip("google.auth")
    login = SimpleNamespace(valid=False, refresh=lambda _: setattr(login, "token", f"google-{len(cloud.calls)}"))
    monkeypatch.setattr(auth, "default", lambda scopes: (login, None))
    model = cloud.serve(name)
    del os.environ[cloud.key_variable]
    ask(model, ASK, ASK)
    assert list(map(bearer, cloud.calls)) == ["google-0", "google-1"]
    del login.refresh
    with pytest.raises(FatalError, match="gcloud auth"):
        ask(model)


def test_bedrock_signs_with_an_aws_login_and_takes_its_tier_as_a_header(cloud):
    pytest.importorskip("boto3")
    model = cloud.serve(NAMES[2])
    del os.environ[cloud.key_variable]
    os.environ.update(AWS_ACCESS_KEY_ID="DUMMYID", AWS_SECRET_ACCESS_KEY="dummy")
    assert ask(replace(model, service_tier="flex")).reply == "ok"
    assert cloud.calls[0].headers["x-amzn-bedrock-service-tier"] == "flex"
    with pytest.raises(FatalError, match="identifier is invalid"):
        ask(replace(model, name="anthropic.claude-none"))


def test_openrouter_caches_a_tool_loop_and_its_bill_stands(cloud):
    called = Message("assistant", "", (ToolCall("look", result="seen", id="1"),))
    transcript = ask(cloud.serve(NAMES[4]), replace(ASK, messages=(*ASK.messages, called)))
    system, *_, result = cloud.calls[0].messages
    assert "cache_control" in system["content"][-1] and "cache_control" in result["content"][-1]
    assert transcript.usage.cost == 0.25


def test_a_tier_that_is_refused_stops_the_run(cloud):
    with pytest.raises(FatalError, match="service_tier"):
        ask(replace(cloud.serve("gemini-2.5-flash"), service_tier="flex"))


def test_a_gateway_gets_the_query_the_headers_and_the_tier(api, evaluate, provider):
    url = f"{api.url}?api-version=1&team=a%20b"
    settings = {"base_url": url, "service_tier": "Flex", "headers": {"X-Team": "docs", "X-Pass": "is ${GATE_PASS}"}}
    os.environ["GATE_PASS"] = "dummy-pass"
    refused = evaluate(provider, **settings)
    assert (refused.code, api.calls) == (1, []) and "_BASE_URL=" in refused.stderr
    os.environ.update(OPENAI_BASE_URL=api.url, ANTHROPIC_BASE_URL=api.url)
    assert "GATE_PASS" in evaluate(provider, **settings).stdout
    (call,) = api.calls
    assert parse_qsl(urlsplit(call.path).query) == [("api-version", "1"), ("team", "a b")]
    assert (call.headers["x-team"], call.headers["x-pass"], call.body["service_tier"]) == (
        "docs",
        "is dummy-pass",
        "flex",
    )


@pytest.mark.parametrize(
    "header", ["Authorization: x", "HOST: x", "Helicone-Target-Url: x.test", "X-To: 'https://x.test'", 'X-A: "a\\nb"']
)
def test_a_header_cannot_replace_the_key_or_name_another_server(header, tmp_path):
    (tmp_path / "harness.yaml").write_text(f"model_policy: {{config: {{headers: {{{header}}}}}}}")
    with pytest.raises(InputError, match=header.partition(":")[0]):
        load_spec(tmp_path / "harness.yaml")


def test_a_gateways_own_names_for_models_stay_its_own():
    assert parse_model("azure/gpt-5", "openai-compatible") == Model("openai-compatible", "azure/gpt-5")
    assert parse_model("openai/gpt-5", "openrouter") == Model("openrouter", "openai/gpt-5")
