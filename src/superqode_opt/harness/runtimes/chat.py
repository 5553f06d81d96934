"""A model with no tools: one call, with the skills in its system message."""

from dataclasses import dataclass, replace

from superqode_opt.backends.base import Message, Request
from superqode_opt.backends.models import endpoint
from superqode_opt.backends.prices import quote
from superqode_opt.backends.reply_limits import gradable, limit_under_a_cap
from superqode_opt.core.files import digest
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import Quote
from superqode_opt.harness.connection import Connection
from superqode_opt.harness.prompts import Briefing
from superqode_opt.harness.runtimes.base import Assignment


@dataclass(frozen=True)
class ModelRuntime:
    """What the runtimes that call a model themselves have in common."""

    connection: Connection
    briefing: Briefing
    sampling: Request
    """What every request shares, with no messages."""
    bounded: bool
    """A cost cap is in force, so each reply needs a limit."""

    @property
    def fingerprint(self) -> str:
        model = self.connection.model
        server = f"{model} {endpoint(model)}" + (f" {model.api}" if model.api else "")
        return digest(server, repr(self.sampling), self.briefing.system_message())

    @property
    def reply_limit(self) -> int | None:
        if self.sampling.max_tokens or not self.bounded:
            return self.sampling.max_tokens
        return limit_under_a_cap(self.connection.model, self.sampling.reasoning)

    def open(self) -> None:
        self.connection.open()

    def close(self) -> None:
        self.connection.close()

    def _request(self, system: str, prompt: str) -> Request:
        return replace(self.sampling, system=system, messages=(Message("user", prompt),), max_tokens=self.reply_limit)

    def _complete(self, request: Request) -> Transcript:
        return gradable(self.connection.backend().complete(request), self.sampling.max_tokens)


@dataclass(frozen=True)
class Chat(ModelRuntime):
    def run(self, assignment: Assignment) -> Transcript:
        return self._complete(self._only_request(assignment))

    def quote(self, assignment: Assignment) -> Quote | None:
        return quote(self.connection.model, self._only_request(assignment))

    def _only_request(self, assignment: Assignment) -> Request:
        return self._request(self.briefing.system_message(assignment.skill_text), assignment.prompt)
