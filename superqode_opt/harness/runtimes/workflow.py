"""Several agents on one task, one after another in the same workspace."""

from dataclasses import dataclass, replace

from superqode_opt.core.errors import CallError
from superqode_opt.core.files import digest
from superqode_opt.core.text import has_loaded, trim
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import PriceQuote, Usage
from superqode_opt.harness.runtimes.base import Assignment, Dialogue, Runtime

_HANDOVER_CHARACTERS = 12_000
_TYPICAL_REPLY = "x" * 1_600
_LONGEST_REPLY = "\U0001f600" * 2 * _HANDOVER_CHARACTERS  # Four bytes each.


@dataclass(frozen=True)
class Workflow:
    """In a chain each agent is given the reply before it, and the last one answers. Otherwise they all answer."""

    chained: bool
    agents: tuple[tuple[str, Runtime], ...]

    @property
    def fingerprint(self) -> str:
        return digest(str(self.chained), *(f"{name}:{agent.fingerprint}" for name, agent in self.agents))

    def open(self) -> None:
        for _, agent in self.agents:
            agent.open()

    def close(self) -> None:
        for _, agent in self.agents:
            agent.close()

    def run(self, assignment: Assignment, dialogue: Dialogue) -> Transcript:
        done: list[Transcript] = []
        for index, (_, agent) in enumerate(self.agents):
            try:
                done.append(agent.run(self._handed(assignment, index, done[-1].reply if done else ""), dialogue))
            except CallError as error:
                error.usage += Usage.total(each.usage for each in done)
                raise
            if has_loaded(assignment.stop_when_used, done[-1].skills_used):
                break
        replies = (f"## {name}\n\n{each.reply}" for (name, _), each in zip(self.agents, done, strict=False))
        return Transcript(
            reply=done[-1].reply if self.chained else "\n\n".join(replies),
            usage=Usage.total(each.usage for each in done),
            truncated=any(each.truncated for each in done),
            tool_calls=tuple(call for each in done for call in each.tool_calls),
            skills_used=tuple(dict.fromkeys(name for each in done for name in each.skills_used)),
            out_of_turns=any(each.out_of_turns for each in done),
            model=", ".join(dict.fromkeys(each.model for each in done if each.model)),
        )

    def quote(self, assignment: Assignment, dialogue: Dialogue) -> PriceQuote | None:
        total = PriceQuote()
        for index, (_, agent) in enumerate(self.agents):
            typical = agent.quote(self._handed(assignment, index, _TYPICAL_REPLY), dialogue)
            longest = agent.quote(self._handed(assignment, index, _LONGEST_REPLY), dialogue)
            if typical is None or longest is None:
                return None
            total += PriceQuote(typical.expected, longest.ceiling)
        return total

    def _handed(self, assignment: Assignment, index: int, reply: str) -> Assignment:
        if not (self.chained and index):
            return assignment
        earlier = f"The agent before you, {self.agents[index - 1][0]}, replied:\n\n{trim(reply, _HANDOVER_CHARACTERS)}"
        return replace(assignment, prompt=f"{assignment.prompt}\n\n{earlier}")
