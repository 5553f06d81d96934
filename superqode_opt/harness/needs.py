"""What tasks need of a harness, checked before anything is spent."""

import posixpath
from collections.abc import Callable, Iterator, Sequence

from superqode_opt.core.text import listing
from superqode_opt.harness.invoking import only_asks_what_loads
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.spec.schema import Spec
from superqode_opt.harness.workspace.furnishing import Workspaces
from superqode_opt.models.agents.registry import AGENTS
from superqode_opt.models.base import Model
from superqode_opt.sandbox.shell import OR_AGENT_ALONE, OR_NONE, sandbox_problem
from superqode_opt.skill.links import linked_scripts
from superqode_opt.skill.skill import Skill
from superqode_opt.tasks.judge_check import statements_of
from superqode_opt.tasks.task import Check, Task, missing_inputs
from superqode_opt.tasks.tool_checks import TOOL_CHECKS, same_tool
from superqode_opt.tasks.workspace_checks import (
    WORKSPACE_CHECKS,
    Command,
    SkillUsed,
)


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
    return isinstance(check, WORKSPACE_CHECKS)
