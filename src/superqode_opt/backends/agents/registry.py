"""The agent CLIs, by the name of their program."""

from collections.abc import Mapping

from superqode_opt.backends.agents.agent import AgentCli
from superqode_opt.backends.agents.claude import CLAUDE
from superqode_opt.backends.agents.codex import CODEX
from superqode_opt.backends.agents.opencode import OPENCODE
from superqode_opt.backends.agents.pi import PI

__all__ = ["AGENTS", "AgentCli"]

AGENTS: Mapping[str, AgentCli] = {agent.name: agent for agent in (CLAUDE, CODEX, OPENCODE, PI)}
