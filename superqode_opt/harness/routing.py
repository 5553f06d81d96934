"""Which model runs a harness, and which ones help it: the flags come first, then the environment, then the spec."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from superqode_opt.core.errors import CallError, FatalError, InputError, RolloutError, UnavailableError
from superqode_opt.core.files import digest
from superqode_opt.core.transcript import Attachment, Transcript
from superqode_opt.core.usage import PriceQuote
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.spec.schema import Agent, ModelPolicy, Spec
from superqode_opt.models.base import AGENT_CLIS, Message, Model, Price, Request, limit_under_a_cap
from superqode_opt.models.connect import Connection
from superqode_opt.models.prices import quote
from superqode_opt.models.providers import SERVERS, endpoint, maker_of, parse_model, split_model

if TYPE_CHECKING:
    from superqode_opt.harness.harness import Harness

Choice = tuple[str | None, str | None]
"""The provider and the model that one source names."""

_ONE_PROVIDER_AGENTS = ("claude", "codex")
"""They take a bare name, where the others take provider/model."""


def environment_choice() -> Choice:
    return os.environ.get("SUPERQODE_PROVIDER", "").strip(), os.environ.get("SUPERQODE_MODEL", "").strip()


def choose_model(spec: Spec, agent: Agent, options: HarnessOptions) -> Model:
    """The first source to name a provider decides it, and a prefix of the model's name counts as naming one."""
    policy = spec.model_policy
    choices = [
        (options.provider, options.model),
        environment_choice(),
        (policy.config.provider if agent.model else None, agent.model),
        (policy.config.provider or _prefix(policy.primary), policy.primary),
    ]
    for index, (beside, name) in enumerate(choices):
        if name:
            model = parse_model(name, beside if _prefix(name) else _first_provider(choices))
            if _prefix(name) and (earlier := _first_provider(choices[:index])):
                model = parse_model(model.name, earlier)
            return _with_spec_settings(model, policy, policy.primary or agent.model)
    raise InputError(
        f"Harness {spec.name} names no model. Give --model provider/model, or set SUPERQODE_MODEL. "
        "`superqode-opt init SKILL --model provider/model` saves it in a spec, as model_policy.primary."
    )


def choose_agent_model(runtime: str, spec: Spec, agent: Agent, options: HarnessOptions) -> Model:
    """The agent CLI as the provider. The spec's model counts only for the spec's own runtime."""
    policy = spec.model_policy
    own_name = (agent.model or policy.primary or "").strip()
    choices: list[Choice] = [(options.provider, options.model), environment_choice()]
    if spec.runtime.backend == runtime:
        choices.append((policy.config.provider, own_name))
    name = next((name.strip() for _, name in choices if name), "")
    prefix, rest = split_model(name)
    is_the_specs = not own_name or (spec.runtime.backend == runtime and name == own_name)
    price = _price(policy) if is_the_specs else None
    if runtime in _ONE_PROVIDER_AGENTS or not name:
        return Model(runtime, rest, price=price)
    provider = prefix or (None if "/" in name else _first_provider(choices))
    return Model(runtime, f"{provider}/{rest}" if provider else rest, price=price)


def _price(policy: ModelPolicy) -> Price | None:
    return Price(**policy.config.price.model_dump()) if policy.config.price else None


def _prefix(name: str | None) -> str | None:
    return split_model(name or "")[0]


def _first_provider(choices: Sequence[Choice]) -> str | None:
    return next((provider for provider, _ in choices if provider), None)


def _with_spec_settings(model: Model, policy: ModelPolicy, spec_model: str | None) -> Model:
    """The spec's URL is its provider's, so another provider's key never goes there. Its price is its model's."""
    config = policy.config
    # Beside a bare gpt-... name, the URL is not for a claude-... model.
    implied = maker_of(spec_model) if spec_model and maker_of(model.name) == model.provider else None
    provider = config.provider or _prefix(spec_model) or implied or model.provider
    try:
        own = parse_model(spec_model or model.name, provider, base_url=config.base_url, price=_price(policy))
    except InputError:
        return model
    if own.provider != model.provider:
        return model
    if config.api and (model.provider not in SERVERS or model.provider in ("anthropic", "bedrock")):
        raise InputError(f"model_policy.config.api is for OpenAI's APIs, which {model} does not use. Remove it.")
    if (config.headers or config.service_tier) and model.provider in ("embedded", *AGENT_CLIS):
        raise InputError(f"model_policy.config.headers and service_tier are for a server, which {model} is not.")
    price = own.price if own.name == model.name else None
    headers = tuple((config.headers or {}).items())
    return Model(model.provider, model.name, own.base_url, price, config.api, config.service_tier, headers)


def assistant_model(flag: str, value: str | None, harness: "Harness | None") -> Model | None:
    """The model that `--reflection-lm` or `--judge-lm` names, or None for `none`."""
    name = (value or "").strip()
    own = harness.model if harness else None
    provider, default = environment_choice()
    if name.lower() == "none":
        return None
    if not name:
        return own or _default_assistant(flag, harness)
    beside = own.provider if own else provider or _prefix(default)
    model = _named(flag, name, None if _prefix(name) else beside)
    if own is None or model.provider != own.provider:
        return model
    return own if model.name == own.name else replace(model, base_url=own.base_url, api=own.api, headers=own.headers)


def _default_assistant(flag: str, harness: "Harness | None") -> Model:
    provider, default = environment_choice()
    try:
        if not default and not shutil.which("claude"):
            raise InputError(f"There is no model for {flag}. Give {flag} provider/model, or set SUPERQODE_MODEL.")
        return _named(f"SUPERQODE_MODEL, the default for {flag}", default or "claude", provider)
    except InputError as error:  # The default is the harness's model, so what is wrong with that comes first.
        blockers = harness.blockers if harness and harness.runtime is None else ()
        raise InputError("\n".join(blockers) or str(error)) from None


def _named(source: str, name: str, provider: str | None) -> Model:
    try:
        return Model(name.lower(), "") if name.lower() in AGENT_CLIS else parse_model(name, provider)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


@dataclass(frozen=True)
class Helper:
    """A model that helps to run a task without being under test: the judge, or the played user."""

    connection: Connection
    bounded: bool
    """A cost cap is in force, so each reply needs a limit."""

    role: ClassVar[str]
    instructions: ClassVar[str]

    def __str__(self) -> str:
        return str(self.connection.model)

    @cached_property
    def fingerprint(self) -> str:
        return digest(str(self), str(endpoint(self.connection.model)), self.instructions)

    def _request(self, system: str, question: str, pictures: tuple[Attachment, ...] = ()) -> Request:
        limit = limit_under_a_cap(self.connection.model) if self.bounded else None
        return Request(system, (Message("user", question, attachments=pictures),), temperature=0.0, max_tokens=limit)

    def _price(self, usual: Request, longest: Request) -> PriceQuote | None:
        usual_price = quote(self.connection.model, usual)
        highest_price = quote(self.connection.model, longest)
        return usual_price and highest_price and PriceQuote(usual_price.expected, highest_price.ceiling)

    def _complete(self, request: Request) -> Transcript:
        """A failure is raised as the helper's own. Its timeout is an outage, and never the fault of the work."""
        try:
            return self.connection.backend().complete(request)
        except CallError as error:
            kind = next((kind for kind in (RolloutError, FatalError) if isinstance(error, kind)), UnavailableError)
            raise kind(self._failure(str(error)), error.usage) from error

    def _failure(self, problem: str) -> str:
        return f"The {self.role} ({self}) failed: {problem}"
