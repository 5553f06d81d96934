"""How the user has set up an agent CLI: which model it runs, and whom it bills. No program is started to find out."""

import json
import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from superqode_opt.core.errors import FatalError

# What the tested versions choose. These only price a plan, since a rollout names the model that it ran on.
_CLAUDE_ALIASES = {
    "default": "claude-opus-5-6",
    "opus": "claude-opus-5-6",
    "opusplan": "claude-opus-5-6",
    "sonnet": "claude-sonnet-5-6",
    "haiku": "claude-haiku-5-5",
    "fable": "claude-fable-5",
}
_CODEX_DEFAULT = "gpt-6.3-astra"


@dataclass(frozen=True, slots=True)
class Billing:
    kind: Literal["key", "subscription", "login"]
    """A `login` may be either."""
    source: str

    def __str__(self) -> str:
        if self.kind == "key":
            return f"bills {self.source} at API prices"
        if self.kind == "subscription":
            return f"uses {self.source}; costs are what the API would charge"
        return f"uses {self.source}"


def claude_settings() -> dict[str, Any]:
    file = _claude_home() / "settings.json"
    if not file.is_file():
        return {}
    try:
        return dict(json.loads(file.read_bytes().strip() or "{}"))
    except (OSError, ValueError, TypeError) as error:
        raise FatalError(f"{file} cannot be read, and may hold Claude Code's login: {error}") from None


def claude_variables() -> dict[str, str]:
    """Those that the user's settings add to the environment."""
    return {name: str(value) for name, value in (claude_settings().get("env") or {}).items()}


def codex_home() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")


def codex_settings() -> dict[str, Any]:
    try:
        return tomllib.loads((codex_home() / "config.toml").read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):  # Codex reports a broken file itself.
        return {}


def full_model_name(agent: str, name: str) -> str:
    """The model that an alias, or no name at all, stands for. Empty where that is not known."""
    if agent == "codex":
        return name or str(codex_settings().get("model") or _CODEX_DEFAULT)
    if agent != "claude":
        return name
    if not name:
        variables = {**os.environ, **claude_variables()}
        name = str(variables.get("ANTHROPIC_MODEL") or claude_settings().get("model") or "default")
    name = name.removesuffix("[1m]")
    return _CLAUDE_ALIASES.get(name, name)


def billing_of(agent: str) -> Billing:
    if agent == "claude":
        return _claude_billing()
    if agent == "codex":
        return _codex_billing()
    return Billing("login", "the provider that it is set up for")


def _claude_billing() -> Billing:
    """In Claude Code's own order. Without a terminal it prefers any key to the login, and does not ask."""
    variables = {**os.environ, **claude_variables()}
    for cloud in ("Bedrock", "Vertex", "Foundry"):
        if variables.get(f"CLAUDE_CODE_USE_{cloud.upper()}", "").lower() in ("1", "true", "yes", "on"):
            return Billing("key", f"your {cloud} account")
    for name in ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"):
        if variables.get(name):
            return Billing("key", name)
    if claude_settings().get("apiKeyHelper"):
        return Billing("key", "the key from your apiKeyHelper")
    if variables.get("CLAUDE_CODE_OAUTH_TOKEN"):
        return Billing("subscription", "your subscription")
    return Billing("login", "your login: a subscription, unless you logged in to a Console account")


def _codex_billing() -> Billing:
    provider = codex_settings().get("model_provider", "openai")
    if provider != "openai":
        return Billing("key", f"your provider {provider}")
    if os.environ.get("CODEX_API_KEY"):
        return Billing("key", "CODEX_API_KEY")
    try:
        mode = json.loads((codex_home() / "auth.json").read_bytes())["auth_mode"]
    except (OSError, ValueError, LookupError, TypeError):  # The login may be in the system's keyring.
        return Billing("login", "your login: a subscription, unless you logged in with a key")
    if mode == "chatgpt":
        return Billing("subscription", "your ChatGPT subscription")
    return Billing("key", "the key that you logged in with")


def _claude_home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
