"""How the user has set up an agent CLI: which model it runs, and whom it bills. No program is started to find out."""

import json
import os
import tomllib
from pathlib import Path
from typing import Any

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


def claude_settings() -> dict[str, Any]:
    file = claude_home() / "settings.json"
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


def billing_of(agent: str) -> str:
    """Who pays for this agent's calls, in words for a plan."""
    if agent == "claude":
        return _claude_billing()
    if agent == "codex":
        return _codex_billing()
    return "uses the provider that it is set up for"


def _claude_billing() -> str:
    """In Claude Code's own order. Without a terminal it prefers any key to the login, and does not ask."""
    variables = {**os.environ, **claude_variables()}
    for cloud in ("Bedrock", "Vertex", "Foundry"):
        if variables.get(f"CLAUDE_CODE_USE_{cloud.upper()}", "").lower() in ("1", "true", "yes", "on"):
            return f"bills your {cloud} account at API prices"
    for name in ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"):
        if variables.get(name):
            return f"bills {name} at API prices"
    if claude_settings().get("apiKeyHelper"):
        return "bills the key from your apiKeyHelper at API prices"
    if variables.get("CLAUDE_CODE_OAUTH_TOKEN"):
        return "uses your subscription; costs are what the API would charge"
    return "uses your login: a subscription, unless you logged in to a Console account"


def _codex_billing() -> str:
    provider = codex_settings().get("model_provider", "openai")
    if provider != "openai":
        return f"bills your provider {provider} at API prices"
    if os.environ.get("CODEX_API_KEY"):
        return "bills CODEX_API_KEY at API prices"
    try:
        mode = json.loads((codex_home() / "auth.json").read_bytes())["auth_mode"]
    except (OSError, ValueError, LookupError, TypeError):  # The login may be in the system's keyring.
        return "uses your login: a subscription, unless you logged in with a key"
    if mode == "chatgpt":
        return "uses your ChatGPT subscription; costs are what the API would charge"
    return "bills the key that you logged in with at API prices"


def claude_home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
