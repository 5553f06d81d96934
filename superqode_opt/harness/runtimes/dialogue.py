"""What a runtime knows of the conversation that a prompt is part of."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from superqode_opt.core.attachments import Attachment
from superqode_opt.core.transcript import Utterance
from superqode_opt.tasks.conversation import Stub

T = TypeVar("T")


class Kept(ExitStack):
    """What each runtime keeps from one reply to the next, such as a session or a server. It ends with the rollout."""

    def __init__(self) -> None:
        super().__init__()
        self._states: dict[int, Any] = {}

    def state_of(self, runtime: object, begin: Callable[[], T]) -> T:
        if id(runtime) not in self._states:
            self._states[id(runtime)] = begin()
        return cast(T, self._states[id(runtime)])


@dataclass(frozen=True, slots=True)
class Dialogue:
    history: tuple[Utterance, ...] = ()
    """All that was said before this prompt. A runtime that keeps the conversation reads it only at the start."""
    stubs: tuple[Stub, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    invoked: bool = False
    """With this prompt, the user calls the skill under test by name."""
    most_replies: int = 1
    longest_message: int = 0
    """The most bytes in one of the user's later messages, for a quote."""
    kept: Kept = field(default_factory=Kept)

    def quoting_history(self, prompt: str) -> str:
        """For a program that takes one prompt."""
        if not self.history:
            return prompt
        earlier = "\n".join(f"<{each.role}>\n{each.content}\n</{each.role}>" for each in self.history)
        return f"The conversation so far:\n\n{earlier}\n\nThe user's next message:\n\n{prompt}"
