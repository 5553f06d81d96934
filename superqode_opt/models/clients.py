"""Which of the official SDKs' clients reaches each provider, which API it speaks, and how it logs in.

Each client is given its credentials, since it would otherwise look for some of its own, and send them to any server.
"""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal
from urllib.parse import parse_qsl, urlsplit

from superqode_opt.core.errors import FatalError, InputError
from superqode_opt.core.plugins import require_extra
from superqode_opt.core.secrets import hide_credentials
from superqode_opt.core.text import one_line
from superqode_opt.models.base import Model
from superqode_opt.models.providers import (
    Key,
    at_openai,
    aws_region,
    first_variable,
    is_trusted,
    require_url,
    server_key,
    server_url,
    spec_headers,
    vertex_region,
)

NO_KEY = "none"
"""Sent where a server needs no key, or may have none."""
KEY_HEADERS = ("authorization", "x-api-key", "api-key")

Api = Literal["messages", "responses", "chat"]
_Token = Callable[[], str]


@dataclass(repr=False)
class Client:
    """How to make an SDK's client."""

    sdk: Any
    make: Callable[..., Any]
    options: dict[str, Any] = field(default_factory=dict)
    path: str = ""
    """Below the provider's URL."""
    token: _Token | None = None
    """Gives the bearer token for each request, where a login's token has to be renewed."""


def api_of(model: Model) -> Api:
    """OpenAI's current models take tools only through Responses, which few other servers have."""
    is_claude = model.provider in ("azure", "vertex") and "claude" in model.name.lower()
    if model.provider in ("anthropic", "bedrock") or (is_claude and not model.api):
        return "messages"
    if model.api:
        return "responses" if model.api == "responses" else "chat"
    at_azure_v1 = model.provider == "azure" and not _azure_version(model)
    return "responses" if at_openai(model) or at_azure_v1 else "chat"


def client_for(model: Model) -> Client:
    """Raises InputError where a key, a setting or an extra is missing. Nothing is sent, and no login is looked up."""
    url = urlsplit(require_url(model))
    key = server_key(model)
    makers = {"anthropic": _anthropic, "azure": _azure, "bedrock": _bedrock, "vertex": _vertex}
    client = makers.get(model.provider, _openai)(model, key)
    # An SDK would put each request's path after the query.
    client.options["base_url"] = url._replace(path=url.path + client.path, query="", fragment="").geturl()
    client.options["default_query"] = dict(parse_qsl(url.query, keep_blank_values=True))
    headers = _withheld_headers(model, client.sdk) | spec_headers(model)
    if model.provider == "bedrock" and model.service_tier:
        headers["X-Amzn-Bedrock-Service-Tier"] = model.service_tier
    client.options["default_headers"] = headers
    return client


def _withheld_headers(model: Model, sdk: Any) -> dict[str, Any]:
    """An SDK fills these in from its maker's variables. They can hold keys, and are for no other server."""
    maker: str = sdk.__name__
    if model.provider == maker and is_trusted(model):
        return {}
    headers = dict.fromkeys(("OpenAI-Organization", "OpenAI-Project"), sdk.Omit())
    for line in os.environ.get(f"{maker.upper()}_CUSTOM_HEADERS", "").splitlines():
        name = line.partition(":")[0].strip()
        if maker == "openai" and name.lower() == "authorization":
            name = "Authorization"  # Only in this spelling does it replace every other.
        if name:
            headers[name] = NO_KEY if name.lower() in KEY_HEADERS else sdk.Omit()  # The right key takes its place.
    return headers


def _value(key: Key | None) -> str:
    return key.value if key else NO_KEY


def _openai(model: Model, key: Key | None) -> Client:
    import openai

    client = Client(openai, openai.OpenAI, {"api_key": _value(key), "admin_api_key": ""})
    if model.provider != "openai":
        client.token = lambda: _value(key)  # It outranks an Authorization in OPENAI_CUSTOM_HEADERS.
    return client


def _anthropic(model: Model, key: Key | None) -> Client:
    import anthropic

    kind = "auth_token" if key and key.variable == "ANTHROPIC_AUTH_TOKEN" else "api_key"
    return Client(anthropic, anthropic.Anthropic, {kind: _value(key)})


def _azure(model: Model, key: Key | None) -> Client:
    token: _Token | None = None
    if key and key.variable == "AZURE_OPENAI_AD_TOKEN":
        token = lambda: key.value  # noqa: E731
    elif key is None and is_trusted(model):
        require_extra("azure", f"Without AZURE_OPENAI_API_KEY, {model}")
        token = _login(_azure_login, "Run `az login`, or set AZURE_OPENAI_API_KEY.")
    credential: dict[str, Any] = {"api_key": _value(key)}
    if token:
        credential = {"azure_ad_token_provider": token}
    if api_of(model) == "messages":
        import anthropic

        return Client(anthropic, anthropic.AnthropicFoundry, credential, "/anthropic")
    import openai

    if version := _azure_version(model):
        options = {**credential, "api_version": version, "admin_api_key": ""}
        return Client(openai, openai.AzureOpenAI, options, "/openai", token)
    client = _openai(model, key)  # Microsoft's own advice for its v1 API.
    client.path = "/openai/v1"
    client.token = token or client.token
    return client


def _azure_version(model: Model) -> str:
    """A dated version asks for the older API, in which a deployment is part of the path."""
    query = dict(parse_qsl(urlsplit(server_url(model) or "").query))
    version = query.get("api-version") or first_variable("OPENAI_API_VERSION")
    return "" if version in ("v1", "preview") else version


def _bedrock(model: Model, key: Key | None) -> Client:
    import anthropic

    if "anthropic" not in model.name and not model.name.startswith("arn:"):
        raise InputError(
            f"{model} is no id of a Claude model, such as bedrock/global.anthropic.claude-sonnet-4-6. "
            "For other makers' models, give Bedrock's OpenAI endpoint to the provider openai-compatible."
        )
    options = {"aws_region": aws_region() or "us-east-1"}
    if key or not is_trusted(model):
        options["api_key"] = _value(key)
    else:
        require_extra("bedrock", f"Without AWS_BEARER_TOKEN_BEDROCK, {model}")
    return Client(anthropic, anthropic.AnthropicBedrock, options)


def _vertex(model: Model, key: Key | None) -> Client:
    project = first_variable("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT")
    if not project:
        raise InputError(f"{model} has no project. Set GOOGLE_CLOUD_PROJECT.")
    client = _openai(model, key)
    if key is None and is_trusted(model):
        require_extra("vertex", f"Without CLOUDSDK_AUTH_ACCESS_TOKEN, {model}")
        client.token = _login(_google_login, "Run `gcloud auth application-default login`.")
    if api_of(model) != "messages":
        client.path = f"/projects/{project}/locations/{vertex_region()}/endpoints/openapi"
        return client
    import anthropic

    options = {"project_id": project, "region": vertex_region(), "access_token": NO_KEY}
    return Client(anthropic, anthropic.AnthropicVertex, options, token=client.token)


def _login(log_in: Callable[[], _Token], fix: str) -> _Token:
    """It logs in at the first request, and one thread at a time renews the token."""
    lock = threading.Lock()
    logged_in = cache(log_in)

    def token() -> str:
        with lock:
            try:
                return logged_in()()
            except Exception as error:  # Each way of logging in has errors of its own.
                raise login_failure(error, fix) from None

    return token


def login_failure(error: Exception, fix: str) -> FatalError:
    return FatalError(f"The cloud's login gave no credentials ({one_line(hide_credentials(str(error)), 300)}). {fix}")


def _azure_login() -> _Token:
    from azure.identity import DefaultAzureCredential, get_bearer_token_provider

    token: _Token = get_bearer_token_provider(DefaultAzureCredential(), "https://cognitiveservices.azure.com/.default")
    return token


def _google_login() -> _Token:
    import google.auth
    from google.auth.transport.requests import Request

    credentials, _ = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])

    def token() -> str:
        if not credentials.valid:
            credentials.refresh(Request())
        return str(credentials.token)

    return token
