"""The seam between a harness and what answers its tasks, and the workflow that joins several such runtimes."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar, cast

from superqode_opt.core.errors import CallError, RolloutError
from superqode_opt.core.files import digest
from superqode_opt.core.text import has_loaded, safe_name, trim
from superqode_opt.core.transcript import Attachment, Transcript, Utterance
from superqode_opt.core.usage import PriceQuote
from superqode_opt.sandbox.process import Activity
from superqode_opt.sandbox.shell import Shell
from superqode_opt.skill.skill import SKILL_FILE, Skill
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task

T = TypeVar("T")

_HANDOVER_CHARACTERS = 12_000
_TYPICAL_REPLY = "x" * 1_600
_LONGEST_REPLY = "\U0001f600" * 2 * _HANDOVER_CHARACTERS  # Four bytes each.


@dataclass(frozen=True, slots=True)
class Installed:
    """A skill in a workspace."""

    skill: Skill
    skills_folder: Path

    @property
    def file(self) -> Path:
        return self.skills_folder / safe_name(self.skill.name) / SKILL_FILE


@dataclass(frozen=True, slots=True)
class Assignment:
    """One turn of a rollout, as a runtime sees it."""

    task: Task
    prompt: str
    history: tuple[Utterance, ...]
    """All that was said before this prompt. A runtime that keeps the conversation reads it only at the start."""
    activity: Activity
    skill_name: str | None
    skill: Snapshot
    """The version under test; empty to run without it."""
    attachments: tuple[Attachment, ...] = ()
    skills: tuple[Installed, ...] = ()
    """All that the agent may load, with the version under test."""
    shell: Shell | None = None
    """None in a quote, and for a harness with no workspace."""
    stop_when_used: str | None = None
    invoked: bool = False
    """With this prompt, the user calls the skill under test by name."""
    deadline: float = math.inf
    """On the monotonic clock."""
    instructions: str = ""
    """The version under test, where that is an instruction file, which an agent gets with its system prompt."""
    cleanup: ExitStack = field(default_factory=ExitStack)
    """It is closed after the last turn."""
    _states: dict[int, Any] = field(default_factory=dict)

    def state_of(self, runtime: "Runtime", begin: Callable[["Assignment"], T]) -> T:
        """What that runtime keeps from one turn to the next, such as a session or a server."""
        if id(runtime) not in self._states:
            self._states[id(runtime)] = begin(self)
        return cast(T, self._states[id(runtime)])

    def after(self, system: str) -> str:
        """The harness's system prompt, followed by the instructions under test."""
        return "\n\n".join(filter(None, (system, self.instructions)))

    @property
    def prompt_with_history(self) -> str:
        """For a program that takes one prompt."""
        if not self.history:
            return self.prompt
        earlier = "\n".join(f"<{each.role}>\n{each.content}\n</{each.role}>" for each in self.history)
        return f"The conversation so far:\n\n{earlier}\n\nThe user's next message:\n\n{self.prompt}"

    @property
    def site(self) -> Shell:
        if self.shell is None:
            raise RolloutError("An agent needs a workspace.")
        return self.shell

    def seconds_left(self) -> float:
        """It is asked before each call and each program, and raises where none may start."""
        self.activity.require_open()
        if (left := self.deadline - time.monotonic()) <= 0:
            raise RolloutError("The agent did not finish in time. Raise --timeout if it is only slow.")
        return left


class Runtime(ABC):
    """Runs from several threads at once, and can be pickled."""

    @property
    @abstractmethod
    def fingerprint(self) -> str: ...

    @abstractmethod
    def open(self) -> None:
        """Raises where it cannot run live, and spends nothing."""

    @abstractmethod
    def run(self, assignment: Assignment) -> Transcript:
        """One reply. Raises RolloutError, UnavailableError or FatalError, with the usage that was paid."""

    def quote(self, assignment: Assignment) -> PriceQuote | None:
        """Of the whole conversation."""
        return None

    def close(self) -> None:  # noqa: B027 (a program holds nothing open)
        """Release its connections."""


@dataclass(frozen=True)
class Workflow(Runtime):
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

    def run(self, assignment: Assignment) -> Transcript:
        so_far = Transcript("")
        replies = []
        for index, (name, agent) in enumerate(self.agents):
            try:
                so_far = joined(so_far, agent.run(self._handed(assignment, index, so_far.reply)))
            except CallError as error:
                error.usage += so_far.usage
                raise
            replies.append(f"## {name}\n\n{so_far.reply}")
            if has_loaded(assignment.stop_when_used, so_far.skills_used):
                break
        return so_far if self.chained else replace(so_far, reply="\n\n".join(replies))

    def quote(self, assignment: Assignment) -> PriceQuote | None:
        total = PriceQuote()
        for index, (_, agent) in enumerate(self.agents):
            typical = agent.quote(self._handed(assignment, index, _TYPICAL_REPLY))
            longest = agent.quote(self._handed(assignment, index, _LONGEST_REPLY))
            if typical is None or longest is None:
                return None
            total += PriceQuote(typical.expected, longest.ceiling)
        return total

    def _handed(self, assignment: Assignment, index: int, reply: str) -> Assignment:
        if not (self.chained and index):
            return assignment
        earlier = f"The agent before you, {self.agents[index - 1][0]}, replied:\n\n{trim(reply, _HANDOVER_CHARACTERS)}"
        return replace(assignment, prompt=f"{assignment.prompt}\n\n{earlier}")


def joined(earlier: Transcript, later: Transcript) -> Transcript:
    """The later reply, with all that both of them did and cost."""
    models = [*earlier.model.split(", "), *later.model.split(", ")]
    return replace(
        later,
        usage=earlier.usage + later.usage,
        truncated=earlier.truncated or later.truncated,
        tool_calls=earlier.tool_calls + later.tool_calls,
        skills_used=tuple(dict.fromkeys(earlier.skills_used + later.skills_used)),
        out_of_turns=earlier.out_of_turns or later.out_of_turns,
        model=", ".join(filter(None, dict.fromkeys(models))),
    )
