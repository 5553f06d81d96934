"""Which model a harness runs on: the flags first, then the environment, then the spec."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from superqode_opt.core.errors import InputError
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.spec.schema import Agent, ModelPolicy, Spec
from superqode_opt.models.base import AGENT_CLIS, Model, Price
from superqode_opt.models.providers import SERVERS, maker_of, parse_model, split_model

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


Choice = tuple[str | None, str | None]
"""The provider and the model that one source names."""

_ONE_PROVIDER_AGENTS = ("claude", "codex")
"""They take a bare name, where the others take provider/model."""


def environment_choice() -> Choice:
    return os.environ.get("SUPERQODE_PROVIDER", "").strip(), os.environ.get("SUPERQODE_MODEL", "").strip()


def choose_model(spec: Spec, agent: Agent, options: HarnessOptions) -> Model:
    """Raises InputError where there is no model, or its provider is unknown."""
    policy = spec.model_policy
    model = _first_choice(
        (options.provider, options.model),
        environment_choice(),
        (policy.config.provider if agent.model else None, agent.model),
        (policy.config.provider or _prefix(policy.primary), policy.primary),
    )
    if model is None:
        raise InputError(
            f"Harness {spec.name} names no model. Give --model provider/model, set SUPERQODE_MODEL, "
            "or add model_policy.primary to the spec."
        )
    return _with_spec_settings(model, policy, policy.primary or agent.model)


def choose_agent_model(runtime: str, spec: Spec, agent: Agent, options: HarnessOptions) -> Model:
    """The agent CLI as the provider. The spec's model counts only for the spec's own runtime."""
    policy = spec.model_policy
    choices: list[Choice] = [(options.provider, options.model), environment_choice()]
    if spec.runtime.backend == runtime:
        choices.append((policy.config.provider, agent.model or policy.primary))
    name = next((name.strip() for _, name in choices if name), "")
    prefix, rest = split_model(name)
    own_name = agent.model or policy.primary or ""
    is_the_specs = not own_name or (spec.runtime.backend == runtime and name == own_name.strip())
    price = _price(policy) if is_the_specs else None
    if runtime in _ONE_PROVIDER_AGENTS or not name:
        return Model(runtime, rest, price=price)
    provider = prefix or (None if "/" in name else _first_provider(choices))
    return Model(runtime, f"{provider}/{rest}" if provider else rest, price=price)


def _price(policy: ModelPolicy) -> Price | None:
    return Price(**policy.config.price.model_dump()) if policy.config.price else None


def _prefix(name: str | None) -> str | None:
    return split_model(name)[0] if name else None


def _first_choice(*choices: Choice) -> Model | None:
    """The first source to name a provider decides it, and a prefix of the model's name counts as naming one."""
    for index, (beside, name) in enumerate(choices):
        if name:
            if not _prefix(name):
                return parse_model(name, _first_provider(choices))
            model = parse_model(name, beside)
            earlier = _first_provider(choices[:index])
            return parse_model(model.name, earlier) if earlier else model
    return None


def _first_provider(choices: Sequence[Choice]) -> str | None:
    return next((provider for provider, _ in choices if provider), None)


def _with_spec_settings(model: Model, policy: ModelPolicy, spec_model: str | None) -> Model:
    """The spec's URL is its provider's, so another provider's key never goes there. Its price is its model's."""
    config = policy.config
    price = _price(policy)
    # Beside a bare gpt-... name, the URL is not for a claude-... model.
    implied = maker_of(spec_model) if spec_model and maker_of(model.name) == model.provider else None
    provider = config.provider or _prefix(spec_model) or implied or model.provider
    try:
        own = parse_model(spec_model or model.name, provider, base_url=config.base_url, price=price)
    except InputError:
        return model
    if own.provider != model.provider:
        return model
    if config.api and (model.provider not in SERVERS or model.provider in ("anthropic", "bedrock")):
        raise InputError(f"model_policy.config.api is for OpenAI's APIs, which {model} does not use. Remove it.")
    if (config.headers or config.service_tier) and model.provider in ("embedded", *AGENT_CLIS):
        raise InputError(f"model_policy.config.headers and service_tier are for a server, which {model} is not.")
    return replace(
        model,
        base_url=own.base_url,
        api=config.api,
        price=own.price if own.name == model.name else None,
        service_tier=config.service_tier,
        headers=tuple((config.headers or {}).items()),
    )
