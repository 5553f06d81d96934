"""The providers that can be named, and the function that opens each one's backend."""

from importlib.metadata import EntryPoint
from typing import Protocol, cast

from superqode_opt.core.errors import InputError
from superqode_opt.core.plugins import load_plugin, plugin_names
from superqode_opt.models.base import AGENT_CLIS, Backend, Model


class BackendFactory(Protocol):
    """What an entry point in the group `superqode_opt.backends` refers to."""

    def __call__(self, model: Model, *, timeout: float, max_workers: int) -> Backend: ...


OPENAI_PROVIDERS = ("lmstudio", "ollama", "openai", "openai-compatible")
_BUILT_IN = {
    "anthropic": "superqode_opt.models.anthropic_messages:AnthropicMessages",
    "embedded": "superqode_opt.extras.embedded.backend:EmbeddedBackend",
    **dict.fromkeys(OPENAI_PROVIDERS, "superqode_opt.models.openai_api:openai_backend"),
    **dict.fromkeys(AGENT_CLIS, "superqode_opt.models.agents.backend:agent_backend"),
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
