"""An agent CLI as a plain model, for a proposer or a judge."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from superqode_opt.backends.agents.base import AgentRequest
from superqode_opt.backends.agents.registry import AGENTS, AgentCli
from superqode_opt.backends.base import Backend, Message, Model, Request
from superqode_opt.core.transcript import Transcript


def agent_backend(model: Model, *, timeout: float, max_workers: int) -> Backend:
    """The provider is the agent, and an empty name is its default model. `connect` keeps to `max_workers`."""
    agent = AGENTS[model.provider]
    agent.require()
    return _AgentBackend(agent, model.name or None, timeout)


@dataclass(frozen=True, slots=True)
class _AgentBackend:
    agent: AgentCli
    model: str | None
    timeout: float

    def complete(self, request: Request) -> Transcript:
        with TemporaryDirectory(prefix="superqode-opt-agent-") as folder:
            prompt = _as_prompt(request.messages)
            return self.agent.run(AgentRequest(prompt, Path(folder), request.system, self.model, timeout=self.timeout))

    def close(self) -> None:
        pass


def _as_prompt(messages: tuple[Message, ...]) -> str:
    """An agent takes one prompt, so earlier turns are quoted in it."""
    earlier = [f"<{message.role}>\n{message.content}\n</{message.role}>" for message in messages[:-1]]
    return "\n\n".join([*earlier, messages[-1].content])
