"""Where each provider's server is, and which key it gets."""

import ipaddress
import os
from dataclasses import dataclass
from urllib.parse import SplitResult, urlsplit

from superqode_opt.core.errors import InputError
from superqode_opt.models.base import Model


@dataclass(frozen=True, slots=True)
class _Server:
    default_url: str | None
    url_variable: str | None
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
    "lmstudio": _Server("http://127.0.0.1:1234/v1", None, ("LM_API_TOKEN",), needs_key=False),
    "ollama": _Server("http://127.0.0.1:11434/v1", "OLLAMA_HOST", ("OLLAMA_API_KEY",), needs_key=False),
    "openai": _Server("https://api.openai.com/v1", "OPENAI_BASE_URL", ("OPENAI_API_KEY",)),
    "openai-compatible": _Server(None, "OPENAI_COMPATIBLE_BASE_URL", ("OPENAI_COMPATIBLE_API_KEY",)),
}


def server_url(model: Model) -> str | None:
    """The spec's URL, else the provider's variable, else its default. It may hold credentials."""
    if model.provider == "embedded":
        return None
    server = _SERVERS.get(model.provider)
    if model.base_url:
        return _normalized(model.provider, model.base_url.strip(), "base_url")
    if server is None:
        return None
    if server.url_variable and (url := os.environ.get(server.url_variable, "").strip()):
        return _normalized(model.provider, url, server.url_variable)
    return server.default_url


def require_url(model: Model) -> str:
    if url := server_url(model):
        return url
    variable = _SERVERS[model.provider].url_variable
    raise InputError(f"{model} has no server. Set {variable}, or model_policy.config.base_url in the harness spec.")


def server_key(model: Model) -> Key | None:
    """The key from this provider's own variables. None where the server can do without."""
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
