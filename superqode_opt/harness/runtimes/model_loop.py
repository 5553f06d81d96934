"""What the runtimes that call a model themselves share: the loop over calls and tools, and its price."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

from superqode_opt.core.errors import CallError, RolloutError
from superqode_opt.core.files import digest
from superqode_opt.core.plugins import require_extra
from superqode_opt.core.text import one_line
from superqode_opt.core.transcript import ToolCall, Transcript
from superqode_opt.core.usage import GRANT, PriceQuote, Usage
from superqode_opt.harness.prompts import AgentBriefing
from superqode_opt.harness.runtimes.base import Assignment, Dialogue
from superqode_opt.harness.runtimes.mcp_servers import McpServer
from superqode_opt.harness.runtimes.tools import TOOLS, Offered, Toolbox, instructions_of, stub_tool
from superqode_opt.models.base import PLAIN_LIMIT, Message, Price, Request, Tool, gradable, limit_under_a_cap
from superqode_opt.models.connect import Connection
from superqode_opt.models.prices import cost_of, dearest, most_input_tokens, price_of, quote
from superqode_opt.models.providers import endpoint
from superqode_opt.skill.document import is_manual_only

DEFAULT_ITERATIONS = 20
_TYPICAL_CALLS_WITH_STUBS = 2
_TYPICAL_CALL_SECONDS = 8
_TYPICAL_CALL_GROWTH = 600
_RESULT_TOKENS = 4_000
_BYTES_OF_A_TOKEN = 5
_ROUNDING = 1e-9
_NO_REPLY = "(no reply)"  # Providers refuse an empty message.


@dataclass(frozen=True, slots=True)
class Setup:
    """What a runtime gives the model for one rollout."""

    system: str
    prompt: str
    tools: tuple[str, ...] = ()
    """Those of the built-in agent's."""
    typical_calls: int = 1
    most_calls: int = 1
    """Of the model, for one reply."""
    unknown_bytes: int = 0
    """Room for the descriptions of tools that only a running server can list."""


@dataclass(slots=True)
class _Talk:
    request: Request
    toolbox: Toolbox
    most_calls: int
    allowance: PriceQuote | None
    spent: float = 0.0
    begun: bool = False

    def add(self, message: Message) -> None:
        self.request = replace(self.request, messages=(*self.request.messages, message))


@dataclass(frozen=True)
class ModelRuntime(ABC):
    connection: Connection
    briefing: AgentBriefing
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

    @abstractmethod
    def _setup(self, assignment: Assignment, dialogue: Dialogue) -> Setup: ...

    def _server_tools(self, assignment: Assignment, dialogue: Dialogue) -> list[Offered]:
        return []

    def run(self, assignment: Assignment, dialogue: Dialogue) -> Transcript:
        talk = dialogue.kept.state_of(self, lambda: self._begin(assignment, dialogue))
        if talk.begun:
            talk.add(Message("user", assignment.prompt))
        toolbox = talk.toolbox
        usage = Usage()
        calls: tuple[ToolCall, ...] = ()
        model = ""
        try:
            for _ in range(talk.most_calls):
                assignment.seconds_left()
                turn = self._call(talk)
                usage += turn.usage
                model = turn.model
                if turn.truncated or not (turn.tool_calls and talk.request.tools):
                    echo = "" if turn.tool_calls else turn.echo  # It would hold calls that get no result.
                    talk.add(Message("assistant", turn.reply if turn.reply.strip() else _NO_REPLY, echo=echo))
                    return Transcript(turn.reply, usage, turn.truncated, calls, toolbox.skills_used, model=model)
                first, *others = turn.tool_calls
                answered = toolbox.answer([replace(first, said=turn.reply), *others])
                calls += answered
                if toolbox.has_answer:
                    break
                talk.add(Message("assistant", turn.reply, answered, turn.echo))
        except CallError as error:
            error.usage += usage
            raise
        return Transcript(
            "", usage, False, calls, toolbox.skills_used, out_of_turns=not toolbox.has_answer, model=model
        )

    def quote(self, assignment: Assignment, dialogue: Dialogue) -> PriceQuote | None:
        """Of the whole conversation, in which each call sends all the earlier ones again."""
        setup, price = self._setup(assignment, dialogue), price_of(self.connection.model)
        tools = Toolbox(assignment, setup.tools, map(stub_tool, dialogue.stubs)).tools
        request = self._first_request(setup, dialogue, tools)
        call = quote(self.connection.model, request)
        if price is None or call is None:
            return None

        def total(each: float, rates: Price, calls: int, growth: float, unknown: float) -> float:
            return calls * each + cost_of(rates, growth * math.comb(calls, 2) + unknown * calls, 0)

        # Few calls think for long, so room for one such call at a time is enough.
        usual = (self.sampling.max_tokens or PLAIN_LIMIT) if self.reply_limit else 0
        room = cost_of(price, 0, (self.reply_limit or 0) - usual)
        # A call's ceiling counts a token for each byte. Without tools, few calls leave no slack for that.
        growth = dialogue.longest_message + (usual + _RESULT_TOKENS if tools else usual * _BYTES_OF_A_TOKEN)
        typical = setup.typical_calls * dialogue.most_replies
        most = setup.most_calls + setup.typical_calls * (dialogue.most_replies - 1)
        longest = most_input_tokens(request) + growth * most + setup.unknown_bytes
        highest = dearest(price_of(self.connection.model, longest) or price)  # A long context can cost more.
        return PriceQuote(
            expected=total(call.expected, price, typical, _TYPICAL_CALL_GROWTH, setup.unknown_bytes / 16),
            ceiling=room + total(call.ceiling - room, highest, most, growth, setup.unknown_bytes),
            seconds=typical * _TYPICAL_CALL_SECONDS,
        )

    def _begin(self, assignment: Assignment, dialogue: Dialogue) -> _Talk:
        setup = self._setup(assignment, dialogue)
        extra = [*self._server_tools(assignment, dialogue), *map(stub_tool, dialogue.stubs)]
        toolbox = Toolbox(assignment, setup.tools, extra)
        if dialogue.invoked and assignment.skill_name:
            toolbox.note_skill(assignment.skill_name)
        allowance = self.quote(assignment, dialogue) if self.bounded else None
        return _Talk(self._first_request(setup, dialogue, toolbox.tools), toolbox, setup.most_calls, allowance)

    def _first_request(self, setup: Setup, dialogue: Dialogue, tools: tuple[Tool, ...]) -> Request:
        earlier = (Message(each.role, each.content) for each in dialogue.history)
        messages = (*earlier, Message("user", setup.prompt, attachments=dialogue.attachments))
        return replace(self.sampling, system=setup.system, messages=messages, max_tokens=self.reply_limit, tools=tools)

    def _call(self, talk: _Talk) -> Transcript:
        """A conversation can grow faster than was quoted. Ending it then is what makes the ceiling true."""
        call = quote(self.connection.model, talk.request) if talk.allowance else None
        passes_its_ceiling = talk.allowance and call and talk.spent + call.ceiling > talk.allowance.ceiling + _ROUNDING
        if passes_its_ceiling or (talk.spent and talk.spent >= GRANT.get()):
            raise RolloutError("The agent's next call could cost more than --max-cost set aside for this rollout.")
        talk.begun = True
        turn = gradable(self.connection.backend().complete(talk.request), self.sampling.max_tokens)
        talk.spent += turn.usage.cost or 0.0
        return turn


@dataclass(frozen=True)
class Chat(ModelRuntime):
    """A model with the skills in its system message, and no tools but a task's stubs."""

    def _setup(self, assignment: Assignment, dialogue: Dialogue) -> Setup:
        system = self.briefing.system_message(assignment.skill)
        if dialogue.stubs:
            return Setup(system, assignment.prompt, (), _TYPICAL_CALLS_WITH_STUBS, DEFAULT_ITERATIONS)
        return Setup(system, assignment.prompt)


_TYPICAL_CALLS = 6
_SERVER_BYTES = 50_000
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
    servers: tuple[McpServer, ...] = ()

    @property
    def fingerprint(self) -> str:
        offered = (repr(TOOLS[name]) for name in self.tools)
        servers = (server.fingerprint for server in self.servers)
        return digest(super().fingerprint, _ROLE, _SKILLS, *offered, str(self.max_iterations), *servers)

    def open(self) -> None:
        if self.servers:
            require_extra("mcp", "The built-in agent, to use runtime.config.mcp_servers,")
        for server in self.servers:
            server.require()
        super().open()

    def _setup(self, assignment: Assignment, dialogue: Dialogue) -> Setup:
        listed = [each.skill for each in assignment.skills if not is_manual_only(each.skill.text)]
        skills = [f"- {skill.name}: {one_line(skill.description, 1024)}" for skill in listed]
        parts = [assignment.after(self.briefing.instructions_message()), _ROLE]
        if self.allowed_commands and "bash" in self.tools:
            parts.append(f"A command must start with one of: {', '.join(self.allowed_commands)}.")
        if skills:
            parts.append("\n".join([_SKILLS, *skills]))
        called = [each for each in assignment.skills if dialogue.invoked and each.skill.name == assignment.skill_name]
        return Setup(
            system="\n\n".join(filter(None, parts)),
            prompt="\n\n".join([*(instructions_of(each, assignment) for each in called), assignment.prompt]),
            tools=(*self.tools, "load_skill") if skills else self.tools,
            typical_calls=min(self.max_iterations, _TYPICAL_CALLS),
            most_calls=self.max_iterations,
            unknown_bytes=_SERVER_BYTES * len(self.servers),
        )

    def _server_tools(self, assignment: Assignment, dialogue: Dialogue) -> list[Offered]:
        if not self.servers:
            return []
        from superqode_opt.harness.runtimes.mcp_client import connected

        return dialogue.kept.enter_context(
            connected(self.servers, assignment.site.workspace, assignment.seconds_left())
        )
