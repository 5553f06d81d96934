"""Where each provider's server is, and which key it gets."""

import ipaddress
import os
import re
from dataclasses import dataclass
from urllib.parse import SplitResult, urlsplit, urlunsplit

from superqode_opt.core.errors import InputError
from superqode_opt.models.agents.user_settings import billing_of
from superqode_opt.models.base import AGENT_CLIS, Model


@dataclass(frozen=True, slots=True)
class _Server:
    default_url: str | None
    url_variable: str
    key_variables: tuple[str, ...]
    needs_key: bool = True


@dataclass(frozen=True, slots=True, repr=False)
class Key:
    variable: str
    value: str


_SERVERS = {
    "anthropic": _Server(
        "https://api.anthropic.com", "ANTHROPIC_BASE_URL", ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    ),
    "lmstudio": _Server("http://127.0.0.1:1234/v1", "LMSTUDIO_BASE_URL", ("LM_API_TOKEN",), needs_key=False),
    "ollama": _Server("http://127.0.0.1:11434/v1", "OLLAMA_HOST", ("OLLAMA_API_KEY",), needs_key=False),
    "openai": _Server("https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",)),
    "openai-compatible": _Server(None, "OPENAI_COMPATIBLE_BASE_URL", ("OPENAI_COMPATIBLE_API_KEY",)),
}
_OWN_HOSTS = {
    "anthropic": ("api.anthropic.com",),
    "ollama": ("ollama.com",),
    "openai": ("api.openai.com", "eu.api.openai.com", "us.api.openai.com"),
}
_AGENT_KEY = re.compile(r"(ANTHROPIC|CLAUDE|CODEX|OPENAI|OPENCODE)_\w*(KEY|TOKEN|HEADERS|CONTENT)")


def server_url(model: Model) -> str | None:
    """The spec's URL, else the provider's variable, else its default. It may hold credentials."""
    if model.provider == "embedded":
        return None
    server = _SERVERS.get(model.provider)
    if model.base_url:
        return _normalized(model.provider, model.base_url.strip(), "base_url")
    if server is None:
        return None
    return _url_in_environment(model.provider) or server.default_url


def endpoint(model: Model) -> str | None:
    """The URL in effect, without the parts that can hold credentials. None where there is no server."""
    url = server_url(model)
    return None if url is None else _without_credentials(url)


def is_trusted(model: Model) -> bool:
    """Whether the server is the provider's own, or the one in the user's environment.

    Anyone can write a spec, so no other server gets a key. The path counts, since a gateway's tenants share its host.
    """
    if not model.base_url:
        return True
    url = require_url(model)
    parts = urlsplit(url)
    if parts.scheme == "https" and parts.port in (None, 443) and parts.hostname in _OWN_HOSTS.get(model.provider, ()):
        return True
    known = (_url_in_environment(model.provider), _SERVERS[model.provider].default_url)
    return any(_same_server(url, each) for each in known if each)


def how_to_trust(model: Model) -> str:
    server = _SERVERS[model.provider]
    return (
        f"A server that only the spec names gets no key. "
        f"If it should get {server.key_variables[0]}, set {server.url_variable}={endpoint(model)}"
    )


def describe_server(model: Model) -> str | None:
    """The host and what it gets, for a plan. None for a plug-in and for a model in this process."""
    if model.provider in AGENT_CLIS:
        return f"{model.provider}, which {billing_of(model.provider)}"
    url = endpoint(model) if model.provider in _SERVERS else None
    if url is None:
        return None
    host = urlsplit(url).netloc
    if not is_trusted(model):
        return f"{host}, named by the spec, with no key"
    variable = next((name for name in _SERVERS[model.provider].key_variables if os.environ.get(name)), None)
    return f"{host}, with {variable or 'no key'}"


def price_list_of(model: Model) -> str | None:
    """The price table's name for this server's provider, where the URL alone would not find it."""
    at_openai = urlsplit(endpoint(model) or "").hostname in _OWN_HOSTS["openai"]
    return "openai" if at_openai else None


def is_provider_key(variable: str) -> bool:
    """Whether the variable holds a key to a model, of ours or of an agent CLI."""
    ours = any(variable in server.key_variables for server in _SERVERS.values())
    return ours or bool(_AGENT_KEY.fullmatch(variable))


def require_url(model: Model) -> str:
    if url := server_url(model):
        return url
    variable = _SERVERS[model.provider].url_variable
    raise InputError(f"{model} has no server. Set {variable}, or model_policy.config.base_url in the harness spec.")


def server_key(model: Model) -> Key | None:
    """The key from this provider's own variables. None where the server can do without, or may not have it."""
    if not is_trusted(model):
        return None
    server = _SERVERS[model.provider]
    for variable in server.key_variables:
        if value := os.environ.get(variable, "").strip():
            if not (value.isascii() and value.isprintable()):
                raise InputError(f"{variable} holds a character that no key has. Copy the key again.")
            return Key(variable, value)
    if server.needs_key and not is_loopback(require_url(model)):
        raise InputError(f"{model} needs a key. Set {server.key_variables[0]} (to any text, if the server takes none).")
    return None


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def _url_in_environment(provider: str) -> str | None:
    variable = _SERVERS[provider].url_variable
    url = os.environ.get(variable, "").strip()
    return _normalized(provider, url, variable) if url else None


def _without_credentials(url: str) -> str:
    parts = urlsplit(url)
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", ""))


def _same_server(one: str, other: str) -> bool:
    plain = {_without_credentials(url).replace("//localhost:", "//127.0.0.1:") for url in (one, other)}
    return len(plain) == 1


def _normalized(provider: str, url: str, source: str) -> str:
    if provider == "ollama" and "://" not in url:  # OLLAMA_HOST is usually a bare host, with or without a port.
        url = f"http://{url}" if ":" in url.rpartition("]")[2] else f"http://{url}:11434"
    parts = _parsed(url, source)
    path = parts.path.rstrip("/")
    if provider == "anthropic":
        path = path.removesuffix("/v1")
    elif provider in ("ollama", "lmstudio"):
        path = path or "/v1"
    return parts._replace(path=path).geturl()


def _parsed(url: str, source: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return parts
    except ValueError:
        pass
    # The value is not shown: it may hold a password.
    raise InputError(f"{source} is not an HTTP URL. Write it like http://127.0.0.1:8000/v1.")
