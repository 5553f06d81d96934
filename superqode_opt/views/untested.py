"""What no rollout tested, in words: the cause, and the command that mends it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from superqode_opt.core.text import command_line, listing

if TYPE_CHECKING:
    from superqode_opt.gate.witness import Witness

NOTHING_TESTED = "No rollout tested this change."


@dataclass(frozen=True, slots=True)
class Untested:
    skill: str
    files: tuple[str, ...]
    """By their paths from the skill's folder."""
    reason: str

    @property
    def summary(self) -> str:
        what = f"{listing(self.files, 10)} of {self.skill}" if self.files else self.skill
        return f"Not tested: {what}. {self.reason}"


def untested_in(witness: "Witness", skill: str, main: str = "SKILL.md") -> tuple[Untested, ...]:
    """One entry for each cause. `main` is what the skill's own file is called."""
    from superqode_opt.gate.witness import PITCH

    parts = witness.untested
    if witness.failure is not None:
        reason = (
            f"Both versions fail every task, so nothing could break. {witness.failure.rstrip('.')}. "
            f"Find the cause with `{command_line('harness', 'eval', skill=skill, live=True)}`."
        )
        return (Untested(skill, _names(parts, main), reason),)
    if parts and not witness.loaded:
        tune = command_line("skills", "optimize", skill, target="description")
        reason = f"The agent never loaded the skill. Start a prompt with /{skill}, or tune its description: `{tune}`."
        return (Untested(skill, _names(parts, main), reason),)

    found = []
    if PITCH in parts:
        reason = (
            "Its description changed. An agent picks skills by their descriptions, and no task made it choose. "
            f"Draft requests that test that with `{command_line('tasks', 'draft', skill, triggers=True)}`. "
            "--changed runs them."
        )
        found.append(Untested(skill, (main,), reason))
    if files := _names([part for part in parts if part != PITCH], main):
        if witness.has_tools:
            draft = command_line("tasks", "draft", skill, focus=files[0])
            reason = f"No task that passes made the agent read or run that. Add one with `{draft}`."
        else:
            reason = "A model without tools is not sent that, or cannot run it. Put `flavor: coding` in the harness."
        found.append(Untested(skill, files, reason))
    return tuple(found)


def without_tasks(skill: str, parts: Sequence[str], main: str) -> Untested:
    reason = f"The skill has no tasks. Write some with `{command_line('tasks', 'draft', skill)}`."
    return Untested(skill, _names(parts, main), reason)


def with_causes(summary: str, verdict: str | None, untested: Collection[Untested]) -> str:
    """For a place that has room for one text."""
    if verdict != "not checked":
        return summary
    return " ".join([summary, *(each.summary for each in untested)])


def _names(parts: Sequence[str], main: str) -> tuple[str, ...]:
    """The description lies in the main file, and both have paths that no other file can have."""
    return tuple(dict.fromkeys(part if part and not part.startswith("/") else main for part in parts))
