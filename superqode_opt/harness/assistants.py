"""The models that help a run: the proposer's and the judge's."""

import shutil
from dataclasses import replace
from typing import TYPE_CHECKING

from superqode_opt.core.errors import InputError
from superqode_opt.harness.routing import environment_choice
from superqode_opt.models.base import AGENT_CLIS, Model
from superqode_opt.models.providers import parse_model, split_model

if TYPE_CHECKING:
    from superqode_opt.harness.harness import Harness


def assistant_model(flag: str, value: str | None, harness: "Harness | None") -> Model | None:
    """The model that `--reflection-lm` or `--judge-lm` names, or None for `none`."""
    name = (value or "").strip()
    if name.lower() == "none":
        return None
    if name.lower() in AGENT_CLIS:
        return Model(name.lower(), "")
    own = harness.model if harness else None
    if harness and harness.runtime is None and own is None and not name:
        try:
            return _from_environment(flag, name)
        except InputError as error:  # The default is the harness's model, so what is wrong with that comes first.
            raise InputError("\n".join(harness.blockers) or str(error)) from None
    if own is None:
        return _from_environment(flag, name)
    if not name:
        return own
    model = _parse(flag, name, None if split_model(name)[0] else own.provider)
    if model.provider != own.provider:
        return model
    return own if model.name == own.name else replace(model, base_url=own.base_url, api=own.api, headers=own.headers)


def _from_environment(flag: str, name: str) -> Model:
    provider, default = environment_choice()
    if name:
        provider = None if split_model(name)[0] else provider or split_model(default or "")[0]
        return _parse(flag, name, provider)
    if default and default.lower() in AGENT_CLIS:
        return Model(default.lower(), "")
    if not default and shutil.which("claude"):
        return Model("claude", "")
    if not default:
        raise InputError(f"There is no model for {flag}. Give {flag} provider/model, or set SUPERQODE_MODEL.")
    return _parse(f"SUPERQODE_MODEL, the default for {flag}", default, provider or None)


def _parse(source: str, name: str, provider: str | None) -> Model:
    try:
        return parse_model(name, provider)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
