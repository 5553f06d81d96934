"""Finding the tasks that no skill could make pass on a harness, before anything is spent."""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from superqode_opt.core.policy import Policy, tool_kind
from superqode_opt.core.text import same_skill
from superqode_opt.core.transcript import medium_of
from superqode_opt.harness.harness import Harness, Obstacle
from superqode_opt.harness.prompts import files_without_text, invocation
from superqode_opt.harness.runtimes.tools import PERMISSIONS, TOOLS
from superqode_opt.skill.document import is_manual_only
from superqode_opt.tasks.judge_check import Judged, statements_of
from superqode_opt.tasks.task import Check, Task
from superqode_opt.tasks.tool_checks import TOOL_CHECKS, SkillChosen, SkillUsed, same_tool
from superqode_opt.tasks.workspace_checks import FileContains, FileExists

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


def obstacles_of(harness: Harness, task: Task) -> Iterator[Obstacle]:
    if harness.kind == "command":
        return
    for check in task.checks:
        for text in _absent_tools(harness, check, task):
            yield Obstacle("absent_tool", task.id, text)
        if isinstance(check, SkillUsed) and check.expected and (text := _unloadable(harness, check, task)):
            yield Obstacle("unloadable_skill", task.id, text)
    if not (task.tools or harness.servers) and any(map(_is_about_an_outside_tool, statements_of(task))):
        text = f"The judge is asked about calls of tools that the harness does not have. {_GIVE_TOOLS}"
        yield Obstacle("absent_tool", task.id, text)
    if harness.kind != "builtin" or "bash" in harness.tools or harness.servers:
        return  # It has its own ways to look into a file.
    for name, _, media_type in files_without_text(task):
        if media_type is None:
            why = "which is not text. Convert it, or use an agent with a shell."
        elif (medium := medium_of(media_type)) not in harness.media:
            fix = f"If it takes such files, add `inputs: [{medium}]` under model_policy.config."
            why = f"since it is not known to take {medium} files. {fix}"
        else:
            continue
        yield Obstacle("unseen_file", task.id, f"The model cannot see {name}, {why}")


def is_stub(name: str, task: Task) -> bool:
    return any(same_tool(name, stub.name) for stub in task.tools)


def _absent_tools(harness: Harness, check: Check, task: Task) -> Iterator[str]:
    about_a_file = isinstance(check, Judged) and _WRITES.match(check.statement)
    if harness.workspaces is None:
        if about_a_file and not task.tools:
            yield "The judge is asked about a written file, and a no_tool model writes none. Use `flavor: coding`."
    elif about_a_file or isinstance(check, FileExists | FileContains):
        shell_writes = "bash" in harness.tools and (harness.policy.allow_write or not harness.policy.sandboxed)
        if not (shell_writes or harness.servers or harness.tools & {"write_file", "edit_file"}):
            yield f"The agent cannot write the files that tasks check. {_grant('write_file', harness.policy)}"
    elif isinstance(check, TOOL_CHECKS):
        for name in check.tools_named:
            if not is_stub(name, task):
                yield from _absent(harness, name, check.kind, task, check.needs_a_call)


def _absent(harness: Harness, name: str, asker: str, task: Task, needed: bool) -> Iterator[str]:
    tool = tool_kind(name)
    stubs = [stub.name for stub in task.tools]
    if not needed:  # To forbid a tool that only another harness has is no mistake, but to misspell a stub is.
        if tool not in TOOLS and not harness.servers and (close := get_close_matches(name, stubs, 1, 0.75)):
            yield f"{asker} names {name}, which is no tool, so it cannot fail. Did you mean {close[0]}?"
    elif tool in _NOT_OFFERED.get(harness.kind, ()):
        yield f"{asker} names {name}, which {harness.kind} does not have in a rollout. Check its result instead."
    elif tool.startswith("mcp__"):
        if not any(tool.startswith(f"mcp__{server.name.lower()}__") for server in harness.servers):
            yield f"{asker} names {name}, and the spec has no such server. {_GIVE_TOOLS}"
    elif harness.servers:
        return  # Only a running server can say which tools it has.
    elif tool in PERMISSIONS and tool not in harness.tools:
        yield f"The agent does not have {name}, which {asker} asks for. {_grant(tool, harness.policy)}"
    elif harness.kind == "builtin" and tool not in TOOLS:
        known = ", ".join((*stubs, *TOOLS))
        yield f"{asker} names {name}, and there is no such tool. Use one of: {known}. Or add a stub."


def _unloadable(harness: Harness, check: SkillUsed, task: Task) -> str:
    workspaces = harness.workspaces
    name = check.subject(harness.skill_name)
    if workspaces is None or name is None or isinstance(check, SkillChosen):  # Those come with their skills.
        return ""
    tested = workspaces.under_test
    skills = filter(None, (tested, *workspaces.listed, *workspaces.rivals))
    if (skill := next((skill for skill in skills if same_skill(name, skill.name)), None)) is None:
        return f"skill_used names {name}, and there is no such skill. `skills list` shows the skills."
    if is_manual_only(skill.text) and (skill is not tested or invocation(task, skill.name, skill.text) is None):
        return (
            f"{skill.name} has `disable-model-invocation: true`, so Claude Code, pi and the built-in agent never "
            "load it by themselves, whatever its description. Remove that line, or test what the skill does."
        )
    return ""


def _is_about_an_outside_tool(check: Judged) -> bool:
    if (call := _CALLS.match(check.statement)) is None:
        return False
    return bool(_A_TOOL.match(check.statement, call.end()) or _MCP.search(f"{check.statement} {check.context}"))


def _grant(tool: str, policy: Policy) -> str:
    if getattr(policy, PERMISSIONS[tool]):
        return f"Add {tool} to the agent's `tools`."
    return f"Set `{PERMISSIONS[tool]}: true` under execution_policy."
