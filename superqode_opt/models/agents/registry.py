"""The agent CLIs by name, and each of them as a plain model for a proposer or a judge."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from superqode_opt.core.transcript import Transcript
from superqode_opt.models.agents.agent import AgentCli, AgentRequest
from superqode_opt.models.agents.claude import Claude
from superqode_opt.models.agents.codex import Codex
from superqode_opt.models.agents.opencode import OpenCode
from superqode_opt.models.agents.pi import Pi
from superqode_opt.models.base import Backend, Message, Model, Request
from superqode_opt.sandbox.process import end_all_processes

AGENTS: Mapping[str, AgentCli] = {agent.name: agent for agent in (Claude(), Codex(), OpenCode(), Pi())}


def agent_backend(model: Model, *, timeout: float, max_workers: int) -> Backend:
    """The provider is the agent, and an empty name is its default model. `connect` keeps to `max_workers`."""
    agent = AGENTS[model.provider]
    agent.require()
    return _AgentBackend(agent, model, timeout)


@dataclass(frozen=True, slots=True)
class _AgentBackend:
    agent: AgentCli
    model: Model
    timeout: float
    busy: set[str] = field(default_factory=set)
    """The folders of the calls that are running."""

    def complete(self, request: Request) -> Transcript:
        with TemporaryDirectory(prefix="superqode-opt-agent-") as folder:
            ask = AgentRequest(
                _as_prompt(request.messages),
                Path(folder),
                request.system,
                self.model.name or None,
                timeout=self.timeout,
                price=self.model.price,
            )
            self.busy.add(folder)
            try:
                return self.agent.run(ask)
            finally:
                self.busy.discard(folder)

    def close(self) -> None:
        if self.busy:  # Then the whole run is being stopped.
            end_all_processes()


def _as_prompt(messages: tuple[Message, ...]) -> str:
    """An agent takes one prompt, so earlier turns are quoted in it."""
    earlier = [f"<{message.role}>\n{message.content}\n</{message.role}>" for message in messages[:-1]]
    return "\n\n".join([*earlier, messages[-1].content])
