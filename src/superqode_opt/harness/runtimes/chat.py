"""A model with no tools: one call, with the skills in its system message."""

from dataclasses import dataclass, replace

from superqode_opt.backends.base import Message, Request
from superqode_opt.backends.models import endpoint
from superqode_opt.backends.prices import quote
from superqode_opt.core.files import digest
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import Quote
from superqode_opt.harness.connection import Connection
from superqode_opt.harness.prompts import Briefing
from superqode_opt.harness.runtimes.base import Assignment

BOUNDED_OUTPUT_TOKENS = 4096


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
        return digest(f"{model} {endpoint(model)}", repr(self.sampling), self.briefing.system_message())

    def open(self) -> None:
        self.connection.open()

    def close(self) -> None:
        self.connection.close()

    def _request(self, system: str, prompt: str) -> Request:
        limit = self.sampling.max_tokens or (BOUNDED_OUTPUT_TOKENS if self.bounded else None)
        return replace(self.sampling, system=system, messages=(Message("user", prompt),), max_tokens=limit)


@dataclass(frozen=True)
class Chat(ModelRuntime):
    def run(self, assignment: Assignment) -> Transcript:
        return self.connection.backend().complete(self._only_request(assignment))

    def quote(self, assignment: Assignment) -> Quote | None:
        return quote(self.connection.model, self._only_request(assignment))

    def _only_request(self, assignment: Assignment) -> Request:
        return self._request(self.briefing.system_message(assignment.skill_text), assignment.prompt)
