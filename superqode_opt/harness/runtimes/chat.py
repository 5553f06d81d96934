"""A model with the skills in its system message, and no tools but a task's stubs."""

from dataclasses import dataclass

from superqode_opt.harness.runtimes.base import Assignment
from superqode_opt.harness.runtimes.dialogue import Dialogue
from superqode_opt.harness.runtimes.model_loop import DEFAULT_ITERATIONS, ModelRuntime, Setup

_TYPICAL_CALLS_WITH_STUBS = 2


@dataclass(frozen=True)
class Chat(ModelRuntime):
    def _setup(self, assignment: Assignment, dialogue: Dialogue) -> Setup:
        system = self.briefing.system_message(assignment.skill)
        if dialogue.stubs:
            return Setup(system, assignment.prompt, (), _TYPICAL_CALLS_WITH_STUBS, DEFAULT_ITERATIONS)
        return Setup(system, assignment.prompt)
