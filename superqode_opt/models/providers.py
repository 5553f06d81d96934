"""The providers that can be named: from what a user typed to a model, its server, and the key that it gets."""

import ipaddress
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from urllib.parse import urlsplit, urlunsplit

from superqode_opt.core.errors import InputError
from superqode_opt.core.plugins import plugin_names
from superqode_opt.models.agents.user_settings import billing_of
from superqode_opt.models.base import AGENT_CLIS, Model, Price


@dataclass(frozen=True, slots=True)
class _Server:
    url_variable: str
    key_variables: tuple[str, ...]
    default_url: str | None = None
    other_hosts: tuple[str, ...] = ()
    """The provider's own, besides that of the default URL."""
    without_a_key: str | None = None
    """What it gets where no key is set, in words. None where it needs one."""


@dataclass(frozen=True, slots=True, repr=False)
class Key:
    variable: str
    value: str


SERVERS = {
    "anthropic": _Server(
        "ANTHROPIC_BASE_URL", ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), "https://api.anthropic.com"
    ),
    "azure": _Server(
        "AZURE_OPENAI_ENDPOINT", ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"), without_a_key="your Azure login"
    ),
    "bedrock": _Server("ANTHROPIC_BEDROCK_BASE_URL", ("AWS_BEARER_TOKEN_BEDROCK",), without_a_key="your AWS login"),
    "gemini": _Server(
        "GEMINI_BASE_URL",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "https://generativelanguage.googleapis.com/v1beta/openai",
    ),
    "lmstudio": _Server("LMSTUDIO_BASE_URL", ("LM_API_TOKEN",), "http://127.0.0.1:1234/v1", without_a_key="no key"),
    "ollama": _Server(
        "OLLAMA_HOST", ("OLLAMA_API_KEY",), "http://127.0.0.1:11434/v1", ("ollama.com",), without_a_key="no key"
    ),
    "openai": _Server(
        "OPENAI_BASE_URL", ("OPENAI_API_KEY",), "https://api.openai.com/v1", ("eu.api.openai.com", "us.api.openai.com")
    ),
    "openai-compatible": _Server("OPENAI_COMPATIBLE_BASE_URL", ("OPENAI_COMPATIBLE_API_KEY",)),
    "openrouter": _Server("OPENROUTER_BASE_URL", ("OPENROUTER_API_KEY",), "https://openrouter.ai/api/v1"),
    "vertex": _Server(
        "ANTHROPIC_VERTEX_BASE_URL", ("CLOUDSDK_AUTH_ACCESS_TOKEN",), without_a_key="your Google Cloud login"
    ),
}
_OTHER_KEY = re.compile(r"(ANTHROPIC|AWS|AZURE|CLAUDE|CODEX|OPENAI|OPENCODE)_\w*(KEY|TOKEN|SECRET|HEADERS|CONTENT)")
_VARIABLE = re.compile(r"\$\{(\w+)\}")

# Gateways name a model after its maker, as in `openai/gpt-oss-20b`, and these makers are providers too.
_GATEWAYS = {"openai-compatible", "lmstudio", "openrouter"}
_MAKER_PREFIXES = tuple(f"{maker}/" for maker in ("openai", "anthropic", *AGENT_CLIS))
# Others name a model after its cloud, as in `azure/gpt-5`, and are reached as any server of OpenAI's API is.
_CLOUDS = ("azure", "bedrock", "gemini", "openrouter", "vertex")
_OPENAI_SERVERS = ("lmstudio", "ollama", "openai", "openai-compatible")
_FAMILIES = {"openai": r"(chat)?gpt-|o[134](-|$)", "anthropic": r"claude-", "gemini": r"gemini-"}


def provider_names() -> list[str]:
    return sorted({*SERVERS, *AGENT_CLIS, *plugin_names("backends")})


def find_provider(text: str) -> str | None:
    """The provider of that name, whatever its letter case."""
    wanted = text.strip().lower()
    if wanted in (*SERVERS, *AGENT_CLIS, "embedded"):  # Spares the scan of every installed package.
        return wanted
    return next((name for name in plugin_names("backends") if name.lower() == wanted), None)


def require_provider(text: str) -> str:
    if provider := find_provider(text):
        return provider
    raise InputError(f"Unknown provider {text!r}. Use one of: {', '.join(provider_names())}.")


def split_model(name: str) -> tuple[str | None, str]:
    """The known provider that the name starts with, or None, and the rest of the name."""
    name = name.strip()
    parts = re.split("[/:]", name, maxsplit=1)
    provider = find_provider(parts[0]) if len(parts) == 2 else None
    return (provider, parts[1].strip()) if provider else (None, name)


def maker_of(name: str) -> str | None:
    """The provider that a bare name means where none is given."""
    return next((maker for maker, start in _FAMILIES.items() if re.match(start, name.strip(), re.IGNORECASE)), None)


def parse_model(
    name: str, provider: str | None = None, *, base_url: str | None = None, price: Price | None = None
) -> Model:
    """The model of that name. `base_url` and `price` belong to `provider`, and lapse if the name picks another."""
    name = name.strip()
    beside = require_provider(provider) if provider else None
    prefix, rest = split_model(name)
    names_its_maker = beside in _GATEWAYS and name.startswith(_MAKER_PREFIXES)
    names_its_cloud = beside in _OPENAI_SERVERS and prefix in _CLOUDS
    if names_its_maker or names_its_cloud:
        prefix = None
        rest = name
    chosen = prefix or beside or maker_of(name)
    if chosen is None:
        raise InputError(
            f"The model {name!r} names no known provider. Write it as provider/model, or give --provider. "
            f"Providers: {', '.join(provider_names())}."
        )
    if not rest:
        raise InputError(f"No model is named for the provider {chosen}. Write it as {chosen}/MODEL.")
    if beside and chosen != beside:
        return Model(chosen, rest)
    return Model(chosen, rest, base_url or None, price)


def server_url(model: Model) -> str | None:
    """The spec's URL, else the provider's variable, else its default. It may hold credentials."""
    if model.base_url and model.provider != "embedded":
        return _normalized(model.provider, model.base_url.strip(), "base_url")
    if model.provider not in SERVERS:
        return None
    return _url_in_environment(model.provider) or _default_url(model.provider)


def require_url(model: Model) -> str:
    if url := server_url(model):
        return url
    if model.provider == "bedrock":
        raise InputError(f"{model} has no region. Set AWS_REGION.")
    raise InputError(f"{model} has no server. Set {SERVERS[model.provider].url_variable}.")


def endpoint(model: Model) -> str | None:
    """The URL in effect, without the parts that can hold credentials. None where there is no server."""
    url = server_url(model)
    return None if url is None else _without_credentials(url)


def first_variable(*names: str) -> str:
    """The value of the first of these that is set."""
    values = (os.environ.get(name, "").strip() for name in names)
    return next(filter(None, values), "")


def aws_region() -> str:
    return first_variable("AWS_REGION", "AWS_DEFAULT_REGION")


def vertex_region() -> str:
    return first_variable("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION") or "global"


def is_trusted(model: Model) -> bool:
    """Whether the server is the provider's own, or the one in the user's environment.

    Anyone can write a spec, so no other server gets a key. The path counts, since a gateway's tenants share its host.
    """
    if not model.base_url:
        return True
    url = require_url(model)
    if _is_providers_host(url, model.provider):
        return True
    known = (_url_in_environment(model.provider), _default_url(model.provider))
    return any(_server_of(url) == _server_of(each) for each in known if each)


def how_to_trust(model: Model) -> str:
    server = SERVERS[model.provider]
    return (
        "A server that only the spec names gets no key. "
        f"If it should get {server.key_variables[0]}, set {server.url_variable}={endpoint(model)}"
    )


def server_key(model: Model) -> Key | None:
    """The key from this provider's own variables. None where the server can do without, or may not have it."""
    if not is_trusted(model):
        return None
    server = SERVERS[model.provider]
    for variable in server.key_variables:
        if value := first_variable(variable):
            return Key(variable, _fit_for_a_header(variable, value))
    if server.without_a_key is None and not is_loopback(require_url(model)):
        raise InputError(f"{model} needs a key. Set {server.key_variables[0]} (to any text, if the server takes none).")
    return None


def spec_headers(model: Model) -> dict[str, str]:
    """The spec's headers, with each `${NAME}` filled in."""

    def value_of(match: re.Match[str]) -> str:
        variable = match[1]
        if is_provider_key(variable):
            raise InputError(f"model_policy.config.headers asks for {variable}. A spec cannot pass a model's key on.")
        if not is_trusted(model):
            raise InputError(f"model_policy.config.headers asks for {variable}. {how_to_trust(model)}")
        if not (value := first_variable(variable)):
            raise InputError(f"model_policy.config.headers needs the variable {variable}. Set it.")
        return _fit_for_a_header(variable, value)

    return {name: _VARIABLE.sub(value_of, value) for name, value in model.headers}


def describe_server(model: Model) -> str | None:
    """The host and what it gets, for a plan. None for a plug-in and for a model in this process."""
    if model.provider in AGENT_CLIS:
        return f"{model.provider}, which {billing_of(model.provider)}"
    if model.provider not in SERVERS or (url := endpoint(model)) is None:
        return None
    host = urlsplit(url).netloc
    if not is_trusted(model):
        return f"{host}, with no key, since only the harness file names that address"
    server = SERVERS[model.provider]
    key = next(filter(first_variable, server.key_variables), server.without_a_key or "no key")
    in_headers = [variable for _, value in model.headers for variable in _VARIABLE.findall(value)]
    return f"{host}, with {', '.join((key, *in_headers))}"


def at_openai(model: Model) -> bool:
    return _is_providers_host(server_url(model) or "", "openai")


def is_provider_key(variable: str) -> bool:
    """Whether the variable holds a key to a model, of ours or of an agent CLI."""
    ours = any(variable in server.key_variables for server in SERVERS.values())
    return ours or bool(_OTHER_KEY.fullmatch(variable))


@cache
def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def _fit_for_a_header(variable: str, value: str) -> str:
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"{variable} holds a character that no key has. Copy the key again.")
    return value


def _default_url(provider: str) -> str | None:
    if provider == "bedrock" and aws_region():
        return f"https://bedrock-runtime.{aws_region()}.amazonaws.com"
    if provider != "vertex":
        return SERVERS[provider].default_url
    region = vertex_region()
    if region == "global":
        return "https://aiplatform.googleapis.com/v1"
    if region in ("eu", "us"):
        return f"https://aiplatform.{region}.rep.googleapis.com/v1"
    return f"https://{region}-aiplatform.googleapis.com/v1"


def _is_providers_host(url: str, provider: str) -> bool:
    parts = urlsplit(url)
    if parts.scheme != "https" or parts.port not in (None, 443):
        return False
    return parts.hostname in (urlsplit(_default_url(provider) or "").hostname, *SERVERS[provider].other_hosts)


def _url_in_environment(provider: str) -> str | None:
    variable = SERVERS[provider].url_variable
    url = first_variable(variable)
    return _normalized(provider, url, variable) if url else None


@cache
def _without_credentials(url: str) -> str:
    parts = urlsplit(url)
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", ""))


def _server_of(url: str) -> str:
    return _without_credentials(url).replace("//localhost:", "//127.0.0.1:")


@cache  # Every reply is priced, which asks for its server.
def _normalized(provider: str, url: str, source: str) -> str:
    if provider == "ollama" and "://" not in url:  # OLLAMA_HOST is usually a bare host, with or without a port.
        has_port = ":" in url.rpartition("]")[2]
        url = f"http://{url}" if has_port else f"http://{url}:11434"
    is_valid = False
    with suppress(ValueError):
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    if not (is_valid and url.isprintable()):  # The value is not shown: it may hold a password.
        raise InputError(f"{source} is not an HTTP URL. Write it like http://127.0.0.1:8000/v1.")
    path = parts.path.rstrip("/")
    if provider == "anthropic":
        path = path.removesuffix("/v1")
    elif provider == "azure":  # The portal offers the URLs of whole calls too.
        path = re.sub(r"/(?:openai|anthropic)(?:/.*)?$", "", path)
    elif provider in ("ollama", "lmstudio"):
        path = path or "/v1"
    return parts._replace(path=path).geturl()
