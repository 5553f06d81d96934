"""The agent CLIs by name, and each of them as a plain model for a proposer or a judge."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from superqode_opt.core.transcript import Transcript
from superqode_opt.models.agents.agent import AgentCli
from superqode_opt.models.agents.claude import Claude
from superqode_opt.models.agents.codex import Codex
from superqode_opt.models.agents.opencode import OpenCode
from superqode_opt.models.agents.pi import Pi
from superqode_opt.models.agents.request import AgentRequest
from superqode_opt.models.base import Model, Request
from superqode_opt.sandbox.process import Activity

AGENTS: Mapping[str, AgentCli] = {agent.name: agent for agent in (Claude(), Codex(), OpenCode(), Pi())}


class AgentBackend:
    """The provider is the agent, and an empty name is its default model. `connect` keeps to `max_workers`."""

    def __init__(self, model: Model, *, timeout: float, max_workers: int) -> None:
        self._model = model
        self._timeout = timeout
        self._activity = Activity()
        AGENTS[model.provider].program()

    def complete(self, request: Request) -> Transcript:
        # An agent takes one prompt, so earlier turns are quoted in it.
        earlier = [f"<{message.role}>\n{message.content}\n</{message.role}>" for message in request.messages[:-1]]
        prompt = "\n\n".join([*earlier, request.messages[-1].content])
        with self._activity.at_work(), TemporaryDirectory(prefix="superqode-opt-agent-") as folder:
            asked = AgentRequest(prompt, Path(folder), request.system, self._model.name or None, timeout=self._timeout)
            return AGENTS[self._model.provider].run(replace(asked, price=self._model.price))

    def close(self) -> None:
        self._activity.close()
