"""The agent CLIs, by the name of their program."""

from collections.abc import Mapping

from superqode_opt.models.agents.agent import AgentCli
from superqode_opt.models.agents.claude import CLAUDE
from superqode_opt.models.agents.codex import CODEX
from superqode_opt.models.agents.opencode import OPENCODE
from superqode_opt.models.agents.pi import PI

__all__ = ["AGENTS", "AgentCli"]

AGENTS: Mapping[str, AgentCli] = {agent.name: agent for agent in (CLAUDE, CODEX, OPENCODE, PI)}
