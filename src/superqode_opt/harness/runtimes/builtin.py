"""The built-in agent: a model in a loop with tools, which loads a skill when it sees fit."""

import math
from dataclasses import dataclass, replace

from superqode_opt.backends.base import Message, Price, Request
from superqode_opt.backends.prices import cost_of, dearest, price_of, quote
from superqode_opt.backends.reply_limits import PLAIN_LIMIT
from superqode_opt.core.errors import CallError, RolloutError
from superqode_opt.core.files import digest
from superqode_opt.core.text import one_line
from superqode_opt.core.transcript import ToolCall, Transcript
from superqode_opt.core.usage import Quote, Usage
from superqode_opt.harness.runtimes.base import Assignment
from superqode_opt.harness.runtimes.chat import ModelRuntime
from superqode_opt.harness.runtimes.tools import TOOLS, Toolbox

DEFAULT_ITERATIONS = 20
_TYPICAL_TURNS = 6
_TYPICAL_TURN_TOKENS = 600
_RESULT_TOKENS = 4_000
_ROLE = (
    "You work in a folder of files, through your tools. Paths are relative to that folder. "
    "When the task is done, reply without calling a tool."
)
_SKILLS = "These skills hold instructions. If one fits the task, call load_skill before you start, and follow it."


@dataclass(frozen=True)
class BuiltInAgent(ModelRuntime):
    tools: tuple[str, ...]
    allowed_commands: tuple[str, ...]
    max_iterations: int

    @property
    def fingerprint(self) -> str:
        offered = (repr(TOOLS[name]) for name in self.tools)
        return digest(super().fingerprint, _ROLE, _SKILLS, *offered, str(self.max_iterations))

    def run(self, assignment: Assignment) -> Transcript:
        request = self._first_request(assignment)
        allowance = self._quote(request) if self.bounded else None
        toolbox = Toolbox(assignment, tuple(tool.name for tool in request.tools))
        usage, calls = Usage(), tuple[ToolCall, ...]()
        try:
            for _ in range(self.max_iterations):
                assignment.seconds_left()
                self._keep_within(allowance, usage, request)
                turn = self._complete(request)
                usage += turn.usage
                if turn.truncated or not turn.tool_calls:
                    return Transcript(turn.reply, usage, turn.truncated, calls, toolbox.skills_used)
                answered = toolbox.answer(turn.tool_calls)
                calls += answered
                if toolbox.has_answer:
                    break
                said = Message("assistant", turn.reply, answered, turn.echo)
                request = replace(request, messages=(*request.messages, said))
        except CallError as error:
            error.usage += usage
            raise
        return Transcript("", usage, False, calls, toolbox.skills_used, out_of_turns=not toolbox.has_answer)

    def quote(self, assignment: Assignment) -> Quote | None:
        return self._quote(self._first_request(assignment))

    def _first_request(self, assignment: Assignment) -> Request:
        skills = [f"- {each.skill.name}: {one_line(each.skill.description, 1024)}" for each in assignment.skills]
        parts = [self.briefing.instructions_message(), _ROLE]
        if self.allowed_commands and "bash" in self.tools:
            parts.append(f"A command must start with one of: {', '.join(self.allowed_commands)}.")
        parts += ["\n".join([_SKILLS, *skills])] if skills else []
        tools = tuple(TOOLS[name] for name in (*self.tools, *(["load_skill"] if skills else [])))
        return replace(self._request("\n\n".join(filter(None, parts)), assignment.prompt), tools=tools)

    def _quote(self, first: Request) -> Quote | None:
        """Each call sends all the earlier turns again."""
        price, call = price_of(self.connection.model), quote(self.connection.model, first)
        if price is None or call is None:
            return None

        def total(each: float, rates: Price, turns: int, growth: int) -> float:
            return turns * each + cost_of(rates, growth * math.comb(turns, 2), 0)

        # Few turns think for long, so room for one such turn at a time is enough.
        usual = (self.sampling.max_tokens or PLAIN_LIMIT) if first.max_tokens else 0
        room = cost_of(price, 0, (first.max_tokens or 0) - usual)
        return Quote(
            expected=total(call.expected, price, min(self.max_iterations, _TYPICAL_TURNS), _TYPICAL_TURN_TOKENS),
            ceiling=room + total(call.ceiling - room, dearest(price), self.max_iterations, usual + _RESULT_TOKENS),
        )

    def _keep_within(self, allowance: Quote | None, usage: Usage, request: Request) -> None:
        """A conversation can grow faster than was quoted. Ending it then is what makes the ceiling true."""
        call = quote(self.connection.model, request) if allowance else None
        if allowance and call and (usage.cost or 0.0) + call.ceiling > allowance.ceiling:
            raise RolloutError("The agent's next call could cost more than --max-cost set aside for this rollout.")
