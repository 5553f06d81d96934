"""The built-in agent: a model in a loop with tools, which loads a skill when it sees fit."""

from dataclasses import dataclass

from superqode_opt.core.files import digest
from superqode_opt.core.plugins import require_extra
from superqode_opt.core.text import one_line
from superqode_opt.harness.runtimes.base import Assignment, Dialogue
from superqode_opt.harness.runtimes.mcp_servers import McpServer
from superqode_opt.harness.runtimes.model_loop import ModelRuntime, Setup
from superqode_opt.harness.runtimes.tools import TOOLS, Offered, instructions_of
from superqode_opt.skill.document import is_manual_only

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
