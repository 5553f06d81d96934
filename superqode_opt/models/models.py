"""From the name that a user typed to a model."""

import re

from superqode_opt.core.errors import InputError
from superqode_opt.models.base import AGENT_CLIS, Model, Price
from superqode_opt.models.providers import find_provider, provider_names, require_provider

# Gateways name a model after its maker, as in `openai/gpt-oss-20b`, and these makers are providers too.
_GATEWAYS = {"openai-compatible", "lmstudio"}
_MAKER_PREFIXES = tuple(f"{maker}/" for maker in ("openai", "anthropic", *AGENT_CLIS))
_FAMILIES = {"openai": r"(chat)?gpt-|o[134](-|$)", "anthropic": r"claude-"}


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
    if beside in _GATEWAYS and name.startswith(_MAKER_PREFIXES):
        prefix, rest = None, name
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
