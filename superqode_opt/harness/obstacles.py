"""Why no skill could make a task pass on a harness. The plan warns of each, and the audit calls it a fault."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from superqode_opt.core.policy import Policy, tool_kind
from superqode_opt.core.text import listing, printable
from superqode_opt.core.transcript import Medium, medium_of
from superqode_opt.harness.attaching import files_without_text
from superqode_opt.harness.invoking import invocation
from superqode_opt.harness.runtimes.tools import PERMISSIONS, TOOLS
from superqode_opt.harness.workspace.furnishing import Workspaces
from superqode_opt.skill.document import is_manual_only
from superqode_opt.tasks.judge_check import Judged, statements_of
from superqode_opt.tasks.task import Check, Task
from superqode_opt.tasks.tool_checks import TOOL_CHECKS, same_tool
from superqode_opt.tasks.workspace_checks import FileContains, FileExists, SkillChosen, SkillUsed, same_skill

# A statement is prose, so only its plainest forms are read.
_CALLS = re.compile(r"\s*(?:the (?:agent|assistant|model) )?(?:calls|invokes|uses) ", re.IGNORECASE)
_A_TOOL = re.compile(r"(?:the )?[`\"']?\w+[_-][\w-]+[`\"']? tool\b")
_MCP = re.compile(r"\bMCP\b")
_FILE = r"[`\"']?[\w./-]+\.[a-z]\w{0,4}[`\"']?"
_WRITES = re.compile(
    rf"\s*(?:(?:a |the )?(?:file )?{_FILE} (?:file )?(?:was|is) (?:written|created|saved)"
    rf"|(?:creates|writes|saves) (?:a |the )?file {_FILE})",
    re.IGNORECASE,
)
_NOT_OFFERED = {"claude": ("askuserquestion",), "codex": ("spawn_agent", "agent")}
"""No person is there to be asked, and the work of Codex's sub-agents cannot be seen."""
_GIVE_TOOLS = "Give the task stubs under `tools`, or name a server under runtime.config.mcp_servers."


@dataclass(frozen=True, slots=True)
class Obstacle:
    kind: Literal["absent_tool", "unseen_file", "unloadable_skill"]
    task_id: str
    message: str


@dataclass(frozen=True, slots=True)
class Abilities:
    """What the agents of a harness can do between them."""

    runtime: str
    workspaces: Workspaces | None
    tools: Collection[str]
    """Of the built-in agent's."""
    servers: Collection[str]
    media: Collection[Medium]

    def obstacles(self, tasks: Sequence[Task]) -> list[Obstacle]:
        return [] if self.runtime == "command" else [each for task in tasks for each in self._of(task)]

    def _of(self, task: Task) -> Iterator[Obstacle]:
        for check in task.checks:
            yield from (Obstacle("absent_tool", task.id, text) for text in self._absent_tools(check, task))
            if isinstance(check, SkillUsed) and check.expected and (text := self._unloadable(check, task)):
                yield Obstacle("unloadable_skill", task.id, text)
        if not (task.tools or self.servers) and _needs_outside_tools(statements_of(task)):
            text = f"The judge is asked about calls of tools that the harness does not have. {_GIVE_TOOLS}"
            yield Obstacle("absent_tool", task.id, text)
        yield from (Obstacle("unseen_file", task.id, text) for text in self._unseen_files(task))

    def _absent_tools(self, check: Check, task: Task) -> Iterator[str]:
        about_a_file = isinstance(check, Judged) and _WRITES.match(check.statement)
        if self.workspaces is None:
            if about_a_file and not task.tools:
                yield "The judge is asked about a written file, and a no_tool model writes none. Use `flavor: coding`."
            return
        policy = self.workspaces.policy
        if about_a_file or isinstance(check, FileExists | FileContains):
            if not self._can_write(policy):
                yield f"The agent cannot write the files that tasks check. {_grant('write_file', policy)}"
        elif isinstance(check, TOOL_CHECKS) and check.needs_a_call:
            for name in check.tools_named:
                if not any(same_tool(name, stub.name) for stub in task.tools):
                    yield from self._absent(name, check.kind, policy, task)
        elif isinstance(check, TOOL_CHECKS) and not self.servers:
            yield from _misspelt_stubs(check.kind, check.tools_named, task)

    def _can_write(self, policy: Policy) -> bool:
        shell_writes = "bash" in self.tools and (policy.allow_write or not policy.sandboxed)
        return bool(shell_writes or self.servers or "write_file" in self.tools or "edit_file" in self.tools)

    def _absent(self, name: str, asker: str, policy: Policy, task: Task) -> Iterator[str]:
        tool = tool_kind(name)
        if tool in _NOT_OFFERED.get(self.runtime, ()):
            yield f"{asker} names {name}, which {self.runtime} does not have in a rollout. Check its result instead."
        elif tool.startswith("mcp__"):
            if not any(tool.startswith(f"mcp__{server.lower()}__") for server in self.servers):
                yield f"{asker} names {name}, and the spec has no such server. {_GIVE_TOOLS}"
        elif self.servers:
            return  # Only a running server can say which tools it has.
        elif tool in PERMISSIONS and tool not in self.tools:
            yield f"The agent does not have {name}, which {asker} asks for. {_grant(tool, policy)}"
        elif self.runtime == "builtin" and tool not in TOOLS:
            known = ", ".join((*(stub.name for stub in task.tools), *TOOLS))
            yield f"{asker} names {name}, and there is no such tool. Use one of: {known}. Or add a stub."

    def _unloadable(self, check: SkillUsed, task: Task) -> str | None:
        if self.workspaces is None or isinstance(check, SkillChosen):  # Those come with their skills.
            return None
        tested = self.workspaces.under_test
        if (name := check.subject(tested.name if tested else None)) is None:
            return None
        skills = filter(None, (tested, *self.workspaces.listed, *self.workspaces.rivals))
        if (skill := next((skill for skill in skills if same_skill(name, skill.name)), None)) is None:
            return f"skill_used names {name}, and there is no such skill. `skills list` shows the skills."
        if is_manual_only(skill.text) and (skill is not tested or invocation(task, skill.name, skill.text) is None):
            return (
                f"{skill.name} has `disable-model-invocation: true`, so Claude Code, pi and the built-in agent never "
                "load it by themselves, whatever its description. Remove that line, or test what the skill does."
            )
        return None

    def _unseen_files(self, task: Task) -> Iterator[str]:
        if self.runtime != "builtin" or "bash" in self.tools or self.servers:
            return  # It has its own ways to look into a file.
        for name, _, media_type in files_without_text(task):
            if media_type is None:
                yield f"The model cannot see {name}, which is not text. Convert it, or use an agent with a shell."
            elif (medium := medium_of(media_type)) not in self.media:
                fix = f"If it takes such files, add `inputs: [{medium}]` under model_policy.config."
                yield f"The model cannot see {name}, since it is not known to take {medium} files. {fix}"


def as_warnings(obstacles: Iterable[Obstacle], most: int = 10) -> list[str]:
    ids: dict[str, dict[str, None]] = {}
    for each in obstacles:
        ids.setdefault(each.message, {})[each.task_id] = None
    found = [printable(f"{message} This affects: {listing(list(names))}.") for message, names in ids.items()]
    return found if len(found) <= most else [*found[:most], "More tasks cannot be done. `tasks audit` lists them."]


def _misspelt_stubs(asker: str, names: Iterable[str], task: Task) -> Iterator[str]:
    """To forbid a tool that only another harness has is no mistake."""
    stubs = [stub.name for stub in task.tools]
    for name in names:
        known = tool_kind(name) in TOOLS or any(same_tool(name, stub) for stub in stubs)
        if not known and (close := get_close_matches(name, stubs, 1, 0.75)):
            yield f"{asker} names {name}, which is no tool, so it cannot fail. Did you mean {close[0]}?"


def _needs_outside_tools(statements: Sequence[Judged]) -> bool:
    calls = [(each, call.end()) for each in statements if (call := _CALLS.match(each.statement))]
    return any(
        _A_TOOL.match(each.statement, end) or _MCP.search(f"{each.statement} {each.context or ''}")
        for each, end in calls
    )


def _grant(tool: str, policy: Policy) -> str:
    if getattr(policy, PERMISSIONS[tool]):
        return f"Add {tool} to the agent's `tools`."
    return f"Set `{PERMISSIONS[tool]}: true` under execution_policy."
