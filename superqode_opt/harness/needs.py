"""What tasks need of a harness, checked before anything is spent."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from superqode_opt.core.policy import Policy, tool_kind
from superqode_opt.core.text import listing, printable, same_skill
from superqode_opt.core.transcript import Medium, medium_of
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.prompts import files_without_text, invocation, only_asks_what_loads
from superqode_opt.harness.runtimes.tools import PERMISSIONS, TOOLS
from superqode_opt.harness.spec.schema import Spec
from superqode_opt.harness.workspaces import Workspaces
from superqode_opt.models.agents.registry import AGENTS
from superqode_opt.models.base import Model
from superqode_opt.sandbox.shell import OR_AGENT_ALONE, OR_NONE, sandbox_problem
from superqode_opt.skill.document import is_manual_only
from superqode_opt.skill.links import linked_scripts
from superqode_opt.skill.skill import Skill
from superqode_opt.tasks.judge_check import Judged, statements_of
from superqode_opt.tasks.task import Check, Task, missing_inputs
from superqode_opt.tasks.tool_checks import TOOL_CHECKS, SkillChosen, SkillUsed, same_tool
from superqode_opt.tasks.workspace_checks import WORKSPACE_CHECKS, Command, FileContains, FileExists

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


def default_spec_for(
    tasks: Sequence[Task], spec: Spec, options: HarnessOptions, skill: Skill | None
) -> tuple[Spec, tuple[str, ...]]:
    """The built-in agent runs a trigger set and, with no spec file, any task that checks an agent's work."""
    if (options.runtime or spec.runtime.backend).strip().lower() != "builtin":
        return spec, ()
    if spec.model_fields_set:
        if spec.flavor == "no_tool" and tasks and all(map(only_asks_what_loads, tasks)):
            note = f"Only an agent loads skills, so the built-in agent runs these queries on {spec.name}'s model."
            return spec.model_copy(update={"flavor": "coding"}), (note,)
        return spec, ()
    checks = [check for task in tasks for check in task.checks if _needs_a_workspace(check, task)]
    scripts = linked_scripts(skill.snapshot) if skill else []
    runs_commands = any(task.setup or _names_one_of(scripts, task) for task in tasks)
    if not checks and not runs_commands:
        return spec, ()
    works = not all(map(only_asks_what_loads, tasks))
    shell = (
        runs_commands or bool(scripts and works) or any(isinstance(each, (Command, *TOOL_CHECKS)) for each in checks)
    )
    agent = Spec.model_validate({"flavor": "coding", "execution_policy": {"allow_write": True, "allow_shell": shell}})
    tools = "file tools and a shell" if shell else "file tools"
    return agent, (f"The tasks check an agent's work, so the built-in agent runs them, with {tools}.",)


def _names_one_of(scripts: Sequence[str], task: Task) -> bool:
    said = " ".join((task.prompt, *(check.statement for check in statements_of(task))))
    return any(posixpath.basename(script) in said for script in scripts)


def unmet_needs(
    tasks: Sequence[Task], name: str, kind: str, workspaces: Workspaces | None, model: Model | None
) -> Iterator[str]:
    """`name` is the harness's, and `kind` its runtime's."""
    yield from missing_inputs(tasks)
    calls_no_tools = kind == "command" or (kind == "builtin" and model and model.provider in ("embedded", *AGENTS))
    if calls_no_tools and (ids := listing([task.id for task in tasks if task.tools])):
        yield f"Harness {name} cannot offer the stub tools of these tasks: {ids}. Use a served model or an agent CLI."
    if workspaces is None:
        yield from _unmet_without_a_workspace(tasks, name)
    else:
        yield from _unmet_in_a_workspace(tasks, kind, workspaces)


def _unmet_without_a_workspace(tasks: Sequence[Task], name: str) -> Iterator[str]:
    if ids := listing([task.id for task in tasks if task.setup]):
        yield f"Harness {name} is no_tool, with no workspace to set up for {ids}. Use `flavor: coding`."
    if ids := listing([task.id for task in tasks if any(_needs_a_workspace(check, task) for check in task.checks)]):
        yield (
            f"Harness {name} is no_tool, and these tasks check an agent's work: {ids}. "
            "Make it `flavor: coding` in the spec, for the built-in agent on a served model, "
            f"or give --runtime an agent CLI: {', '.join(AGENTS)}."
        )


def _unmet_in_a_workspace(tasks: Sequence[Task], kind: str, workspaces: Workspaces) -> Iterator[str]:
    def having(test: Callable[[Check], bool]) -> str:
        return listing([task.id for task in tasks if any(map(test, task.checks))])

    owners = {source: task for task in tasks for source in task.files.values()}
    if forbidden := [str(source) for source, task in owners.items() if workspaces.forbids(source, task)]:
        yield f"A workspace may not hold the task file, evals, a run or the live skill. Take out: {listing(forbidden)}."
    if kind == "command" and (ids := having(lambda check: isinstance(check, (*TOOL_CHECKS, SkillUsed)))):
        yield f"The command runtime reports no tools or skills, which these tasks check: {ids}. Use another runtime."
    if not workspaces.under_test and (ids := having(lambda c: isinstance(c, SkillUsed) and not c.subject(None))):
        yield f"These tasks ask whether the skill under test is loaded, and there is none: {ids}. Give --skill."
    if any(task.setup for task in tasks) or having(lambda check: isinstance(check, Command)):
        advice = OR_AGENT_ALONE if kind in AGENTS else OR_NONE
        if problem := sandbox_problem(workspaces.policy.for_checks(), workspaces.parent, advice=advice):
            yield problem


def _needs_a_workspace(check: Check, task: Task) -> bool:
    """A plain model can be offered the task's stubs."""
    if isinstance(check, TOOL_CHECKS):
        return not all(any(same_tool(name, stub.name) for stub in task.tools) for name in check.tools_named)
    return isinstance(check, (*WORKSPACE_CHECKS, SkillUsed))
