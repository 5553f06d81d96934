"""The providers that can be named: from what a user typed to a model, and to the function that opens its backend."""

import re
from importlib.metadata import EntryPoint
from typing import Protocol, cast

from superqode_opt.core.errors import InputError
from superqode_opt.core.plugins import load_plugin, plugin_names
from superqode_opt.models.base import AGENT_CLIS, Backend, Model, Price
from superqode_opt.models.servers import SERVERS

# Gateways name a model after its maker, as in `openai/gpt-oss-20b`, and these makers are providers too.
_GATEWAYS = {"openai-compatible", "lmstudio", "openrouter"}
_MAKER_PREFIXES = tuple(f"{maker}/" for maker in ("openai", "anthropic", *AGENT_CLIS))
# Others name a model after its cloud, as in `azure/gpt-5`, and are reached as any server of OpenAI's API is.
_CLOUDS = ("azure", "bedrock", "gemini", "openrouter", "vertex")
_OPENAI_SERVERS = ("lmstudio", "ollama", "openai", "openai-compatible")
_FAMILIES = {"openai": r"(chat)?gpt-|o[134](-|$)", "anthropic": r"claude-", "gemini": r"gemini-"}


class BackendFactory(Protocol):
    """What an entry point in the group `superqode_opt.backends` refers to."""

    def __call__(self, model: Model, *, timeout: float, max_workers: int) -> Backend: ...


_BUILT_IN = {
    **dict.fromkeys(SERVERS, "superqode_opt.models.providers:http_backend"),
    "embedded": "superqode_opt.extras.embedded.backend:EmbeddedBackend",
    **dict.fromkeys(AGENT_CLIS, "superqode_opt.models.agents.registry:agent_backend"),
}


def provider_names() -> list[str]:
    return sorted({*_BUILT_IN, *plugin_names("backends")})


def find_provider(text: str) -> str | None:
    """The provider of that name, whatever its letter case."""
    wanted = text.strip().lower()
    if wanted in _BUILT_IN:  # Spares the scan of every installed package.
        return wanted
    return next((name for name in plugin_names("backends") if name.lower() == wanted), None)


def require_provider(text: str) -> str:
    if provider := find_provider(text):
        return provider
    raise InputError(f"Unknown provider {text!r}. Use one of: {', '.join(provider_names())}.")


def factory_of(provider: str) -> BackendFactory:
    name = require_provider(provider)
    if name in _BUILT_IN:
        return cast(BackendFactory, EntryPoint(name, _BUILT_IN[name], "superqode_opt.backends").load())
    return cast(BackendFactory, load_plugin("backends", name))


def http_backend(model: Model, *, timeout: float, max_workers: int) -> Backend:
    from superqode_opt.models.anthropic_messages import AnthropicMessages
    from superqode_opt.models.clients import api_of
    from superqode_opt.models.openai_chat import OpenAIChat
    from superqode_opt.models.openai_responses import OpenAIResponses

    backends: dict[str, BackendFactory] = {
        "messages": AnthropicMessages,
        "responses": OpenAIResponses,
        "chat": OpenAIChat,
    }
    return backends[api_of(model)](model, timeout=timeout, max_workers=max_workers)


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
