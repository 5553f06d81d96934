"""What tasks need of a harness, checked before anything is spent."""

from collections.abc import Callable, Collection, Iterator, Sequence

from superqode_opt.backends.agents.registry import AGENTS
from superqode_opt.core.policy import Policy, tool_kind
from superqode_opt.core.text import listing
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.runtimes.tools import PERMISSIONS, TOOLS
from superqode_opt.harness.spec.schema import Spec
from superqode_opt.harness.workspace.furnishing import Workspaces
from superqode_opt.sandbox.shell import OR_AGENT_ALONE, OR_NONE, sandbox_problem
from superqode_opt.tasks.task import Check, Task, missing_inputs
from superqode_opt.tasks.tool_checks import TOOL_CHECKS, ToolUsed
from superqode_opt.tasks.workspace_checks import (
    WORKSPACE_CHECKS,
    Command,
    FileContains,
    FileExists,
    SkillUsed,
    same_skill,
)


def default_spec_for(tasks: Sequence[Task], spec: Spec, options: HarnessOptions) -> tuple[Spec, tuple[str, ...]]:
    """With no spec file, tasks that check an agent's work get the built-in agent. The note says so."""
    if spec.model_fields_set or (options.runtime or "builtin").strip().lower() != "builtin":
        return spec, ()
    checks = [check for task in tasks for check in task.checks if isinstance(check, WORKSPACE_CHECKS)]
    if not checks:
        return spec, ()
    shell = any(isinstance(check, Command | ToolUsed) for check in checks)
    agent = Spec.model_validate({"flavor": "coding", "execution_policy": {"allow_write": True, "allow_shell": shell}})
    tools = "file tools and a shell" if shell else "file tools"
    return agent, (f"The tasks check an agent's work, so the built-in agent runs them, with {tools}.",)


def unmet_needs(tasks: Sequence[Task], name: str, kind: str, workspaces: Workspaces | None) -> Iterator[str]:
    """`name` and `kind` are the harness's and its runtime's."""

    def having(test: Callable[[Check], bool]) -> str:
        return listing([task.id for task in tasks if any(map(test, task.checks))])

    yield from missing_inputs(tasks)
    if workspaces is None:
        if ids := having(lambda check: isinstance(check, WORKSPACE_CHECKS)):
            yield (
                f"Harness {name} is no_tool, and these tasks check an agent's work: {ids}. "
                "Make it `flavor: coding` in the spec, for the built-in agent on a served model, "
                f"or give --runtime an agent CLI: {', '.join(AGENTS)}."
            )
        return
    owners = {source: task for task in tasks for source in task.files.values()}
    if forbidden := [str(source) for source, task in owners.items() if workspaces.forbids(source, task)]:
        yield f"A workspace may not hold the task file, evals, a run or the live skill. Take out: {listing(forbidden)}."
    if kind == "command" and (ids := having(lambda check: isinstance(check, (*TOOL_CHECKS, SkillUsed)))):
        yield f"The command runtime reports no tools or skills, which these tasks check: {ids}. Use another runtime."
    if not workspaces.under_test and (ids := having(lambda c: isinstance(c, SkillUsed) and not c.subject(None))):
        yield f"These tasks ask whether the skill under test is loaded, and there is none: {ids}. Give --skill."
    advice = OR_AGENT_ALONE if kind in AGENTS else OR_NONE
    if having(lambda check: isinstance(check, Command)) and (
        problem := sandbox_problem(workspaces.policy.for_checks(), workspaces.parent, advice=advice)
    ):
        yield problem


def hopeless_checks(tasks: Sequence[Task], kind: str, workspaces: Workspaces, tools: Collection[str]) -> Iterator[str]:
    """Warnings of checks that no agent of this harness can meet. `tools` are those that its agents have."""
    if kind == "command":
        return
    ids: dict[str, dict[str, None]] = {}
    for task in tasks:
        for check in task.checks:
            if obstacle := _obstacle(check, kind, workspaces, tools):
                ids.setdefault(obstacle, {})[task.id] = None
    yield from (f"{obstacle} This affects: {listing(list(names))}." for obstacle, names in ids.items())


def _obstacle(check: Check, kind: str, workspaces: Workspaces, tools: Collection[str]) -> str | None:
    policy = workspaces.policy
    if isinstance(check, FileExists | FileContains):
        shell_writes = "bash" in tools and (policy.allow_write or not policy.sandboxed)
        if not (shell_writes or "write_file" in tools or "edit_file" in tools):
            return f"The agent cannot write the files that tasks check. {_grant('write_file', policy)}"
    elif isinstance(check, ToolUsed):
        tool = tool_kind(check.name)
        if tool in PERMISSIONS and tool not in tools:
            return f"The agent does not have {check.name}, which tool_used asks for. {_grant(tool, policy)}"
        if kind == "builtin" and tool not in TOOLS:
            return f"tool_used names {check.name}, and there is no such tool. Use one of: {', '.join(TOOLS)}."
    elif isinstance(check, SkillUsed) and (name := check.subject(None)):
        skills = filter(None, (workspaces.under_test, *workspaces.listed, *workspaces.rivals))
        if not any(same_skill(name, skill.name) for skill in skills):
            return f"skill_used names {name}, and there is no such skill. `skills list` shows the skills."
    return None


def _grant(tool: str, policy: Policy) -> str:
    if getattr(policy, PERMISSIONS[tool]):
        return f"Add {tool} to the agent's `tools`."
    return f"Set `{PERMISSIONS[tool]}: true` under execution_policy."
