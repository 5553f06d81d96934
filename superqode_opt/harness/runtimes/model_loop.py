"""A model that we call ourselves: a plain chat, or the built-in agent, which loads a skill when it sees fit."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from superqode_opt.core.errors import CallError, RolloutError
from superqode_opt.core.files import digest
from superqode_opt.core.plugins import require_extra
from superqode_opt.core.text import one_line
from superqode_opt.core.transcript import ToolCall, Transcript
from superqode_opt.core.usage import GRANT, PriceQuote, Usage
from superqode_opt.harness.prompts import AgentBriefing
from superqode_opt.harness.runtimes.base import Assignment, Runtime
from superqode_opt.harness.runtimes.mcp_servers import McpServer
from superqode_opt.harness.runtimes.tools import TOOLS, Offered, Toolbox, instructions_of
from superqode_opt.models.base import PLAIN_LIMIT, Message, Price, Request, Tool, gradable, limit_under_a_cap
from superqode_opt.models.connect import Connection
from superqode_opt.models.prices import cost_of, dearest, most_input_tokens, price_of, quote
from superqode_opt.models.providers import endpoint
from superqode_opt.skill.document import is_manual_only

DEFAULT_ITERATIONS = 20
MAX_MESSAGE_BYTES = 4_000
"""Of a played user."""
_TYPICAL_CALLS = 6
_TYPICAL_CALLS_WITH_STUBS = 2
_TYPICAL_CALL_SECONDS = 8
_TYPICAL_CALL_GROWTH = 600
_RESULT_TOKENS = 4_000
_SERVER_BYTES = 50_000
"""Room for the descriptions of tools that only a running server can list."""
_BYTES_OF_A_TOKEN = 5
_ROUNDING = 1e-9
_NO_REPLY = "(no reply)"  # Providers refuse an empty message.
_ROLE = (
    "You work in a folder of files, through your tools. Paths are relative to that folder. "
    "When the task is done, reply without calling a tool."
)
_SKILLS = "These skills hold instructions. If one fits the task, call load_skill before you start, and follow it."


@dataclass(slots=True)
class _Talk:
    request: Request
    toolbox: Toolbox
    allowance: PriceQuote | None = None
    spent: float = 0.0

    def add(self, message: Message) -> None:
        self.request = replace(self.request, messages=(*self.request.messages, message))


@dataclass(frozen=True)
class ModelRuntime(Runtime):
    connection: Connection
    briefing: AgentBriefing
    sampling: Request
    """What every request shares, with no messages."""
    bounded: bool
    """A cost cap is in force, so each reply needs a limit."""
    tools: tuple[str, ...] | None = None
    """The built-in agent's. None for a chat, which has the skills in its system message and only a task's stubs."""
    allowed_commands: tuple[str, ...] = ()
    max_iterations: int = DEFAULT_ITERATIONS
    servers: tuple[McpServer, ...] = ()

    @property
    def fingerprint(self) -> str:
        model = self.connection.model
        server = f"{model} {endpoint(model)}" + (f" {model.api}" if model.api else "")
        of_the_model = digest(server, repr(self.sampling), self.briefing.system_message())
        if self.tools is None:
            return of_the_model
        offered = (repr(TOOLS[name]) for name in self.tools)
        servers = (server.fingerprint for server in self.servers)
        return digest(of_the_model, _ROLE, _SKILLS, *offered, str(self.max_iterations), *servers)

    def open(self) -> None:
        for server in self.servers:
            require_extra("mcp", "The built-in agent, to use runtime.config.mcp_servers,")
            server.require()
        self.connection.open()

    def close(self) -> None:
        self.connection.close()

    def run(self, assignment: Assignment) -> Transcript:
        talk = assignment.state_of(self, self._begin)
        talk.add(_message_of(assignment))
        toolbox = talk.toolbox
        usage = Usage()
        calls: tuple[ToolCall, ...] = ()
        try:
            for _ in range(self._calls(assignment)[1]):
                assignment.seconds_left()
                turn = self._call(talk)
                usage += turn.usage
                if turn.truncated or not (turn.tool_calls and talk.request.tools):
                    echo = "" if turn.tool_calls else turn.echo  # It would hold calls that get no result.
                    talk.add(Message("assistant", turn.reply if turn.reply.strip() else _NO_REPLY, echo=echo))
                    return Transcript(turn.reply, usage, turn.truncated, calls, toolbox.skills_used, model=turn.model)
                first, *others = turn.tool_calls
                answered = toolbox.answer([replace(first, said=turn.reply), *others])
                calls += answered
                if toolbox.has_answer:
                    break
                talk.add(Message("assistant", turn.reply, answered, turn.echo))
        except CallError as error:
            error.usage += usage
            raise
        return Transcript("", usage, False, calls, toolbox.skills_used, not toolbox.has_answer, model=turn.model)

    def quote(self, assignment: Assignment) -> PriceQuote | None:
        """Of the whole conversation, in which each call sends all the earlier ones again."""
        model = self.connection.model
        if (price := price_of(model)) is None:
            return None
        talk = self._opening(assignment)
        talk.add(_message_of(assignment))
        request = talk.request
        call = quote(model, request) or PriceQuote()

        def total(each: float, rates: Price, calls: int, growth: float, unknown: float) -> float:
            return calls * each + cost_of(rates, growth * math.comb(calls, 2) + unknown * calls, 0)

        # Few calls think for long, so room for one such call at a time is enough.
        usual = (self.sampling.max_tokens or PLAIN_LIMIT) if request.max_tokens else 0
        room = cost_of(price, 0, (request.max_tokens or 0) - usual)
        # A call's ceiling counts a token for each byte. Without tools, few calls leave no slack for that.
        growth = usual + _RESULT_TOKENS if request.tools else usual * _BYTES_OF_A_TOKEN
        task = assignment.task
        later_messages = (len(turn.encode(errors="replace")) for turn in task.turns)
        growth += max(later_messages, default=MAX_MESSAGE_BYTES if task.user else 0)
        typical_calls, most_calls = self._calls(assignment)
        typical = typical_calls * task.most_replies
        most = most_calls + typical - typical_calls
        unknown = _SERVER_BYTES * len(self.servers)
        longest = most_input_tokens(request) + growth * most + unknown
        highest = dearest(price_of(model, longest) or price)  # A long context can cost more.
        return PriceQuote(
            expected=total(call.expected, price, typical, _TYPICAL_CALL_GROWTH, unknown / 16),
            ceiling=room + total(call.ceiling - room, highest, most, growth, unknown),
            seconds=typical * _TYPICAL_CALL_SECONDS,
        )

    def _calls(self, assignment: Assignment) -> tuple[int, int]:
        """The typical and the highest number of the model's calls for one reply."""
        if self.tools is not None:
            return min(self.max_iterations, _TYPICAL_CALLS), self.max_iterations
        if assignment.task.tools:
            return _TYPICAL_CALLS_WITH_STUBS, DEFAULT_ITERATIONS
        return 1, 1

    def _begin(self, assignment: Assignment) -> _Talk:
        served: list[Offered] = []
        if self.servers:
            from superqode_opt.harness.runtimes.mcp_client import connected

            connecting = connected(self.servers, assignment.site.workspace, assignment.seconds_left())
            served = assignment.cleanup.enter_context(connecting)
        talk = self._opening(assignment, served)
        if assignment.invoked and assignment.skill_name:
            talk.toolbox.note_skill(assignment.skill_name)
        if self.bounded:
            talk.allowance = self.quote(assignment)
        return talk

    def _opening(self, assignment: Assignment, served: Sequence[Offered] = ()) -> _Talk:
        """All that the model is given before the first prompt."""
        tools = self.tools or ()
        if self.tools is None:
            parts = [self.briefing.system_message(assignment.skill)]
        else:
            parts = [assignment.after(self.briefing.instructions_message()), _ROLE]
        if self.allowed_commands and "bash" in tools:
            parts.append(f"A command must start with one of: {', '.join(self.allowed_commands)}.")
        if listed := [each.skill for each in assignment.skills if not is_manual_only(each.skill.text)]:
            parts.append(
                "\n".join([_SKILLS, *(f"- {each.name}: {one_line(each.description, 1024)}" for each in listed)])
            )
            tools += ("load_skill",)
        stubs = [
            (Tool(stub.name, stub.description, stub.parameters), stub.result_for) for stub in assignment.task.tools
        ]
        toolbox = Toolbox(assignment, tools, [*served, *stubs])
        limit = self.sampling.max_tokens
        if self.bounded and not limit:
            limit = limit_under_a_cap(self.connection.model, self.sampling.reasoning)
        earlier = tuple(Message(each.role, each.content) for each in assignment.history)
        system = "\n\n".join(filter(None, parts))
        return _Talk(
            replace(self.sampling, system=system, messages=earlier, max_tokens=limit, tools=toolbox.tools), toolbox
        )

    def _call(self, talk: _Talk) -> Transcript:
        """A conversation can grow faster than was quoted. Ending it then is what makes the ceiling true."""
        call = quote(self.connection.model, talk.request) if talk.allowance else None
        passes_its_ceiling = talk.allowance and call and talk.spent + call.ceiling > talk.allowance.ceiling + _ROUNDING
        if passes_its_ceiling or (talk.spent and talk.spent >= GRANT.get()):
            raise RolloutError("The agent's next call could cost more than --max-cost set aside for this rollout.")
        turn = gradable(self.connection.backend().complete(talk.request), self.sampling.max_tokens)
        talk.spent += turn.usage.cost or 0.0
        return turn


def _message_of(assignment: Assignment) -> Message:
    """A skill that the user calls by name comes before the prompt."""
    called = [each for each in assignment.skills if assignment.invoked and each.skill.name == assignment.skill_name]
    parts = [*(instructions_of(each, assignment) for each in called), assignment.prompt]
    return Message("user", "\n\n".join(parts), attachments=assignment.attachments)
